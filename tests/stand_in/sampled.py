"""The launches that the operators' samples plan, so that their kernels can be compiled in batches.

They are collected by making every call over the driver that does nothing, in another process.
"""

import operator
import pickle
import sys
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from materialise import mapped
from on_gpu import samples

import plait as mx
from plait import nd
from plait.engine.gpu.device import Device
from plait.ops.backends.gpu import commands, compiling, programs
from plait.ops.core.samples import Data, Indices
from plait.ops.dispatch.binding import bind

from . import building, host_compiler, launching

KERNELS_IN_A_BATCH = 300


class NeedsCupy(Exception):
    pass


@contextmanager
def without_cupy():
    """Planning a LibraryCall raises NeedsCupy."""
    with mock.patch.object(Device, "library", new_callable=mock.PropertyMock) as library:
        library.side_effect = NeedsCupy
        yield


class Sampled(NamedTuple):
    launches: list
    """One of each kernel and block size. Addresses and scalars are replaced by zero bytes."""
    busy_kernels: set
    """Those that are launched on large samples."""
    needing_cupy: dict
    """By operator, how many of its samples plan a LibraryCall."""


@cache
def collected():
    def build(folder):
        idle = building.idle_driver_folder()
        program = "from stand_in import sampled; sampled.collect_into()"
        result = launching.run("-c", program, folder / "sampled", LD_LIBRARY_PATH=str(idle))
        assert result.returncode == 0, result.stdout

    folder = building.built("sampled", _digest_of_sources(), build)
    return pickle.loads((folder / "sampled").read_bytes())


@cache
def compile_for_the_host():
    kernels = sorted({launch.kernel for launch in collected().launches}, key=lambda k: k.name)

    def build(folder):
        host_compiler.compile_batch(collected().busy_kernels, optimise=True)
        for start in range(0, len(kernels), KERNELS_IN_A_BATCH):
            host_compiler.compile_batch(kernels[start : start + KERNELS_IN_A_BATCH])

    building.built(
        "compiled", building.digest([str(host_compiler.link_of(k)) for k in kernels]), build
    )


def collect_into():
    launches, busy, needing_cupy, load = {}, set(), {}, programs.load_command

    def note(command, device, make):
        if isinstance(command, commands.KernelLaunch) and make is operator.call:  # not in a trace
            arguments = [[bytes(size)] for size in host_compiler.argument_bytes(command)]
            launches[command.kernel, command.threads] = command._replace(arguments=arguments)
            if samples.is_large(sample):
                busy.add(command.kernel)
        is_product = isinstance(command, commands.Gemm)  # that driver has no cuBLAS
        return load(commands.Memset(command.out, 0) if is_product else command, device, make)

    programs.load_command = note
    host_compiler.check_arguments = lambda launch: None  # it would compile the kernel
    compiling.compile_kernel = lambda kernel, capability: (b"", "")
    with mx.gpu(), mx.autograd.train_mode(), without_cupy():
        for name, declared in samples.ALL.items():
            function = bind(declared, nd.NDArray)
            for sample in declared.samples():
                args, kwargs = mapped(sample, Data | Indices, _empty)
                try:
                    function(*args, **kwargs)
                except NeedsCupy:
                    needing_cupy[name] = needing_cupy.get(name, 0) + 1
    with suppress(mx.PlaitError):  # nothing was computed, so every matrix is singular
        nd.waitall()
    found = Sampled(list(launches.values()), busy, needing_cupy)
    Path(sys.argv[1]).write_bytes(pickle.dumps(found))


def _empty(array):
    return nd.empty(array.shape, dtype=array.dtype)


def _digest_of_sources():
    package = Path(mx.__file__).parent
    paths = [path for path in package.rglob("*") if path.suffix in (".py", ".cu", ".cuh")]
    return building.digest(*sorted(paths), Path(__file__), Path(samples.__file__))
