"""Joining arrays, and splitting them into views."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from plait.engine._errors import ArgumentError
from plait.np.rules.adapting import compose, stand_in_for, with_destination
from plait.np.rules.face import NP
from plait.np.rules.promotion import check_cast, dtype_of, result_type
from plait.np.rules.views import shape_with_rank, slice_along
from plait.ops.core import attributes
from plait.ops.core.declaration import declare, plan_of
from plait.ops.core.dtypes import int8
from plait.ops.core.plans import Composition, Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import OptionalTarget, Shape, Sizes, Spec, broadcast_shapes
from plait.ops.library.shape import joining

_VECTOR, _MATRIX = Data((3,)), Data((2, 3))


def _promoted(arrays: Sequence[Spec], dtype: Any, flat: bool = False) -> tuple[Spec, ...]:
    """Stand-ins for the arrays in their common dtype, or in `dtype` if that is given."""
    if not arrays:
        raise ArgumentError("there must be at least one array")
    dtype = dtype_of(dtype, result_type(*arrays))
    for each in arrays:
        check_cast(each.dtype, dtype)
    return tuple(stand_in_for(each, dtype, (each.size,) if flat else None) for each in arrays)


def _join_samples(*axes: int | None) -> Iterator[Call]:
    return (call((_MATRIX, Data((2, 3), int8), _MATRIX), axis) for axis in axes)


@declare(lambda: _join_samples(0, -1, None), face=NP, spellings="concatenate concat")
def concatenate(
    arrays: Sequence[Spec], /, axis: Any = 0, out: OptionalTarget = None, *, dtype: Any = None
) -> Plan:
    """Join arrays along `axis`, or with `axis=None`, flattened."""
    parts = _promoted(arrays, dtype, flat=axis is None)
    return with_destination(plan_of(joining.concatenate, parts, 0 if axis is None else axis), out)


@declare(lambda: _join_samples(0, -1), face=NP)
def stack(
    arrays: Sequence[Spec], axis: Any = 0, out: OptionalTarget = None, *, dtype: Any = None
) -> Plan:
    """Join arrays of one shape along a new axis."""
    return with_destination(plan_of(joining.stack, *_promoted(arrays, dtype), axis=axis), out)


def _concatenate_as(
    arrays: Iterable[Spec], reshaped: Callable[[Shape], Shape], axis: int, dtype: Any = None
) -> Composition:
    """Gives each array the shape that `reshaped` makes of its own, and joins them."""

    def compute(F: Any, *arrays: Any) -> Any:
        pairs = [(a, reshaped(a.shape)) for a in arrays]
        parts = [a if a.shape == shape else a.reshape(shape) for a, shape in pairs]
        return F.concatenate(parts, axis, dtype=dtype)

    return compose(compute, *arrays)


def _stacking_samples() -> Iterator[Call]:
    yield from (call((each, each._replace(dtype=int8))) for each in (Data(()), _VECTOR, _MATRIX))


@declare(_stacking_samples, face=NP)
def hstack(tup: Iterable[Spec], *, dtype: Any = None) -> Composition:
    """Join arrays along their second axis, or vectors end to end."""
    axis = next((int(first.ndim > 1) for first in tup), 0)
    return _concatenate_as(tup, lambda shape: shape_with_rank(shape, 1), axis, dtype)


@declare(_stacking_samples, face=NP)
def vstack(tup: Iterable[Spec], *, dtype: Any = None) -> Composition:
    """Join arrays along their first axis. Vectors become rows."""
    return _concatenate_as(tup, lambda shape: shape_with_rank(shape, 2), 0, dtype)


@declare(_stacking_samples, face=NP)
def dstack(tup: Iterable[Spec]) -> Composition:
    """Join arrays along a third axis."""
    return _concatenate_as(tup, lambda shape: shape_with_rank(shape, 3), 2)


@declare(_stacking_samples, face=NP)
def column_stack(tup: Iterable[Spec]) -> Composition:
    """Join arrays along their second axis. Vectors become columns."""
    return _concatenate_as(tup, lambda shape: shape if len(shape) > 1 else (*(shape or (1,)), 1), 1)


@declare(lambda: [call(_MATRIX, _VECTOR), call(_MATRIX, _MATRIX, -1)], face=NP)
def append(arr: Spec, values: Spec, axis: Any = None) -> Composition:
    """A copy of `arr` with `values` after it along `axis`, or with both flattened."""
    return compose(lambda F, *parts: F.concatenate(parts, axis), arr, values)


def _split(a: Spec, sections: Any, axis: Any, must_be_equal: bool) -> Composition:
    axis = attributes.axis_of(a.shape, axis)
    size, sections = a.shape[axis], attributes.literal(sections)
    if isinstance(sections, Iterable):
        cuts = [0, *attributes.integers("the positions", sections), size]
    else:
        count = attributes.integer("the number of parts", sections, lowest=1)
        each, extra = divmod(size, count)
        if extra and must_be_equal:
            raise ArgumentError(f"an axis of size {size} does not divide into {count} parts")
        cuts = [*accumulate([each + 1] * extra + [each] * (count - extra), initial=0)]
    return compose(lambda F, a: [slice_along(a, axis, *bounds) for bounds in pairwise(cuts)], a)


def _split_samples() -> Iterator[Call]:
    return (call(Data((4, 6)), sections) for sections in (2, (1, -1), (3, 9)))


@declare(lambda: [*_split_samples(), call(Data((2, 7)), 3, -1)], face=NP)
def array_split(ary: Spec, indices_or_sections: Sizes, axis: Any = 0) -> Composition:
    """Views of the parts between some positions, or of a number of nearly equal parts."""
    return _split(ary, indices_or_sections, axis, must_be_equal=False)


@declare(lambda: [*_split_samples(), call(_MATRIX, 3, -1)], face=NP)
def split(ary: Spec, indices_or_sections: Sizes, axis: Any = 0) -> Composition:
    """Views of the parts between some positions, or of a number of equal parts."""
    return _split(ary, indices_or_sections, axis, must_be_equal=True)


@declare(lambda: [*_split_samples(), call(_VECTOR, 3)], face=NP)
def hsplit(ary: Spec, indices_or_sections: Sizes) -> Composition:
    """`split` along the second axis, or for a vector the first."""
    return _split(ary, indices_or_sections, int(ary.ndim > 1), must_be_equal=True)


@declare(_split_samples, face=NP)
def vsplit(ary: Spec, indices_or_sections: Sizes) -> Composition:
    """`split` along the first axis."""
    return _split(ary, indices_or_sections, 0, must_be_equal=True)


@declare(lambda: [call(_VECTOR), call(_MATRIX, axis=-1)], face=NP)
def unstack(x: Spec, /, *, axis: Any = 0) -> Composition:
    """The slices at each position of `axis`."""
    axis = attributes.axis_of(x.shape, axis)
    return compose(lambda F, x: tuple(F.moveaxis(x, axis, 0)), x)


def _roll_samples() -> Iterator[Call]:
    yield from (call(_MATRIX, shift) for shift in (0, 4))
    yield call(Data((3, 4)), (1, -6), (0, -1))
    yield call(Data((3, 4), int8), 1, (1, 1))
    yield call(Data((0, 2)), 1, 0)


@declare(_roll_samples, face=NP)
def roll(a: Spec, shift: Sizes, axis: Any = None) -> Composition:
    """A copy with the elements shifted by `shift` along each `axis`, or in the flat array.

    Those that go past the end come back at the start.
    """
    shape = (a.size,) if axis is None else a.shape
    shifts = attributes.integers("shift", shift)
    axes = attributes.integers("axis", 0 if axis is None else axis)
    (count,) = broadcast_shapes([(len(shifts),), (len(axes),)])
    totals = [0] * len(shape)
    for index in range(count):
        totals[attributes.axis_of(shape, axes[index % len(axes)])] += shifts[index % len(shifts)]
    cuts = [-total % size if size else 0 for total, size in zip(totals, shape, strict=True)]

    def compute(F: Any, a: Any) -> Any:
        if not any(cuts):
            return a.copy()
        result = a.ravel() if axis is None else a
        for at, cut in enumerate(cuts):
            if cut:
                parts = slice_along(result, at, cut, None), slice_along(result, at, None, cut)
                result = F.concatenate(parts, at)
        return result.reshape(a.shape) if axis is None else result

    return compose(compute, a)
