"""Statistics and differences that are composed of reductions."""

import math
from typing import Any

from plait.engine._errors import ArgumentError, ArgumentTypeError, named
from plait.np._arranging import along, axis_in
from plait.np._array import Array, ArrayLike
from plait.np._conversion import asarray, together
from plait.np._operators import op
from plait.np.rules.reductions import reduced
from plait.ops.core import attributes
from plait.ops.core.specs import replace_at

__all__ = [
    "average",
    "cumulative_prod",
    "cumulative_sum",
    "diff",
    "median",
    "nanmean",
    "ptp",
    "std",
    "var",
]


def var(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Array = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Array:
    """The variance over `axis`, or over everything: the squared deviations over `count - ddof`.

    `correction` is the array API's name for `ddof`.
    """
    if ddof and correction is not None:
        raise ArgumentError("np.var: give ddof or correction, not both")
    a, lost = asarray(a), attributes.real("np.var: ddof", correction or ddof)
    centre = op.mean(a, axis, dtype, keepdims=True)
    squares = op.square(a - centre)
    if not lost:
        return op.mean(squares, axis, dtype, out, keepdims)
    count = a.size // max(centre.size, 1)
    scale = count / (count - lost) if count > lost else math.inf
    return op.multiply(op.mean(squares, axis, dtype, keepdims=keepdims), scale, out)


def std(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Array = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Array:
    """The standard deviation: the root of `var`."""
    return op.sqrt(var(a, axis, dtype, None, ddof, keepdims, correction=correction), out)


def nanmean(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The mean of all but NaN, over `axis` or over everything."""
    a = asarray(a)
    if a.dtype.kind != "f":
        return op.mean(a, axis, keepdims=keepdims)
    total = op.nansum(a, axis, float, keepdims=keepdims)
    return op.astype(total / op.count_nonzero(a == a, axis, keepdims=keepdims), a.dtype, copy=False)


def average(
    a: ArrayLike, axis: Any = None, weights: ArrayLike = None, *, keepdims: bool = False
) -> Array:
    """The mean, with `weights` in the shape of `a` or along `axis`. A zero total gives NaN."""
    if weights is None:
        return op.mean(a, axis, keepdims=keepdims)
    a, weights = together(a, weights)
    if weights.shape != a.shape:
        at = axis_in("average", a, axis) if isinstance(axis, int) else None
        if at is None or weights.shape != (a.shape[at],):
            kind = ArgumentTypeError if axis is None else ArgumentError
            raise kind(
                f"np.average: weights of shape {weights.shape} do not fit shape {a.shape} "
                f"along axis {axis}"
            )
        weights = op.broadcast_to(
            weights.reshape(replace_at((1,) * a.ndim, at, weights.size)), a.shape
        )
    weights = weights if a.dtype.kind == "f" else weights.astype(float)
    totals = op.sum(a * weights, axis, keepdims=keepdims)
    return totals / op.sum(weights, axis, totals.dtype, keepdims=keepdims)


def median(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The middle element over `axis`, or the mean of the middle two. With any NaN it is NaN."""
    a = asarray(a)
    with named("np.median"):
        axes, shape = reduced(a.shape, axis, keepdims)
    count = math.prod(a.shape[at] for at in axes)
    rows = op.sort(op.moveaxis(a, axes, [*range(-len(axes), 0)]).reshape(*shape, count))
    middle = op.mean(rows[..., (count - 1) // 2 : count // 2 + 1], -1)
    return op.where(op.isnan(rows[..., -1]), math.nan, middle) if count else middle


def ptp(a: ArrayLike, axis: Any = None, out: Array = None, keepdims: bool = False) -> Array:
    """The largest element less the smallest, over `axis` or over everything."""
    a = asarray(a)
    return op.subtract(op.max(a, axis, keepdims=keepdims), op.min(a, axis, keepdims=keepdims), out)


def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running sum along `axis`, which only a vector may leave out. It may start with the 0."""
    return _running("cumulative_sum", op.cumsum, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running product along `axis`, as for `cumulative_sum`. It may start with the 1."""
    return _running("cumulative_prod", op.cumprod, x, axis, dtype, 1 if include_initial else None)


def _running(name: str, function: Any, x: ArrayLike, axis: Any, dtype: Any, start: Any) -> Array:
    x = asarray(x)
    if axis is None and x.ndim > 1:
        raise ArgumentError(f"np.{name}: an array of shape {x.shape} needs an axis")
    totals = function(x, axis, dtype)
    if start is None:
        return totals
    axis = axis_in(name, totals, axis or 0)
    first = op.full_like(totals, start, shape=replace_at(totals.shape, axis, 1))
    return op.concatenate([first, totals], axis)


def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Array:
    """The differences of neighbours along `axis`, taken `n` times, after adding to either end."""
    a = asarray(a)
    if attributes.integer("np.diff: n", n, lowest=0) == 0:
        return a
    axis = axis_in("diff", a, axis)
    parts = together(*(part for part in (prepend, a, append) if part is not None))
    if len(parts) > 1:
        edge = replace_at(a.shape, axis, 1)
        a = op.concatenate([p if p.ndim else op.broadcast_to(p, edge) for p in parts], axis)
    difference = op.not_equal if a.dtype.kind == "b" else op.subtract
    for _ in range(min(n, a.shape[axis] + 1)):
        a = difference(along(a, axis, slice(1, None)), along(a, axis, slice(-1)))
    return a
