"""Products of vectors and sequences, covariances and polynomials."""

from typing import Any

import numpy

from plait.engine._errors import ArgumentError, UnsupportedError
from plait.np._array import Array, ArrayLike
from plait.np._composed.common import as_dtype, ask_numpy, miniature, numpy_task
from plait.np._conversion import as_arrays, axis_of, needs_gradient
from plait.np._operators import op
from plait.np.rules.promotion import dtype_of
from plait.ops.core.dtypes import float16, float32, float64

__all__ = ["convolve", "corrcoef", "correlate", "cov", "cross", "kron", "polyval"]

# On a GPU each tap is two launches, so a long filter goes by the host.
_MOST_TAPS = 64


def _conjugate(a: Array) -> Array:
    return op.conjugate(a) if a.dtype.kind == "c" else a


def _slide(name: str, a: Array, v: Array, mode: Any) -> Array:
    dtype = ask_numpy(name, miniature(a), miniature(v), mode).dtype
    if mode not in ("full", "same", "valid"):
        raise UnsupportedError(f"np.{name}: the mode is {mode!r}")
    taps, length = sorted((a.size, v.size))
    size = {"full": length + taps - 1, "same": length, "valid": length - taps + 1}[mode]
    if not needs_gradient(a, v) and (a.device.device_type != "gpu" or taps > _MOST_TAPS):
        return numpy_task(name, [((size,), dtype)], a, v, mode)
    is_mirrored = name == "correlate" and v.size > a.size
    v = _conjugate(v[::-1]) if name == "correlate" else v
    wide = float32 if dtype == float16 else dtype
    signal, weights = (as_dtype(x, wide) for x in ((a, v) if a.size >= v.size else (v, a)))
    result = op.zeros(size, wide, device=a.device)
    for at in range(taps):
        shift = at - (length + taps - 1 - size + is_mirrored) // 2
        start, stop = max(shift, 0), min(shift + length, size)
        result[start:stop] += signal[start - shift : stop - shift] * weights[at]
    return as_dtype(result, dtype)


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    """The convolution of two vectors: at every overlap, or only its "same" or "valid" middle."""
    a, v = op.atleast_1d(*as_arrays(a, v))
    return _slide("convolve", a, v, mode)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    """The dot product of `v` with `a` at each shift. The modes are those of `convolve`."""
    a, v = as_arrays(a, v)
    return _slide("correlate", a, v, mode)


def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    *,
    dtype: Any = None,
) -> Array:
    """The covariance of each pair of rows of `m` and `y`, or without `rowvar` of columns."""
    parts = [each for each in as_arrays(m, y) if each is not None]
    if fweights is not None or aweights is not None or not all(each.size for each in parts):
        raise UnsupportedError("np.cov: there are weights, or no observations")
    if any(each.ndim > 2 for each in parts):
        raise ArgumentError(f"np.cov: needs vectors or matrices, not {[x.shape for x in parts]}")
    if ddof is not None and ddof != int(ddof):
        raise ArgumentError(f"np.cov: ddof must be a whole number, not {ddof}")
    if not rowvar and any(each.ndim == 2 and len(each) == 1 for each in parts):
        raise UnsupportedError("np.cov: NumPy's versions differ on one observation")
    dtype = dtype_of(dtype, numpy.result_type(*(each.dtype for each in parts), float64))
    rows = [as_dtype(each if rowvar else each.T, dtype) for each in parts]
    data = op.vstack(rows) if len(rows) > 1 else op.atleast_2d(rows[0])
    deviations = data - data.mean(1, keepdims=True)
    divisor = max(data.shape[1] - (int(not bias) if ddof is None else int(ddof)), 0)
    return op.squeeze(deviations @ _conjugate(deviations).T / divisor)


def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    """Pearson's correlation of each pair of the variables that `cov` takes."""
    (c,) = as_arrays(cov(x, y, rowvar, dtype=dtype))
    if c.ndim == 0:
        return c / c
    spread = op.sqrt(c.diagonal().real)
    result = c / spread[:, None] / spread
    return result if c.dtype.kind == "c" else op.clip(result, -1, 1)


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    """The cross products of the vectors along `axisa` and `axisb`, along `axisc`.

    `axis` sets all three. The other axes broadcast.
    """
    a, b = as_arrays(a, b)
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = (op.moveaxis(x, axis_of("cross", x, at), 0) for x, at in ((a, axisa), (b, axisb)))
    if not {len(a), len(b)} <= {2, 3}:
        raise ArgumentError(f"np.cross: vectors need 3 elements, not {len(a)} and {len(b)}")
    if len(a) == 2 or len(b) == 2:
        raise UnsupportedError("np.cross: NumPy is withdrawing vectors of 2 elements")
    u, v = [*a], [*b]
    result = op.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], -1)
    return op.moveaxis(result, -1, axis_of("cross", result, axisc))


def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product: a block for each element of `a`, which is `b` times that element."""
    a, b = as_arrays(a, b)
    rank = max(a.ndim, b.ndim)
    blocks, block = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([size for count in blocks for size in (count, 1)])
    b = b.reshape([size for count in block for size in (1, count)])
    return (a * b).reshape([m * n for m, n in zip(blocks, block, strict=True)])


def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """The polynomial with the coefficients `p`, from the highest power down, at each of `x`."""
    if isinstance(x, numpy.poly1d) or hasattr(x, "__pandas_priority__"):
        raise UnsupportedError("np.polyval: the result has the class of x")
    p, x = as_arrays(p, x)
    result = op.zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result
