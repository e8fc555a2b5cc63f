"""Element-wise functions that are composed of others."""

from typing import Any

import numpy

from plait.engine._errors import ArgumentTypeError
from plait.np._array import Array, ArrayLike
from plait.np._conversion import asarray, together
from plait.np._operators import op
from plait.ops.core import attributes

__all__ = [
    "allclose",
    "around",
    "array_equal",
    "clip",
    "divmod",
    "imag",
    "isclose",
    "nan_to_num",
    "real",
    "round",
]


def clip(
    a: ArrayLike,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    out: Array = None,
    *,
    min: ArrayLike = None,
    max: ArrayLike = None,
) -> Array:
    """Each element, moved within the bounds. These may be arrays, or None for no bound."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ArgumentTypeError("np.clip: give each bound once, as a_min or min, and a_max or max")
    a, low, high = asarray(a), min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":  # a bound beyond the range is no bound
        limits = numpy.iinfo(a.dtype)
        low = None if type(low) is int and low < limits.min else low
        high = None if type(high) is int and high > limits.max else high
    if high is None:
        return op.clip_below(a, a if low is None else low, out)
    return op.clip_above(a if low is None else op.clip_below(a, low), high, out)


def round(a: ArrayLike, decimals: int = 0, out: Array = None) -> Array:
    """Each element rounded to `decimals` places. A half goes to the even neighbour."""
    a, places = asarray(a), attributes.integer("np.round: decimals", decimals)
    if a.dtype.kind in "iu" and places >= 0:
        return op.positive(a, out)
    if places == 0:
        return op.rint(a, out)
    scale = 10.0 ** abs(places)
    if places > 0:
        return op.divide(op.rint(a * scale), scale, out)
    return op.positive(op.astype(op.rint(a / scale) * scale, a.dtype, copy=False), out)


around = round


def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Array, Array]:
    """`x1 // x2` and `x1 % x2`."""
    return op.floor_divide(x1, x2), op.remainder(x1, x2)


def real(val: ArrayLike) -> Array:
    """The array itself, since its numbers are real."""
    return asarray(val)


def imag(val: ArrayLike) -> Array:
    """Zeros, since the numbers are real."""
    return op.zeros_like(val)


def nan_to_num(x: ArrayLike, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    """A copy with `nan` for NaN, and by default the largest finite values for the infinities."""
    x = asarray(x)
    if x.dtype.kind != "f":
        return x.copy()
    largest = numpy.finfo(x.dtype).max
    result = op.where(op.isnan(x), float(nan), x)
    result = op.where(x == numpy.inf, largest if posinf is None else float(posinf), result)
    return op.where(x == -numpy.inf, -largest if neginf is None else float(neginf), result)


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, element by element."""
    if isinstance(b, int | float):
        b = asarray(b, numpy.result_type(asarray(a).dtype, 1.0), device=asarray(a).device)
    a, b = together(a, b)
    b = b if b.dtype.kind == "f" else b.astype(float)
    close = ((abs(a - b) <= atol + rtol * abs(b)) & op.isfinite(b)) | (a == b)
    return close | (op.isnan(a) & op.isnan(b)) if equal_nan else close


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether `isclose` holds everywhere, as an array of no axes."""
    return isclose(a, b, rtol, atol, equal_nan).all()


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Array:
    """Whether the shapes and the elements are equal, as an array of no axes."""
    a, b = together(a1, a2)
    if a.shape != b.shape:
        return op.full((), False, device=a.device)
    return ((a == b) | (op.isnan(a) & op.isnan(b)) if equal_nan else a == b).all()
