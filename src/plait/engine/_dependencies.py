"""The order that a trace's tasks had to keep, derived from their accesses and never from timing."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from plait.engine._trace import Access, Task

Hazard = Literal["read after write", "write after read", "write after write"]


def dependencies(tasks: Iterable[Task]) -> dict[int, dict[int, Hazard]]:
    """For each task's number, the older tasks that it directly follows, and why.

    Those are the last writer of each byte that it uses and, where it writes, the readers since.
    Every other conflict follows from these.
    """
    storages: defaultdict[int, _Storage] = defaultdict(_Storage)
    graph = {}
    for task in tasks:
        older: dict[int, Hazard] = {}
        accesses = sorted(task.accesses, key=lambda access: access.writes)
        for access in accesses:
            for number, hazard in storages[access.storage].use(task.number, access):
                if number != task.number and older.get(number) != "read after write":
                    older[number] = hazard
        graph[task.number] = older
    return graph


@dataclass(slots=True)
class _History:
    writer: int | None = None
    readers: list[int] = field(default_factory=list)


class _Storage:
    """Ranges of bytes that share a history. Each begins at its entry in `starts`."""

    __slots__ = ("histories", "starts")

    def __init__(self) -> None:
        self.starts = [0]
        self.histories = [_History()]

    def use(self, task: int, access: Access) -> Iterator[tuple[int, Hazard]]:
        if access.start == access.stop:
            return
        self._split_at(access.start)
        self._split_at(access.stop)
        first, last = bisect_left(self.starts, access.start), bisect_left(self.starts, access.stop)
        reads = access.mode in ("read", "update")
        for history in self.histories[first:last]:
            if history.writer is not None:
                yield history.writer, "read after write" if reads else "write after write"
            if access.writes:
                yield from ((reader, "write after read") for reader in history.readers)
            else:
                history.readers.append(task)
        if access.writes:
            self.starts[first:last] = [access.start]
            self.histories[first:last] = [_History(task)]

    def _split_at(self, byte: int) -> None:
        after = bisect_right(self.starts, byte)
        if self.starts[after - 1] != byte:
            whole = self.histories[after - 1]
            self.starts.insert(after, byte)
            self.histories.insert(after, _History(whole.writer, whole.readers.copy()))
