"""How CuPy runs within a task: on the task's stream, and with memory from our pool."""

import atexit
import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol

from plait import _core
from plait.engine._errors import DeviceError
from plait.engine._exit import finish_work
from plait.engine._views import Layout, View
from plait.engine.gpu import libraries


class ArrayLibrary(Protocol):
    """The array library of one device."""

    xp: Any

    def view(self, address: int, layout: Layout, owner: object) -> View:
        """An array whose first element is at `address`, and which keeps `owner` alive."""

    def running(
        self,
        stream: _core.gpu.StreamAccess,
        reads: Sequence[View],
        writes: Sequence[View],
        may_block: bool = True,
    ) -> AbstractContextManager[None]:
        """Within this block, the thread's work is enqueued on `stream` and uses those views.

        Unless it `may_block`, the work must not make the host wait for the device.
        """

    def empty_cache(self) -> None:
        """Frees what the library has cached on its own."""


class _OpenDevice(Protocol):
    """What CuPy needs of a `device.Device`."""

    ordinal: int
    native: _core.gpu.Device

    def current(self) -> AbstractContextManager[None]: ...


class CupyLibrary:
    def __init__(self, device: _OpenDevice) -> None:
        self.xp: Any = libraries.cupy()
        self._cuda, self._device = self.xp.cuda, device
        self._streams: dict[int, Any] = {}
        atexit.register(finish_work)  # registered after CuPy's exit hooks, so it runs before them

    def view(self, address: int, layout: Layout, owner: object) -> View:
        shape, strides, dtype, offset = layout
        lowest, end = _core.byte_span(shape, strides, dtype.itemsize)
        # CuPy assumes that two arrays are disjoint unless their memory starts at the same address.
        before = max(offset, -lowest)
        pointer = self._pointer(address - before, before + end, owner) + before
        return self.xp.ndarray(shape, dtype, pointer, strides)

    @contextmanager
    def running(
        self,
        stream: _core.gpu.StreamAccess,
        reads: Sequence[View],
        writes: Sequence[View],
        may_block: bool = True,
    ) -> Iterator[None]:
        allocate = partial(self._allocate, stream, self._cuda.get_allocator())
        with self._on_stream(stream.handle), self._cuda.using_allocator(allocate):
            yield

    def empty_cache(self) -> None:
        with self._device.current():
            self.xp.get_default_memory_pool().free_all_blocks()
            self.xp.get_default_pinned_memory_pool().free_all_blocks()

    @contextmanager
    def _on_stream(self, handle: int) -> Iterator[None]:
        """Makes our stream current, and afterwards restores the thread's device and stream."""
        runtime = self._cuda.runtime
        callers_device = runtime.getDevice()
        try:
            with self._device.current(), ExitStack() as undo:
                # On leaving `with stream`, CuPy goes back to the enclosing `with`, and ignores any
                # `use`. So enter our stream by `with`, in case the closure has such a block, and
                # restore the caller's stream by `use`.
                undo.callback(self._cuda.get_current_stream().use)
                undo.enter_context(self._cupy_stream(handle))
                undo.callback(self._device.native.make_current)
                yield
        finally:
            # A thread with no context has the device that was set last. Setting one opens it.
            if runtime.getDevice() != callers_device:
                runtime.setDevice(callers_device)

    def _allocate(
        self, stream: _core.gpu.StreamAccess, fallback: Callable[[int], Any], size: int
    ) -> Any:
        """Allocates from our pool on the task's stream. Other streams use CuPy's allocator."""
        if self._cuda.get_current_stream().ptr != stream.handle:
            return fallback(size)
        if size == 0:
            return self._pointer(0, 0, None)
        try:
            memory = stream.allocate(size)
        except MemoryError:
            gc.collect()
            self.empty_cache()
            memory = stream.allocate(size)
        return self._pointer(memory.address, size, memory)

    def _pointer(self, address: int, size: int, owner: object) -> Any:
        memory = self._cuda.UnownedMemory(address, size, owner, self._device.ordinal)
        return self._cuda.MemoryPointer(memory, 0)

    def _cupy_stream(self, handle: int) -> Any:
        if handle not in self._streams:
            ours = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
            stream = self._cuda.Stream.from_external(ours)
            stream.device_id = self._device.ordinal  # so that CuPy refuses it on another device
            self._streams[handle] = stream
        return self._streams[handle]


@contextmanager
def reporting_errors(device_name: str) -> Iterator[None]:
    """Turns CuPy's own errors into ones that fail an operator's task."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith("cupy") and not isinstance(error, MemoryError):
            raise DeviceError(f"on {device_name}: {type(error).__name__}: {error}") from error
        raise
