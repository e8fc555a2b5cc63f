"""Arrays of indices, and the objects that build arrays from slices."""

from typing import Any

import numpy

from plait.engine._errors import ArgumentError, UnsupportedError
from plait.np._array import Array, ArrayLike
from plait.np._composed.common import as_dtype, ask_numpy, numpy_task, on_host, read
from plait.np._conversion import as_arrays, asarray, first_device
from plait.np._data_dependent import flatnonzero
from plait.np._operators import op
from plait.np._types import result_type
from plait.ops.core.dtypes import bool_, int64
from plait.ops.core.specs import broadcast_shapes

__all__ = [
    "c_",
    "diag_indices",
    "indices",
    "ix_",
    "mgrid",
    "ogrid",
    "r_",
    "ravel_multi_index",
    "tril_indices",
    "triu_indices",
    "unravel_index",
]


def _from_numpy(name: str, *args: Any) -> Any:
    """For a function of a few numbers, which NumPy can compute and check at once."""
    found = ask_numpy(name, *(read(f"np.{name}: an argument", each) for each in args))
    if isinstance(found, tuple):
        return tuple(asarray(each)[()] for each in found)
    return asarray(found)[()]


def unravel_index(indices: ArrayLike, shape: Any, order: str = "C") -> tuple[Array, ...]:
    """For each axis of `shape`, the index along it of each position in the flat array."""
    if first_device(indices) is None:
        return tuple(_from_numpy("unravel_index", indices, shape, order))
    (a,), shape = as_arrays(indices), read("np.unravel_index: shape", shape)
    rank = len(ask_numpy("unravel_index", numpy.zeros((), a.dtype), shape, order))
    if rank < 1:
        raise UnsupportedError("np.unravel_index: the shape has no axes")
    sizes = tuple(numpy.ravel(shape).tolist())
    found = numpy_task("unravel_index", [(a.shape, int64)] * rank, a, sizes, order)
    return tuple(each[()] for each in (found if rank > 1 else [found]))


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    """The position in the flat array of each index, given as an array for each axis of `dims`.

    An index outside its axis fails, or by `mode` is "clip"ped or "wrap"s around.
    """
    if first_device(multi_index) is None:
        return _from_numpy("ravel_multi_index", multi_index, dims, mode, order)
    arrays, dims = as_arrays(*multi_index), read("np.ravel_multi_index: dims", dims)
    ask_numpy("ravel_multi_index", [numpy.zeros(1, a.dtype) for a in arrays], dims, mode, order)
    outputs = [(broadcast_shapes([each.shape for each in arrays]), int64)]
    sizes = tuple(numpy.ravel(dims).tolist())
    return numpy_task("ravel_multi_index", outputs, tuple(arrays), sizes, mode, order)[()]


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and the columns of the elements that `triu` keeps of an `n` by `m` matrix."""
    return tuple(_from_numpy("triu_indices", n, k, m))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and the columns of the elements that `tril` keeps of an `n` by `m` matrix."""
    return tuple(_from_numpy("tril_indices", n, k, m))


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """The key that selects the main diagonal of an array with `ndim` axes of size `n`."""
    return (op.arange(n),) * ndim


def _dense(lines: Any, dtype: Any) -> Array:
    return op.stack(op.broadcast_arrays(*lines)) if lines else op.empty(0, dtype)


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """For each axis, the index along it of every element. With `sparse` they are not broadcast."""
    lines = _from_numpy("indices", dimensions, dtype, True)
    if not sparse and any(size < 0 for size in dimensions):
        raise ArgumentError(f"np.indices: sizes cannot be negative, as in {dimensions}")
    return lines if sparse else _dense(lines, dtype)


def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """The key that selects every combination of these vectors of indices. It waits for a mask."""
    key = []
    for axis, (given, a) in enumerate(zip(args, as_arrays(*args), strict=True)):
        if a.ndim != 1:
            raise ArgumentError(f"np.ix_: each argument must be a vector, not of shape {a.shape}")
        if a.dtype == bool_:
            a = flatnonzero(a)
        elif not a.size and not hasattr(given, "dtype"):
            a = a.astype(int64)
        key.append(a.reshape([a.size if at == axis else 1 for at in range(len(args))]))
    return tuple(key)


def _read_slice(name: str, item: Any) -> Any:
    if not isinstance(item, slice):
        return item
    return slice(*read(f"np.{name}: a slice", [item.start, item.stop, item.step]))


class _Grid:
    """`mgrid[0:4, 0:1:5j]` has the coordinates of every point of a grid, stacked.

    An imaginary step is a number of points, which include the end. `ogrid` gives a tuple of arrays
    that are not broadcast.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return asarray(ask_numpy("ogrid.__getitem__", _read_slice(self._name, key)))
        slices = tuple(_read_slice(self._name, each) for each in key)
        lines = tuple(map(asarray, ask_numpy("ogrid.__getitem__", slices)))
        return lines if self._name == "ogrid" else _dense(lines, int64)


class _Joiner:
    """`r_[a, 0, 1:4]` joins arrays, numbers and ranges along the first axis.

    `c_` joins them along the last, and makes columns of vectors.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __getitem__(self, key: Any) -> Array:
        items = [_read_slice(self._name, x) for x in (key if isinstance(key, tuple) else [key])]
        try:
            return self._join(items)
        except UnsupportedError:  # such as a string that says how to join
            pass
        return on_host(getattr(numpy, self._name).__getitem__, tuple(items))

    def _join(self, items: list[Any]) -> Array:
        items = [ask_numpy("r_.__getitem__", x) if isinstance(x, slice) else x for x in items]
        if not items or any(each is None for each in items):
            raise UnsupportedError("there are no numbers")
        pairs = [*zip(items, as_arrays(*items), strict=True)]
        dtype = result_type(*(x if type(x) in (int, float, complex) else a for x, a in pairs))
        parts = [
            asarray(x, dtype, device=a.device) if type(x) is int else as_dtype(a, dtype)
            for x, a in pairs
        ]
        if self._name == "r_":
            return op.concatenate([a if a.ndim else a.reshape(1) for a in parts])
        return op.concatenate([a if a.ndim > 1 else a.reshape(a.size, 1) for a in parts], -1)


mgrid, ogrid = _Grid("mgrid"), _Grid("ogrid")
r_, c_ = _Joiner("r_"), _Joiner("c_")
