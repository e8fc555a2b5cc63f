"""How CuPy runs within a task: on the task's stream, and with memory from our pool."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from plait import _core
from plait.engine._errors import DeviceError
from plait.engine._views import View, span_of
from plait.engine.gpu import libraries

Shape = tuple[int, ...]


class Library(Protocol):
    """The array library of one device."""

    xp: Any

    def view(
        self, address: int, shape: Shape, strides: Shape, dtype: np.dtype[Any], owner: object
    ) -> View:
        """An array whose first element is at `address`, and which keeps `owner` alive."""

    def running(
        self,
        stream: _core.gpu.StreamAccess,
        reads: Sequence[View],
        writes: Sequence[View],
        may_block: bool = True,
    ) -> AbstractContextManager[None]:
        """A block in which this thread's work goes on `stream`, and uses those views.

        Unless it `may_block`, the work must not make the host wait for the device.
        """

    def empty_cache(self) -> None:
        """Frees what the library has cached on its own."""


class CupyLibrary:
    def __init__(self, ordinal: int) -> None:
        # Without fixed workspaces, CuPy's cuBLAS handles may round differently on each stream (P5).
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        self.xp: Any = libraries.cupy()
        self._cuda, self._ordinal = self.xp.cuda, ordinal
        self._streams: dict[int, Any] = {}
        atexit.register(_core.drain)  # registered after CuPy's exit hooks, so it runs before them

    def view(
        self, address: int, shape: Shape, strides: Shape, dtype: np.dtype[Any], owner: object
    ) -> View:
        lowest, end = span_of(shape, strides, dtype.itemsize)
        pointer = self._pointer(address + lowest, end - lowest, owner) - lowest
        return self.xp.ndarray(shape, dtype, pointer, strides)

    @contextmanager
    def running(
        self,
        stream: _core.gpu.StreamAccess,
        reads: Sequence[View],
        writes: Sequence[View],
        may_block: bool = True,
    ) -> Iterator[None]:
        def allocate(size: int) -> Any:
            memory = stream.allocate(size)
            return self._pointer(memory.address, size, memory)

        with self._cuda.Device(self._ordinal), self._cuda.using_allocator(allocate):
            # Not `with stream`, whose exit forgets a stream that the caller chose by `use`.
            callers = self._cuda.get_current_stream()
            self._wrapped(stream.handle).use()
            try:
                yield
            finally:
                callers.use()

    def empty_cache(self) -> None:
        with self._cuda.Device(self._ordinal):
            self.xp.get_default_memory_pool().free_all_blocks()

    def _pointer(self, address: int, size: int, owner: object) -> Any:
        memory = self._cuda.UnownedMemory(address, size, owner, self._ordinal)
        return self._cuda.MemoryPointer(memory, 0)

    def _wrapped(self, handle: int) -> Any:
        if handle not in self._streams:
            ours = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
            self._streams[handle] = self._cuda.Stream.from_external(ours)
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
