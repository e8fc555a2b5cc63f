"""A GPU simulated on host memory, to test ordering. It says nothing about speed.

Streams are real queues. Nothing on them runs until some thread waits for an event, and then in a
seeded order that prefers the newest work. Memory is poisoned whenever it changes hands.
"""

import itertools
import random
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from plait.engine._views import bytes_at
from plait.engine.gpu.driver import Bytes, DeviceFault
from plait.engine.gpu.simulator import xp as simulated_xp
from plait.engine.gpu.simulator.race_checker import Access, Clock, History, merge

T = TypeVar("T")

POISON = 0xFF  # NaN in every float type
CAPACITY = 8 * 2**30
FIRST_STREAM_NUMBER = 3  # lower ones are CUDA's default streams


class Buffer:
    def __init__(self, memory: Bytes, name: str) -> None:
        self.bytes = memory
        self.history = History(name)


class Event(NamedTuple):
    stream: "Stream"
    tick: int
    clock: Clock

    def has_happened(self) -> bool:
        return self.stream.finished >= self.tick or self.stream.driver.fault is not None


class Operation(NamedTuple):
    age: int
    work: Callable[[], object] | None
    after: Event | None


class Stream:
    def __init__(self, driver: "SimulatedDriver", name: str) -> None:
        self.driver, self.name = driver, name
        self.queue: deque[Operation] = deque()
        self.clock: Clock = {name: 0}
        self.finished = 0

    def can_step(self) -> bool:
        if not self.queue or self.driver.fault is not None:
            return False
        after = self.queue[0].after
        return after is None or after.has_happened()


class Simulator:
    """Runs the streams of all simulated devices, since they can wait for each other."""

    def __init__(self) -> None:
        self.streams: list[Stream] = []
        self.random = random.Random(0)
        self.host_clock: Clock = {}
        self.clocks = threading.Lock()
        """Guards the clocks and histories, and the order of adding to a queue."""
        self._running = threading.RLock()
        self._ages = itertools.count()

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """For tests: in this block the devices take work, but do none."""
        with self._running:
            yield

    def enqueue(
        self,
        stream: Stream,
        work: Callable[[], object] | None,
        reads: Sequence[Buffer] = (),
        writes: Sequence[Buffer] = (),
        after: Event | None = None,
        write_action: str = "write",
    ) -> Event:
        stream.driver.check_alive()
        with self.clocks:
            clock = dict(stream.clock)
            merge(clock, self.host_clock)
            merge(clock, after.clock if after else {})
            tick = clock[stream.name] = stream.clock[stream.name] + 1
            for buffer in reads:
                buffer.history.read(Access(stream.name, tick, "read"), clock)
            for buffer in writes:
                buffer.history.write(Access(stream.name, tick, write_action), clock)
            stream.clock = clock
            stream.queue.append(Operation(next(self._ages), work, after))
        return Event(stream, tick, clock)

    def run_until(self, event: Event) -> None:
        with self._running:
            while not event.has_happened():
                self._step(self._choose([s for s in self.streams if s.can_step()]))
        event.stream.driver.check_alive()
        with self.clocks:
            merge(self.host_clock, event.clock)

    def _choose(self, ready: list[Stream]) -> Stream:
        if self.random.random() < 0.5:
            return self.random.choice(ready)
        return max(ready, key=lambda stream: stream.queue[0].age)

    def _step(self, stream: Stream) -> None:
        work = stream.queue.popleft().work
        try:
            with np.errstate(all="ignore"), simulated_xp.never_blocking():
                if work is not None:
                    work()
        except Exception as error:
            stream.driver.fault = f"{type(error).__name__}: {error}"
        stream.finished += 1


simulator = Simulator()


class SimulatedDriver:
    xp: Any = simulated_xp.xp

    def __init__(self, name: str) -> None:
        self.name = name
        self.fault: str | None = None
        self.capacity = CAPACITY
        self.bytes_allocated = 0
        self._numbers = itertools.count()

    def check_alive(self) -> None:
        if self.fault is not None:
            raise DeviceFault(self.fault)

    def new_stream(self) -> Stream:
        stream = Stream(self, f"stream {len(simulator.streams)}")
        simulator.streams.append(stream)
        return stream

    def stream_number(self, stream: Stream) -> int:
        return FIRST_STREAM_NUMBER + simulator.streams.index(stream)

    def record(self, stream: Stream) -> Event:
        return simulator.enqueue(stream, None)

    def wait(self, stream: Stream, event: Event) -> None:
        simulator.enqueue(stream, None, after=event)

    def synchronize(self, event: Event) -> None:
        simulator.run_until(event)

    def allocate(self, size: int) -> Buffer:
        if self.bytes_allocated + size > self.capacity:
            raise MemoryError
        buffer = self._buffer(np.full(size, POISON, np.uint8))
        self.bytes_allocated += size
        return buffer

    def free(self, buffer: Buffer) -> None:
        with simulator.clocks:
            buffer.history.free(simulator.host_clock)
        buffer.bytes.fill(POISON)
        self.bytes_allocated -= buffer.bytes.size

    def borrow(self, address: int, size: int, owner: object) -> Buffer:
        return self._buffer(bytes_at(address, size, owner))

    def memory_info(self) -> tuple[int, int]:
        return self.capacity - self.bytes_allocated, self.capacity

    def release_unused(self) -> None:
        pass

    def recycle(self, stream: Stream, buffer: Buffer) -> None:
        simulator.enqueue(
            stream, lambda: buffer.bytes.fill(POISON), writes=[buffer], write_action="reuse"
        )

    def allocate_pinned(self, size: int) -> Bytes:
        return np.full(size, POISON, np.uint8)

    def address(self, buffer: Buffer) -> int:
        return buffer.bytes.ctypes.data

    def view(
        self,
        buffer: Buffer,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> Any:
        host: np.ndarray[Any, Any] = np.ndarray(shape, dtype, buffer.bytes, offset, strides)
        return host.view(simulated_xp.DeviceArray)

    def upload(self, stream: Stream, source: Bytes, buffer: Buffer, offset: int) -> None:
        out = buffer.bytes[offset : offset + source.size]
        simulator.enqueue(stream, lambda: np.copyto(out, source), writes=[buffer])

    def download(self, stream: Stream, buffer: Buffer, offset: int, out: Bytes) -> None:
        source = buffer.bytes[offset : offset + out.size]
        simulator.enqueue(stream, lambda: np.copyto(out, source), reads=[buffer])

    def copy_from_peer(
        self, stream: Stream, source: Buffer, source_offset: int, out: Buffer, size: int
    ) -> None:
        part = source.bytes[source_offset : source_offset + size]
        simulator.enqueue(stream, lambda: np.copyto(out.bytes[:size], part), [source], [out])

    def launch(
        self,
        stream: Stream,
        work: Callable[[], None],
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
    ) -> None:
        simulator.enqueue(stream, work, reads, writes)

    def call(
        self,
        stream: Stream,
        function: Callable[[], T],
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
    ) -> T:
        """A closure computes at once, so its stream must first catch up."""
        simulator.run_until(simulator.enqueue(stream, None, reads, writes))
        return function()

    def _buffer(self, memory: Bytes) -> Buffer:
        return Buffer(memory, f"buffer {next(self._numbers)} ({memory.size} bytes) of {self.name}")
