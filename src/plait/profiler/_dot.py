"""The dependency graph, for Graphviz. It holds no times, so it is the same on every run."""

from collections.abc import Iterator

from plait.profiler._schedule import Schedule
from plait.profiler._text import describe_arrays, printable, short_location

_FILLS = {"done": "#eef2ff", "failed": "#fecaca", "skipped": "#e5e7eb", "unfinished": "#ffffff"}
_STYLES = {"read after write": "solid", "write after read": "dashed", "write after write": "dotted"}


def dot_graph(schedule: Schedule) -> Iterator[str]:
    yield "digraph plait {\n"
    yield '  node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=10];\n'
    if schedule.dropped:
        yield f'  label="{schedule.dropped:,} later events were dropped";\n'
    for index, task in enumerate(schedule.tasks):
        label = _label(
            task.name, describe_arrays(task.accesses, written=True), short_location(task.line)
        )
        yield f'  t{index} [label="{label}", fillcolor="{_FILLS[task.outcome]}"];\n'
        for older, hazard in sorted(schedule.predecessors[index].items()):
            yield f"  t{older} -> t{index} [style={_STYLES[hazard]}];\n"
    yield "}\n"


def _label(*lines: str) -> str:
    """Graphviz expands backslashes and HTML entities, even in a plain label."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return "\\n".join(printable(line).translate(escapes) for line in lines if line)
