"""Joining, splitting and reordering, composed of a few operators."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy

from plait.engine._errors import ArgumentError, ArgumentTypeError, named
from plait.np._array import Array, ArrayLike
from plait.np._conversion import asarray, host_numbers, together
from plait.np._operators import op
from plait.ops.core import attributes
from plait.ops.core.specs import broadcast_shapes, replace_at

__all__ = [
    "append",
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "column_stack",
    "dstack",
    "fliplr",
    "flipud",
    "hsplit",
    "hstack",
    "repeat",
    "roll",
    "split",
    "take_along_axis",
    "unstack",
    "vsplit",
    "vstack",
]


def axis_in(name: str, a: Array, axis: object) -> int:
    with named(f"np.{name}"):
        return attributes.axis_of(a.shape, axis)


def along(a: Array, axis: int, key: int | slice) -> Array:
    return a[(*[slice(None)] * axis, key)]


def _at_least(rank: int, arrays: Sequence[ArrayLike]) -> list[Array]:
    def widened(a: Array) -> Array:
        shape = (1, *a.shape) if a.ndim == 1 and rank > 1 else a.shape
        return a if a.ndim >= rank else a.reshape(shape + (1,) * (rank - len(shape)))

    return [widened(a) for a in together(*arrays)]


def _one_or_all(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def atleast_1d(*arys: ArrayLike) -> Any:
    """Each array with at least one axis."""
    return _one_or_all(_at_least(1, arys))


def atleast_2d(*arys: ArrayLike) -> Any:
    """Each array with at least two axes. A vector becomes a row."""
    return _one_or_all(_at_least(2, arys))


def atleast_3d(*arys: ArrayLike) -> Any:
    """Each array with at least three axes: those of `atleast_2d`, and then a last one."""
    return _one_or_all(_at_least(3, arys))


def hstack(tup: Sequence[ArrayLike], *, dtype: Any = None) -> Array:
    """Join arrays along their second axis, or vectors end to end."""
    parts = _at_least(1, tup)
    return op.concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0, dtype=dtype)


def vstack(tup: Sequence[ArrayLike], *, dtype: Any = None) -> Array:
    """Join arrays along their first axis. Vectors become rows."""
    return op.concatenate(_at_least(2, tup), dtype=dtype)


def dstack(tup: Sequence[ArrayLike]) -> Array:
    """Join arrays along a third axis."""
    return op.concatenate(_at_least(3, tup), 2)


def column_stack(tup: Sequence[ArrayLike]) -> Array:
    """Join arrays along their second axis. Vectors become columns."""
    return op.concatenate([a if a.ndim > 1 else a.reshape(a.size, 1) for a in together(*tup)], 1)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """A copy of `arr` with `values` after it along `axis`, or with both flattened."""
    return op.concatenate([arr, values], axis)


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of the parts between some positions, or of a number of nearly equal parts."""
    return _split("array_split", asarray(ary), indices_or_sections, axis)


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of the parts between some positions, or of a number of equal parts."""
    return _split("split", asarray(ary), indices_or_sections, axis)


def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the second axis, or for a vector the first."""
    ary = asarray(ary)
    return split(ary, indices_or_sections, int(ary.ndim > 1))


def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the first axis."""
    return split(ary, indices_or_sections)


def _split(name: str, a: Array, where: Any, axis: int) -> list[Array]:
    axis = axis_in(name, a, axis)
    size, given = a.shape[axis], host_numbers(where, f"np.{name}: indices_or_sections").tolist()
    with named(f"np.{name}"):
        if isinstance(given, list):
            cuts = [0, *attributes.integers("the positions", given), size]
        else:
            count = attributes.integer("the number of parts", given, lowest=1)
            each, extra = divmod(size, count)
            if extra and name == "split":
                raise ArgumentError(f"an axis of size {size} does not divide into {count} parts")
            cuts = [*accumulate([each + 1] * extra + [each] * (count - extra), initial=0)]
    return [along(a, axis, slice(*bounds)) for bounds in pairwise(cuts)]


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices at each position of `axis`."""
    return tuple(op.moveaxis(x, axis, 0))


def broadcast_arrays(*args: ArrayLike) -> tuple[Array, ...]:
    """Views of the arrays, all stretched to the shape that they broadcast to."""
    arrays = together(*args)
    with named("np.broadcast_arrays"):
        shape = broadcast_shapes([a.shape for a in arrays] or [()])
    return tuple(op.broadcast_to(a, shape) for a in arrays)


def fliplr(m: ArrayLike) -> Array:
    """`flip` along the second axis."""
    return op.flip(m, 1)


def flipud(m: ArrayLike) -> Array:
    """`flip` along the first axis."""
    return op.flip(m, 0)


def roll(a: ArrayLike, shift: Any, axis: Any = None) -> Array:
    """A copy with the elements moved on by `shift` along each `axis`, or in the flat array.

    Those that go past the end come back at the start.
    """
    a = asarray(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    shifts = host_numbers(shift, "np.roll: shift")
    with named("np.roll"):
        given = attributes.integers("shift", shifts), attributes.integers("axis", axis)
        (count,) = broadcast_shapes([(len(each),) for each in given])
        totals = [0] * a.ndim
        for by, at in zip(*(each * (count // max(len(each), 1)) for each in given), strict=True):
            totals[attributes.axis_of(a.shape, at)] += by
    result = a
    for at, (total, size) in enumerate(zip(totals, a.shape, strict=True)):
        if cut := size and -total % size:
            result = op.concatenate(
                [along(result, at, slice(cut, None)), along(result, at, slice(cut))], at
            )
    return a.copy() if result is a else result


def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Array:
    """Repeat each element along `axis`, or of the flat array, a number of times.

    There may be a number for each. That decides the shape, so an array of them is waited for.
    """
    counts = host_numbers(repeats, "np.repeat: repeats")
    if counts.dtype.kind == "f" and counts.size:
        raise ArgumentTypeError(f"np.repeat: repeats must be integers, not {counts.dtype}")
    if counts.size == 1:
        return op.repeat(a, int(counts.item()), axis)
    a = asarray(a)
    size = a.size if axis is None else a.shape[axis_in("repeat", a, axis)]
    if counts.shape != (size,) or (counts < 0).any():
        raise ArgumentError(f"np.repeat: repeats must be one count or {size}, and none negative")
    return op.take(a, numpy.repeat(numpy.arange(size), counts.astype(int)), axis)


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    """The elements at `indices` along `axis`, such as `argsort` gives. The other axes broadcast."""
    arr, indices = together(arr, indices)
    if axis is None:
        arr, axis = arr.ravel(), 0
    axis = axis_in("take_along_axis", arr, axis)
    with named("np.take_along_axis"):
        if arr.ndim != indices.ndim:
            raise ArgumentError(f"shapes {arr.shape} and {indices.shape} differ in rank")
        shape = broadcast_shapes([replace_at(a.shape, axis, 1) for a in (arr, indices)])
    stretched = (op.broadcast_to(a, replace_at(shape, axis, a.shape[axis])) for a in (arr, indices))
    return op.take_along_axis(*stretched, axis)
