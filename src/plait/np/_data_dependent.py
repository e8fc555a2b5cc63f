"""Functions whose result has a shape that depends on values, which they must wait for."""

from typing import Any, NamedTuple

import numpy

from plait import _core
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.np._array import Array, ArrayLike
from plait.np._conversion import asarray, axis_of, host_numbers, true_positions
from plait.np._operators import op

__all__ = [
    "argwhere",
    "flatnonzero",
    "nonzero",
    "repeat",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "where",
]


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Any:
    """`x` where the condition is not zero, and `y` elsewhere. With neither, it is `nonzero`."""
    if (x is None) != (y is None):
        raise ArgumentError("np.where: give both x and y, or neither")
    return nonzero(condition) if x is None else op.where(condition, x, y)


def nonzero(a: ArrayLike) -> tuple[Array, ...]:
    """For each axis, the positions of the elements that are not zero. It waits for `a`."""
    a = asarray(a)
    if a.ndim == 0:
        raise ArgumentError("np.nonzero: an array with no axes has no positions")
    if a.ndim == 1 and a.dtype == bool:
        return (true_positions(a, a.device),)
    return tuple(asarray(each, device=a.device) for each in a.asnumpy().nonzero())


def flatnonzero(a: ArrayLike) -> Array:
    """The positions in the flat array of the elements that are not zero. It waits for `a`."""
    return nonzero(op.ravel(a))[0]


def argwhere(a: ArrayLike) -> Array:
    """A row with the position of each element that is not zero. It waits for `a`."""
    a = asarray(a)
    return asarray(numpy.argwhere(a.asnumpy()), device=a.device)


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
    size = a.size if axis is None else a.shape[axis_of("repeat", a, axis)]
    if counts.shape != (size,) or (counts < 0).any():
        raise ArgumentError(f"np.repeat: repeats must be one count or {size}, and none negative")
    return op.take(a, numpy.repeat(numpy.arange(size), counts.astype(int)), axis)


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """The distinct elements in order, or the distinct slices along `axis`. It waits for `ar`.

    It can also return each one's first position, the inverse indices, and the counts.
    """
    ar = asarray(ar)
    axis = None if axis is None else axis_of("unique", ar, axis)
    # A gradient needs the first positions, which take several times as long to find.
    options: Any = return_index or _core.is_recording(), return_inverse, return_counts, axis
    found = numpy.unique(ar.asnumpy(), *options, equal_nan=equal_nan)
    results = [asarray(each, device=ar.device) for each in (found if any(options[:3]) else [found])]
    if _core.is_recording():
        results[0] = op.take(ar, results[1] if return_index else results.pop(1), axis)
    return tuple(results) if len(results) > 1 else results[0]


def unique_values(x: ArrayLike, /) -> Array:
    """The distinct elements in order. Each NaN is distinct. It waits for `x`."""
    return unique(x, equal_nan=False)


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """`unique_values`, and how many there are of each."""
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """`unique_values`, and which of them each element is."""
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """`unique_values`, their first positions, the inverse indices, and the counts."""
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))
