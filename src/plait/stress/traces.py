"""What a trace shows: conflicting tasks that ran out of order, and tasks that ran at the same time.

Nothing here asks the scheduler. Conflicts follow from byte ranges, and the times were read beside
the kernels. So a missing dependency is found even where the values came out right.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from plait.engine._dependencies import dependencies
from plait.engine._trace import Access, Task


def unordered_conflicts(tasks: Iterable[Task]) -> Iterator[str]:
    # Skipped tasks are left out, so that those on either side of one are compared directly.
    ran = {task.number: (task, started, released) for task, started, released in _timed(tasks)}
    for number, older in dependencies(task for task, _, _ in ran.values()).items():
        task, started, _ = ran[number]
        for other, hazard in older.items():
            first, _, released = ran[other]
            if _leader_of(task) == _leader_of(first):
                if not _use_same_bytes(task, first):
                    yield (
                        f"{hazard}: {task.name!r} from line {task.line.number} was fused with "
                        f"{first.name!r} from line {first.line.number}, on other rows"
                    )
            elif started < released:
                yield (
                    f"{hazard}: {task.name!r} from line {task.line.number} started before "
                    f"{first.name!r} from line {first.line.number} was done"
                )


def _leader_of(task: Task) -> int:
    return task.number if task.fused_into is None else task.fused_into


def _use_same_bytes(one: Task, other: Task) -> bool:
    """Tasks in one pass go element by element, so arrays that conflict must coincide."""
    return all(
        (a.start, a.stop) == (b.start, b.stop) or a.stop <= b.start or b.stop <= a.start
        for a in one.accesses
        for b in other.accesses
        if a.storage == b.storage and (a.writes or b.writes)
    )


class _Span(NamedTuple):
    start: int
    end: int
    runner: int | str
    """A thread or a stream."""
    task: int


def count_overlaps(tasks: Iterable[Task], on_gpus: bool) -> int:
    """How many operators began while another was under way on another thread or stream.

    A GPU task is in flight from its launch until the host has seen it finish. On the CPU only
    kernels count, because two tasks in Python take turns at the GIL.
    """
    spans = [span for task in tasks for span in (_in_flight if on_gpus else _running)(task)]
    latest: dict[int | str, _Span] = {}
    found = set()
    for span in sorted(spans):
        for other in latest.values():
            if span.start < other.end and span.runner != other.runner and span.task != other.task:
                found.add(span.task)
        if span.end >= latest.get(span.runner, span).end:
            latest[span.runner] = span
    return len(found)


def _running(task: Task) -> Iterator[_Span]:
    for run in task.runs:
        if task.lane in ("inline", "kernel") and run.end is not None:
            yield _Span(run.start, run.end, run.thread.number, task.number)


def _in_flight(task: Task) -> Iterator[_Span]:
    for launch in task.launches:
        if task.ended is not None:
            yield _Span(launch.time, task.ended, launch.stream, task.number)


def count_overtakings(tasks: Iterable[Task]) -> int:
    """How many tasks started before an older write to one of their storages was done.

    If there is no unordered conflict, these tasks could start early because they use other rows.
    """
    written_until: defaultdict[int, int] = defaultdict(int)
    count = 0
    for task, started, released in _timed(tasks):
        count += task.fused_into is None and any(
            started < written_until[access.storage] for access in task.accesses
        )
        for access in task.accesses:
            if access.writes:
                written_until[access.storage] = max(written_until[access.storage], released)
    return count


def count_parallel_row_writes(tasks: Iterable[Task]) -> int:
    """How many GPU tasks wrote to an array while another stream had a write to other rows of it."""
    writes: defaultdict[int, list[tuple[Task, Access]]] = defaultdict(list)
    found = set()
    for task in tasks:
        for access in task.accesses:
            if not (access.writes and task.launches):
                continue
            for older, other in writes[access.storage]:
                is_apart = access.stop <= other.start or other.stop <= access.start
                if is_apart and count_overlaps([older, task], on_gpus=True):
                    found.add(task.number)
            writes[access.storage].append((task, access))
    return len(found)


def _timed(tasks: Iterable[Task]) -> Iterator[tuple[Task, int, int]]:
    for task in tasks:
        if task.outcome != "skipped" and task.started is not None and task.released is not None:
            yield task, task.started, task.released
