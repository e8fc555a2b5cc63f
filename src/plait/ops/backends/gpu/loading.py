"""Turns records into the core's own, and puts the code that they need on the device."""

from functools import cache

from plait import _core
from plait.engine._errors import DeviceError
from plait.engine.gpu import probe
from plait.engine.gpu.device import Device
from plait.ops.backends.gpu import compiling
from plait.ops.backends.gpu.records import Address, Fill, Gemm, Kernel, Launch
from plait.ops.core.specs import Spec

FIELD_BYTES = 8


def loaded(record: Launch | Fill | Gemm, device: Device) -> _core.gpu.Record:
    if isinstance(record, Fill):
        return _core.gpu.fill(record.out, record.out.bytes, record.byte)
    if isinstance(record, Gemm):
        _load_cublas()
        return _core.gpu.gemm(*record)

    packed, starts = bytearray(), []
    addresses: list[tuple[int, Spec]] = []
    scalars: list[tuple[int, Spec]] = []
    for argument in record.arguments:
        starts.append(len(packed))
        for field in argument:
            if isinstance(field, bytes):
                packed += field
                continue
            (addresses if isinstance(field, Address) else scalars).append((len(packed), field[0]))
            packed += bytes(FIELD_BYTES)
    function = _function(record.kernel, device)
    grid = record.blocks, record.threads
    return _core.gpu.launch(function, *grid, bytes(packed), starts, addresses, scalars)


@cache
def _function(kernel: Kernel, device: Device) -> int:
    major, minor = map(int, probe.cards()[device.ordinal].compute_capability.split("."))
    return device.native.load_function(*compiling.compile_kernel(kernel, (major, minor)))


@cache
def _load_cublas() -> None:
    try:
        _core.gpu.load_cublas(probe.cublas_path())
    except OSError as error:
        raise DeviceError(f"cuBLAS cannot be used: {error}. Install it again") from None
