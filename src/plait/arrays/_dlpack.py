"""Converts between DLPack's descriptions of memory, devices and dtypes and Plait's."""

from typing import Any, NamedTuple

from plait import _core
from plait.engine._context import Context, cpu, gpu
from plait.engine._errors import ArgumentTypeError, DeviceError, SharingError
from plait.engine.gpu.device import open_device
from plait.ops.core.dtypes import ALL_DTYPES, DType, dtype_names
from plait.ops.core.specs import Shape, Spec, check_rank, contiguous_strides

VERSION = (1, 0)

READ_ONLY, IS_COPY = 1, 2

CPU, CUDA, CUDA_HOST, EXTENSION, CUDA_MANAGED = 1, 2, 3, 12, 13
"""Device types. A simulated GPU is an extension, so that no library takes it for a real one."""

CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}


class Tensor(NamedTuple):
    """The contents of a capsule. Strides count elements, and are None if it is contiguous."""

    address: int
    shape: Shape
    strides: Shape | None
    code: int
    bits: int
    lanes: int
    device_type: int
    device_id: int
    flags: int

    def as_spec(self) -> Spec:
        dtype = self._dtype()
        check_rank(self.shape)
        strides = contiguous_strides(self.shape, dtype)
        if self.strides is not None and 0 not in self.shape:
            strides = tuple(_as_int64(stride * dtype.itemsize) for stride in self.strides)
        return Spec(self.shape, strides, dtype, context_of((self.device_type, self.device_id)), 0)

    def _dtype(self) -> DType:
        for dtype in ALL_DTYPES:
            if (CODES[dtype.kind], 8 * dtype.itemsize, 1) == (self.code, self.bits, self.lanes):
                return dtype
        name = f"DLPack's type {self.code} with {self.lanes} x {self.bits} bits"
        if self.code in _FAMILIES and self.lanes == 1:
            name = f"{_FAMILIES[self.code]}{self.bits}"
        raise SharingError(
            f"Plait has no {name}. Convert it first, to one of {dtype_names(ALL_DTYPES)}"
        )


def _as_int64(value: int) -> int:
    """CuPy divides a negative stride as if it were unsigned. Wrapping the product undoes that."""
    return (value + 2**63) % 2**64 - 2**63


def device_of(context: Context) -> tuple[int, int]:
    device = open_device(context)
    if device is None:
        return CPU, 0
    return EXTENSION if device.simulated else CUDA, context.device_id


def context_of(device: object) -> Context:
    match device:
        case (int(kind), int(number)):
            if kind in (CPU, CUDA_HOST):
                return cpu()
            kind = CUDA if kind == CUDA_MANAGED else kind
            if kind in (CUDA, EXTENSION) and number >= 0 and device_of(gpu(number))[0] == kind:
                return gpu(number)
            raise SharingError(f"Plait cannot use DLPack's device type {kind:d}, number {number}")
    raise ArgumentTypeError(f"a DLPack device is a pair of integers, not {device!r}")


def export_context(device: Any) -> Context:
    """Where to put a tensor that a consumer wants on `device`."""
    try:
        context = context_of(device)
    except DeviceError as error:
        raise SharingError(
            f"Plait cannot use DLPack's device type {device[0]:d}: {error}"
        ) from None
    if device_of(context)[0] != device[0]:  # pinned or managed memory
        raise SharingError(f"Plait can take DLPack's device type {device[0]:d}, but not give it")
    return context


def is_foreign_gpu_array(value: Any) -> bool:
    """Whether it is another library's array in a GPU's memory, which NumPy cannot read."""
    if isinstance(value, _core.Array) or not hasattr(type(value), "__dlpack_device__"):
        return False
    return value.__dlpack_device__()[0] in (CUDA, CUDA_MANAGED, EXTENSION)


def check_copy(copy: object) -> None:
    if copy is not None and not isinstance(copy, bool):
        raise ArgumentTypeError(f"copy must be True, False or None, not {copy!r}")
