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
from plait.profiler._text import arrays, printable, short, source

_TABLE_ROWS = 15


def page(schedule: Schedule) -> Iterator[str]:
    def part(name: str) -> str:
        return (resources.files(__package__) / "page" / name).read_text(encoding="utf-8")

    # Users' text is only ever in this JSON, where without a `<` nothing can end the element.
    data = json.dumps(_data(schedule), separators=(",", ":")).replace("<", "\\u003c")
    script = "\n".join(map(part, ("model.js", "drawing.js", "controls.js")))
    yield Template(part("page.html")).substitute(style=part("page.css"), data=data, script=script)


def framed_page(schedule: Schedule) -> str:
    """For a notebook, whose styles and scripts the frame keeps apart from ours."""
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
            texts[arrays(task.accesses, written=False)],
            texts[arrays(task.accesses, written=True)],
            lines[task.line],
            schedule.tracks[schedule.thread_tracks[task.submitter.number]],
            task.queued - schedule.origin,
            sum(run.chunks for run in task.runs),
            [placed(span) for span in schedule.spans(place)],
            [[older, texts[hazard]] for older, hazard in schedule.follows[place].items()],
        ]
        for place, task in enumerate(schedule.tasks)
    ]
    waits = [[texts[w.reason], lines[w.line], placed(schedule.blocked(w))] for w in schedule.waits]
    notes = [[texts[note.name], note.value, placed(span)] for span, note in schedule.noted]
    summary = Summary(schedule, _TABLE_ROWS)
    return {
        "operators": [texts[name] for name in summary.operators],
        "texts": [printable(text, 500) for text in texts],
        "lines": [[short(at), printable(str(at), 500), printable(source(at))] for at in lines],
        "tracks": [[track.kind, printable(track.name)] for track in schedule.tracks],
        "end": max((end for _, end in schedule.windows), default=schedule.origin) - schedule.origin,
        "tasks": tasks,
        "waits": waits,
        "notes": notes,
        "critical": schedule.critical_path,
        "figures": summary._figures,
        "tables": summary._tables(),
    }
