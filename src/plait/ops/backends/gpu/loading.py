"""Turns commands into their native form, and loads their kernels on the device."""

from functools import cache

from plait import _core
from plait.engine._errors import DeviceError
from plait.engine.gpu import probe
from plait.engine.gpu.device import Device
from plait.ops.backends.gpu import compiling
from plait.ops.backends.gpu.commands import Address, CudaKernel, Gemm, KernelLaunch, Memset
from plait.ops.core.specs import Spec

FIELD_BYTES = 8
MAX_PARAMETER_BYTES = 4096


def parameter_bytes(launch: KernelLaunch) -> int:
    fields = (field for argument in launch.arguments for field in argument)
    return sum(len(field) if isinstance(field, bytes) else FIELD_BYTES for field in fields)


def load_command(command: KernelLaunch | Memset | Gemm, device: Device) -> _core.gpu.Command:
    if isinstance(command, Memset):
        return _core.gpu.memset(command.out, command.out.bytes, command.byte)
    if isinstance(command, Gemm):
        _load_cublas()
        return _core.gpu.gemm(*command)

    packed, starts = bytearray(), []
    addresses: list[tuple[int, Spec]] = []
    scalars: list[tuple[int, Spec]] = []
    for argument in command.arguments:
        starts.append(len(packed))
        for field in argument:
            if isinstance(field, bytes):
                packed += field
                continue
            (addresses if isinstance(field, Address) else scalars).append((len(packed), field[0]))
            packed += bytes(FIELD_BYTES)
    function = _load_kernel(command.kernel, device)
    grid = command.blocks, command.threads
    return _core.gpu.kernel_launch(function, *grid, bytes(packed), starts, addresses, scalars)


@cache
def _load_kernel(kernel: CudaKernel, device: Device) -> int:
    major, minor = map(int, probe.cards()[device.ordinal].compute_capability.split("."))
    return device.native.load_function(*compiling.compile_kernel(kernel, (major, minor)))


@cache
def _load_cublas() -> None:
    try:
        _core.gpu.load_cublas(probe.cublas_path())
    except OSError as error:
        raise DeviceError(f"cuBLAS cannot be used: {error}. Install it again") from None
