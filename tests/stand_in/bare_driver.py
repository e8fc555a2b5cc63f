"""The stand-in driver through ctypes, with no engine above it."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_void_p

import numpy as np
import pytest

from . import host_compiler

cuda = ctypes.CDLL("libcuda.so.1")

INVALID_VALUE, OUT_OF_MEMORY, INVALID_IMAGE, INVALID_CONTEXT = 1, 2, 200, 201
INVALID_HANDLE, NOT_FOUND, NOT_READY, FAULT = 400, 500, 600, 700


class Refused(Exception):
    def __init__(self, status):
        reason = c_char_p()
        cuda.cuGetErrorString(status, byref(reason))
        super().__init__(f"{status}: {reason.value.decode()}")


def refused(status, reason=""):
    return pytest.raises(Refused, match=f"^{status}: .*{reason}")


def call(function, *arguments):
    """An int is passed in 64 bits, which suits every integer parameter that a register holds."""
    status = cuda[function](*(c_size_t(a) if isinstance(a, int) else a for a in arguments))
    if status:
        raise Refused(status)


def create(function, *arguments):
    made = c_void_p()
    call(function, byref(made), *arguments)
    return made.value


class Card:
    """A new device, whose context is left current. It has two streams."""

    def __init__(self):
        self.ordinal = cuda.stand_in_add_device(b"the card")
        call("cuInit", 0)
        self.context = create("cuDevicePrimaryCtxRetain", self.ordinal)
        self.make_current()
        self.first, self.second = create("cuStreamCreate", 1), create("cuStreamCreate", 1)

    def make_current(self):
        call("cuCtxSetCurrent", self.context)

    def queued(self):
        return cuda.stand_in_queued(self.ordinal)

    def finish(self):
        self.make_current()
        for event in [record(self.first), record(self.second)]:
            call("cuEventSynchronize", event)


def allocate(size):
    return create("cuMemAlloc_v2", size)


def allocate_pinned(size):
    return create("cuMemHostAlloc", size, 1)


def view(address, count, dtype="u1"):
    """Simulated memory is the host's, so a test can look at it without a copy."""
    memory = (ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memory, dtype)


def fill(stream, address, size, byte=1):
    call("cuMemsetD8Async", address, byte, size, stream)


def copy(stream, to, source, size):
    call("cuMemcpyAsync", to, source, size, stream)


def record(stream, event=None):
    event = event or create("cuEventCreate", 2)
    call("cuEventRecord", event, stream)
    return event


def wait(stream, event):
    call("cuStreamWaitEvent", stream, event, 0)


def load(library, name):
    module = create("cuModuleLoadData", host_compiler.image_of(library))
    return create("cuModuleGetFunction", module, name.encode())


def launch(stream, function, grid, block, *words, shared=0):
    """Each parameter is one 64-bit word."""
    values = np.array(words, np.uint64)
    pointers = values.ctypes.data + 8 * np.arange(len(words), dtype=np.uint64)
    shape = [*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3]]
    call("cuLaunchKernel", function, *shape, shared, stream, pointers.ctypes.data, None)
    values[:] = 0  # the driver must have taken a copy
