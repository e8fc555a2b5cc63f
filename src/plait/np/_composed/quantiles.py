"""Quantiles, from the sorted elements."""

import math
from typing import Any

import numpy

from plait.engine._errors import UnsupportedError
from plait.np._array import Array, ArrayLike
from plait.np._composed.common import as_dtype, ask_numpy, deliver, miniature, read, reduced
from plait.np._conversion import as_arrays, asarray
from plait.np._operators import op
from plait.ops.core.dtypes import compute_dtype, float64, int64

__all__ = ["nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "rint"}


def _sorted_rows(name: str, a: Array, axis: Any, keepdims: bool) -> tuple[Array, Array]:
    """A sorted row for each result, and the last position in it that counts."""
    if not a.size:
        raise UnsupportedError(f"np.{name}: there are no elements")
    axes, shape = reduced(name, a, axis, keepdims)
    rows = op.sort(op.moveaxis(a, axes, [*range(-len(axes), 0)]).reshape(*shape, -1))
    if not name.startswith("nan"):
        return rows, rows.shape[-1] - 1
    return rows, op.maximum(op.count_nonzero(rows == rows, -1, keepdims=True) - 1, 0)


def _pick(rows: Array, positions: Array) -> Array:
    positions = positions.astype(int64)
    if positions.ndim == 1:
        return op.take(rows, positions, -1)
    return op.take_along_axis(rows, positions, -1)


def _quantile(
    name: str, a: Any, q: Any, axis: Any, out: Any, method: str, keepdims: bool, weights: Any
) -> Array:
    if weights is not None or method not in ("linear", "midpoint", *_ROUNDINGS):
        raise UnsupportedError(f"np.{name}: there are weights, or the method is {method!r}")
    (a,), q = as_arrays(a), read(f"np.{name}: q", q)
    rows, last = _sorted_rows(name, a, axis, keepdims)
    form = ask_numpy(name, miniature(a), q, method=method)
    fractions = numpy.divide(q, 100) if name.endswith("percentile") else numpy.asarray(q)
    precision = fractions.dtype if fractions.dtype.kind == "f" else float64
    at = op.multiply(asarray(fractions.reshape(-1), device=a.device), last, dtype=precision)
    at = op.minimum(as_dtype(at, float64), last)
    if method in _ROUNDINGS or (method == "linear" and fractions.dtype.kind != "f"):
        result = _pick(rows, getattr(op, _ROUNDINGS.get(method, "floor"))(at))
    else:
        below, wide = op.floor(at), compute_dtype(form.dtype)
        above = op.minimum(below + 1, last) if method == "linear" else op.ceil(at)
        part = as_dtype(at - below if method == "linear" else (above - below) / 2, wide)
        low, high = (as_dtype(_pick(rows, each), wide) for each in (below, above))
        # Starting from the nearer element keeps the result between the two.
        gap = high - low
        result = op.where(part < 0.5, low + gap * part, high - gap * (1 - part))
    if a.dtype.kind == "f" and not name.startswith("nan"):
        result = op.where(op.isnan(rows[..., -1:]), math.nan, result)
    result = op.moveaxis(as_dtype(result, form.dtype), -1, 0)
    return deliver(name, op.reshape(result, form.shape + rows.shape[:-1], copy=True), out)


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """The value below which the fraction `q` of the elements lie, over `axis` or over everything.

    Between two elements it is "linear", their "midpoint", or the "lower", "higher" or "nearest".
    NumPy's own code handles its other methods, and `weights`. With any NaN the result is NaN.
    """
    return _quantile("quantile", a, q, axis, out, method, keepdims, weights)


def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """`quantile`, with `q` from 0 to 100."""
    return _quantile("percentile", a, q, axis, out, method, keepdims, weights)


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """`quantile` of the elements that are not NaN."""
    return _quantile("nanquantile", a, q, axis, out, method, keepdims, weights)


def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """`percentile` of the elements that are not NaN."""
    return _quantile("nanpercentile", a, q, axis, out, method, keepdims, weights)


def nanmedian(
    a: ArrayLike,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """`median` of the elements that are not NaN."""
    rows, last = _sorted_rows("nanmedian", as_arrays(a)[0], axis, keepdims)
    middle = op.concatenate([last // 2, (last + 1) // 2], -1)
    low_and_high = _pick(rows, middle)
    # The mean of an element with itself could overflow.
    single = as_dtype(low_and_high[..., 0], (mean := low_and_high.mean(-1)).dtype)
    return deliver("nanmedian", op.where(last[..., 0] % 2, mean, single), out)
