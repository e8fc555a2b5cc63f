"""Chrome's trace event format, which Perfetto reads too."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from plait.profiler._schedule import Schedule, Span
from plait.profiler._text import arrays

Event = dict[str, Any]


def chrome_trace(schedule: Schedule) -> Iterator[str]:
    other = json.dumps({"dropped_events": schedule.dropped})
    yield f'{{"displayTimeUnit": "ns", "otherData": {other}, "traceEvents": [\n'
    yield json.dumps({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "Plait"}})
    for events in (_tracks, _waits, _tasks, _notes, _arrows):
        for event in events(schedule):
            yield f",\n{json.dumps(event)}"
    yield "\n]}\n"


def _at(schedule: Schedule, span: Span, fraction: float = 0) -> Event:
    time = span.start - schedule.origin + round(fraction * (span.end - span.start))
    return {"pid": 1, "tid": schedule.tracks[span.track] + 1, "ts": time / 1000}


def _slice(schedule: Schedule, span: Span, category: str, name: str, **args: object) -> Event:
    shown = {"name": name, "cat": category, "dur": (span.end - span.start) / 1000, "args": args}
    return {"ph": "X", **_at(schedule, span), **shown}


def _tracks(schedule: Schedule) -> Iterator[Event]:
    for track, place in schedule.tracks.items():
        if track.kind != "counter":
            about = {"ph": "M", "pid": 1, "tid": place + 1}
            yield {**about, "name": "thread_name", "args": {"name": track.name}}
            yield {**about, "name": "thread_sort_index", "args": {"sort_index": place}}


def _waits(schedule: Schedule) -> Iterator[Event]:
    for wait in schedule.waits:
        name = f"blocked: {wait.reason}"
        yield _slice(schedule, schedule.blocked(wait), "wait", name, line=str(wait.line))


def _tasks(schedule: Schedule) -> Iterator[Event]:
    critical = set(schedule.critical_path)
    for place, task in enumerate(schedule.tasks):
        args = {
            "task": place,
            "lane": task.lane,
            "line": str(task.line),
            "reads": arrays(task.accesses, written=False),
            "writes": arrays(task.accesses, written=True),
            "submitter": task.submitter.name,
            "queued_us": (task.queued - schedule.origin) / 1000,
            "outcome": task.outcome,
            "critical": place in critical,
            **({"error": task.error} if task.error else {}),
        }
        for span in schedule.spans(place):
            is_launch = task.launches and span.track.kind != "stream"
            yield _slice(schedule, span, "launch" if is_launch else "operator", task.name, **args)


def _notes(schedule: Schedule) -> Iterator[Event]:
    for span, note in schedule.noted:
        if note.kind == "span":
            yield _slice(schedule, span, "span", note.name, domain=note.domain)
        elif note.kind == "marker":
            yield {"ph": "i", **_at(schedule, span), "name": note.name, "cat": "marker", "s": "t"}
        else:
            value = {"value": note.value}
            yield {"ph": "C", **_at(schedule, span), "name": span.track.name, "args": value}


def _arrows(schedule: Schedule) -> Iterator[Event]:
    """Each end binds to the slice around it, and the middle is safest from a neighbour."""
    numbers = itertools.count(1)
    for place, older in enumerate(schedule.follows):
        for source, hazard in older.items():
            arrow = {"id": next(numbers), "name": hazard, "cat": "dependency"}
            yield {"ph": "s", **_at(schedule, schedule.work(source)[-1], 0.5), **arrow}
            yield {"ph": "f", "bp": "e", **_at(schedule, schedule.work(place)[0], 0.5), **arrow}
