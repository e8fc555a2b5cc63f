"""What the engine did, and what it is doing. The profiler, the checker and the watchdog read this.

Times are nanoseconds on `clock`. They are read beside the work itself, and dependencies are derived
from the accesses alone. So neither relies on the scheduler, and together they can check it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from plait import _core
from plait.engine._context import Context
from plait.engine._failures import Site, file_and_line, summarize

DEFAULT_LIMIT = 500_000

Lane = Literal["inline", "kernel", "reference", "closure", "gpu"]

clock = _core.trace_clock


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class Thread(NamedTuple):
    number: int
    """Never reused in a process."""
    name: str | None
    """None for a worker."""


class Access(NamedTuple):
    """One use of an array, or of a `Var`, which counts as one byte and has no description."""

    storage: int
    """Never reused in a process."""
    start: int
    stop: int
    """With `start`, the bytes of the storage that the array spans, gaps included."""
    mode: Literal["read", "update", "overwrite", "create"]
    shape: tuple[int, ...] | None
    dtype: np.dtype[Any] | None
    context: Context | None

    @property
    def writes(self) -> bool:
        return self.mode != "read"


class Run(NamedTuple):
    """A period in which one thread ran a task. Consecutive chunks of a kernel count as one run."""

    thread: Thread
    start: int
    end: int | None
    chunks: int


class Launch(NamedTuple):
    """The host put work on a GPU's stream. When the device began it is not known."""

    stream: str
    time: int


class Task(NamedTuple):
    """Of two tasks that conflict and ran, the older is `released` before the newer has `started`,
    unless they were fused.

    A GPU task starts when the host begins to launch it, is released once it is launched, and has
    ended when the host has seen it finish. Its stream, not these times, orders it on the device.
    """

    number: int
    """In order of submission, over all threads."""
    name: str
    lane: Lane
    line: Line
    accesses: tuple[Access, ...]
    submitter: Thread
    queued: int
    started: int | None
    released: int | None
    ended: int | None
    runs: tuple[Run, ...]
    launches: tuple[Launch, ...]
    outcome: Literal["done", "failed", "skipped", "unfinished"]
    error: str | None
    """Its own failure, or the one that it was skipped for."""
    cost: float = 0
    """The nanoseconds that its kernels were estimated to take."""
    fused_into: int | None = None
    """The task whose runs did its work too. It then has that task's times, and no runs."""


class Wait(NamedTuple):
    """A caller was blocked. It may have run tasks meanwhile."""

    reason: Literal["read", "wait", "waitall", "backlog", "future", "sync"]
    line: Line
    thread: Thread
    start: int
    end: int | None


class Trace:
    """Records every thread's tasks and waits between `start` and `stop`, which may be repeated.

    Any number of traces may be on at once. Each keeps its first `limit` tasks and as many waits.
    """

    def __init__(self, limit: int = DEFAULT_LIMIT) -> None:
        self._native = _core.Trace(limit)

    def start(self) -> None:
        self._native.start()

    def stop(self) -> None:
        """Records no more tasks. Those already recorded are still followed to their end."""
        self._native.stop()

    def wait(self) -> None:
        """Blocks until its tasks have finished. It does not raise their failures."""
        _core.check_may_wait("waiting for a profile")
        self._native.wait()

    @property
    def dropped(self) -> int:
        return self._native.dropped

    def tasks(self) -> list[Task]:
        line_of = cache(_line_of)
        tasks = {row[0]: _task_from(line_of, *row) for row in self._native.tasks()}
        for number, task in tasks.items():
            if task.fused_into is not None and (leader := tasks.get(task.fused_into)):
                tasks[number] = task._replace(
                    started=leader.started, released=leader.released, ended=leader.ended
                )
        return list(tasks.values())

    def waits(self) -> list[Wait]:
        line_of = cache(_line_of)
        return [
            Wait(reason, line_of(site, id(site[0])), Thread(*thread), start, end or None)
            for reason, site, thread, start, end in self._native.waits()
        ]


@contextmanager
def tracing(limit: int = DEFAULT_LIMIT) -> Iterator[Trace]:
    """Traces a block, and then waits for its tasks unless it raised."""
    trace = Trace(limit)
    trace.start()
    try:
        yield trace
    finally:
        trace.stop()
    trace.wait()


def current_thread() -> Thread:
    return Thread(*_core.trace_thread())


class Unfinished(NamedTuple):
    number: int
    """The scheduler's number. It counts only queued tasks, so it differs from a trace's."""
    name: str
    lane: Lane
    line: Line
    state: Literal["waiting", "ready", "running", "launched"]
    in_its_way: tuple[int, ...]

    def __str__(self) -> str:
        older = ", ".join(f"#{number}" for number in self.in_its_way)
        state = f"{self.state} for {older}" if older else self.state
        return f"#{self.number} {self.name!r} ({self.lane}) from {self.line}: {state}"


def unfinished(limit: int = 100) -> list[Unfinished]:
    """The oldest unfinished tasks. It needs no trace and never waits, so it works during a hang."""
    return [
        Unfinished(number, name, lane, Line(*file_and_line(site)), state, tuple(sorted(set(older))))
        for number, name, lane, site, state, older in _core.unfinished_tasks(limit)
    ]


def _line_of(site: Site, identity: int) -> Line:
    """`identity` is only for the cache's key, since equal code in two files compares equal."""
    return Line(*file_and_line(site))


def _task_from(line_of: Callable[[Site, int], Line], *row: Any) -> Task:
    number, name, lane, site, uses, submitter, queued, raw_runs, launches, *ending = row
    launched, finished, retired, failure, failed_itself, cost, fused_into = ending
    runs = tuple([Run(Thread(*on), start, end or None, n) for on, start, end, n in raw_runs])
    ended = finished or None
    if retired and not finished:  # a kernel, or a task that was skipped or left behind by a fork
        ended = max([run.end or retired for run in runs], default=retired)
    outcome: Any = "failed" if failed_itself else "skipped" if failure else "done"
    return Task(
        number,
        name,
        lane,
        line_of(site, id(site[0])),
        tuple(map(Access._make, uses)),
        Thread(*submitter),
        queued,
        min([run.start for run in runs], default=None),
        launched or ended,
        ended,
        runs,
        tuple(map(Launch._make, launches)),
        outcome if retired else "unfinished",
        failure and _describe(failure),
        cost,
        fused_into,
    )


def _describe(failure: _core.Failure) -> str:
    if failure.replica is None:
        return f"{failure.task_name}: {failure.message}"
    return f"{failure.task_name}: {summarize(failure.replica)}"
