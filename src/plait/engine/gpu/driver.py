"""What Plait needs from a GPU. Each method may be called from any thread."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from plait.engine._errors import DeviceError

T = TypeVar("T")

# Each driver has its own classes for these, which nothing else looks into.
Stream = Any
Event = Any
Buffer = Any

Bytes = np.ndarray[Any, np.dtype[np.uint8]]
"""A contiguous vector of host memory."""


class DeviceFault(DeviceError):
    """Raised by a driver when the device has failed for good, as after an illegal access."""


class Driver(Protocol):
    """One device. Work on a stream happens later, in order. A method that waits says so."""

    xp: Any
    """The array library: CuPy, or a stand-in for it."""

    def new_stream(self) -> Stream:
        """A stream that is ordered with no other, not even the default one."""

    def stream_number(self, stream: Stream) -> int:
        """How DLPack names the stream to another library."""

    def record(self, stream: Stream) -> Event:
        """An event that happens once all that is on `stream` now has run."""

    def wait(self, stream: Stream, event: Event) -> None:
        """Holds back later work on `stream` until `event`, which may be another device's."""

    def synchronize(self, event: Event) -> None:
        """Blocks this thread, without the GIL and without spinning, until `event`."""

    def allocate(self, size: int) -> Buffer:
        """At least one byte, which any stream may use at once. Raises MemoryError."""

    def free(self, buffer: Buffer) -> None:
        """Takes back a buffer whose every use the host has seen finish."""

    def borrow(self, address: int, size: int, owner: object) -> Buffer:
        """Another library's memory. It is never freed: `owner` lives as long as it or a view."""

    def memory_info(self) -> tuple[int, int]:
        """The bytes that are free, and all that the device has."""

    def release_unused(self) -> None:
        """Lets other processes have what has been freed. It may wait for the device."""

    def recycle(self, stream: Stream, buffer: Buffer) -> None:
        """Notes that, from this point of `stream`, the buffer has a new owner and no contents."""

    def allocate_pinned(self, size: int) -> Bytes:
        """Page-locked host memory. The caller keeps it until its copies are seen to finish."""

    def address(self, buffer: Buffer) -> int: ...

    def view(
        self,
        buffer: Buffer,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> Any:
        """An `xp` array whose first element is at `offset`. Strides may be zero or negative."""

    def upload(self, stream: Stream, source: Bytes, buffer: Buffer, offset: int) -> None:
        """Copies all of pinned `source`, which is not empty."""

    def download(self, stream: Stream, buffer: Buffer, offset: int, out: Bytes) -> None:
        """Fills pinned `out`, which is not empty."""

    def copy_from_peer(
        self, stream: Stream, source: Buffer, source_offset: int, out: Buffer, size: int
    ) -> None:
        """Copies from another device's buffer to the start of one of this device."""

    def launch(
        self,
        stream: Stream,
        work: Callable[[], None],
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
    ) -> None:
        """Has `work` compute with `xp` on `stream`. It may be called now, or at its turn."""

    def call(
        self,
        stream: Stream,
        function: Callable[[], T],
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
    ) -> T:
        """As `launch`, for a user's closure: it is called now, on this thread."""
