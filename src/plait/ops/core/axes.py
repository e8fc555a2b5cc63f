"""Reads the arguments that name axes, for rules of several families and of `plait.np`."""

from typing import Any, NamedTuple

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.dtypes import DType, largest_exact_integer
from plait.ops.core.specs import (
    Shape,
    Spec,
    collapse_axes,
    drop_axes,
    merge_around_axis,
    replace_at,
)


class AxisOf(NamedTuple):
    """An axis, and the shape that it belongs to. For `axis=None` that is the flattened shape."""

    shape: Shape
    axis: int

    @classmethod
    def of(cls, data: Spec, axis: Any) -> "AxisOf":
        if attributes.is_none(axis):
            return cls((data.size,), 0)
        return cls(data.shape, attributes.axis_of(data.shape, axis))

    @property
    def rows(self) -> tuple[int, int, int]:
        return merge_around_axis(self.shape, self.axis)


def reduced_axes(shape: Shape, axis: Any, exclude: Any = False) -> Shape:
    """As in MXNet, `None` and `()` both mean all the axes, whatever `exclude` says."""
    invert = attributes.flag("exclude", exclude)
    named = attributes.optional_axes(shape, axis)
    return tuple([a for a in range(len(shape)) if not named or (a in named) != invert])


def reduced_shape(shape: Shape, axes: Shape, keepdims: Any) -> Shape:
    """In MXNet a reduction over everything has shape (1,)."""
    if attributes.flag("keepdims", keepdims):
        return collapse_axes(shape, axes) or (1,)
    return drop_axes(shape, axes) or (1,)


def check_has_elements(shape: Shape, axes: Shape) -> None:
    for axis in axes:
        if shape[axis] == 0:
            raise ArgumentError(f"axis {axis} of shape {shape} has no element to choose")


def check_index_dtype(dtype: DType, length: int) -> None:
    if length - 1 > largest_exact_integer(dtype):
        raise ArgumentError(
            f"{dtype} holds indices only up to {largest_exact_integer(dtype)}, but the axis has "
            f"length {length}. Pass dtype='int64'"
        )


def squeezed_shape(shape: Shape, axis: Any) -> Shape:
    if attributes.is_none(axis):
        return tuple(size for size in shape if size != 1)
    axes = attributes.axes_of(shape, axis)
    if any(shape[at] != 1 for at in axes):
        raise ArgumentError(f"axis {axis} of shape {shape} must have size 1 to be removed")
    return drop_axes(shape, axes)


def moveaxis_order(shape: Shape, source: Any, destination: Any) -> Shape:
    moved = attributes.axes_of(shape, source, "source")
    positions = attributes.axes_of(shape, destination, "destination")
    if len(moved) != len(positions):
        raise ArgumentError(f"source {source} and destination {destination} differ in length")
    order = [axis for axis in range(len(shape)) if axis not in moved]
    for position, axis in sorted(zip(positions, moved, strict=True)):
        order.insert(position, axis)
    return tuple(order)


def swapaxes_order(rank: int, a: int, b: int) -> Shape:
    return replace_at(replace_at(tuple(range(rank)), a, b), b, a)


def inverse_order(order: Shape) -> Shape:
    return tuple(map(order.index, range(len(order))))
