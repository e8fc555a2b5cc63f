"""The driver of a real GPU, through CuPy.

Nothing here hands CUDA a Python callback, which can deadlock with the GIL and is never called
after a fault. Nor is `Event.done` used, since it reports a fault as "not yet".
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from plait.engine._errors import AllocationError, DeviceError
from plait.engine.gpu.driver import Bytes, DeviceFault, Event, Stream

T = TypeVar("T")

# CuPy has no names for CUDA's statuses. The runtime and the driver API number these alike.
OUT_OF_MEMORY = 2
FATAL = {
    214: "an uncorrectable memory error",
    220: "an uncorrectable NVLink error",
    226: "a contained hardware error",
    700: "an illegal memory access",
    702: "a kernel that ran past the time limit",
    709: "the loss of its context",
    710: "a failed assertion in a kernel",
    714: "a stack overflow in a kernel",
    715: "an illegal instruction",
    716: "a misaligned memory access",
    717: "an access to the wrong address space",
    718: "a jump to an invalid address",
    719: "a kernel that crashed",
    721: "a leak of tensor memory",
    810: "the end of its MPS client",
    911: "an error in an external device",
}
"""The statuses after which every CUDA call fails until the process is restarted."""


@dataclass(eq=False, slots=True)
class Buffer:
    pointer: Any
    """CuPy's `MemoryPointer`, or None once freed. Its block is in use while anything holds it."""
    address: int
    device_id: int


class CudaDriver:
    """Implements `Driver`. Each call leaves the thread's current device and stream as they were."""

    def __init__(self, cupy: Any, device_id: int) -> None:
        # Without fixed workspaces, cuBLAS may round differently when several streams use it (P5).
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        self.xp = cupy
        self._cuda, self._runtime = cupy.cuda, cupy.cuda.runtime
        self._id = device_id
        self._device = cupy.cuda.Device(device_id)
        # CuPy's temporaries come from this pool too, so each side can have what the other frees.
        self._pool = cupy.get_default_memory_pool()
        self._pinned_pool = cupy.cuda.PinnedMemoryPool()

        # A pool takes a block back as soon as its last reference dies, even if kernels still use
        # it. Holding each buffer here means that only `free` can let that happen.
        self._lent: set[Buffer] = set()

        # A pool keeps a free list for each stream, and trusts that stream to order the reuse of
        # its blocks. Ours are all allocated on a stream that never has work, and come back only
        # when idle. So there is one list, and any stream may use a block from it at once.
        try:
            with self._device:
                self._idle = cupy.cuda.Stream(non_blocking=True)
        except self._runtime.CUDARuntimeError as error:  # this is where the context is made
            raise DeviceError(
                f"gpu({device_id}) cannot be used: CUDA cannot open it ({error}). `nvidia-smi` "
                "shows whether another process has filled or reserved it"
            ) from error

    def new_stream(self) -> Stream:
        return self._run(self._idle, lambda: self._cuda.Stream(non_blocking=True))

    def stream_number(self, stream: Stream) -> int:
        return int(stream.ptr)

    def record(self, stream: Stream) -> Event:
        return self._run(stream, self._record, stream)

    def wait(self, stream: Stream, event: Event) -> None:
        self._run(stream, stream.wait_event, event)

    def synchronize(self, event: Event) -> None:
        self._run(self._idle, event.synchronize)

    def allocate(self, size: int) -> Buffer:
        pointer = self._run(self._idle, self._pool.malloc, size)
        buffer = Buffer(pointer, pointer.ptr, self._id)
        self._lent.add(buffer)
        return buffer

    def free(self, buffer: Buffer) -> None:
        self._lent.remove(buffer)
        buffer.pointer = None

    def borrow(self, address: int, size: int, owner: object) -> Buffer:
        memory = self._cuda.UnownedMemory(address, size, owner, self._id)
        return Buffer(self._cuda.MemoryPointer(memory, 0), address, self._id)

    def memory_info(self) -> tuple[int, int]:
        free, total = self._run(self._idle, self._runtime.memGetInfo)
        return free, total

    def release_unused(self) -> None:
        self._run(self._idle, self._pool.free_all_blocks)

    def recycle(self, stream: Stream, buffer: Buffer) -> None:
        pass

    def allocate_pinned(self, size: int) -> Bytes:
        # From a pool, because giving pinned memory back to CUDA waits for the whole device.
        pointer = self._run(self._idle, self._pinned_pool.malloc, max(size, 1))
        return np.frombuffer(pointer, np.uint8, size)

    def address(self, buffer: Buffer) -> int:
        return buffer.address

    def view(
        self,
        buffer: Buffer,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> Any:
        # The array takes its device from the pointer, whichever one is current.
        return self.xp.ndarray(shape, dtype, buffer.pointer + offset, strides)

    def upload(self, stream: Stream, source: Bytes, buffer: Buffer, offset: int) -> None:
        kind = self._runtime.memcpyHostToDevice
        self._copy(stream, buffer.address + offset, source.ctypes.data, source.nbytes, kind)

    def download(self, stream: Stream, buffer: Buffer, offset: int, out: Bytes) -> None:
        kind = self._runtime.memcpyDeviceToHost
        self._copy(stream, out.ctypes.data, buffer.address + offset, out.nbytes, kind)

    def copy_from_peer(
        self, stream: Stream, source: Buffer, source_offset: int, out: Buffer, size: int
    ) -> None:
        # This needs no peer access: without it, CUDA goes through the host.
        ends = out.address, out.device_id, source.address + source_offset, source.device_id
        self._run(stream, self._runtime.memcpyPeerAsync, *ends, size, stream.ptr)

    def launch(
        self,
        stream: Stream,
        work: Callable[[], None],
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
    ) -> None:
        self._run(stream, work)

    def call(
        self,
        stream: Stream,
        function: Callable[[], T],
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
    ) -> T:
        return self._run(stream, function)

    def _record(self, stream: Stream) -> Event:
        event = self._cuda.Event(block=True, disable_timing=True)
        event.record(stream)
        return event

    def _copy(self, stream: Stream, to: int, source: int, size: int, kind: int) -> None:
        self._run(stream, self._runtime.memcpyAsync, to, source, size, kind, stream.ptr)

    def _run(self, stream: Stream, function: Callable[..., T], *args: Any) -> T:
        """Calls `function` with this device and `stream` current, and translates CUDA's errors."""
        try:
            with self._device:
                # Not `with stream`, whose exit forgets a stream that the caller chose by `use`.
                callers = self._cuda.get_current_stream()
                stream.use()
                try:
                    return function(*args)
                finally:
                    callers.use()
        except RuntimeError as error:
            status = self._status_behind(error)
            if status in FATAL:
                raise DeviceFault(f"{FATAL[status]} (CUDA error {status})") from error
            if status == OUT_OF_MEMORY:
                raise AllocationError(f"gpu({self._id}): CUDA is out of memory") from error
            raise

    def _status_behind(self, error: RuntimeError) -> int:
        if isinstance(error, self._runtime.CUDARuntimeError | self._cuda.driver.CUDADriverError):
            return int(error.status)
        # cuBLAS and Thrust report a fault in words of their own, so ask CUDA. A query returns
        # its status and does not raise.
        return int(self._runtime.streamQuery(self._idle.ptr))
