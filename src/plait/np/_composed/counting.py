"""Counts, bins and membership."""

from typing import Any

import numpy

from plait.engine._errors import ArgumentError, UnsupportedError, as_integer
from plait.np._array import Array, ArrayLike
from plait.np._composed.common import (
    as_dtype,
    ask_numpy,
    miniature,
    numpy_task,
    prefers_numpy,
    read,
)
from plait.np._conversion import as_arrays
from plait.np._operators import op
from plait.ops.core.dtypes import bool_, float64, int64

__all__ = ["bincount", "digitize", "histogram", "isin"]


def _totals(positions: Array, weights: Array, size: int) -> Array:
    totals = op.zeros(size, int64 if weights is None else weights.dtype, device=positions.device)
    op.add.at(totals, positions, 1 if weights is None else weights)
    return totals


def _check_weights(name: str, a: Array, weights: Array) -> None:
    if weights is not None and weights.shape != a.shape:
        raise ArgumentError(f"np.{name}: weights of shape {weights.shape} do not fit {a.shape}")


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Array:
    """How often each integer from 0 up is in `x`, or the sum of its weights. It waits for `x`."""
    x, weights = as_arrays(x, weights)
    if not x.size:
        raise UnsupportedError("np.bincount: an empty list has no dtype")
    _check_weights("bincount", x, weights)
    size = as_integer(minlength, "np.bincount: minlength")
    ask_numpy("bincount", miniature(x), None if weights is None else miniature(weights), size and 1)
    x = as_dtype(x, int64)
    lowest, highest = map(int, (x.min(), x.max()))
    if min(lowest, size) < 0:
        raise ArgumentError(
            f"np.bincount: neither x nor minlength may be negative, as {min(lowest, size)} is"
        )
    weights = None if weights is None else as_dtype(weights, float64)
    size = max(highest + 1, size)
    if not prefers_numpy(x, weights):
        return _totals(x, weights, size)
    dtype = int64 if weights is None else float64
    return numpy_task("bincount", [((size,), dtype)], x, weights, size)


def histogram(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Array, Array]:
    """The number of elements in each bin, or their weight or `density`, and the bins' edges.

    `bins` is the edges, or a number of equal bins over `range`, which by default covers `a`.
    """
    if isinstance(bins, str):
        raise UnsupportedError("np.histogram: the values decide the number of bins")
    a, weights, edges = as_arrays(a, weights, bins)
    _check_weights("histogram", a, weights)
    range = read("np.histogram: range", range)
    range = None if range is None else tuple(range)
    bins = edges if edges.ndim else as_integer(bins, "np.histogram: bins")
    if a.dtype == bool_ or not a.size or not edges.size:
        raise UnsupportedError("np.histogram: there are no numbers")
    few = miniature(edges).repeat(2, 0) if edges.ndim else min(bins, 1)
    small = None if weights is None else miniature(weights)
    forms = ask_numpy("histogram", miniature(a), few, range, None, small)
    count = edges.size - 1 if edges.ndim else bins
    outputs = [((count,), forms[0].dtype), ((count + 1,), forms[1].dtype)]
    a, bins = a.detach(), edges.detach() if edges.ndim else bins  # a count is piecewise constant
    if prefers_numpy(a, weights):
        counts, edges = numpy_task("histogram", outputs, a, bins, range, None, weights)
    else:
        extremes = op.stack([a.min(), a.max()])
        edges = numpy_task("histogram_bin_edges", outputs[1:], extremes, bins, range)
        # The last bin has its right edge too. The two places beyond the bins are dropped.
        a, weights = a.ravel(), None if weights is None else weights.ravel()
        places = op.searchsorted(edges, a, "right") - (a == edges[-1])
        counts = _totals(places, weights, count + 2)[1:-1]
    if density:
        counts = counts / as_dtype(op.diff(edges), float64) / counts.sum()
    return counts, edges


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    """The number of the bin that each element is in. A bin has its left edge, or its `right`."""
    x, bins = as_arrays(x, bins)
    ask_numpy("digitize", miniature(x), miniature(bins), right)
    return numpy_task("digitize", [(x.shape, int64)], x, bins, bool(right))[()]


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    """Whether each element is among `test_elements`, or with `invert` is not."""
    a, known = as_arrays(element, test_elements)
    if kind is not None:
        ask_numpy("isin", miniature(a), miniature(known), kind=kind)
    is_rounded = numpy.result_type(a.dtype, known.dtype).kind not in a.dtype.kind + known.dtype.kind
    if a.device.device_type != "gpu" or is_rounded or not known.size:
        return numpy_task("isin", [(a.shape, bool_)], a, known, assume_unique, invert)
    known = op.sort(known, None)
    nearest = op.take(known, op.searchsorted(known, a), mode="clip")
    return (op.not_equal if invert else op.equal)(nearest, a)[...]
