"""Chrome's trace event format, which Perfetto reads too."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from plait.profiler._schedule import Schedule, Span
from plait.profiler._text import describe_arrays

Event = dict[str, Any]


def chrome_trace(schedule: Schedule) -> Iterator[str]:
    other = json.dumps({"dropped_events": schedule.dropped})
    yield f'{{"displayTimeUnit": "ns", "otherData": {other}, "traceEvents": [\n'
    yield json.dumps({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "Plait"}})
    for events in (_tracks, _waits, _tasks, _annotations, _arrows):
        for event in events(schedule):
            yield f",\n{json.dumps(event)}"
    yield "\n]}\n"


def _position(schedule: Schedule, span: Span, fraction: float = 0) -> Event:
    time = span.start - schedule.origin + round(fraction * (span.end - span.start))
    return {"pid": 1, "tid": schedule.tracks[span.track] + 1, "ts": time / 1000}


def _slice(schedule: Schedule, span: Span, category: str, name: str, **args: object) -> Event:
    shown = {"name": name, "cat": category, "dur": (span.end - span.start) / 1000, "args": args}
    return {"ph": "X", **_position(schedule, span), **shown}


def _tracks(schedule: Schedule) -> Iterator[Event]:
    for track, index in schedule.tracks.items():
        if track.kind != "counter":
            about = {"ph": "M", "pid": 1, "tid": index + 1}
            yield {**about, "name": "thread_name", "args": {"name": track.name}}
            yield {**about, "name": "thread_sort_index", "args": {"sort_index": index}}


def _waits(schedule: Schedule) -> Iterator[Event]:
    for wait in schedule.waits:
        name = f"blocked: {wait.reason}"
        yield _slice(schedule, schedule.wait_span(wait), "wait", name, line=str(wait.line))


def _tasks(schedule: Schedule) -> Iterator[Event]:
    critical = set(schedule.critical_path)
    for index, task in enumerate(schedule.tasks):
        args = {
            "task": index,
            "lane": task.lane,
            "line": str(task.line),
            "reads": describe_arrays(task.accesses, written=False),
            "writes": describe_arrays(task.accesses, written=True),
            "submitter": task.submitter.name,
            "queued_us": (task.queued - schedule.origin) / 1000,
            "outcome": task.outcome,
            "critical": index in critical,
            **({"fused_into": schedule.leaders[index]} if index in schedule.leaders else {}),
            **({"error": task.error} if task.error else {}),
        }
        for span in schedule.spans(index):
            is_launch = task.launches and span.track.kind != "stream"
            yield _slice(schedule, span, "launch" if is_launch else "operator", task.name, **args)


def _annotations(schedule: Schedule) -> Iterator[Event]:
    for span, annotation in schedule.annotation_spans:
        if annotation.kind == "span":
            yield _slice(schedule, span, "span", annotation.name, domain=annotation.domain)
        elif annotation.kind == "marker":
            yield {
                "ph": "i",
                **_position(schedule, span),
                "name": annotation.name,
                "cat": "marker",
                "s": "t",
            }
        else:
            value = {"value": annotation.value}
            yield {"ph": "C", **_position(schedule, span), "name": span.track.name, "args": value}


def _arrows(schedule: Schedule) -> Iterator[Event]:
    """An arrow binds to the slice that contains its time, so it is put in the slice's middle.

    The tasks of a fused pass share each of its runs, so an arrow between two stays in the first.
    """
    numbers, leaders = itertools.count(1), schedule.leaders
    for index, older in enumerate(schedule.predecessors):
        for source, hazard in older.items():
            arrow = {"id": next(numbers), "name": hazard, "cat": "dependency"}
            is_one_pass = leaders.get(index) == leaders.get(source, source)
            origin = schedule.work_spans(source)[0 if is_one_pass else -1]
            yield {"ph": "s", **_position(schedule, origin, 0.5), **arrow}
            yield {
                "ph": "f",
                "bp": "e",
                **_position(schedule, schedule.work_spans(index)[0], 0.5),
                **arrow,
            }
