"""Runs the commands of the product's GPU steps on the host, in a process built with sanitizers.

Each array, scratch ones too, is an allocation of exactly its size, so that any overrun is seen.
"""

import struct
import subprocess
from ctypes import string_at
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

import plait
from plait import _core
from plait.ops.backends.gpu import commands, sources
from plait.ops.backends.gpu.commands import MAX_THREADS
from plait.ops.backends.gpu.steps import GpuSteps
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.specs import Spec

HERE = Path(__file__).parent
ALLOCATE, UPLOAD, DOWNLOAD, LAUNCH = range(4)
GARBAGE = 0xA5
MAX_PARAMETER_BYTES = 4096

FLAGS = (
    *("-std=c++20", "-O0", "-ffp-contract=off", "-fno-strict-aliasing"),
    *("-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"),
    *("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
    # These only save compile time. AddressSanitizer catches what the dropped checks would.
    *("-fno-exceptions", "-fno-sanitize=null,pointer-overflow,object-size"),
    "--param=asan-instrumentation-with-call-threshold=0",
)


class Crash(Exception):
    """The process stopped. The message is what it, or a sanitizer, said."""


class Program:
    """The executable that runs kernels, and the libraries of those compiled so far."""

    def __init__(self, folder):
        self.path = folder / "server"
        self.places = {}
        """The library of each kernel, and its index there."""
        self._compile((HERE / "server.cpp").read_text(), self.path, "-rdynamic")

    def add(self, kernels):
        """Compiles in one batch those that are new."""
        new = [each for each in dict.fromkeys(kernels) if each not in self.places]
        if not new:
            return
        library = self.path.with_name(f"kernels{len(self.places)}.so")
        entries = ",\n".join(f"shim::entry<{each.name}>" for each in new)
        text = (
            f'#include "shim.h"\n{sources.joined(new)}'
            f'extern "C" const shim::Kernel kernels[] = {{{entries}}};\n'
        )
        self._compile(text, library, "-shared", "-fPIC")
        self.places.update({each: (library, index) for index, each in enumerate(new)})

    def _compile(self, text, output, *options):
        command = ["g++", *FLAGS, *options, "-I", HERE, "-x", "c++", "-", "-o", output]
        built = subprocess.run(command, input=text, text=True, capture_output=True)
        assert built.returncode == 0, built.stderr[:6000]


class HostSteps(GpuSteps):
    def __init__(self, device):
        super().__init__(ScalarArguments(_core.Plan(), plait.cpu()))
        self._device = device

    def scratch(self, shape, dtype):
        return self._device.empty(shape, dtype)

    def constant(self, value, dtype):
        return self._device.scalar(np.array(value).astype(dtype))


class HostDevice:
    """Runs what is emitted on `steps`, and has the memory that its Specs describe."""

    def __init__(self, program, backwards=False):
        self._program = program
        self._backwards = backwards
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = subprocess.Popen([program.path], env={}, **pipes)
        self._slots = {}
        self._next_slot = _core.FIRST_ARRAY_SLOT
        self._scalars = b""
        self._allocate(commands.COUNTER_SLOT, bytes(commands.COUNTER_BYTES))
        self.steps = HostSteps(self)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()  # it may be in a kernel that never ends
        self._process.communicate()

    def put(self, array, shift=0):
        """A copy of an array, with the same strides, `shift` elements past an aligned address."""
        low, high = byte_bounds(array) if array.size else (array.ctypes.data,) * 2
        slot, self._next_slot = self._next_slot, self._next_slot + 1
        padding = bytes([GARBAGE]) * (shift * array.itemsize)
        self._allocate(slot, padding + string_at(low, high - low))
        offset = len(padding) + array.ctypes.data - low
        return Spec(array.shape, array.strides, array.dtype, plait.cpu(), slot, offset)

    def empty(self, shape, dtype, shift=0):
        array = np.empty(shape, dtype)
        array.reshape(-1).view("u1")[:] = GARBAGE
        return self.put(array, shift)

    def scalar(self, value):
        """A NumPy scalar, or a vector of int64, among the task's scalars."""
        value, offset = np.asarray(value), len(self._scalars)
        self._scalars += value.tobytes().ljust(8, bytes([GARBAGE]))
        return Spec(value.shape, value.strides, value.dtype, plait.cpu(), _core.SCALAR_SLOT, offset)

    def get(self, spec):
        memory = self._download(spec.slot)
        return np.ndarray(spec.shape, spec.dtype, memory, spec.offset, spec.strides)

    def run(self):
        """Runs the commands emitted so far, returns them, and starts on new steps.

        The report of an IndexCheck among them can then be read with `get`.
        """
        emitted, self.steps = self.steps.emitted, HostSteps(self)
        self._program.add(
            each.kernel for each in emitted if isinstance(each, commands.KernelLaunch)
        )
        checks = sum(isinstance(each, commands.IndexCheck) for each in emitted)
        self._allocate(commands.REPORT_SLOT, bytes(commands.REPORT_BYTES * checks))
        for command in emitted:
            match command:
                case commands.KernelLaunch():
                    self._launch(*command)
                case commands.Memset(out, byte):
                    self._store(out, bytes([byte]) * out.bytes)
                case commands.Gemm(a, b, out):
                    wide = np.promote_types(out.dtype, "f4")
                    product = np.matmul(self.get(a), self.get(b), dtype=wide)
                    self._store(out, product.astype(out.dtype).tobytes())
                case _:
                    assert isinstance(command, commands.IndexCheck), command
        return emitted

    def _launch(self, kernel, blocks, threads, arguments):
        assert 0 < blocks < 2**31
        assert 0 < threads <= MAX_THREADS
        packed = [b"".join(map(self._field, argument)) for argument in arguments]
        assert sum(map(len, packed)) <= MAX_PARAMETER_BYTES
        library, index = self._program.places[kernel]
        head = words(LAUNCH) + sized(bytes(library))
        head += words(index, blocks, threads, self._backwards, len(packed))
        self._ask(head + b"".join(map(sized, packed)), 1)
        fields = [field for argument in arguments for field in argument]
        slots = {field.array.slot for field in fields if isinstance(field, commands.Address)}
        if commands.COUNTER_SLOT in slots:
            counters = self._download(commands.COUNTER_SLOT)
            assert counters == bytes(commands.COUNTER_BYTES), "the kernel left a counter set"

    def _field(self, field):
        match field:
            case commands.Address(array):
                return words(self._address(array))
            case commands.Value(scalar):
                assert scalar.slot == _core.SCALAR_SLOT
                return self._scalars[scalar.offset : scalar.offset + 8]
        return field

    def _address(self, spec):
        return self._slots[spec.slot][0] + spec.offset

    def _allocate(self, slot, data):
        (address,) = struct.unpack("Q", self._ask(words(ALLOCATE, len(data)), 8))
        self._slots[slot] = address, len(data)
        self._ask(words(UPLOAD, address) + sized(data), 1)

    def _store(self, out, data):
        assert out.is_contiguous
        self._ask(words(UPLOAD, self._address(out)) + sized(data), 1)

    def _download(self, slot):
        address, size = self._slots[slot]
        return self._ask(words(DOWNLOAD, address, size), size)

    def _ask(self, request, size):
        self._process.stdin.write(request)
        self._process.stdin.flush()
        answer = self._process.stdout.read(size)
        if len(answer) < size:
            raise Crash(self._process.stderr.read().decode())
        return answer


def words(*values):
    return struct.pack(f"{len(values)}Q", *values)


def sized(data):
    return words(len(data)) + data
