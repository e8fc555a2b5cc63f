"""The timeline as one web page, which loads nothing else. Its parts are in `page/`."""

import html
import json
from collections import defaultdict
from collections.abc import Iterator
from importlib import resources
from string import Template
from typing import Any

from plait.profiler._schedule import Schedule, Span
from plait.profiler._summary import Summary
from plait.profiler._text import describe_arrays, printable, short_location, source_text

_TABLE_ROWS = 15


def page(schedule: Schedule) -> Iterator[str]:
    def part(name: str) -> str:
        return (resources.files(__package__) / "page" / name).read_text(encoding="utf-8")

    # Users' text occurs only in this JSON. With `<` escaped, it cannot close the script element.
    data = json.dumps(_data(schedule), separators=(",", ":")).replace("<", "\\u003c")
    script = "\n".join(map(part, ("model.js", "drawing.js", "controls.js")))
    yield Template(part("page.html")).substitute(style=part("page.css"), data=data, script=script)


def framed_page(schedule: Schedule) -> str:
    """The page in an iframe, which keeps a notebook's styles and scripts apart from ours."""
    height = min(420 + 30 * len(schedule.tracks), 900)
    return (
        f'<iframe title="Plait profile" sandbox="allow-scripts" style="width: 100%; border: 0; '
        f'height: {height}px" srcdoc="{html.escape("".join(page(schedule)))}"></iframe>'
    )


def _data(schedule: Schedule) -> dict[str, Any]:
    """Rows are lists and texts are numbered, to keep the page small. model.js names the fields."""
    texts: defaultdict[str, int] = defaultdict(lambda: len(texts))
    lines: defaultdict[Any, int] = defaultdict(lambda: len(lines))

    def placed(span: Span) -> list[int]:
        return [schedule.tracks[span.track], span.start - schedule.origin, span.end - span.start]

    tasks = [
        [
            texts[task.name],
            texts[task.lane],
            texts[task.outcome],
            texts[task.error or ""],
            texts[describe_arrays(task.accesses, written=False)],
            texts[describe_arrays(task.accesses, written=True)],
            lines[task.line],
            schedule.tracks[schedule.thread_tracks[task.submitter.number]],
            task.queued - schedule.origin,
            sum(run.chunks for run in task.runs),
            [placed(span) for span in schedule.spans(index)],
            [[older, texts[hazard]] for older, hazard in schedule.predecessors[index].items()],
        ]
        for index, task in enumerate(schedule.tasks)
    ]
    waits = [
        [texts[w.reason], lines[w.line], placed(schedule.wait_span(w))] for w in schedule.waits
    ]
    annotations = [
        [texts[annotation.name], annotation.value, placed(span)]
        for span, annotation in schedule.annotation_spans
    ]
    summary = Summary(schedule, _TABLE_ROWS)
    return {
        "operators": [texts[name] for name in summary.operators],
        "texts": [printable(text, 500) for text in texts],
        "lines": [
            [short_location(at), printable(str(at), 500), printable(source_text(at))]
            for at in lines
        ],
        "tracks": [[track.kind, printable(track.name)] for track in schedule.tracks],
        "end": max((end for _, end in schedule.windows), default=schedule.origin) - schedule.origin,
        "tasks": tasks,
        "waits": waits,
        "annotations": annotations,
        "critical": schedule.critical_path,
        "figures": summary._figures,
        "tables": summary._tables(),
    }
