"""Advanced indexing: keys that contain arrays, lists or masks. The core handles basic keys."""

from typing import Any

import numpy as np

from plait import _core
from plait.arrays._array import HostArray, NDArray
from plait.arrays._host import as_numbers, copy_from_host
from plait.engine._errors import ArgumentTypeError, BoundsError
from plait.ops.core.dtypes import DType, bool_, float64, int64
from plait.ops.dispatch.binding import bind
from plait.ops.library.indexing import indexing
from plait.ops.library.shape import copies

_take_points = bind(indexing.take_points, NDArray)
_put_points = bind(indexing.put_points, NDArray)
_assign = bind(copies.assign, NDArray)


def _get(array: NDArray, key: object) -> Any:
    return _take_points(*select(array, key))


def assign(array: NDArray, key: object, value: object) -> None:
    view, *points = select(array, key)
    if not isinstance(value, NDArray | int | float | np.number | np.bool):
        values = as_numbers(value, "assign: the value")
        value = copy_from_host("assign", values, array._dtype, array.context, source=value)
    if points[0]:
        if isinstance(value, NDArray):
            value = value.as_in_context(array.context)
        _put_points(view, value, *points)
    else:
        _assign(view, value)


get_item = _core.make_indexer("index", False, bind(copies.selection, NDArray), _get)
set_item = _core.make_indexer("assign", True, _assign, assign)


def select(array: NDArray, key: object) -> tuple[Any, ...]:
    """The arguments of `take_points`. See `Points` in arrays/native/indexer.h."""
    items = [_normalise(item) for item in (key if isinstance(key, tuple) else (key,))]
    ellipsis_axes = array.ndim - sum(map(axes_consumed, items))
    if ellipsis_axes < 0:
        raise BoundsError(
            f"index: {array.ndim - ellipsis_axes} indices are too many for shape {array.shape}"
        )
    parts: list[object] = []
    axis = 0
    for item in items:
        is_array = isinstance(item, NDArray | np.ndarray)
        parts += _index_arrays(item, array, axis) if is_array else [item]
        axis += ellipsis_axes if item is Ellipsis else axes_consumed(item)
    return _core.select_points(array, tuple(parts))


def _normalise(item: object) -> Any:
    """One part of a key as an int, slice, None, ellipsis, NDArray of numbers or NumPy array."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    if isinstance(item, NDArray) and item._dtype != bool_:
        return item
    # A mask decides the shape of the result, so an NDArray that is one is waited for here.
    if isinstance(item, NDArray | np.ndarray | list | tuple | range):
        values = as_numbers(item, "index: a list")
        if values.ndim > 0 or values.dtype != bool_:
            return values
    raise ArgumentTypeError(
        "index: a key is made of integers, slices, None, an ellipsis, lists and arrays, "
        f"not {'a single bool' if isinstance(item, NDArray | np.ndarray) else repr(item)}"
    )


def axes_consumed(item: object) -> int:
    """How many axes one part of a key indexes, not counting those of an ellipsis."""
    if isinstance(item, NDArray | np.ndarray) and item.dtype == bool_:
        return item.ndim
    return 0 if item is None or item is Ellipsis else 1


def _index_arrays(item: NDArray | HostArray, array: NDArray, axis: int) -> list[NDArray]:
    if isinstance(item, NDArray):
        return [item.as_in_context(array.context)]
    if item.dtype != bool_:
        dtype: DType = int64 if np.can_cast(item.dtype, int64) else float64
        return [copy_from_host("index", item, dtype, array.context)]
    covered = array.shape[axis : axis + item.ndim]
    if item.shape != covered:
        raise BoundsError(
            f"index: a mask of shape {item.shape} cannot cover axes of shape {covered}"
        )
    return [
        copy_from_host("index", positions, int64, array.context) for positions in item.nonzero()
    ]
