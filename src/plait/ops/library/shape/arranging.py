"""Operators that repeat and reorder elements. Their kernels are strided copies."""

from collections.abc import Iterator
from itertools import chain
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.axes import inverse_order, moveaxis_order, swapaxes_order
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import DTYPES
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, arrays, call, small_arrays
from plait.ops.core.specs import Output, Shape, Sizes, Spec, pad_rank, replace_at
from plait.ops.core.steps import Steps


def _repeat_samples() -> Iterator[Call]:
    for data in arrays():
        yield from (call(data, 2, axis) for axis in (None, *range(len(data.shape))))
    yield call(Data((2, 3)), 0, axis=-1)


@declare(_repeat_samples, methods="repeat")
def repeat(data: Spec, repeats: Sizes, axis: Any = None) -> Plan:
    """Repeat each element `repeats` times along `axis`, or along the flattened array."""
    count = attributes.integer("repeats", repeats, lowest=0)
    shape: Shape
    if attributes.is_none(axis):
        axis, after, shape = None, data.ndim, (data.size * count,)
    else:
        axis = attributes.axis_of(data.shape, axis)
        after, shape = axis + 1, replace_at(data.shape, axis, data.shape[axis] * count)

    expanded = (*data.shape[:after], count, *data.shape[after:])

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        source = data.view(expanded, (*data.strides[:after], 0, *data.strides[after:]))
        steps.copy(source, out.reshape(*expanded))

    outputs = [Output(shape, data.dtype)]
    gradients = [Gradient(data, lambda F, head: F.sum(F.view(head, expanded), after))]
    return Plan(
        [data], outputs, lambda xp, data: xp.repeat(data, count, axis), kernel, gradients=gradients
    )


def _tile_samples() -> Iterator[Call]:
    yield from (call(data, 2) for data in arrays())
    for reps in [(), (1,), (2, 1), (3, 1, 2), (2, 2, 1, 2), (0, 2)]:
        yield from (call(Data(shape), reps) for shape in [(), (5,), (2, 3, 5)])


@declare(_tile_samples, methods="tile")
def tile(data: Spec, reps: Sizes) -> Plan:
    """Repeat the whole array `reps` times along each axis. The shorter of the two is padded."""
    given = attributes.integers("reps", reps, lowest=0)
    rank = max(data.ndim, len(given))
    pairs = list(zip(pad_rank(given, rank), pad_rank(data.shape, rank), strict=True))
    expanded, copies = tuple(chain.from_iterable(pairs)), tuple(range(0, 2 * rank, 2))

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        strides = data.broadcast_to(pad_rank(data.shape, rank)).strides
        source = data.view(expanded, tuple(chain.from_iterable((0, stride) for stride in strides)))
        steps.copy(source, out.reshape(*expanded))

    outputs = [Output(tuple(count * size for count, size in pairs), data.dtype)]
    gradients = [Gradient(data, lambda F, head: F.sum(F.view(head, expanded), copies))]
    return Plan([data], outputs, lambda xp, data: xp.tile(data, given), kernel, gradients=gradients)


def _transpose_samples() -> Iterator[Call]:
    yield from map(call, arrays())
    yield call(Data((2, 3, 5)), (1, -1, 0))


def _transpose_plan(data: Spec, order: Shape) -> Plan:
    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        steps.copy(data.transpose(*order), out)

    outputs = [Output(data.transpose(*order).shape, data.dtype)]
    gradients = [Gradient(data, lambda F, head: F.transpose(head, inverse_order(order)))]
    return Plan([data], outputs, lambda _, data: data.transpose(order), kernel, gradients=gradients)


@declare(_transpose_samples, methods="transpose")
def transpose(data: Spec, axes: Any = None) -> Plan:
    """A copy with its axes in the order `axes`, or else reversed."""
    given = attributes.optional_axes(data.shape, axes, "axes")
    order = given or tuple(reversed(range(data.ndim)))
    if len(order) != data.ndim:
        raise ArgumentError(f"axes {axes} must name every axis of shape {data.shape}")
    return _transpose_plan(data, order)


def _swap_samples() -> Iterator[Call]:
    return (call(data, 0, -1) for data in small_arrays(rank=1))


@declare(_swap_samples, spellings="swapaxes SwapAxis", methods="swapaxes")
def swapaxes(data: Spec, dim1: Any = 0, dim2: Any = 0) -> Plan:
    """A copy with two axes exchanged."""
    a = attributes.axis_of(data.shape, dim1, "dim1")
    b = attributes.axis_of(data.shape, dim2, "dim2")
    return _transpose_plan(data, swapaxes_order(data.ndim, a, b))


@declare(lambda: [*_swap_samples(), call(Data((2, 3, 4)), (0, 1), (-1, 0))])
def moveaxis(tensor: Spec, source: Any, destination: Any) -> Plan:
    """A copy with the axes `source` at the positions `destination`. The rest keep their order."""
    return _transpose_plan(tensor, moveaxis_order(tensor.shape, source, destination))


def _flip_samples() -> Iterator[Call]:
    yield from (call(data, -1) for data in small_arrays(rank=1))
    yield from (call(Data((2, 3, 4)), axes) for axes in [(), (0, 2)])


@declare(_flip_samples, spellings="flip reverse", methods="flip")
def flip(data: Spec, axis: Any) -> Plan:
    """A copy in which the elements run backwards along `axis`, one or several."""
    axes = attributes.axes_of(data.shape, axis)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        steps.copy(data.flip(axes), out)

    outputs = [Output(data.shape, data.dtype)]
    gradients = [Gradient(data, lambda F, head: F.flip(head, axes))]
    return Plan([data], outputs, lambda xp, data: xp.flip(data, axes), kernel, gradients=gradients)


def _block_size_and_shape(data: Spec, block_size: Any) -> tuple[int, Shape]:
    attributes.check_images(data)
    return attributes.integer("block_size", block_size, lowest=1), data.shape


def _regroup_plan(data: Spec, split: Shape, order: Shape, shape: Shape, gradient: Gradient) -> Plan:
    """The plan that splits the axes, reorders the parts and merges those into `shape`."""

    def reference(xp: ModuleType, data: Any) -> Any:
        return data.reshape(split).transpose(order).reshape(shape)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        parts = steps.contiguous(data).reshape(*split).transpose(*order)
        steps.copy(parts, out.reshape(*parts.shape))

    return Plan([data], [Output(shape, data.dtype)], reference, kernel, gradients=[gradient])


def _block_samples() -> Iterator[Call]:
    yield from (call(Data((2, 8, 2, 4), dtype), 2) for dtype in DTYPES)
    yield call(Data((0, 9, 3, 6)), 3)


@declare(_block_samples, methods="depth_to_space")
def depth_to_space(data: Spec, block_size: Any) -> Plan:
    """Spread channels over square blocks: (N, C·b², H, W) becomes (N, C, H·b, W·b)."""
    b, (n, c, h, w) = _block_size_and_shape(data, block_size)
    if c % b**2:
        raise ArgumentError(f"{c} channels do not divide into blocks of {b} by {b}")
    c //= b**2
    gradient = Gradient(data, lambda F, head: F.space_to_depth(head, b))
    return _regroup_plan(
        data, (n, b, b, c, h, w), (0, 3, 4, 1, 5, 2), (n, c, h * b, w * b), gradient
    )


@declare(_block_samples, methods="space_to_depth")
def space_to_depth(data: Spec, block_size: Any) -> Plan:
    """Gather square blocks into channels: (N, C, H·b, W·b) becomes (N, C·b², H, W)."""
    b, (n, c, h, w) = _block_size_and_shape(data, block_size)
    if h % b or w % b:
        raise ArgumentError(f"an image of {h} by {w} does not divide into blocks of {b} by {b}")
    h, w = h // b, w // b
    gradient = Gradient(data, lambda F, head: F.depth_to_space(head, b))
    return _regroup_plan(
        data, (n, c, h, b, w, b), (0, 3, 5, 1, 2, 4), (n, c * b * b, h, w), gradient
    )
