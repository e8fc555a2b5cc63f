"""Copies that repeat and pick elements."""

from collections.abc import Iterator, Sequence
from typing import Any

from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.np.rules.adapting import compose, stand_in_for, with_destination
from plait.np.rules.face import NP
from plait.ops.core import attributes
from plait.ops.core.declaration import declare, plan_of
from plait.ops.core.dtypes import float32, int32, int64
from plait.ops.core.plans import Plan, RuleResult
from plait.ops.core.samples import Call, Data, Indices, call
from plait.ops.core.specs import OptionalTarget, Shape, Sizes, Spec, broadcast_shapes, replace_at
from plait.ops.library.indexing.indexing import advanced_index_points
from plait.ops.library.indexing.points import Points, along_axis, gather_plan
from plait.ops.library.shape import arranging

_MATRIX = Data((2, 3))


@declare(lambda: [call(_MATRIX, 2), call(Data(()), (2, 1))], face=NP)
def tile(A: Spec, reps: Sizes) -> Plan:
    """Repeat the whole array `reps` times along each axis. The shorter of the two is padded."""
    return plan_of(arranging.tile, A, reps)


@declare(lambda: [call(_MATRIX, 2), call(_MATRIX, 3, 0)], face=NP, spellings="")
def repeat(a: Spec, repeats: Sizes, axis: Any = None) -> Plan:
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
    data = stand_in_for(a, shape=(a.size,)) if axis is None else a
    axis = attributes.axis_of(data.shape, 0 if axis is None else axis)
    points = Points(data.shape, (axis,), (axis,), indices.shape, axis, mode)
    return with_destination(gather_plan(data, [indices], points, points.selected), out)


def _along_axis_samples() -> Iterator[Call]:
    yield from (call(_MATRIX, Indices((rows, 5), 3, int64), 1) for rows in (1, 2))
    yield call(Data((1, 3)), Indices((4, 2), 3, int32), -1)
    yield call(_MATRIX, Indices((4,), 6, int64), None)


@declare(_along_axis_samples, face=NP)
def take_along_axis(arr: Spec, indices: Spec, axis: Any = -1) -> RuleResult:
    """The elements at `indices` along `axis`, such as `argsort` gives. The other axes broadcast."""
    _check_indices(indices)
    if axis is None:
        return compose(lambda F, a, indices: F.take_along_axis(a.ravel(), indices), arr, indices)
    axis = attributes.axis_of(arr.shape, axis)
    if arr.ndim != indices.ndim:
        raise ArgumentError(f"shapes {arr.shape} and {indices.shape} differ in rank")
    others = broadcast_shapes([replace_at(each.shape, axis, 1) for each in (arr, indices)])
    shapes = [replace_at(others, axis, each.shape[axis]) for each in (arr, indices)]
    if shapes == [arr.shape, indices.shape]:
        return gather_plan(
            arr, [indices], along_axis(arr.shape, axis, indices.shape), indices.shape
        )

    def compute(F: Any, *arrays: Any) -> Any:
        return F.take_along_axis(*map(F.broadcast_to, arrays, shapes), axis)

    return compose(compute, arr, indices)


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
