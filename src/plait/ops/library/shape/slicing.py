"""Slices and diagonals: copies of a strided part of an array."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from plait.engine._errors import ArgumentError, BoundsError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.gradients import Gradient, SparseGradient, strided_gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call, small_arrays
from plait.ops.core.specs import Output, Sizes, Spec
from plait.ops.core.steps import Steps

Select = Callable[[Spec], Spec]


def _select_plan(data: Spec, select: Select, reference: Callable[..., Any]) -> Plan:
    """The plan that copies `select(data)`."""
    part = select(data)

    def kernel(steps: Steps, given: Spec, out: Spec) -> None:
        steps.copy(part if given is data else select(given), out)

    gradient = Gradient(data, lambda F, head: strided_gradient(F, head, data.shape, select))
    return Plan([data], [Output(part.shape, data.dtype)], reference, kernel, gradients=[gradient])


def _slice_plan(data: Spec, slices: Mapping[int, slice]) -> Plan:
    def select(array: Spec) -> Spec:
        for axis, each in slices.items():
            array = array.sliced(axis, each)
        return array

    key, shape = (*(slices.get(axis, slice(None)) for axis in range(data.ndim)), ...), data.shape
    gradient = Gradient(data, lambda F, head: SparseGradient(shape, head, key))
    return _select_plan(data, select, lambda xp, data: data[key])._replace(gradients=[gradient])


def _bound(name: str, value: object) -> int | None:
    return None if attributes.is_none(value) else attributes.integer(name, value)


def _bounds(name: str, value: object) -> list[int | None]:
    given = attributes.literal(value.tolist() if hasattr(value, "tolist") else value)
    return [_bound(name, item) for item in (given if isinstance(given, tuple | list) else [given])]


def _slice_samples() -> Iterator[Call]:
    yield from (call(data, 1, None) for data in small_arrays(rank=1))
    yield call(Data(()), (), ())
    yield call(Data((4, 5, 3)), (None, -9), (None, 9), (-2, None))
    yield call(Data((4, 5)), (3, 4), (1, 0), (1, -3))


@declare(_slice_samples, name="slice", spellings="slice crop", methods="slice")
def slice_(data: Spec, begin: Sizes, end: Sizes, step: Any = None) -> Plan:
    """A copy of `data[begin[0]:end[0]:step[0], ...]`. As there, bounds may be None or too large."""
    starts, stops = _bounds("begin", begin), _bounds("end", end)
    steps = ([] if attributes.is_none(step) else _bounds("step", step)) or [None] * len(starts)
    if not len(starts) == len(stops) == len(steps) <= data.ndim:
        raise ArgumentError(
            f"begin, end and step must have one length, at most {data.ndim} for shape "
            f"{data.shape}, but they are {begin}, {end} and {step}"
        )
    if 0 in steps:
        raise ArgumentError(f"step {step} cannot hold a 0")
    return _slice_plan(data, dict(enumerate(map(slice, starts, stops, steps))))


def _slice_axis_samples() -> Iterator[Call]:
    yield from (call(data, -1, 1, None) for data in small_arrays(rank=2))
    yield from (call(Data((5, 2)), 0, *bounds) for bounds in [(0, 5), (-3, -1), (5, 5)])


@declare(_slice_axis_samples, methods="slice_axis")
def slice_axis(data: Spec, axis: Any, begin: Sizes, end: Sizes) -> Plan:
    """A copy of the part of `axis` from `begin` up to `end`, or if that is None, to its end.

    Negative bounds count from the end. Unlike a slice's, they must be within the axis.
    """
    axis = attributes.axis_of(data.shape, axis)
    size, start, stop = data.shape[axis], _bound("begin", begin) or 0, _bound("end", end)
    start, stop = (at + size if at < 0 else at for at in (start, size if stop is None else stop))
    if not 0 <= start <= stop <= size:
        raise BoundsError(f"axis {axis} of size {size} has no part from {begin} to {end}")
    return _slice_plan(data, {axis: slice(start, stop)})


def _slice_like_samples() -> Iterator[Call]:
    yield from (call(data, data) for data in small_arrays())
    yield from (call(Data((3, 4, 5)), Data((2, 3, 0)), axes) for axes in [(), 1, (0, -2)])


@declare(_slice_like_samples, methods="slice_like")
def slice_like(data: Spec, shape_like: Spec, axes: Any = ()) -> Plan:
    """A copy of the start of `data` that is as long as `shape_like` along `axes`, or along all."""
    given = attributes.optional_integers("axes", axes)
    named = [attributes.axis_of(data.shape, axis, "axes") for axis in given]
    if not named and data.ndim != shape_like.ndim:
        raise ArgumentError(f"shapes {data.shape} and {shape_like.shape} differ in rank. Give axes")
    for axis in named or range(data.ndim):
        if axis >= shape_like.ndim or shape_like.shape[axis] > data.shape[axis]:
            raise ArgumentError(
                f"along axis {axis}, shape {data.shape} cannot be cut to shape {shape_like.shape}"
            )
    return _slice_plan(data, {at: slice(shape_like.shape[at]) for at in named or range(data.ndim)})


def diagonal(array: Spec, k: int, rows: int = 0, columns: int = 1) -> Spec:
    """The `k`th diagonal of two axes, as the last axis."""
    axis = rows if k < 0 else columns
    length = max(array.shape[axis] - abs(k), 0)
    array = array.narrow(axis, abs(k) if length else 0, length)
    others = [axis for axis in range(array.ndim) if axis not in (rows, columns)]
    array = array.transpose(*others, rows, columns)
    shape, strides = array.shape, array.strides
    return array.view((*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])))


def _diagonal_matrix_plan(vector: Spec, k: int) -> Plan:
    def kernel(steps: Steps, vector: Spec, out: Spec) -> None:
        steps.clear(out)
        steps.copy(vector, diagonal(out, k))

    outputs = [Output((vector.size + abs(k),) * 2, vector.dtype)]
    gradients = [Gradient(vector, lambda F, head: F.diag(head, k))]
    return Plan([vector], outputs, lambda xp, v: xp.diag(v, k), kernel, gradients=gradients)


def _diag_samples() -> Iterator[Call]:
    yield from (call(data) for data in small_arrays(rank=1))
    yield from (call(Data(shape), k) for shape in [(3,), (3, 4)] for k in (-2, 1, 5))
    yield call(Data((2, 3, 4)), -1, -1, 0)
    yield call(Data((3, 4)), 2**70)


@declare(_diag_samples, methods="diag")
def diag(data: Spec, k: Sizes = 0, axis1: Any = 0, axis2: Any = 1) -> Plan:
    """The diagonal of `axis1` and `axis2`, as the last axis, or for a vector, its diagonal matrix.

    The diagonal is `k` places above the main one, or below if `k` is negative.
    """
    k = attributes.integer("k", k)
    if data.ndim == 1:
        return _diagonal_matrix_plan(data, k)
    rows = attributes.axis_of(data.shape, axis1, "axis1")
    columns = attributes.axis_of(data.shape, axis2, "axis2")
    if rows == columns:
        raise ArgumentError(f"axis1 and axis2 must differ, but both are {rows}")
    k = min(max(k, -data.shape[rows]), data.shape[columns])  # further off is just as empty
    return _select_plan(
        data,
        lambda array: diagonal(array, k, rows, columns),
        lambda xp, data: xp.diagonal(data, k, rows, columns),
    )
