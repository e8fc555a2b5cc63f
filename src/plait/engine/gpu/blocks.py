"""Device memory: the block of each array, and the pool that reuses it.

An array's memory goes back to the pool as soon as its last task is launched. That is safe because
the allocation keeps its marks, so the next owner's first write waits for them like any other (S1).
"""

import threading
import weakref
from collections import defaultdict, deque
from itertools import chain
from typing import TYPE_CHECKING

from plait.engine._errors import AllocationError
from plait.engine.gpu.driver import Driver
from plait.engine.gpu.signals import Signal, Verdict
from plait.engine.gpu.streams import Allocation, Mark, Stream

if TYPE_CHECKING:
    from plait.engine.gpu.device import Device

SMALLEST_ALLOCATION = 512
SEARCH_DEPTH = 8


class Block:
    """An array's storage on a GPU. It gets its memory when it is first written."""

    __slots__ = ("__weakref__", "allocation", "closures", "device", "size", "verdict")

    def __init__(self, device: "Device", size: int) -> None:
        self.device, self.size = device, size
        self.allocation: Allocation | None = None
        self.verdict: Verdict | None = None
        self.closures: tuple[Signal, ...] = ()
        """Those that were launched on it. Each fires once its Future is done."""

    @property
    def memory(self) -> Allocation:
        assert self.allocation is not None
        return self.allocation

    @property
    def address(self) -> int:
        return self.device.driver.address(self.allocation.buffer) if self.allocation else 0

    def awaited(self, readers_too: bool) -> list[Signal]:
        """What must fire before the launched work that writes it, or that uses it, is done."""
        signals: list[Signal] = [self.verdict] if self.verdict else []
        signals += self.allocation.unfinished(readers_too) if self.allocation else ()
        signals += self.closures if readers_too else ()
        return signals


class Pool:
    def __init__(self, driver: Driver, cache_limit: int) -> None:
        self._driver = driver
        self._cache_limit = cache_limit
        self._lent: dict[weakref.ref[Block], Allocation] = {}
        self._released: deque[weakref.ref[Block]] = deque()
        self._shelves: defaultdict[int, deque[Allocation]] = defaultdict(deque)
        self._cached = 0
        self._lock = threading.Lock()

    def fill(self, block: Block, stream: Stream) -> Mark | None:
        """Gives a block memory to write on `stream`, or else returns a mark to try again at."""
        with self._lock:
            self._shelve_released()
            found = self._find(_size_class(block.size), stream)
            if isinstance(found, Mark):
                return found
            # Not a `__del__`: a block can die anywhere, and bytecode there would swallow Ctrl-C.
            block.allocation = self._lent[weakref.ref(block, self._released.append)] = found
            self._free_finished(down_to=self._cache_limit)
            return None

    def trim(self, wholly: bool = False) -> None:
        with self._lock:
            self._shelve_released()
            self._free_finished(down_to=0 if wholly else self._cache_limit)

    def _find(self, size: int, stream: Stream) -> Allocation | Mark:
        # Memory that another stream is using would tie this one to it, so that comes second.
        if found := self._take(size, stream if self._cached <= self._cache_limit else None):
            return found
        self._free_finished(down_to=self._cache_limit)
        try:
            return Allocation(self._driver.allocate(size), size)
        except MemoryError:
            return self._take(size, None) or self._allocate_when_full(size)

    def _shelve_released(self) -> None:
        while self._released:
            allocation = self._lent.pop(self._released.popleft())
            self._shelves[allocation.size].append(allocation)
            self._cached += allocation.size

    def _take(self, size: int, only_used_by: Stream | None) -> Allocation | None:
        shelf = self._shelves[size]
        newest = range(len(shelf) - 1, max(len(shelf) - SEARCH_DEPTH, 0), -1)
        for position in (0, *newest) if shelf else ():
            allocation = shelf[position]
            if only_used_by is None or all(
                m.stream is only_used_by for m in allocation.unfinished()
            ):
                del shelf[position]
                self._cached -= size
                allocation.is_recycled = True
                return allocation
        return None

    def _free_finished(self, down_to: int) -> None:
        for size, shelf in self._shelves.items():
            if self._cached <= down_to:
                return
            for allocation in [each for each in shelf if not any(each.unfinished())]:
                shelf.remove(allocation)
                self._cached -= size
                self._driver.free(allocation.buffer)

    def _allocate_when_full(self, size: int) -> Allocation | Mark:
        # Listed first, so that one that finishes meanwhile is either freed or waited for.
        # One that is lent counts too, since a task may be all that holds it.
        allocations = chain(self._lent.values(), *self._shelves.values())
        busy = [mark for allocation in allocations for mark in allocation.unfinished()]
        self._free_finished(down_to=0)
        try:
            return Allocation(self._driver.allocate(size), size)
        except MemoryError:
            if busy:
                return busy[0]
            raise AllocationError(f"cannot allocate {size} bytes") from None


def _size_class(size: int) -> int:
    """Four classes to each doubling, as on the host."""
    step = max(SMALLEST_ALLOCATION, 1 << max(size.bit_length() - 3, 0))
    return max(-(-size // step), 1) * step
