"""Advanced indexing, where NumPy's meaning differs from that of `nd`."""

from typing import Any

import numpy

from plait import _core
from plait.arrays._array import NDArray
from plait.engine._errors import BoundsError, named
from plait.ndarray import _indexing as nd_indexing
from plait.np._array import Array, ndarray
from plait.np._conversion import arrays_in, asarray, host_numbers, is_number, true_positions
from plait.np._operators import op
from plait.np.rules import arranging, creation
from plait.ops.core.complex_numbers import check_keeps_imaginary
from plait.ops.core.dtypes import bool_, int64
from plait.ops.core.gradients import as_class, spec_of
from plait.ops.core.specs import check_assignable
from plait.ops.dispatch.binding import bind
from plait.ops.library.indexing import indexing

_take_points = bind(arranging.take_points, ndarray)
_put_points = bind(indexing.put_points, NDArray)


def _get(array: ndarray, key: Any) -> Any:
    if _is_leading_mask(key, array):  # one array of positions is quicker than one for each axis
        positions = true_positions(key, array.context)
        return op.take(array.reshape(key.size, *array.shape[key.ndim :]), positions, 0)
    return _take_points(*nd_indexing.select(*_as_nd_key(array, key)))


def _set(array: ndarray, key: Any, value: Any) -> None:
    if is_number(value):
        value = op.full((), value, array.dtype, device=array.context)
    elif not isinstance(value, _core.Array):
        value = asarray(value, array.dtype, device=array.context)
    if value._dtype.kind == "c":
        with named("np.assign"):
            check_keeps_imaginary(value._dtype, array.dtype)
    is_mask = _is_leading_mask(key, array)
    if is_mask and (value.size == 1 or value.ndim <= array.ndim - key.ndim):
        # Every selected position gets the same value, so there is no need to wait for the mask.
        with named("np.assign"):
            check_assignable(value.shape, array.shape[key.ndim :])
        mask = asarray(key, bool_, device=array.context)[(..., *[None] * (array.ndim - key.ndim))]
        value = asarray(value, array.dtype, device=array.context)
        op.where(mask, value.reshape(()) if value.size == 1 else value, array, array)
    elif is_mask and (key.ndim == 1 or spec_of(array).is_contiguous):  # so that `rows` is a view
        rows = array.reshape(key.size, *array.shape[key.ndim :])
        value = as_class(value, NDArray).as_in_context(array.context)
        _put_points(rows, value, [true_positions(key, array.context)], (0,), (0,), 0)
    else:
        nd_indexing.assign(*_as_nd_key(array, key), as_class(value, NDArray))


_writer = _core.make_indexer("np.assign", True, bind(creation.assign, ndarray), _set)

get_item = _core.make_getter("np.index", _take_points, _get)
set_item = _core.make_setter("np.assign", _put_points, _writer)


def _is_leading_mask(key: Any, array: ndarray) -> bool:
    if not isinstance(key, ndarray | NDArray | numpy.ndarray):
        return False
    return bool(key.dtype == bool_) and key.shape == array.shape[: key.ndim]


def _as_nd_key(array: Array, key: object) -> tuple[Any, tuple[object, ...]]:
    """The array and the key as `nd` takes them. A scalar bool becomes a mask on a new axis."""
    items = [_normalise(item) for item in (key if isinstance(key, tuple) else (key,))]
    if any(map(_is_scalar_bool, items)):
        expanding_key: list[object] = []
        for at, item in enumerate(items):
            if _is_scalar_bool(item):
                expanding_key.append(None)
                items[at] = numpy.asarray(item).reshape(1)
            elif item is not None:
                expanding_key += (
                    [item] if item is Ellipsis else [slice(None)] * nd_indexing.axes_consumed(item)
                )
        array = _core.select(array, tuple(expanding_key))
    return array, tuple(items)


def _normalise(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice) or type(item) is int:
        return item
    if next(arrays_in(item), None) is not None:
        values = as_class(item if isinstance(item, _core.Array) else asarray(item), NDArray)
        kind = values._dtype.kind
    else:
        try:
            values = host_numbers(item, "np.index: a list")
        except TypeError:
            kind = "O"
        else:
            if values.size == 0 and not isinstance(item, numpy.ndarray):
                values = values.astype(int64)
            kind = values.dtype.kind
    if kind not in "biu":
        found = "floats" if kind == "f" else type(item).__name__
        raise BoundsError(
            "np.index: a key is made of integers, slices, None, an ellipsis, and lists or arrays "
            f"of integers or bools, not {found}"
        )
    return item if isinstance(item, numpy.integer) else values


def _is_mask(item: Any) -> bool:
    return isinstance(item, NDArray | numpy.ndarray) and item.dtype == bool_


def _is_scalar_bool(item: Any) -> bool:
    return _is_mask(item) and item.ndim == 0
