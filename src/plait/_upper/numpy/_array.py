"""The array class of `mxnet.np`, and the adapter that gives a function of `plait.np` its meaning.

An adapted function calls the original on plain `plait.np` views, so no code below sees this class.
"""

import re
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, wraps
from typing import Any

import numpy

from plait import _core, np
from plait.context import Context, cpu
from plait.np._conversion import arrays_in
from plait.ops.core.dtypes import float32, float64

Function = Callable[..., Any]

_like = partial(wraps, assigned=("__name__", "__doc__"), updated=())

_FLOAT64_NAMES = ("float64", "double", "float", "f8", "<f8", "d")
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_SPECIAL = "neg pos abs invert eq ne lt le gt ge divmod rdivmod array_ufunc array_function"
_METHODS = """
    all any argmax argmin argpartition argsort as_in_context as_in_ctx astype choose clip compress
    conj conjugate copy copyto cumprod cumsum diagonal dot flatten max mean min nonzero prod ravel
    repeat reshape round searchsorted squeeze std sum swapaxes to_device trace transpose var view
"""


class ndarray(np.ndarray):
    """A `plait.np` array that takes float indices, and gives float64 only if it is given one."""

    __slots__ = ()

    @property
    def grad(self) -> Any:
        """The gradient of a variable, and otherwise None."""
        return as_mxnet(super().grad)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.asnumpy(),)

    def __repr__(self) -> str:
        text = re.split(r",\s+(?:shape|dtype|device)=|\)$", super().__repr__())[0]
        notes = [f"shape={self.shape}"] * (self.size == 0 and self.ndim > 1)
        notes += [f"dtype={self.dtype}"] * (self.dtype not in (float32, bool))
        notes += [f"ctx={self.context}"] * (self.context.device_type == "gpu")
        return ", ".join([text, *notes]) + ")"


def _unpickle(values: Any) -> Any:
    return as_mxnet(np.array(values, device=cpu()))


def _mapped(convert: Function, value: Any) -> Any:
    """`value` with each array in it converted, also in lists, tuples and dicts."""
    if isinstance(value, _core.Array):
        return convert(value)
    if isinstance(value, dict):
        return {key: _mapped(convert, item) for key, item in value.items()}
    if not isinstance(value, list | tuple) or next(arrays_in(value), None) is None:
        return value
    return getattr(value, "_make", type(value))(_mapped(convert, item) for item in value)


def as_mxnet(value: Any) -> Any:
    """`value` with each array in it viewed as this class. Gradients flow through the views."""
    return _mapped(lambda x: x if type(x) is ndarray else _core.view_as(x, ndarray), value)


def returning_mxnet(function: Function) -> Function:
    """`function`, with only the class of its results changed."""

    @_like(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return as_mxnet(function(*args, **kwargs))

    return call


def is_dtype(value: object) -> bool:
    return isinstance(value, type | numpy.dtype | str)


def _brings_float64(value: Any) -> bool:
    if isinstance(value, numpy.ndarray):
        return bool(value.dtype == float64)
    if isinstance(value, str):
        return value in _FLOAT64_NAMES
    return is_dtype(value) and value in (float, numpy.float64)


def adapted(function: Function) -> Function:
    """`function`, taking `ctx`, and giving float32 unless an argument is or names float64."""

    @_like(function)
    def call(*args: Any, ctx: Context | None = None, **kwargs: Any) -> Any:
        given: dict[int, tuple[Any, Any]] = {}

        def plain(array: Any) -> Any:
            view = _core.view_as(array, np.ndarray) if isinstance(array, ndarray) else array
            given[id(view)] = view, array
            return view

        def finish(result: Any) -> Any:
            if id(result) in given and ctx in (None, result.context):
                return given[id(result)][1]
            result = _core.view_as(result, np.ndarray)
            if result.dtype == float64 and not is_wide:
                result = result.astype(float32)
            return _core.view_as(result.as_in_context(ctx) if ctx else result, ndarray)

        if args and isinstance(args[-1], Context) and not takes_context:
            args, ctx = args[:-1], args[-1]
        # NumPy's scalars count as Python's numbers, which leave an array's dtype as it is.
        args = tuple(x.item() if isinstance(x, numpy.generic) else _mapped(plain, x) for x in args)
        kwargs = _mapped(plain, kwargs)
        is_wide = any(view._dtype == float64 for view, _ in given.values()) or any(
            map(_brings_float64, (*args, *kwargs.values()))
        )
        if takes_context and ctx is not None:
            args, ctx = (*args, ctx), None
        with Context(ctx) if ctx is not None else nullcontext():
            return _mapped(finish, function(*args, **kwargs))

    takes_context = getattr(function, "__name__", "") in ("as_in_context", "copyto", "_to_device")
    return call


def as_indices(key: Any) -> Any:
    """An index or a tuple of them, with its arrays and lists of floats as integers."""
    if type(key) is tuple:
        return tuple(map(as_indices, key))
    values = np.asarray(key) if isinstance(key, list | numpy.ndarray) else key
    is_float = isinstance(values, _core.Array) and values._dtype.kind == "f"
    return np.asarray(values).astype("int64") if is_float else key


def taking_float_indices(function: Function, name: str = "indices") -> Function:
    """`function`, whose second parameter has that name and may hold floats."""

    @_like(function)
    def call(array: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args:
            args = (as_indices(args[0]), *args[1:])
        elif name in kwargs:
            kwargs[name] = as_indices(kwargs[name])
        return function(array, *args, **kwargs)

    return adapted(call)


def _add_methods() -> None:
    special = [side + name for name in _OPERATORS.split() for side in ("", "r", "i")]
    for name in _METHODS.split() + [f"__{name}__" for name in special + _SPECIAL.split()]:
        setattr(ndarray, name, adapted(getattr(np.ndarray, name)))
    for name in ("__getitem__", "__setitem__", "take"):
        setattr(ndarray, name, taking_float_indices(getattr(np.ndarray, name)))
    for name in ("T", "mT"):
        setattr(ndarray, name, property(adapted(getattr(np.ndarray, name).fget)))


_add_methods()
