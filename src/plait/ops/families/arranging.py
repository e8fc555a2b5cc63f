"""Operators that join, repeat and reorder elements. Each kernel is strided copies."""

from collections.abc import Iterator
from itertools import accumulate, chain
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops import attributes
from plait.ops.declaration import declare
from plait.ops.gradients import Gradient
from plait.ops.plans import Plan
from plait.ops.samples import Call, Data, arrays, call
from plait.ops.specs import Output, Shape, Spec, padded, replaced
from plait.ops.steps import Steps


def _concat_samples() -> Iterator[Call]:
    for data in arrays():
        for axis in range(len(data.shape)):
            others = [Data(replaced(data.shape, axis, size), data.dtype) for size in (0, 2)]
            yield call(data, *others, dim=axis)
    yield call(*[Data((2, 1))] * 70)


@declare(_concat_samples, spellings="concat Concat")
def concat(*data: Spec, dim: Any = 1, num_args: Any = None) -> Plan:
    """Join arrays, given one by one, along axis `dim`."""
    if not data or isinstance(data[0], tuple):
        raise attributes.wrong_type("data", "arrays one by one, as in concat(*arrays)", data)
    dtype = attributes.common_dtype([attributes.array("each argument", part) for part in data])
    if num_args is not None and attributes.integer("num_args", num_args) != len(data):
        raise ArgumentError(f"num_args is {num_args}, but there are {len(data)} arrays")
    first = data[0].shape
    axis = attributes.axis_of(first, dim, "dim")
    for part in data:
        if part.ndim != len(first) or replaced(part.shape, axis, first[axis]) != first:
            raise ArgumentError(
                f"shapes may differ only along dim {axis}, but {first} and {part.shape} are given"
            )
    *starts, end = accumulate((part.shape[axis] for part in data), initial=0)

    def kernel(steps: Steps, *specs: Spec) -> None:
        *parts, out = specs
        for part, start in zip(parts, starts, strict=True):
            steps.copy(part, out.narrow(axis, start, part.shape[axis]))

    def gradient(part: Spec, start: int) -> Gradient:
        key = (*[slice(None)] * axis, slice(start, start + part.shape[axis]))
        return Gradient(part, lambda F, head: head[key])

    return Plan(
        data,
        [Output(replaced(first, axis, end), dtype)],
        lambda xp, *parts: xp.concatenate(parts, axis),
        kernel,
        gradients=list(map(gradient, data, starts)),
    )


def _repeat_samples() -> Iterator[Call]:
    for data in arrays():
        yield from (call(data, 2, axis) for axis in (None, *range(len(data.shape))))
    yield call(Data((2, 3)), 0, axis=-1)


@declare(_repeat_samples, methods="repeat")
def repeat(data: Spec, repeats: Any, axis: Any = None) -> Plan:
    """Repeat each element `repeats` times along `axis`, or along the flattened array."""
    count = attributes.integer("repeats", repeats, lowest=0)
    shape: Shape
    if attributes.is_none(axis):
        axis, after, shape = None, data.ndim, (data.size * count,)
    else:
        axis = attributes.axis_of(data.shape, axis)
        after, shape = axis + 1, replaced(data.shape, axis, data.shape[axis] * count)

    spread = (*data.shape[:after], count, *data.shape[after:])

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        source = data.view(spread, (*data.strides[:after], 0, *data.strides[after:]))
        steps.copy(source, out.reshape(*spread))

    outputs = [Output(shape, data.dtype)]
    gradients = [Gradient(data, lambda F, head: F.sum(F.view(head, spread), after))]
    return Plan(
        [data], outputs, lambda xp, data: xp.repeat(data, count, axis), kernel, gradients=gradients
    )


def _tile_samples() -> Iterator[Call]:
    yield from (call(data, 2) for data in arrays())
    for reps in [(), (1,), (2, 1), (3, 1, 2), (2, 2, 1, 2), (0, 2)]:
        yield from (call(Data(shape), reps) for shape in [(), (5,), (2, 3, 5)])


@declare(_tile_samples, methods="tile")
def tile(data: Spec, reps: Any) -> Plan:
    """Repeat the whole array `reps` times along each axis. The shorter of the two is padded."""
    given = attributes.integers("reps", reps, lowest=0)
    rank = max(data.ndim, len(given))
    pairs = list(zip(padded(given, rank), padded(data.shape, rank), strict=True))
    spread, copies = tuple(chain.from_iterable(pairs)), tuple(range(0, 2 * rank, 2))

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        strides = data.broadcast_to(padded(data.shape, rank)).strides
        source = data.view(spread, tuple(chain.from_iterable((0, stride) for stride in strides)))
        steps.copy(source, out.reshape(*spread))

    outputs = [Output(tuple(count * size for count, size in pairs), data.dtype)]
    gradients = [Gradient(data, lambda F, head: F.sum(F.view(head, spread), copies))]
    return Plan([data], outputs, lambda xp, data: xp.tile(data, given), kernel, gradients=gradients)


def _transpose_samples() -> Iterator[Call]:
    yield from map(call, arrays())
    yield call(Data((2, 3, 5)), (1, -1, 0))


@declare(_transpose_samples, methods="transpose")
def transpose(data: Spec, axes: Any = None) -> Plan:
    """A copy with its axes in the order `axes`, or else reversed."""
    given = () if attributes.is_none(axes) else attributes.axes_of(data.shape, axes, "axes")
    order = given or tuple(reversed(range(data.ndim)))
    if len(order) != data.ndim:
        raise ArgumentError(f"axes {axes} must name every axis of shape {data.shape}")

    def reference(xp: ModuleType, data: Any) -> Any:
        return xp.transpose(data, order)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        steps.copy(data.transpose(*order), out)

    outputs = [Output(data.transpose(*order).shape, data.dtype)]
    back = tuple(map(order.index, range(data.ndim)))
    gradients = [Gradient(data, lambda F, head: F.transpose(head, back))]
    return Plan([data], outputs, reference, kernel, gradients=gradients)
