"""Turns commands into their native form, and loads their kernels on the device."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from plait import _core
from plait.engine._errors import DeviceError
from plait.engine.gpu import probe
from plait.engine.gpu.device import Device
from plait.ops.backends.gpu import compiling
from plait.ops.backends.gpu.commands import Address, CudaKernel, Gemm, KernelLaunch, Memset, Value
from plait.ops.core.sizes import Deferred
from plait.ops.core.specs import Spec

FIELD_BYTES = 8
MAX_PARAMETER_BYTES = 4096


def parameter_bytes(launch: KernelLaunch) -> int:
    return sum(len(_blank(field)) for argument in launch.arguments for field in argument)


def load_command(
    command: KernelLaunch | Memset | Gemm, device: Device, make: Callable[..., Any] = operator.call
) -> Any:
    """`make` is that of the plan's ScalarArguments."""
    if isinstance(command, Memset):
        return make(_core.gpu.memset, command.out, command.out.bytes, command.byte)
    if isinstance(command, Gemm):
        _load_cublas()
        return make(_core.gpu.gemm, *command)

    pieces, starts, length = [], [], 0
    addresses: list[tuple[int, Spec]] = []
    scalars: list[tuple[int, Spec]] = []
    for argument in command.arguments:
        starts.append(length)
        for field in argument:
            blank = _blank(field)
            if isinstance(field, Address | Value):
                (addresses if isinstance(field, Address) else scalars).append((length, field[0]))
                pieces.append(blank)
            else:
                pieces.append(field)
            length += len(blank)
    function, packed = _load_kernel(command.kernel, device), make(b"".join, pieces)
    grid = command.blocks, command.threads
    return make(_core.gpu.kernel_launch, function, *grid, packed, starts, addresses, scalars)


def _blank(field: bytes | Deferred | Address | Value) -> bytes:
    """As many bytes as the field takes, which is the same for all sizes."""
    if isinstance(field, Deferred):
        return bytes(field.value)
    return field if isinstance(field, bytes) else bytes(FIELD_BYTES)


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
