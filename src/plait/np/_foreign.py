"""Operands that converting to an array would change the meaning of.

Masked arrays, pandas' and xarray's objects and the like have their own sums and products, which
skip missing values or keep labels. NumPy leaves a call to them, and so do we.
"""

from collections.abc import Sequence
from typing import Any

import numpy

from plait import _core
from plait.arrays._dlpack import is_foreign_gpu_array
from plait.np._array import ndarray
from plait.np._conversion import asarray, is_number, needs_gradient

_ORDINARY = frozenset({ndarray, numpy.ndarray, bool, int, float, str, type(None)})
_EQUAL_NO_NUMBER = (str, bytes, dict, set, frozenset, type, type(None))
_ARRAY_PROTOCOLS = ("__array__", "__array_ufunc__", "__array_priority__")


def has_own_arithmetic(value: object) -> bool:
    if isinstance(value, numpy.ndarray):
        return type(value) not in (numpy.ndarray, numpy.memmap)
    overrides = getattr(type(value), "__array_ufunc__", None) is not None
    return overrides and not isinstance(value, _core.Array) and not is_foreign_gpu_array(value)


def leaves_to_numpy(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether an argument decides the result itself.

    It is converted all the same if the call names a device or needs a gradient.
    """
    values = (*args, *kwargs.values()) if kwargs else args
    for value in values:
        if type(value) not in _ORDINARY and _is_or_holds_foreign(value):
            return kwargs.get("device") is None and not needs_gradient(values)
    return False


def _is_or_holds_foreign(value: object) -> bool:
    """A list of arrays is searched in full. One that starts with a number is taken for data."""
    if isinstance(value, list | tuple):
        return bool(value) and not is_number(value[0]) and any(map(has_own_arithmetic, value))
    return has_own_arithmetic(value)


def compare_with_object(array: ndarray, other: object, is_equal: bool) -> Any:
    """`==` or `!=` with something that is no array or number, element by element."""
    if isinstance(other, _EQUAL_NO_NUMBER):
        return asarray(numpy.full(array.shape, not is_equal), device=array.device)[()]
    has_equality = type(other).__eq__ is not object.__eq__
    if has_equality and any(hasattr(other, name) for name in _ARRAY_PROTOCOLS):
        return NotImplemented
    host = array.asnumpy()
    return asarray(host == other if is_equal else host != other, device=array.device)[()]
