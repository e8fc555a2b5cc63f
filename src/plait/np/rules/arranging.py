"""Copies that join, repeat and pick elements."""

from collections.abc import Iterator, Sequence
from typing import Any

from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.np.rules.adapting import seen_as, written
from plait.np.rules.face import NP
from plait.np.rules.promotion import check_cast, dtype_of, result_type
from plait.ops.core import attributes
from plait.ops.core.declaration import declare, plan_of
from plait.ops.core.dtypes import float32, int8, int32, int64
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, Indices, call
from plait.ops.core.specs import OptionalTarget, Shape, Spec, remove_at
from plait.ops.library.indexing.indexing import advanced_index_points
from plait.ops.library.indexing.points import Points, along_axis, gather_plan
from plait.ops.library.shape import arranging, joining

_MATRIX = Data((2, 3))


def _promoted(arrays: Sequence[Spec], dtype: Any, flat: bool = False) -> tuple[Spec, ...]:
    if not arrays:
        raise ArgumentError("there must be at least one array")
    dtype = dtype_of(dtype, result_type(*arrays))
    for each in arrays:
        check_cast(each.dtype, dtype)
    return tuple(seen_as(each, dtype, (each.size,) if flat else None) for each in arrays)


def _join_samples(*axes: int | None) -> Iterator[Call]:
    return (call((_MATRIX, Data((2, 3), int8), _MATRIX), axis) for axis in axes)


@declare(lambda: _join_samples(0, -1, None), face=NP, spellings="concatenate concat")
def concatenate(
    arrays: Sequence[Spec], /, axis: Any = 0, out: OptionalTarget = None, *, dtype: Any = None
) -> Plan:
    """Join arrays along `axis`, or with `axis=None`, flattened."""
    parts = _promoted(arrays, dtype, flat=axis is None)
    return written(plan_of(joining.concatenate, parts, 0 if axis is None else axis), out)


@declare(lambda: _join_samples(0, -1), face=NP)
def stack(
    arrays: Sequence[Spec], axis: Any = 0, out: OptionalTarget = None, *, dtype: Any = None
) -> Plan:
    """Join arrays of one shape along a new axis."""
    return written(plan_of(joining.stack, *_promoted(arrays, dtype), axis=axis), out)


@declare(lambda: [call(_MATRIX, 2), call(Data(()), (2, 1))], face=NP)
def tile(A: Spec, reps: Any) -> Plan:
    """Repeat the whole array `reps` times along each axis. The shorter of the two is padded."""
    return plan_of(arranging.tile, A, reps)


@declare(lambda: [call(_MATRIX, 2), call(_MATRIX, 3, 0)], face=NP, spellings="")
def repeat(a: Spec, repeats: Any, axis: Any = None) -> Plan:
    """Repeat each element the same number of times."""
    return plan_of(arranging.repeat, a, repeats, axis)


def _check_indices(indices: Spec) -> None:
    # An empty list becomes float64.
    if indices.dtype.kind not in "iu" and indices.size:
        raise ArgumentTypeError(f"indices must be integers, not {indices.dtype}")


def _take_samples() -> Iterator[Call]:
    yield call(_MATRIX, Indices((), 6, int64))
    for mode, limit in ("raise", 3), ("clip", 9), ("wrap", 9):
        yield call(_MATRIX, Indices((2, 2), limit, int32), -1, mode=mode)


@declare(_take_samples, face=NP, methods="take")
def take(
    a: Spec, indices: Spec, axis: Any = None, out: OptionalTarget = None, mode: Any = "raise"
) -> Plan:
    """The slices at `indices` along `axis`, or the elements at those of the flat array.

    An index outside the axis fails, or by `mode` is "clip"ped or "wrap"s around.
    """
    _check_indices(indices)
    mode = attributes.choice("mode", mode, ["raise", "clip", "wrap"]).replace("raise", "checked")
    data = seen_as(a, shape=(a.size,)) if axis is None else a
    axis = attributes.axis_of(data.shape, 0 if axis is None else axis)
    points = Points(data.shape, (axis,), (axis,), indices.shape, axis, mode)
    return written(gather_plan(data, [indices], points, points.selected), out)


@declare(lambda: [call(_MATRIX, Indices((2, 5), 3, int64), 1)], face=NP, spellings="")
def take_along_axis(arr: Spec, indices: Spec, axis: int) -> Plan:
    """For arrays that have been broadcast along the other axes."""
    _check_indices(indices)
    assert remove_at(arr.shape, axis) == remove_at(indices.shape, axis)
    return gather_plan(arr, [indices], along_axis(arr.shape, axis, indices.shape), indices.shape)


@declare(
    lambda: (call(Data((4,), float32), (Indices(s, 4, int64),), (0,), (0,), 0) for s in [(), (5,)]),
    face=NP,
    name="index",
    spellings="",
)
def take_points(data: Spec, indices: Sequence[Spec], axes: Shape, labels: Shape, at: int) -> Plan:
    """Reading through a key with arrays in it. Unlike `nd`'s, the result may have no axes."""
    points = advanced_index_points(data.shape, indices, axes, labels, at)
    return gather_plan(data, indices, points, points.selected)
