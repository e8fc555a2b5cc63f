"""Runs the product's CUDA steps on the host, in a process that is built with sanitizers.

Each array, scratch ones too, is an allocation of exactly its size, so that any overrun is seen.
"""

import re
import struct
import subprocess
from ctypes import string_at
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

import plait
from plait import _core
from plait.ops.backends.gpu import CudaSteps
from plait.ops.backends.gpu.compiling import source
from plait.ops.backends.gpu.device_steps import REPORT_BYTES, REPORT_SLOT
from plait.ops.core.specs import Spec

from . import catalogue

HERE = Path(__file__).parent
UPLOAD, DOWNLOAD, LAUNCH = range(3)
GARBAGE = 0xA5

FLAGS = (
    *("-std=c++20", "-Og", "-g1", "-ffp-contract=off"),
    *("-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"),
    *("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
)


class Crash(Exception):
    """The process stopped. The message is what it, or a sanitizer, said."""


class Program:
    """Every kernel, and the planted faults, in one executable."""

    def __init__(self, folder):
        planted = (HERE / "planted.cu").read_text()
        faults = [f"planted::{name}" for name in re.findall(r"KERNEL (\w+)", planted)]
        self.names = [*catalogue.kernels(), *faults]
        self.path = folder / "kernels"
        entries = ", ".join(f"shim::entry<{name}>" for name in self.names)
        text = (
            f'#include "shim.h"\n{source(*catalogue.namespaces())}#include "planted.cu"\n'
            f"const shim::Kernel kernels[] = {{{entries}}};\n"
            "int main() { shim::serve(kernels); }\n"
        )
        command = ["g++", *FLAGS, "-I", HERE, "-x", "c++", "-", "-o", self.path]
        built = subprocess.run(command, input=text, text=True, capture_output=True)
        assert built.returncode == 0, built.stderr


class HostSteps(CudaSteps):
    def __init__(self, device):
        super().__init__(catalogue.new_cells(), device)
        self._device = device

    def scratch(self, shape, dtype):
        return self._device.empty(shape, dtype)


class HostDevice:
    """The compiler and the frame for `steps`, and the memory that its Specs describe."""

    def __init__(self, program, backwards=False, max_threads_per_block=1024):
        self._names = program.names
        self._backwards = backwards
        self._limit = max_threads_per_block
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = subprocess.Popen([program.path], env={}, **pipes)
        self._slots = {}
        self._next_slot = _core.FIRST_ARRAY_SLOT
        self._scalars = b""
        self.steps = HostSteps(self)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()  # it may be in a kernel that never ends
        self._process.communicate()

    def put(self, array):
        """A copy of an array, with the same strides."""
        low, high = byte_bounds(array) if array.size else (array.ctypes.data,) * 2
        slot, self._next_slot = self._next_slot, self._next_slot + 1
        self._upload(slot, string_at(low, high - low))
        offset = array.ctypes.data - low
        return Spec(array.shape, array.strides, array.dtype, plait.cpu(), slot, offset)

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.reshape(-1).view("u1")[:] = GARBAGE
        return self.put(array)

    def scalar(self, value):
        """A NumPy scalar, or a vector of int64, among the task's scalars."""
        value, offset = np.asarray(value), len(self._scalars)
        self._scalars += value.tobytes().ljust(8, bytes([GARBAGE]))
        return Spec(value.shape, value.strides, value.dtype, plait.cpu(), _core.SCALAR_SLOT, offset)

    def get(self, spec):
        address, size = self._slots[spec.slot]
        memory = self._ask(words(DOWNLOAD, address, size), size)
        return np.ndarray(spec.shape, spec.dtype, memory, spec.offset, spec.strides)

    def run(self):
        """Runs the steps laid so far, and starts on new ones."""
        steps, self.steps = self.steps, HostSteps(self)
        self._upload(REPORT_SLOT, bytes(REPORT_BYTES * len(steps.checks)))
        for step in steps.laid:
            step(self)
        return steps

    def address(self, spec):
        return self._slots[spec.slot][0] + spec.offset

    def scalars(self, spec):
        assert spec.slot == _core.SCALAR_SLOT
        return np.ndarray(spec.shape, spec.dtype, self._scalars, spec.offset, spec.strides)

    def kernel(self, name):
        def launch(grid, block, args):
            assert grid[0] > 0
            assert 0 < block[0] <= self._limit
            head = words(LAUNCH, self._names.index(name), *grid, *block, self._backwards, len(args))
            self._ask(head + b"".join(words(arg.nbytes) + arg.tobytes() for arg in args), 1)

        launch.max_threads_per_block = self._limit
        return launch

    def _upload(self, slot, data):
        (address,) = struct.unpack("Q", self._ask(words(UPLOAD, len(data)) + data, 8))
        self._slots[slot] = address, len(data)

    def _ask(self, request, size):
        self._process.stdin.write(request)
        self._process.stdin.flush()
        answer = self._process.stdout.read(size)
        if len(answer) < size:
            raise Crash(self._process.stderr.read().decode())
        return answer


def words(*values):
    return struct.pack(f"{len(values)}Q", *values)
