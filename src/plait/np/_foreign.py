"""Operands that converting to an array would change the meaning of.

Masked arrays, pandas' and xarray's objects and the like have their own sums and products, which
skip missing values or keep labels. NumPy leaves a call to them, and so do we.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from plait import _core
from plait.arrays._dlpack import is_foreign_gpu_array
from plait.autograd._graph import is_tracked
from plait.np._array import ndarray
from plait.np._conversion import arrays_in, asarray, first_device
from plait.ops.core.dtypes import ALL_DTYPES

_EQUAL_NO_NUMBER = (str, bytes, dict, set, frozenset, type, type(None))
_ARRAY_PROTOCOLS = ("__array__", "__array_ufunc__", "__array_priority__")


def has_own_arithmetic(value: object) -> bool:
    if isinstance(value, numpy.ndarray):
        return type(value) not in (numpy.ndarray, numpy.memmap)
    overrides = getattr(type(value), "__array_ufunc__", None) is not None
    return overrides and not isinstance(value, _core.Array) and not is_foreign_gpu_array(value)


def needs_gradient(values: object) -> bool:
    """Whether autograd is recording one of the arrays in these nested lists."""
    return _core.is_recording() and any(map(is_tracked, arrays_in(values)))


def call_numpy(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls it with host copies. A result that is a plain array becomes one of Plait's."""
    result = function(*map(_on_host, args), **{k: _on_host(v) for k, v in kwargs.items()})
    return as_ours(result, first_device([*args, *kwargs.values()]))


def as_ours(result: Any, device: Any) -> Any:
    """A plain NumPy array as one of Plait's, if Plait has its dtype. All else stays as it is."""
    is_plain = type(result) is numpy.ndarray and result.dtype in ALL_DTYPES
    return asarray(result, device=device) if is_plain else result


def compare_with_object(array: ndarray, other: object, is_equal: bool) -> Any:
    """`==` or `!=` with something that is no array or number, element by element."""
    if isinstance(other, _EQUAL_NO_NUMBER):
        return asarray(numpy.full(array.shape, not is_equal), device=array.device)[()]
    has_equality = type(other).__eq__ is not object.__eq__
    if has_equality and any(hasattr(other, name) for name in _ARRAY_PROTOCOLS):
        return NotImplemented
    host = array.asnumpy()
    return asarray(host == other if is_equal else host != other, device=array.device)[()]


def _on_host(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_on_host, value))
    return numpy.asarray(value) if isinstance(value, _core.Array) else value
