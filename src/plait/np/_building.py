"""Ranges, grids and triangles."""

from typing import Any

import numpy

from plait.engine._errors import ArgumentError, named
from plait.np._arranging import broadcast_arrays
from plait.np._array import Array, ArrayLike, ndarray
from plait.np._conversion import asarray, device_among, together
from plait.np._operators import op
from plait.np._types import result_type
from plait.np.rules.promotion import dtype_of
from plait.ops.core import attributes
from plait.ops.core.dtypes import bool_
from plait.ops.dispatch.binding import bind
from plait.ops.library.shape import slicing

__all__ = ["diag", "identity", "linspace", "logspace", "meshgrid", "tri", "tril", "triu"]


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    *,
    device: Any = None,
) -> Array:
    """`num` evenly spaced values from `start` to `stop`, along a new first axis.

    Without `endpoint` they end one step short. With `retstep` the step is returned too.
    """
    with named("np.linspace"):
        num = attributes.integer("num", num, lowest=0)
        wanted = None if dtype is None else dtype_of(dtype)
    device = device or device_among((start, stop))
    own = result_type(
        *(x if isinstance(x, int | float) else asarray(x) for x in (start, stop)), 1.0
    )
    first, last = (asarray(each, own, device=device) for each in (start, stop))
    span, steps = last - first, num - bool(endpoint)
    step = span / steps if steps > 0 else span * numpy.nan
    counts = op.arange(num, dtype=own, device=device).reshape(num, *[1] * span.ndim)
    values = counts * (step if steps > 0 else span) + first
    if endpoint and num > 1:
        values = op.where(counts == steps, last, values)
    if wanted is not None:
        values = op.astype(op.floor(values) if wanted.kind in "iu" else values, wanted, copy=False)
    return (values, step) if retstep else values


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    *,
    device: Any = None,
) -> Array:
    """`base` to the powers that `linspace` gives."""
    return asarray(base ** linspace(start, stop, num, endpoint, device=device), dtype)


def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """For each vector, its value at every point of the grid that they span.

    With `indexing="xy"` the first two axes are exchanged. With `sparse` they are not broadcast.
    """
    axes = [*range(len(xi))]
    if attributes.choice("np.meshgrid: indexing", indexing, ["xy", "ij"]) == "xy":
        axes[:2] = axes[1::-1]
    grids = [
        vector.reshape([vector.size if at == axis else 1 for at in range(len(xi))])
        for vector, axis in zip(together(*xi), axes, strict=True)
    ]
    return tuple(
        each.copy() if copy else each for each in (grids if sparse else broadcast_arrays(*grids))
    )


def identity(n: int, dtype: Any = None, *, device: Any = None) -> Array:
    """The identity matrix of size `n`."""
    return op.eye(n, dtype=dtype, device=device)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: Any = None
) -> Array:
    """An `N` by `M` matrix with ones up to the diagonal that is `k` above the main one."""
    with named("np.tri"):
        k, dtype = attributes.integer("k", k), dtype_of(dtype)
    rows, columns = (op.arange(size, device=device) for size in (N, N if M is None else M))
    return op.astype(rows[:, None] >= columns - k, dtype, copy=False)


def tril(m: ArrayLike, k: int = 0) -> Array:
    """A copy of each matrix, with zeros above the diagonal that is `k` above the main one."""
    m = asarray(m)
    return op.where(_lower(m, k), m, m.dtype.type(0))


def triu(m: ArrayLike, k: int = 0) -> Array:
    """A copy of each matrix, with zeros below the diagonal that is `k` above the main one."""
    m = asarray(m)
    return op.where(_lower(m, attributes.integer("np.triu: k", k) - 1), m.dtype.type(0), m)


def _lower(m: Array, k: int) -> Array:
    if m.ndim == 0:
        raise ArgumentError("an array with no axes has no triangle")
    return tri(m.shape[-2:][0], m.shape[-1], k, bool_, device=m.device)


def diag(v: ArrayLike, k: int = 0) -> Array:
    """The diagonal `k` above a matrix's main one, or the matrix that has a vector there."""
    v = asarray(v)
    if v.ndim not in (1, 2):
        raise ArgumentError(f"np.diag: needs a vector or a matrix, not shape {v.shape}")
    return op.diagonal(v, k) if v.ndim == 2 else _diagonal_matrix(v, k)


_diagonal_matrix = bind(slicing.diag, ndarray)
