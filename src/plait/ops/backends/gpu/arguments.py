"""Kernel arguments, laid out as the structs `Input`, `Divisor` and `Geometry` in `launch.cuh`."""

from collections.abc import Sequence
from typing import NamedTuple

from plait import _core
from plait.ops.backends.gpu.commands import Address, Argument, Value, words
from plait.ops.core.dtypes import DType, int32, int64
from plait.ops.core.scalar_arguments import SCALAR_BYTES
from plait.ops.core.sizes import computed
from plait.ops.core.specs import Shape, Spec

RANKS = (1, 4, 8, 64)
"""A kernel is compiled for the smallest of these ranks that holds the merged axes."""

MAX_INT32_ITEMS = 2**30
"""Leaves room in an int32 for a loop to step past the end by a whole grid."""

Axes = list[tuple[int, Shape]]
"""The size of each axis, and its stride in each of several arrays."""


class Geometry(NamedTuple):
    type_name: str
    """The C++ type of the parameter, to instantiate a kernel with."""
    argument: Argument


def input_of(spec: Spec) -> Argument:
    """An array by its address, or one of the call's scalars by value."""
    if spec.slot != _core.SCALAR_SLOT:
        return [Address(spec), bytes(2 * SCALAR_BYTES)]
    assert spec.size == 1 or not any(spec.strides), "only one scalar fits"
    is_wide = spec.dtype.itemsize > SCALAR_BYTES
    second = Value(spec.view((), (), SCALAR_BYTES)) if is_wide else bytes(SCALAR_BYTES)
    return [bytes(8), Value(spec.view((), ())), second]


def geometry(*specs: Spec) -> Geometry:
    """The common shape of the arrays, which must not be empty, and the strides of each."""
    return geometry_of(merged_axes(*specs), index_dtype(*specs))


def geometry_of(axes: Axes, index: DType) -> Geometry:
    rank = next(rank for rank in RANKS if rank >= len(axes))
    count, total = len(axes[0][1]), 1
    fields: list[bytes] = []
    rewind: Sequence[int] = (0,) * count
    for size, strides in reversed(axes):
        steps = [stride - back for stride, back in zip(strides, rewind, strict=True)]
        fields += [words(*steps, dtype=index), divisor(size, index)]
        rewind = [size * stride for stride in strides]
        total *= size
    unused = bytes((rank - len(axes)) * (count + 2) * index.itemsize)
    argument = [words(total, len(axes), dtype=index), *fields, unused]
    return Geometry(f"Geometry<{count}, {rank}, {index.name}>", argument)


def divisor(value: int, index: DType) -> bytes:
    """A `Divisor<int32>` or a `Divisor<int64>`."""
    return computed(_core.gpu.pack_divisor, index.itemsize, value)


def index_dtype(*specs: Spec) -> DType:
    """int32 if it can hold every array's element count and byte offsets, and otherwise int64."""
    for spec in specs:
        axes = zip(spec.shape, spec.strides, strict=True)  # `span` would pin their Sizes
        span = spec.dtype.itemsize + sum((size - 1) * abs(stride) for size, stride in axes)
        if spec.size > MAX_INT32_ITEMS or (spec.size and span > 2**31):
            return int64
    return int32


def merged_axes(*specs: Spec) -> Axes:
    """The fewest axes that keep the row-major order, since each costs a division per element."""
    return _core.merged_axes(*specs) or [(1, (0,) * len(specs))]
