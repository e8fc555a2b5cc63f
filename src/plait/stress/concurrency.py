"""Judges whether a scenario was concurrent, since one that ran serially proves nothing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from plait.engine._settings import settings
from plait.engine._trace import Task, Trace
from plait.stress.messages import Outcome

FEWEST_OVERLAPS = 10
TRACED_TASKS = 2000
"""Of a round. Reading a task from a trace costs more than running it."""


class _Span(NamedTuple):
    start: int
    end: int
    place: int | str
    """A thread or a stream."""
    task: int


def overlaps(tasks: Iterable[Task], on_gpus: bool) -> int:
    """How many operators began while another was under way on another thread or stream.

    A GPU task is in flight from its launch until the host has seen it finish. On the CPU only
    kernels count, because two tasks in Python take turns at the GIL.
    """
    spans = [span for task in tasks for span in (_in_flight if on_gpus else _running)(task)]
    latest: dict[int | str, _Span] = {}
    found = set()
    for span in sorted(spans):
        for other in latest.values():
            if span.start < other.end and span.place != other.place and span.task != other.task:
                found.add(span.task)
        if span.end >= latest.get(span.place, span).end:
            latest[span.place] = span
    return len(found)


def _running(task: Task) -> Iterator[_Span]:
    for run in task.runs:
        if task.lane in ("inline", "kernel") and run.end is not None:
            yield _Span(run.start, run.end, run.thread.number, task.number)


def _in_flight(task: Task) -> Iterator[_Span]:
    for launch in task.launches:
        if task.ended is not None:
            yield _Span(launch.time, task.ended, launch.stream, task.number)


@contextmanager
def counting_overlaps(outcome: Outcome, on_gpus: bool) -> Iterator[None]:
    """Traces a round, unless enough has been seen. The rest then run as a user's program does."""
    if outcome.counts["overlaps"] >= FEWEST_OVERLAPS or exemption(on_gpus):
        yield
        return
    trace = Trace(TRACED_TASKS)
    trace.start()
    try:
        yield
    finally:
        trace.stop()
    tasks = trace.tasks()
    outcome.counts.update(traced=len(tasks), overlaps=overlaps(tasks, on_gpus))


def exemption(on_gpus: bool) -> str | None:
    """What the engine's settings make impossible, if anything."""
    if settings.sync:
        return "In sync mode each call waits for its task, so no queueing or overlap was required."
    if settings.threads == 1 and not on_gpus:
        return "With one worker thread no two queued kernels can overlap, so none were required to."
    return None


def queued_share(outcome: Outcome, on_gpus: bool) -> float:
    """A queued kernel that its caller ran while waiting does not count."""
    return outcome.counts["on_gpus" if on_gpus else "on_workers"] / max(outcome.operators, 1)


def shortfall(outcome: Outcome, least_share: float, on_gpus: bool) -> str | None:
    """What the scenario has yet to show."""
    if not settings.sync and (share := queued_share(outcome, on_gpus)) < least_share:
        place = "GPUs" if on_gpus else "workers"
        return f"only {share:.1%} of the operators ran on {place}, and {least_share:.1%} must"
    if not exemption(on_gpus) and (seen := outcome.counts["overlaps"]) < FEWEST_OVERLAPS:
        return (
            f"only {seen} of {outcome.counts['traced']:,} traced tasks overlapped with one on "
            f"another {'stream' if on_gpus else 'thread'}, and {FEWEST_OVERLAPS} must"
        )
    return None
