"""Reductions and running totals that leave NaN out. See also `quantiles`."""

import math
from typing import Any

from plait.engine._errors import ArgumentTypeError, UnsupportedError
from plait.np._array import Array, ArrayLike
from plait.np._composed.common import ask_numpy, deliver, miniature, numpy_task, reduced, target_of
from plait.np._composed.keywords import as_mask, masked_moment
from plait.np._conversion import as_arrays
from plait.np._operators import op
from plait.np.rules.promotion import dtype_of
from plait.ops.core.dtypes import int64

__all__ = [
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmin",
    "nanstd",
    "nanvar",
]


def _replaced(a: ArrayLike, value: Any) -> Array:
    (a,) = as_arrays(a)
    return op.where(op.isnan(a), value, a) if a.dtype.kind in "fc" else a


def _extreme(
    name: str, a: ArrayLike, axis: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> Array:
    (a,), function = as_arrays(a), getattr(op, name)
    options = {} if where is True else {"where": where}
    numbers = _replaced(a, -math.inf if name == "max" else math.inf)
    result = function(numbers, axis, None, keepdims, initial, **options)
    if initial is None and numbers is not a:
        result = op.where(op.all(op.isnan(a), axis, None, keepdims), math.nan, result)
    return deliver(f"nan{name}", result, out)


def nanmax(
    a: ArrayLike,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """`max` of the elements that are not NaN, or NaN if there are none."""
    return _extreme("max", a, axis, out, keepdims, initial, where)


def nanmin(
    a: ArrayLike,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """`min` of the elements that are not NaN, or NaN if there are none."""
    return _extreme("min", a, axis, out, keepdims, initial, where)


def _position(name: str, a: ArrayLike, axis: Any, out: Any, keepdims: bool) -> Array:
    (a,) = as_arrays(a)
    _, shape = reduced(name, a, axis, keepdims)
    ask_numpy(name, miniature(a), axis)
    return deliver(name, numpy_task(name, [(shape, int64)], a, axis, keepdims=keepdims), out)


def nanargmax(a: ArrayLike, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """`argmax` of the elements that are not NaN. If there are none, reading the result fails."""
    return _position("nanargmax", a, axis, out, keepdims)


def nanargmin(a: ArrayLike, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """`argmin` of the elements that are not NaN. If there are none, reading the result fails."""
    return _position("nanargmin", a, axis, out, keepdims)


def nancumsum(a: ArrayLike, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
    """`cumsum`, with NaN as 0."""
    return op.cumsum(_replaced(a, 0), axis, dtype, target_of(out))


def nancumprod(a: ArrayLike, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
    """`cumprod`, with NaN as 1."""
    return op.cumprod(_replaced(a, 1), axis, dtype, target_of(out))


def _spread(name: str, a: ArrayLike, where: Any, **options: Any) -> Array:
    (a,) = as_arrays(a)
    if dtype_of(options["dtype"]).kind == "c":
        raise UnsupportedError(f"np.{name}: the result is real, so dtype cannot be complex")
    if a.dtype.kind not in "fc":
        return getattr(op, name.removeprefix("nan"))(a, where=where, **options)
    if dtype_of(options["dtype"]).kind not in "fc":
        raise ArgumentTypeError(f"np.{name}: the result of floats cannot be {options['dtype']}")
    mask = a == a
    if where is not True:
        mask &= as_mask(name, where, a)
    return masked_moment(name, a, mask, **options)


def nanvar(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """`var` of the elements that are not NaN."""
    return _spread(
        "nanvar", a, where, axis=axis, dtype=dtype, out=out, ddof=ddof, keepdims=keepdims
    )


def nanstd(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """`std` of the elements that are not NaN."""
    return _spread(
        "nanstd", a, where, axis=axis, dtype=dtype, out=out, ddof=ddof, keepdims=keepdims
    )
