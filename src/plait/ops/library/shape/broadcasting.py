"""Copies in which axes of size 1 are stretched."""

from collections.abc import Iterator
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call, small_arrays
from plait.ops.core.specs import Shape, Spec, check_assignable, pad_rank
from plait.ops.library.shape.copies import copy_plan


def _broadcast_plan(data: Spec, shape: Shape, adds_axes: bool = False) -> Plan:
    if len(shape) < data.ndim or (len(shape) > data.ndim and not adds_axes):
        remedy = ". The method of that name adds leading axes" * (len(shape) > data.ndim)
        raise ArgumentError(f"shapes {data.shape} and {shape} differ in rank{remedy}")
    check_assignable(data.shape, shape)
    return copy_plan(data, shape, data.dtype)._replace(crosses_devices=False)


def _target_shape(data: Spec, shape: Any) -> Shape:
    """Reads `shape`, in which a 0 stands for the size that the axis already has."""
    sizes = attributes.integers("shape", shape, lowest=0)
    own = pad_rank(data.shape, len(sizes))
    return tuple(size or kept for size, kept in zip(sizes, own, strict=False))


def _broadcast_axes_plan(data: Spec, axes: Shape, sizes: Shape) -> Plan:
    if len(axes) != len(sizes):
        raise ArgumentError(f"there are {len(axes)} axes to stretch, but {len(sizes)} sizes")
    given = dict(zip(axes, sizes, strict=True))
    return _broadcast_plan(data, tuple(given.get(axis, own) for axis, own in enumerate(data.shape)))


def _shape_samples() -> Iterator[Call]:
    yield from (call(data, data.shape) for data in small_arrays())
    yield call(Data((1, 3, 1)), (2, 0, 4))


def _like_samples() -> Iterator[Call]:
    yield from (call(data._replace(shape=(1,) * len(data.shape)), data) for data in small_arrays())


@declare(_shape_samples)
def broadcast_to(data: Spec, shape: Any) -> Plan:
    """A copy stretched to `shape`, which has as many axes. A 0 there keeps the size."""
    return _broadcast_plan(data, _target_shape(data, shape))


@declare(
    lambda: [*_shape_samples(), call(Data((3, 1)), (2, 3, 4))],
    name="NDArray.broadcast_to",
    spellings="",
    methods="broadcast_to",
    takes_out=False,
)
def broadcast_to_method(data: Spec, shape: Any) -> Plan:
    """As `nd.broadcast_to`, but `shape` may have more axes, which are added in front."""
    return _broadcast_plan(data, _target_shape(data, shape), adds_axes=True)


@declare(lambda: [*_like_samples(), call(Data((1, 2)), Data((3, 4, 5)), 0, -1)])
def broadcast_like(lhs: Spec, rhs: Spec, lhs_axes: Any = None, rhs_axes: Any = None) -> Plan:
    """A copy of `lhs` stretched to the shape of `rhs`, which has as many axes.

    With axes, only `lhs_axes` are stretched, to the sizes of `rhs_axes`.
    """
    if attributes.is_none(lhs_axes) and attributes.is_none(rhs_axes):
        return _broadcast_plan(lhs, rhs.shape)
    other_axes = attributes.integers("rhs_axes", rhs_axes)  # which may name an axis twice
    sizes = tuple(rhs.shape[attributes.axis_of(rhs.shape, axis, "rhs_axes")] for axis in other_axes)
    return _broadcast_axes_plan(lhs, attributes.axes_of(lhs.shape, lhs_axes, "lhs_axes"), sizes)


@declare(
    lambda: [*_like_samples(), call(Data((3, 1)), Data((2, 3, 4)))],
    name="NDArray.broadcast_like",
    spellings="",
    methods="broadcast_like",
    takes_out=False,
)
def broadcast_like_method(data: Spec, other: Spec) -> Plan:
    """A copy stretched to the shape of `other`, which may have more axes."""
    return _broadcast_plan(data, other.shape, adds_axes=True)


def _axis_samples() -> Iterator[Call]:
    yield from map(call, small_arrays())
    yield from (call(Data((1, 3, 1)), *pair) for pair in [(0, 2), (-1, 0), ((2, 0), (4, 2))])


@declare(_axis_samples, spellings="broadcast_axis broadcast_axes", methods="broadcast_axes")
def broadcast_axis(data: Spec, axis: Any = (), size: Any = ()) -> Plan:
    """A copy in which each `axis`, of size 1, is stretched to its `size`."""
    sizes = attributes.integers("size", size, lowest=0)
    return _broadcast_axes_plan(data, attributes.axes_of(data.shape, axis), sizes)
