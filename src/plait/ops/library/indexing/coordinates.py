"""Conversions between coordinates and flat indices."""

import math
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError, RangeError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import NUMERIC, convert, int64, largest_exact_integer
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Indices, call
from plait.ops.core.specs import Output, Shape, Spec


def _grid(data: Spec, shape: Any) -> tuple[Shape, Shape]:
    """The sizes of a grid, the first of which may be -1, and its strides in elements."""
    attributes.check_dtype("data", data.dtype, NUMERIC)
    sizes = attributes.integers("shape", shape, lowest=-1)
    if not sizes or min(sizes[1:], default=1) < 1:
        raise ArgumentError(f"shape {sizes} must be sizes above 0, of which the first may be -1")
    if math.prod(size for size in sizes if size > 0) > largest_exact_integer(int64):
        raise RangeError(f"shape {sizes} is too large")
    return sizes, tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))


@declare(lambda: (call(Indices((2, 5), 30, dtype), (2, 3, 4)) for dtype in NUMERIC))
def unravel_index(data: Spec, shape: Any) -> Plan:
    """The coordinates in `shape` of each flat index, along a new first axis.

    The first size is not used, so an index that is too large gives such a first coordinate.
    """
    sizes, strides = _grid(data, shape)

    def reference(xp: ModuleType, data: Any) -> Any:
        flat = convert(xp, data, int64)
        rest = (flat // stride % size for size, stride in zip(sizes[1:], strides[1:], strict=True))
        return xp.stack([flat // strides[0], *rest]).astype(data.dtype)

    return Plan([data], [Output((len(sizes), *data.shape), data.dtype)], reference)


@declare(lambda: (call(Indices((3, 5), 2, dtype), (2, 3, 4)) for dtype in NUMERIC))
def ravel_multi_index(data: Spec, shape: Any) -> Plan:
    """The flat index in `shape` of the coordinates that run along axis 0. They are not checked."""
    sizes, strides = _grid(data, shape)
    if data.shape[:1] != (len(sizes),):
        raise ArgumentError(f"data needs a row for each axis of {sizes}, not shape {data.shape}")
    if (last := max(sizes[0], 1) * strides[0] - 1) > largest_exact_integer(data.dtype):
        raise RangeError(f"{data.dtype} cannot hold every index up to {last}. Use .astype('int64')")
    result = data.shape[1:] or (1,)

    def reference(xp: ModuleType, data: Any) -> Any:
        rows = convert(xp, data, int64).reshape(len(sizes), *result)
        first, *rest = (rows[axis] * stride for axis, stride in enumerate(strides))
        return sum(rest, first).astype(data.dtype)

    return Plan([data], [Output(result, data.dtype)], reference)
