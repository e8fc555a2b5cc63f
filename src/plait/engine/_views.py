"""Views of memory, and the copies that keep a closure's views and results from racing."""

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from plait import _core

View = Any
"""A NumPy array, or a CuPy one."""


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0
    """The bytes in its storage before its first element. Views that may overlap need it."""


def array_at(
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype[Any],
    owner: object,
) -> View:
    """A NumPy array whose first element is at `address`, which keeps `owner` alive."""
    lowest, end = _core.byte_span(shape, strides, dtype.itemsize)
    memory = _bytes_at(address + lowest, end - lowest, owner)
    return np.ndarray(shape, dtype, memory, -lowest, strides)


def _bytes_at(address: int, size: int, owner: object) -> View:
    if size == 0:  # the address may then be null, which NumPy refuses
        return np.empty(0, np.uint8)
    interface = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def _bounds(view: View) -> tuple[int, int]:
    """The address of the first byte of a view, and the address after its last."""
    is_numpy = isinstance(view, np.ndarray)
    address = view.__array_interface__["data"][0] if is_numpy else view.data.ptr
    start, end = _core.byte_span(view.shape, view.strides, view.itemsize)
    return address + start, address + end


class Footprint:
    """The memory of some views, indexed so that a test for overlap need not look at each."""

    def __init__(self, views: Sequence[View]) -> None:
        self._views = views
        # No `cached_property`: in Python 3.11 that takes a shared lock, which a fork leaves held.
        self._index: tuple[list[int], list[int]] | None = None

    def _make_index(self) -> tuple[list[int], list[int]]:
        """The sorted starts of the views, and their sorted ends."""
        bounds = [_bounds(view) for view in self._views if view.size]
        return sorted(start for start, _ in bounds), sorted(end for _, end in bounds)

    def count_overlaps(self, view: View) -> int:
        """How many of the views may share memory with this one."""
        if not self._views or not view.size:
            return 0
        self._index = self._index or self._make_index()
        (start, end), (starts, ends) = _bounds(view), self._index
        return bisect_left(starts, end) - bisect_right(ends, start)


def copy_overlapping_reads(xp: Any, writes: list[View], reads: list[View]) -> list[View]:
    """`reads`, with a copy of each that overlaps a write, as if it had been read first (P7)."""

    def snapshot(read: View) -> View:
        copy = read.copy()
        if xp is np:
            copy.flags.writeable = False
        return copy

    written = Footprint(writes)
    return [snapshot(read) if written.count_overlaps(read) else read for read in reads]


def copy_shared_arrays(xp: Any, result: Any, views: Sequence[View]) -> Any:
    """`result`, with copies of the arrays in it that later tasks could change."""
    return _copy_shared(xp, result, Footprint(views), frozenset())


def _copy_shared(xp: Any, result: Any, shared: Footprint, enclosing: frozenset[int]) -> Any:
    if isinstance(result, xp.ndarray):
        return result.copy() if shared.count_overlaps(result) else result
    if xp is np and isinstance(result, memoryview):
        return np.array(result).data if shared.count_overlaps(np.asarray(result)) else result
    if not isinstance(result, tuple | list | dict) or id(result) in enclosing:
        return result

    old = list(result.values() if isinstance(result, dict) else result)
    enclosing |= {id(result)}
    new = [_copy_shared(xp, item, shared, enclosing) for item in old]
    if all(map(operator.is_, old, new)):
        return result
    if isinstance(result, dict):
        copy = result.copy()
        copy.update(zip(result, new, strict=True))
        return copy
    return getattr(result, "_make", type(result))(new)  # a named tuple has `_make`
