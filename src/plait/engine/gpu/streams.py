"""The order of work on GPUs.

Each piece of device memory remembers its last write and its last read on each stream. New work
waits for those that it conflicts with, by an event, and only if they are on another stream.

S1  Conflicting uses of an allocation are ordered, whichever arrays owned it at the time.
S2  A stream's marks are numbered, recorded and fired in one order.
S3  Every mark fires, also after a device fault.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue

from plait import _core
from plait.engine.gpu.driver import Buffer, Driver, Event
from plait.engine.gpu.signals import Signal

OnFault = Callable[[Exception], None]

LOCK = threading.Lock()
"""Guards all marks. No kernel is launched under it, and nothing waits."""


class Mark(Signal):
    """A point in a stream. It fires once the host has seen the device reach it."""

    __slots__ = ("event", "number", "stream")

    def __init__(self, stream: "Stream", number: int, event: Event) -> None:
        super().__init__()
        self.stream, self.number, self.event = stream, number, event


class Allocation:
    """Device memory, with the uses that may not have finished. It outlives the arrays in it."""

    __slots__ = ("__weakref__", "buffer", "is_recycled", "reads", "size", "write")

    def __init__(self, buffer: Buffer, size: int) -> None:
        self.buffer, self.size = buffer, size
        self.write: Mark | None = None
        self.reads: dict[Stream, Mark] = {}
        self.is_recycled = False

    def unfinished(self, reads_too: bool = True) -> Iterator[Mark]:
        marks = (self.write, *self.reads.values()) if reads_too else (self.write,)
        return (mark for mark in marks if mark is not None and not mark.done)


class Stream:
    def __init__(self, driver: Driver, name: str) -> None:
        self.driver, self.name = driver, name
        self.handle = driver.new_stream()
        self.marks = 0
        self._waited_for: dict[Stream, int] = {}
        self._in_flight: SimpleQueue[tuple[Mark, OnFault, object]] = SimpleQueue()
        watcher = threading.Thread(target=_core.call_as_task, args=(self._watch,))
        watcher.name, watcher.daemon = f"plait-{name}", True
        self._unwatched: threading.RLock | None = None
        try:
            watcher.start()
        except RuntimeError:  # the system has none to give, or Python is shutting down
            self._unwatched = threading.RLock()

    def follow(self, reads: Sequence[Allocation], writes: Sequence[Allocation]) -> None:
        """Orders whatever is put on this stream next after the uses that it conflicts with."""
        with LOCK:
            newest: dict[Stream, Mark] = {}
            for allocations, is_written in ((reads, False), (writes, True)):
                for allocation in allocations:
                    for mark in allocation.unfinished(reads_too=is_written):
                        if mark.number >= newest.get(mark.stream, mark).number:
                            newest[mark.stream] = mark
            for other, mark in newest.items():
                if other is not self and mark.number > self._waited_for.get(other, 0):
                    self.driver.wait(self.handle, mark.event)
                    self._waited_for[other] = mark.number
            for allocation in writes:
                if allocation.is_recycled:
                    allocation.is_recycled = False
                    self.driver.recycle(self.handle, allocation.buffer)

    def mark(
        self,
        reads: Sequence[Allocation],
        writes: Sequence[Allocation],
        on_fault: OnFault,
        staging: object,
    ) -> Mark:
        """Records that what is on this stream so far uses these, and keeps all until then."""
        with LOCK:
            mark = Mark(self, self.marks + 1, self.driver.record(self.handle))
            self.marks += 1
            for allocation in reads:
                allocation.reads[self] = mark
            for allocation in writes:
                allocation.write, allocation.reads = mark, {}
            self._in_flight.put((mark, on_fault, (staging, reads, writes)))
        if self._unwatched:  # so whoever launches must wait for the device
            with self._unwatched:
                while not self._in_flight.empty():
                    self._await(*self._in_flight.get())
        return mark

    def _watch(self) -> None:
        """A thread waits for each event, since CUDA's own callbacks never come after a fault."""
        while True:
            self._await(*self._in_flight.get())

    def _await(self, mark: Mark, on_fault: OnFault, kept: object) -> None:
        try:
            self.driver.synchronize(mark.event)
        except Exception as error:
            on_fault(error)
        mark.fire()
