"""Reads a trace for conflicting tasks that were not kept in order.

It takes nothing from the scheduler: conflicts follow from byte ranges, and times are read beside
the work. So it finds a missing dependency even where the values came out right.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from plait.engine._dependencies import dependencies
from plait.engine._trace import Access, Task
from plait.stress.concurrency import overlaps


def unordered_conflicts(tasks: Iterable[Task]) -> Iterator[str]:
    # Skipped tasks are left out, so that those on either side of one are compared directly.
    ran = {task.number: (task, started, released) for task, started, released in _timed(tasks)}
    for number, older in dependencies(task for task, _, _ in ran.values()).items():
        task, started, _ = ran[number]
        for other, hazard in older.items():
            first, _, released = ran[other]
            if started < released:
                yield (
                    f"{hazard}: {task.name!r} from line {task.line.number} started before "
                    f"{first.name!r} from line {first.line.number} was done"
                )


def overtakings(tasks: Iterable[Task]) -> int:
    """How many tasks started before an older write to one of their storages was done.

    With no conflict among them, these are the tasks that gained by using only part of an array.
    """
    written_until: defaultdict[int, int] = defaultdict(int)
    count = 0
    for task, started, released in _timed(tasks):
        count += any(started < written_until[access.storage] for access in task.accesses)
        for access in task.accesses:
            if access.writes:
                written_until[access.storage] = max(written_until[access.storage], released)
    return count


def parallel_row_writes(tasks: Iterable[Task]) -> int:
    """How many GPU tasks wrote to an array while another stream had a write to other rows of it."""
    writes: defaultdict[int, list[tuple[Task, Access]]] = defaultdict(list)
    found = set()
    for task in tasks:
        for access in task.accesses:
            if not (access.writes and task.launches):
                continue
            for older, other in writes[access.storage]:
                is_apart = access.stop <= other.start or other.stop <= access.start
                if is_apart and overlaps([older, task], on_gpus=True):
                    found.add(task.number)
            writes[access.storage].append((task, access))
    return len(found)


def _timed(tasks: Iterable[Task]) -> Iterator[tuple[Task, int, int]]:
    for task in tasks:
        if task.outcome != "skipped" and task.started is not None and task.released is not None:
            yield task, task.started, task.released
