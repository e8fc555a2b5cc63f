"""Views of memory. A closure's are kept from sharing it where that would be a race."""

import operator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

View = Any
"""A NumPy array, or a CuPy one."""


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0
    """The bytes in its storage before its first element. Views that may overlap need it."""


def span_of(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """The start and end of an array's bytes, counted from its first element."""
    if 0 in shape:
        return 0, 0
    reach = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(r, 0) for r in reach), sum(max(r, 0) for r in reach) + itemsize


def array_at(
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype[Any],
    owner: object,
) -> View:
    """A NumPy array whose first element is at `address`, which keeps `owner` alive."""
    lowest, end = span_of(shape, strides, dtype.itemsize)
    memory = _bytes_at(address + lowest, end - lowest, owner)
    return np.ndarray(shape, dtype, memory, -lowest, strides)


def _bytes_at(address: int, size: int, owner: object) -> View:
    if size == 0:  # the address may then be null, which NumPy refuses
        return np.empty(0, np.uint8)
    interface = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def apart_from(xp: Any, writes: list[View], read: View) -> View:
    """A read that overlaps a write sees a copy, as if it had been read first (P7)."""
    if not any(xp.may_share_memory(read, write) for write in writes):
        return read
    snapshot = read.copy()
    if xp is np:
        snapshot.flags.writeable = False
    return snapshot


def unshared(
    xp: Any, result: Any, views: tuple[View, ...], enclosing: frozenset[int] = frozenset()
) -> Any:
    """`result`, with copies of the arrays in it that later tasks could change."""
    if isinstance(result, xp.ndarray) or (xp is np and isinstance(result, memoryview)):
        if not any(xp.may_share_memory(result, view) for view in views):
            return result
        return np.array(result).data if isinstance(result, memoryview) else result.copy()
    if not isinstance(result, tuple | list | dict) or id(result) in enclosing:
        return result

    old = list(result.values() if isinstance(result, dict) else result)
    new = [unshared(xp, item, views, enclosing | {id(result)}) for item in old]
    if all(map(operator.is_, old, new)):
        return result
    if isinstance(result, dict):
        twin = result.copy()
        twin.update(zip(result, new, strict=True))
        return twin
    return getattr(result, "_make", type(result))(new)  # a named tuple has `_make`
