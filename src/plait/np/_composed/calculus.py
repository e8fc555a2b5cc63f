"""Interpolation, derivatives and integrals of sampled functions."""

from typing import Any

from plait.engine._errors import ArgumentError, ArgumentTypeError, UnsupportedError
from plait.np._array import Array, ArrayLike
from plait.np._composed.common import (
    as_dtype,
    ask_numpy,
    miniature,
    numpy_task,
    prefers_numpy,
    reduced,
)
from plait.np._conversion import as_arrays, axis_of
from plait.np._operators import op
from plait.np.rules.views import slice_along
from plait.ops.core.dtypes import float64

__all__ = ["gradient", "interp", "trapezoid"]


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: Any = None,
    right: Any = None,
    period: Any = None,
) -> Array:
    """At each of `x`, the value on the straight lines through the points `(xp, fp)`.

    `xp` must increase. Beyond it the value is `left` or `right`, or else that of the nearest point.
    """
    given = x, xp, fp, left, right = as_arrays(x, xp, fp, left, right)
    if period is not None or not xp.size or any(y is not None and y.ndim for y in (left, right)):
        raise UnsupportedError("np.interp: there is a period, no point, or an array for an end")
    if any(y is not None and y.dtype.kind == "c" for y in (left, right)):
        raise UnsupportedError("np.interp: left or right is complex")
    dtype = ask_numpy("interp", *map(miniature, (x, xp, fp))).dtype
    if xp.shape != fp.shape:
        raise ArgumentError(f"np.interp: xp has shape {xp.shape}, but fp has shape {fp.shape}")
    if prefers_numpy(*given) or xp.size == 1:
        return numpy_task("interp", [(x.shape, dtype)], *given)[()]
    x, xp, fp = as_dtype(x, float64), as_dtype(xp, float64), as_dtype(fp, dtype)
    at = op.clip(op.searchsorted(xp, x, "right") - 1, 0, xp.size - 2)
    (x0, x1), (y0, y1) = ((op.take(each, at), op.take(each, at + 1)) for each in (xp, fp))
    slope = (y1 - y0) / op.where(x1 == x0, 1, x1 - x0)
    inside = op.clip(x, xp[0], xp[-1])
    result = slope * (inside - x0) + y0
    # An infinite value gives NaN above, where the other end of its line may not.
    result = op.where(result == result, result, slope * (inside - x1) + y1)
    result = op.where((result != result) & (y0 == y1) & (x == x), y0, result)
    result = op.where((x == x0) & ~op.isfinite(slope), y0, result)
    result = op.where(x >= xp[-1], fp[-1], result)
    result = result if right is None else op.where(x > xp[-1], right, result)
    return op.where(x < xp[0], fp[0] if left is None else left, result)[()]


def _slope_at_end(f: Array, near: Any, far: Any, order: int) -> Array:
    """The derivative at `f[0]`, from which the next samples are `near` and then `far` apart."""
    if order == 1:
        return (f[1:2] - f[:1]) / near
    both = near + far
    return (
        f[1:2] * (both / (near * far))
        - f[:1] * ((near + both) / (near * both))
        - f[2:3] * (near / (far * both))
    )


def _differentiate(f: Array, spacing: Array, order: int, out: Array) -> None:
    """Along the first axis."""
    if len(f) <= order:
        raise ArgumentError(f"np.gradient: an axis needs {order + 1} elements, not {len(f)}")
    if not hasattr(spacing, "ndim") or spacing.ndim == 0:
        middle, starts, ends = (f[2:] - f[:-2]) / (2.0 * spacing), [spacing] * 2, [-spacing] * 2
    elif spacing.shape == f.shape[:1]:
        steps = op.diff(spacing).reshape(-1, *[1] * (f.ndim - 1))
        before, after = steps[:-1], steps[1:]
        both = before + after
        middle = f[2:] * (before / (after * both)) - f[:-2] * (after / (before * both))
        # With even steps a sample has no part in its own derivative, even if it is NaN.
        own = op.where((before == after).all(), 0, f[1:-1])
        middle = middle + own * ((after - before) / (before * after))
        starts, ends = [steps[:1], steps[1:2]], [-steps[-1:], -steps[-2:-1]]
    else:
        raise ArgumentError(
            f"np.gradient: coordinates of shape {spacing.shape} do not fit an axis of size {len(f)}"
        )
    out[1:-1] = middle
    out[:1] = _slope_at_end(f, starts[0], starts[1], order)
    out[-1:] = _slope_at_end(f[::-1], ends[0], ends[1], order)


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Any = None, edge_order: int = 1) -> Any:
    """The derivative along each axis, or each of `axis`, by central differences.

    The spacing is 1, or one number, or for each axis a number or its coordinates. At the ends the
    differences are one-sided, and of `edge_order` 1 or 2.
    """
    f, *arrays = as_arrays(f, *varargs)
    axes, _ = reduced("gradient", f, axis, False)
    if edge_order not in (1, 2):
        raise ArgumentError(f"np.gradient: edge_order must be 1 or 2, not {edge_order}")
    f, *arrays = (a.astype(float64) if a.dtype.kind in "iu" else a for a in (f, *arrays))
    spacings = [x if type(x) in (int, float) else a for x, a in zip(varargs, arrays, strict=True)]
    if len(arrays) < 2 and not any(each.ndim for each in arrays):
        spacings = (spacings or [1.0]) * len(axes)
    if len(spacings) != len(axes):
        raise ArgumentTypeError(f"np.gradient: {len(varargs)} spacings for {len(axes)} axes")
    results = tuple(op.empty_like(f) for _ in axes)
    for at, spacing, out in zip(axes, spacings, results, strict=True):
        _differentiate(f.swapaxes(0, at), spacing, edge_order, out.swapaxes(0, at))
    return results[0] if len(results) == 1 else results


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    """The integral along `axis` by the trapezoidal rule, over the points `x` or steps of `dx`."""
    y, x = as_arrays(y, x)
    at = axis_of("trapezoid", y, axis)
    if x is not None and x.ndim == 1:
        dx = op.diff(x).reshape(max(x.size - 1, 0), *[1] * (y.ndim - 1 - at))
    elif x is not None:
        dx = op.diff(x, axis=axis)
    sums = slice_along(y, at, 1, None) + slice_along(y, at, None, -1)
    return op.sum(op.multiply(dx, sums) / 2.0, axis)
