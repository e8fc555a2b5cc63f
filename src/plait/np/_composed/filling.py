"""Padding, choosing among arrays, and filling parts of an array."""

from functools import lru_cache
from typing import Any

import numpy

from plait.engine._errors import ArgumentError, ArgumentTypeError, UnsupportedError, named
from plait.np._array import Array, ArrayLike
from plait.np._composed.common import as_dtype, ask_numpy, miniature, read, target_of
from plait.np._composed.keywords import as_mask
from plait.np._conversion import array, as_arrays, first_device
from plait.np._operators import op
from plait.np._types import result_type
from plait.np.rules.views import slice_along
from plait.ops.core.dtypes import bool_
from plait.ops.core.specs import broadcast_shapes, check_assignable

__all__ = ["asfortranarray", "copyto", "fill_diagonal", "pad", "select"]

_COPYING_MODES = ("edge", "reflect", "symmetric", "wrap")


@lru_cache(maxsize=64)
def _sources(size: int, before: int, after: int, mode: Any) -> tuple[Any, Any]:
    """Where in a padded axis each element of its two borders is copied from."""
    reach = max(before, after) + 1
    ends = numpy.r_[:reach, size - reach : size] if size > 2 * reach else numpy.arange(size)
    padded = numpy.pad(ends + before, (before, after), mode)
    return padded[:before], padded[padded.size - after :]


def _constants(a: Array, values: Any) -> Any:
    """What goes before and after each axis."""
    if type(values) in (int, float) and (a.dtype.kind == "f" or values == 0):
        return [(values, values)] * a.ndim
    if first_device(values):
        with named("np.pad: constant_values"):
            return op.broadcast_to(as_arrays(values)[0], (a.ndim, 2))
    # NumPy wraps some numbers into the dtype, and refuses others.
    pairs, nothing = ask_numpy("broadcast_to", values, (a.ndim, 2)), numpy.zeros(0, a.dtype)
    return [ask_numpy("pad", nothing, 1, constant_values=pair) for pair in pairs]


def pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    """A copy with borders. `pad_width` is a width, or `(before, after)` for all axes or each.

    They hold `constant_values`, or by `mode` repeat the "edge", "reflect" the array about its edge,
    are "symmetric" with it, or "wrap" around. NumPy's own code handles its other modes.
    """
    (a,) = as_arrays(array)
    values = kwargs.pop("constant_values", 0) if mode == "constant" else None
    is_ours = mode in ("constant", *_COPYING_MODES) and not isinstance(pad_width, dict)
    if kwargs or not is_ours or not a.size or not a.ndim:
        raise UnsupportedError(f"np.pad: mode {mode!r} with these arguments")
    widths = ask_numpy("asarray", read("np.pad: pad_width", pad_width))
    if widths.dtype.kind != "i":
        raise ArgumentTypeError(f"np.pad: pad_width must be integers, not {widths.dtype}")
    with named("np.pad: pad_width"):
        check_assignable(widths.shape, (a.ndim, 2))
    pairs = (widths + numpy.zeros((a.ndim, 2), int)).reshape(-1, 2).tolist()
    if min(map(min, pairs)) < 0:
        raise ArgumentError(f"np.pad: pad_width must not be negative, as it is in {pad_width}")
    fills = _constants(a, values) if mode == "constant" else []
    spans = [(before, before + size) for (before, _), size in zip(pairs, a.shape, strict=True)]
    out = op.empty_like(a, shape=[sum(pair, a.shape[at]) for at, pair in enumerate(pairs)])
    out[tuple(slice(*span) for span in spans)] = a
    # A corner is written once for each of its axes, and the last of them decides.
    for axis, (start, stop) in enumerate(spans):
        borders = slice_along(out, axis, None, start), slice_along(out, axis, stop, None)
        for side, border in enumerate(borders):
            if border.size and mode == "constant":
                border[...] = fills[axis][side]
            elif border.size:
                border[...] = op.take(out, _sources(a.shape[axis], *pairs[axis], mode)[side], axis)
    return out


def select(condlist: Any, choicelist: Any, default: ArrayLike = 0) -> Array:
    """At each position, the choice whose condition is the first to hold, or else `default`."""
    count = len(condlist)
    if count != len(choicelist) or not count:
        raise ArgumentError(
            f"np.select: needs a choice for each of some conditions, not {len(choicelist)} "
            f"for {count}"
        )
    given = [*choicelist, default]
    arrays = as_arrays(*condlist, *given)
    conditions, choices = arrays[:count], arrays[count:]
    if any(each is None for each in arrays):
        raise UnsupportedError("np.select: None is no number")
    if wrong := [each.dtype for each in conditions if each.dtype != bool_]:
        raise ArgumentTypeError(f"np.select: a condition must have dtype bool, not {wrong[0]}")
    weak = (
        x if type(x) in (int, float, complex) else a for x, a in zip(given, choices, strict=True)
    )
    dtype = result_type(*weak)
    with named("np.select"):
        broadcast_shapes([each.shape for each in arrays])
    result = as_dtype(choices[-1], dtype)
    for at in reversed(range(count)):
        result = op.where(conditions[at], as_dtype(choices[at], dtype), result)
    return result


def copyto(dst: Array, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    """Broadcast `src` to `dst`, or only to its elements `where` a mask holds."""
    dst, values = as_arrays(target_of(dst), src)
    sample = src if type(src) in (int, float, complex) else numpy.ones((), values.dtype)
    ask_numpy("copyto", miniature(dst), sample, casting)
    mask = None if where is True else as_mask("copyto", where, dst)
    with named("np.copyto"):
        check_assignable(values.shape, dst.shape)
        if mask is None:
            dst[...] = values
        else:
            values = values.reshape(values.shape[max(values.ndim - dst.ndim, 0) :])
            op.where(op.broadcast_to(mask, dst.shape), as_dtype(values, dst.dtype), dst, dst)


def fill_diagonal(a: Array, val: ArrayLike, wrap: bool = False) -> None:
    """Write `val`, repeated as needed, to the elements of `a` whose indices are all equal."""
    a = target_of(a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ArgumentError(f"np.fill_diagonal: needs a matrix, or equal axes, not shape {a.shape}")
    values = array(val, a.dtype, copy=None, device=a.device).ravel()
    if wrap or not values.size:
        raise UnsupportedError("np.fill_diagonal: it wraps, or there are no values")
    at = op.arange(min(a.shape), device=a.device)
    a[(at,) * a.ndim] = op.take(values, at, mode="wrap")


def asfortranarray(a: ArrayLike, dtype: Any = None) -> Array:
    """`a` in column-major order with no gaps, and with at least one axis. It may be a copy."""
    return array(a, dtype, copy=None, order="F", ndmin=1)
