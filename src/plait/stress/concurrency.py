"""Judges whether a scenario was concurrent, since one that ran serially proves nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from plait.engine._settings import settings
from plait.engine._trace import Trace
from plait.stress.messages import Outcome
from plait.stress.traces import count_overlaps

MIN_OVERLAPS = 10
TRACED_TASKS = 2000
"""In each round. It is limited because reading a task from a trace costs more than running it."""


@contextmanager
def counting_overlaps(outcome: Outcome, on_gpus: bool) -> Iterator[None]:
    """Traces a round until enough overlaps are seen. Later rounds run untraced, as programs do."""
    if outcome.counts["overlaps"] >= MIN_OVERLAPS or exemption(on_gpus):
        yield
        return
    trace = Trace(TRACED_TASKS)
    trace.start()
    try:
        yield
    finally:
        trace.stop()
    tasks = trace.tasks()
    outcome.counts.update(traced=len(tasks), overlaps=count_overlaps(tasks, on_gpus))


def exemption(on_gpus: bool) -> str | None:
    """Says which requirement is waived because the engine's settings rule it out, if any is."""
    if settings.sync:
        return "In sync mode each call waits for its task, so no queueing or overlap was required."
    if settings.threads == 1 and not on_gpus:
        return "With one worker thread no two queued kernels can overlap, so none were required to."
    return None


def queued_share(outcome: Outcome, on_gpus: bool) -> float:
    """The share of operators that ran on workers or GPUs, and not inline or on a waiting caller."""
    return outcome.counts["on_gpus" if on_gpus else "on_workers"] / max(outcome.operators, 1)


def shortfall(outcome: Outcome, min_share: float, on_gpus: bool) -> str | None:
    """Says which requirement the scenario has not met yet, if any."""
    if not settings.sync and (share := queued_share(outcome, on_gpus)) < min_share:
        place = "GPUs" if on_gpus else "workers"
        return f"only {share:.1%} of the operators ran on {place}, and {min_share:.1%} must"
    if not exemption(on_gpus) and (seen := outcome.counts["overlaps"]) < MIN_OVERLAPS:
        return (
            f"only {seen} of {outcome.counts['traced']:,} traced tasks overlapped with one on "
            f"another {'stream' if on_gpus else 'thread'}, and {MIN_OVERLAPS} must"
        )
    return None
