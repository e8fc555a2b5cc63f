"""Descriptions of a call's arguments. They are all that a rule can see, since plans are cached."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from plait import _core
from plait.engine._context import Context
from plait.engine._errors import ArgumentError, RangeError
from plait.ops.core.dtypes import DType

Shape = tuple[int, ...]

MAX_BYTES = 2**62

# How an argument's bytes overlap those of another argument that the call writes.
DISJOINT, IDENTICAL, OVERLAPPING = range(3)


class Spec:
    """An array's layout. It starts `offset` bytes into the buffer that each call puts in `slot`."""

    __slots__ = ("context", "dtype", "offset", "overlap", "shape", "size", "slot", "strides")

    def __init__(
        self,
        shape: Shape,
        strides: Shape,
        dtype: DType,
        context: Context,
        slot: int,
        offset: int = 0,
        overlap: int = DISJOINT,
    ) -> None:
        self.shape = shape
        self.strides = strides
        self.dtype = dtype
        self.context = context
        self.slot = slot
        self.offset = offset
        self.overlap = overlap
        self.size = math.prod(shape)

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape}>"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def is_contiguous(self) -> bool:
        expected = self.dtype.itemsize
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if stride != expected and size != 1:
                return self.size == 0
            expected *= size
        return True

    @property
    def span(self) -> tuple[int, int]:
        """The start and end of its bytes, counted from its first element."""
        return _core.byte_span(self.shape, self.strides, self.dtype.itemsize)

    @property
    def repeats_elements(self) -> bool:
        """Whether it is a broadcast view, in which several positions are one element."""
        return self.size > 0 and any(
            size > 1 and stride == 0 for size, stride in zip(self.shape, self.strides, strict=True)
        )

    @property
    def may_overlap_itself(self) -> bool:
        """False if each stride is at least the span of all the axes with smaller strides."""
        span = self.dtype.itemsize
        axes = zip(self.strides, self.shape, strict=True)
        for stride, size in sorted((abs(stride), size) for stride, size in axes if size > 1):
            if stride < span:
                return self.size > 0
            span += stride * (size - 1)
        return False

    def memory_order(self) -> Shape | None:
        """The axes from the largest stride to the smallest, or None if that is their order."""
        if self.is_contiguous or self.repeats_elements:
            return None
        order = tuple(sorted(range(self.ndim), key=lambda axis: -abs(self.strides[axis])))
        return None if order == tuple(range(self.ndim)) else order

    def view(self, shape: Shape, strides: Shape, offset: int = 0) -> "Spec":
        return Spec(shape, strides, self.dtype, self.context, self.slot, self.offset + offset)

    def reshape(self, *shape: int) -> "Spec":
        strides = contiguous_strides(shape, self.dtype)
        result = Spec(shape, strides, self.dtype, self.context, self.slot, self.offset)
        assert result.size == self.size
        assert self.is_contiguous
        return result

    def transpose(self, *axes: int) -> "Spec":
        return self.view(tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes))

    def broadcast_to(self, shape: Shape) -> "Spec":
        """Like NumPy's, but it also drops leading axes of size 1 if `shape` has fewer axes."""
        if shape == self.shape:
            return self
        strides = [0] * len(shape)
        for axis in range(1, min(self.ndim, len(shape)) + 1):
            if self.shape[-axis] != 1:
                strides[-axis] = self.strides[-axis]
        return self.view(shape, tuple(strides))

    def narrow(self, axis: int, start: int, length: int) -> "Spec":
        return self.view(
            replace_at(self.shape, axis, length), self.strides, start * self.strides[axis]
        )

    def along(self, axis: int, positions: range) -> "Spec":
        """A view of those positions of an axis, which must all be in range."""
        return self._stepped(axis, positions.start, len(positions), positions.step)

    def sliced(self, axis: int, part: slice) -> "Spec":
        """As `along(axis, range(size)[part])`, by arithmetic that a template can follow."""
        size, step = self.shape[axis], part.step or 1
        first, last = (0, size) if step > 0 else (size - 1, -1)

        def position(bound: int | None, default: int) -> int:
            if bound is None:
                return default
            low, high = (first, last) if step > 0 else (last, first)
            return min(max(bound + size if bound < 0 else bound, low), high)

        start, stop = position(part.start, first), position(part.stop, last)
        return self._stepped(axis, start, max(-((start - stop) // step), 0), step)

    def _stepped(self, axis: int, start: int, count: int, step: int) -> "Spec":
        stride = self.strides[axis]
        strides = replace_at(self.strides, axis, stride * step if count > 1 else stride)
        offset = start * stride if count else 0
        return self.view(replace_at(self.shape, axis, count), strides, offset)

    def flip(self, axes: Iterable[int]) -> "Spec":
        strides, offset = list(self.strides), 0
        for axis in axes:
            if self.shape[axis] > 1:
                offset += (self.shape[axis] - 1) * strides[axis]
                strides[axis] = -strides[axis]
        return self.view(self.shape, tuple(strides), offset)

    def row(self, index: int) -> "Spec":
        return self.view(self.shape[1:], self.strides[1:], index * self.strides[0])


class Number:
    """A number in a call. Its value is not part of the plan, and is read at each call."""

    __slots__ = ("is_real", "position", "type")

    def __init__(self, position: int, is_real: bool, type: type[Any]) -> None:
        self.position = position
        self.is_real = is_real
        self.type = type

    @property
    def is_complex(self) -> bool:
        return issubclass(self.type, complex | np.complexfloating)

    def __repr__(self) -> str:
        if self.is_complex:
            return "a complex number"
        return "a float" if self.is_real else "an integer"


# A rule's annotations tell the dispatcher what to do with each parameter. One annotated as `Spec`
# must be an array. One with none of these is an attribute, whose value is part of the plan's key.
Operand = Annotated[Spec | Number | float, _core.Role.operand]
OptionalOperand = Annotated[Spec | Number | None, _core.Role.operand]
OptionalNumber = Annotated[Number | None, _core.Role.operand]
Target = Annotated[Spec, _core.Role.target]
OptionalTarget = Annotated[Spec | None, _core.Role.target]
# An attribute whose integers change from call to call as sizes do, so that a template takes them as
# inputs. A parameter named `shape` or `size` is one without saying so.
Sizes = Annotated[Any, _core.Role.shape]


class Output(NamedTuple):
    shape: Shape
    dtype: DType

    def as_spec(self, context: Context, slot: int, offset: int = 0) -> Spec:
        """A contiguous array of this shape and dtype."""
        strides = contiguous_strides(self.shape, self.dtype)
        return Spec(self.shape, strides, self.dtype, context, slot, offset)


def contiguous_strides(shape: Shape, dtype: DType) -> Shape:
    strides, span = [], dtype.itemsize
    for size in shape[::-1]:
        strides.append(span)
        span *= size or 1
    if span > MAX_BYTES:
        raise RangeError(f"shape {shape} is too large: as {dtype} it would take {span} bytes")
    return tuple(strides[::-1])


def reshaped_view(data: Spec, shape: Shape) -> Spec | None:
    """A view of the same elements in row-major order, if any strides give one in that shape."""
    if data.is_contiguous:
        return data.reshape(*shape)
    merged = _core.merged_axes(data)
    strides: list[int] = []
    left, stride = 1, 0
    for size in reversed(shape):
        if left == 1 and size > 1:
            left, (stride,) = merged.pop()
        if left % size:
            return None
        strides.insert(0, stride)
        left, stride = left // size, stride * size
    return data.view(shape, tuple(strides))


def check_rank(shape: Shape) -> None:
    if len(shape) > _core.MAX_AXES:
        raise ArgumentError(f"an array has at most {_core.MAX_AXES} axes, not {len(shape)}")


def replace_at(values: Shape, axis: int, value: int) -> Shape:
    return (*values[:axis], value, *values[axis + 1 :])


def insert_at(values: Shape, axis: int, value: int) -> Shape:
    return (*values[:axis], value, *values[axis:])


def remove_at(values: Shape, axis: int) -> Shape:
    return (*values[:axis], *values[axis + 1 :])


def collapse_axes(shape: Shape, axes: Shape) -> Shape:
    """The shape with a size of 1 along each of `axes`."""
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def drop_axes(shape: Shape, axes: Shape) -> Shape:
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


def merge_around_axis(shape: Shape, axis: int) -> tuple[int, int, int]:
    """(outer, length, inner): the sizes before `axis` multiplied, its own, and those after it."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape == result or not shape:
            continue
        rank = max(len(result), len(shape))
        pairs = list(zip(pad_rank(result, rank), pad_rank(shape, rank), strict=True))
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            listed = " and ".join(map(str, shapes))
            raise ArgumentError(
                f"shapes {listed} cannot be broadcast together: "
                "from the right, sizes must be equal or 1"
            )
        result = tuple(b if a == 1 else a for a, b in pairs)
    return result


def check_assignable(value: Shape, target: Shape) -> None:
    rank = max(len(value), len(target))
    if any(
        a not in (1, b) for a, b in zip(pad_rank(value, rank), pad_rank(target, rank), strict=True)
    ):
        raise ArgumentError(f"a value of shape {value} cannot be broadcast to shape {target}")


def pad_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape
