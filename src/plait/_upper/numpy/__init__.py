"""`mxnet.np`: `plait.np` with float32 as the default, `ctx=`, and floats as indices."""

import importlib as _importlib
import math as _math
from functools import wraps as _wraps
from numbers import Number as _Number
from typing import Any as _Any

import numpy as _numpy

from plait import _core
from plait import np as _np
from plait._upper.numpy import _array
from plait._upper.numpy._array import ndarray
from plait.context import current_context as _current_context

NAN = NaN = _math.nan
PINF, NINF, PZERO, NZERO = _math.inf, -_math.inf, 0.0, -0.0

_OLD_NAMES = {
    "alltrue": "all",
    "product": "prod",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "trapz": "trapezoid",
}
_READERS = ("from_dlpack", "frombuffer", "fromfile", "genfromtxt", "load", "loadtxt")
_INDEX_PARAMETERS = {"take": "indices", "take_along_axis": "indices", "delete": "obj"}

__all__ = ["NAN", "NINF", "NZERO", "PINF", "PZERO", "NaN", "ndarray"]
__all__ += [*_OLD_NAMES, *(name for name in _np.__all__ if name != "ndarray")]


def _dtype_for(source: _Any, dtype: _Any, default: _Any = "float32") -> _Any:
    if dtype is not None:
        return dtype
    if isinstance(source, _core.Array):
        return source._dtype
    return source.dtype if isinstance(source, _numpy.ndarray) else default


def array(object: _Any, dtype: _Any = None, ctx: _Any = None) -> _Any:
    """A new array. Unless `object` is an array, whose dtype it keeps, the default is float32."""
    values = _np.array(object, _dtype_for(object, dtype), device=ctx or _current_context())
    return _array.as_mxnet(values)


def asarray(a: _Any, dtype: _Any = None, ctx: _Any = None) -> _Any:
    """As `array`, but one of Plait's arrays is copied only if that is needed."""
    return _array.as_mxnet(_np.asarray(a, _dtype_for(a, dtype), device=ctx))


def arange(
    start: _Any, stop: _Any = None, step: _Any = 1, dtype: _Any = None, ctx: _Any = None
) -> _Any:
    """Evenly spaced values in `[start, stop)`, or in `[0, start)`. The default is float32."""
    start, stop = (0, start) if stop is None else (start, stop)
    return _array.as_mxnet(_np.arange(start, stop, step, _dtype_for(None, dtype), device=ctx))


def full(
    shape: _Any, fill_value: _Any, dtype: _Any = None, order: _Any = "C", ctx: _Any = None
) -> _Any:
    """A new array of one value. A number gives float32 by default, and a bool gives bool."""
    dtype = _dtype_for(fill_value, dtype, bool if type(fill_value) is bool else "float32")
    return _array.as_mxnet(_np.full(shape, fill_value, dtype, order, device=ctx))


def _filled(function: _array.Function) -> _array.Function:
    def create(shape: _Any, dtype: _Any = None, order: _Any = "C", ctx: _Any = None) -> _Any:
        return _array.as_mxnet(function(shape, _dtype_for(None, dtype), order, device=ctx))

    create.__name__ = function.__name__
    create.__doc__ = f"As NumPy's `{function.__name__}`, with float32 as the default."
    return create


empty, ones, zeros = map(_filled, (_np.empty, _np.ones, _np.zeros))


@_array.adapted
def where(condition: _Any, x: _Any = None, y: _Any = None) -> _Any:
    """`x` where `condition` holds, and otherwise `y`. Two numbers give float32."""
    if x is None and y is None:
        return _np.nonzero(condition)
    chosen = _np.where(condition, x, y)
    return chosen.astype("float32") if isinstance(x, _Number) and isinstance(y, _Number) else chosen


@_array.adapted
def indices(dimensions: _Any, dtype: _Any = None) -> _Any:
    """For each axis, the index along it of every element. The default is int32."""
    return _np.indices(dimensions, _dtype_for(None, dtype, "int32"))


def _elementwise(function: _array.Function, on_numbers: _array.Function) -> _array.Function:
    on_arrays = _array.adapted(function)

    @_wraps(on_arrays)
    def call(*args: _Any, **kwargs: _Any) -> _Any:
        if kwargs or not all(isinstance(x, int | float | _numpy.generic) for x in args):
            return on_arrays(*args, **kwargs)
        return on_numbers(*args)

    return call


def __getattr__(name: str) -> _Any:
    if name in ("linalg", "random"):
        return _importlib.import_module(f"{__name__}.{name}")
    if name.startswith("_"):
        raise AttributeError(f"module 'mxnet.numpy' has no attribute {name!r}")
    value = original = getattr(_np, _OLD_NAMES.get(name, name))
    if name in _READERS:
        value = _array.returning_mxnet(original)
    elif name in _INDEX_PARAMETERS:
        value = _array.taking_float_indices(original, _INDEX_PARAMETERS[name])
    elif isinstance(getattr(_numpy, name, None), _numpy.ufunc):
        value = _elementwise(original, getattr(_numpy, name))
    elif callable(original) and not isinstance(original, type):
        value = _array.adapted(original)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__
