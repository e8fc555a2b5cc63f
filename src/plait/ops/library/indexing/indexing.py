"""Gathers and scatters by arrays of indices.

Float indices are truncated, and negative ones count from the end. Their values are not known at the
call, so the kernel checks them all before it touches any data (P3).
"""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError, BoundsError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import DTYPES, NUMERIC, float64, int32, int64, is_float_to_integer
from plait.ops.core.gradients import Gradient, InPlaceGradient
from plait.ops.core.plans import Plan, Writes
from plait.ops.core.samples import LARGE_SHAPE, Call, Data, Indices, call
from plait.ops.core.specs import (
    Operand,
    Output,
    Shape,
    Spec,
    Target,
    broadcast_shapes,
    check_assignable,
    replace_at,
)
from plait.ops.core.steps import Steps
from plait.ops.library.indexing.points import Points, along_axis, gather_plan, indexed_plan
from plait.ops.library.shape.copies import assigned_values


def _copy_with_values(array: Any, positions: Any, values: Any) -> Any:
    """A copy of `array` with `values` at flat `positions`. NumPy keeps the last of repeats."""
    result = array.flatten()
    result[positions.flatten()] = values.flatten()
    return result.reshape(array.shape)


def _coordinate_points(shape: Shape, indices: Spec) -> Points:
    """The points whose coordinates run along the first axis of `indices`."""
    attributes.check_dtype("indices", indices.dtype, NUMERIC)
    if indices.ndim < 2:
        raise ArgumentError(
            f"indices needs at least 2 axes, with a row for each indexed axis, "
            f"but has shape {indices.shape}"
        )
    rows = indices.shape[0]
    if not 1 <= rows <= len(shape):
        raise ArgumentError(
            f"indices of shape {indices.shape} has {rows} rows, one for each indexed axis, "
            f"but shape {shape} has {len(shape)} axes"
        )
    axes = tuple(range(rows))
    return Points(shape, axes, axes, indices.shape[1:], 0, stacked=True)


def _coordinate_cases() -> Iterator[tuple[Data, Indices]]:
    for dtype in DTYPES:
        yield from ((Data((5, 6, 7), dtype), Indices((rows, 33), 5)) for rows in (1, 2, 3))
    for dtype in NUMERIC:
        yield Data((5, 6, 7)), Indices((2, 3, 1, 4), 5, dtype)
    yield Data((4, 3)), Indices((2, 0), 3)
    yield Data((4, 0)), Indices((1, 5), 4)
    yield Data((331, 1013)), Indices((2, 100_003), 331, int32)
    yield Data(LARGE_SHAPE), Indices((1, 2), 3)


@declare(lambda: (call(*case) for case in _coordinate_cases()), ignores_unknown_keywords=True)
def gather_nd(data: Spec, indices: Spec) -> Plan:
    """The elements or slices of `data` at the coordinates that run along axis 0 of `indices`.

    For `indices` of shape (M, ...), the result is `data[indices[0], ..., indices[M - 1]]`.
    """
    return gather_plan(data, [indices], _coordinate_points(data.shape, indices))


def _scatter_nd_samples() -> Iterator[Call]:
    for (shape, dtype, *_), indices in _coordinate_cases():
        yield call(Data(indices.shape[1:] + shape[indices.shape[0] :], dtype), indices, shape)


@declare(_scatter_nd_samples)
def scatter_nd(data: Spec, indices: Spec, shape: Any) -> Plan:
    """Zeros of `shape`, with `data` put where `gather_nd` would take it from.

    If a place is named more than once, the last wins.
    """
    shape = attributes.integers("shape", shape, lowest=0)
    points = _coordinate_points(shape, indices)
    if data.shape != points.selected:
        raise ArgumentError(
            f"indices of shape {indices.shape} into shape {shape} need data of shape "
            f"{points.selected}, not {data.shape}"
        )

    def reference(xp: ModuleType, data: Any, indices: Any) -> Any:
        positions = points.flat_positions(xp, [indices])
        return _copy_with_values(xp.zeros(shape, data.dtype), positions, data)

    def kernel(steps: Steps, data: Spec, indices: Spec, out: Spec) -> None:
        places, offsets = points.locate(steps, out, [indices])
        steps.clear(out)
        steps.scatter(data, offsets, places)

    def gradient(F: Any, head: Any, indices: Any) -> Any:
        return points.keep_last_writes(F, F.gather_nd(head, indices), [indices])

    outputs, gradients = [Output(shape, data.dtype)], [Gradient(data, gradient, indices)]
    return indexed_plan([data, indices], outputs, reference, kernel, gradients=gradients)


def _gather_samples() -> Iterator[Call]:
    for dtype in DTYPES:
        yield from (
            call(Data((5, 6, 7), dtype), axis, Indices((4, 5, 3), 5)) for axis in (0, 1, -1)
        )
    yield from (call(Data((5, 6)), 1, Indices((5, 33), 6, dtype)) for dtype in NUMERIC)
    yield call(Data((5, 6)), 0, Indices((0, 6), 5))
    yield call(Data(()), 0, Indices((), 1))
    yield call(Data(LARGE_SHAPE), 1, Indices((2, 100, 1013), 331, int64))


@declare(_gather_samples)
def gather(data: Spec, axis: Any, index: Spec) -> Plan:
    """The elements that `index` picks along `axis`, as `torch.gather` gives them.

    For `axis=1`, `out[i, j, k] = data[i, index[i, j, k], k]`. The result has the shape of `index`,
    which has as many axes as `data` and, except along `axis`, is no larger. Nothing broadcasts.
    """
    attributes.check_dtype("index", index.dtype, NUMERIC)
    shape, picked = data.shape or (1,), index.shape or (1,)
    axis = attributes.axis_of(shape, axis)
    if len(picked) != len(shape):
        raise ArgumentError(
            f"index of shape {index.shape} must have as many axes as data of shape {data.shape}"
        )
    extent = replace_at(picked, axis, shape[axis])
    if any(needed > size for needed, size in zip(extent, shape, strict=True)):
        raise ArgumentError(
            f"index may be larger than data only along axis {axis}, "
            f"but the shapes are {index.shape} and {data.shape}"
        )
    return gather_plan(data, [index], along_axis(shape, axis, picked), index.shape)


def advanced_index_points(
    shape: Shape, indices: Sequence[Spec], axes: Shape, labels: Shape, position: int
) -> Points:
    """The points that the arrays in a key such as `x[rows, :, columns]` select."""
    for index in indices:
        attributes.check_dtype("an index", index.dtype, NUMERIC)
    try:
        index_shape = broadcast_shapes([index.shape for index in indices])
    except ArgumentError as error:
        raise BoundsError(f"the index arrays do not match: {error}") from None
    return Points(shape, axes, labels, index_shape, position)


def _array_index_cases() -> Iterator[tuple[Data, tuple[Indices, ...], Shape, Shape, int]]:
    for dtype in DTYPES:
        data = Data((5, 6, 7), dtype)
        yield data, (Indices((9,), 6),), (1,), (1,), 1
        yield data, (Indices((3, 1), 5, int32), Indices((4,), 7)), (0, 2), (0, 2), 0
        yield data, (Indices((), 6), Indices((0,), 7)), (1, 2), (1, 2), 1
    yield Data(LARGE_SHAPE), (Indices((211,), 1013, int64),), (2,), (2,), 2


@declare(
    lambda: (call(*case) for case in _array_index_cases()),
    name="index",
    spellings="",
    takes_out=False,
)
def take_points(
    data: Spec, indices: Sequence[Spec], axes: Shape, labels: Shape, position: int
) -> Plan:
    """`data[key]` for a key that contains arrays. `Points` explains the attributes."""
    return gather_plan(
        data, indices, advanced_index_points(data.shape, indices, axes, labels, position)
    )


def _put_samples() -> Iterator[Call]:
    for data, indices, axes, labels, position in _array_index_cases():
        index_shape = broadcast_shapes([index.shape for index in indices])
        selected = Points(data.shape, axes, labels, index_shape, position).selected
        for value in (1, Data(selected, data.dtype), Data(selected[-1:], float64)):
            yield call(data, value, indices, axes, labels, position)


@declare(_put_samples, name="index assignment", spellings="", takes_out=False)
def put_points(
    target: Target,
    value: Operand,
    indices: Sequence[Spec],
    axes: Shape,
    labels: Shape,
    position: int,
) -> Plan:
    """`target[key] = value` for a key that contains arrays. Of repeated indices, the last wins."""
    points = advanced_index_points(target.shape, indices, axes, labels, position)
    source = attributes.operand("the value", value, target.dtype)
    if isinstance(source, Spec):
        check_assignable(source.shape, points.selected)

    def reference(xp: ModuleType, target: Any, source: Any, *indices: Any) -> Any:
        values = assigned_values(xp, source, points.selected, target.dtype)
        return _copy_with_values(target, points.flat_positions(xp, indices), values)

    def kernel(steps: Steps, target: Spec, source: Spec, *specs: Spec) -> None:
        *indices, out = specs
        places, offsets = points.locate(steps, out, indices)
        values = source if source.dtype == out.dtype else steps.copy_of(source, out.dtype)
        steps.scatter(values, offsets, places)

    def value_gradient(F: Any, head: Any, *indices: Any) -> Any:
        selected = F.view(F.index(head, indices, axes, labels, position), points.selected)
        return points.keep_last_writes(F, selected, indices)

    def target_gradient(F: Any, head: Any, *indices: Any) -> Any:
        return getattr(F, "index assignment")(head, 0, indices, axes, labels, position)

    gradients: list[Gradient] = [InPlaceGradient(target, target_gradient, *indices)]
    if isinstance(source, Spec) and not is_float_to_integer(source.dtype, target.dtype):
        gradients.insert(0, Gradient(source, value_gradient, *indices))
    inputs, outputs = [target, source, *indices], [Output(target.shape, target.dtype)]
    return indexed_plan(
        inputs, outputs, reference, kernel, Writes.SOME, into=target, gradients=gradients
    )
