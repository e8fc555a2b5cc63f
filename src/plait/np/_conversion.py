"""Converts lists, numbers and other libraries' arrays to arrays."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy

from plait import _core
from plait.arrays._common import Common
from plait.arrays._dlpack import is_foreign_gpu_array
from plait.arrays._host import as_numbers, copy_from_host
from plait.arrays._importing import imported
from plait.autograd._graph import is_tracked
from plait.engine._context import Context, cpu
from plait.engine._errors import ArgumentError, UnsupportedError, named
from plait.engine.gpu.device import open_device
from plait.np._array import Array, ArrayLike, ndarray
from plait.np._scalars import Scalar, as_array
from plait.np.rules import creation, joining
from plait.np.rules.options import check_order, context_of
from plait.np.rules.promotion import dtype_of
from plait.ops.core import attributes
from plait.ops.core.gradients import as_class, spec_of
from plait.ops.dispatch.binding import bind

__all__ = ["array", "asanyarray", "asarray", "ascontiguousarray", "from_dlpack"]

_NUMBER = int | float | complex | numpy.integer | numpy.inexact | numpy.bool
_PYTHON_NUMBERS = frozenset({bool, int, float, complex})

_F = TypeVar("_F", bound=Callable[..., Any])

_astype = bind(creation.astype, ndarray)
_stack = bind(joining.stack, ndarray)


def with_native_front(function: _F) -> _F:
    """The core converts Plait's arrays, numbers, short lists and small NumPy arrays."""
    name = function.__name__
    front = _core.make_creator(f"np.{name}", _astype, _stack, function, name == "array")
    front.__name__ = front.__qualname__ = name
    front.__module__ = ndarray.__module__  # pickles refer to it by its public name
    front.__doc__ = function.__doc__
    front._make_signature = lambda: inspect.signature(function)
    return cast(_F, front)


@with_native_front
def asarray(
    a: ArrayLike,
    /,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
) -> Array:
    """`a` as an array. One of Plait's is copied only if that is needed, or with `copy=True`.

    A scalar is copied unless `copy=False`. Anything else is always copied, at the call, so
    `copy=False` refuses it.
    """
    if order == "F":
        return _column_major(asarray(a, dtype, device=device, copy=copy and None), a, copy)
    _core.begin_call("np.asarray")
    with named("np.asarray"):
        check_order(order)
        dtype = None if dtype is None else dtype_of(dtype)
        first = next(arrays_in(a), None)
        context = context_of(device, None if first is None else first.context)
        open_device(context)
        is_on_device = first is a is not None and a.context is context
        if copy is False and not (is_on_device and (dtype is None or dtype == a._dtype)):
            raise ArgumentError("copy=False needs an array of Plait's, of that dtype and device")
    if first is None and is_foreign_gpu_array(a):  # it stays on its GPU, as ours would
        duplicate = imported(ndarray, a, None if device is None else context, True, "np.asarray")
        return asarray(duplicate, dtype)
    if first is None:
        return _from_host(a, dtype, context)
    if first is not a:
        return _stack_lists(a, dtype, context, _core.MAX_AXES)
    if isinstance(a, Scalar) and not copy:
        a = as_array(a) if copy is None else _core.view_as(a, ndarray)
    return _astype(as_class(a, ndarray), dtype or a._dtype, copy=bool(copy), device=context)


asanyarray = asarray


def _column_major(result: Array, source: object, copy: bool | None) -> Array:
    if spec_of(result.T).is_contiguous and not (copy and isinstance(source, _core.Array)):
        return result
    if copy is False:
        raise ArgumentError("np.asarray: copy=False needs an array that is in column-major order")
    return result.T.copy().T


@with_native_front
def array(
    object: ArrayLike,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    ndmin: int = 0,
    device: Any = None,
) -> Array:
    """A new array with the values of a number, nested lists or another array.

    The dtype is NumPy's choice unless given: float64 for floats, and int64 for integers.
    """
    ndmin = attributes.integer("np.array: ndmin", ndmin)
    result = asarray(object, dtype, order, device=device, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def ascontiguousarray(a: ArrayLike, dtype: Any = None) -> Array:
    """`a` in row-major order with no gaps, and with at least one axis. It may be a copy."""
    result = array(a, dtype, copy=None, ndmin=1)
    return result if spec_of(result).is_contiguous else result.copy()


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """An array on the memory of an object with `__dlpack__`, as `nd.from_dlpack` gives it."""
    return imported(ndarray, x, None if device is None else context_of(device), copy)


def as_arrays(*values: ArrayLike) -> list[Array]:
    """Host data goes to the device of the first array. None stays None."""
    if all(type(each) is ndarray for each in values):
        return list(values)
    device = first_device(values)
    return [
        each
        if each is None or isinstance(each, ndarray)
        else asarray(each, device=None if isinstance(each, _core.Array) else device)
        for each in values
    ]


def axis_of(function: str, a: Array, axis: object) -> int:
    """Checks an axis of `a`. Errors start with the name of the function."""
    with named(f"np.{function}"):
        return attributes.axis_of(a.shape, axis)


def to_python(value: Any) -> Any:
    """Waits for an array that was given as a size, an axis or the like, and returns its values."""
    return value.tolist() if isinstance(value, Common) else value


def first_device(values: object) -> Context | None:
    if not isinstance(values, list | tuple):  # which spares most calls a generator
        return values.context if isinstance(values, _core.Array) else None
    return next((each.context for each in arrays_in(values)), None)


def arrays_in(value: object, depth: int = 0) -> Iterator[_core.Array]:
    """Plait's arrays in nested lists."""
    if isinstance(value, _core.Array):
        yield value
    elif isinstance(value, list | tuple) and depth <= _core.MAX_AXES:
        is_numbers = set(map(type, value)) <= _PYTHON_NUMBERS  # faster than the loop
        for item in () if is_numbers else value:
            yield from arrays_in(item, depth + 1)


def needs_gradient(*values: object) -> bool:
    """Whether autograd is recording one of the arrays in these nested lists."""
    return _core.is_recording() and any(map(is_tracked, arrays_in(values)))


def is_number(value: object) -> bool:
    return isinstance(value, _NUMBER) and not isinstance(value, numpy.timedelta64)


def host_numbers(
    source: ArrayLike, what: str, *, may_round: bool = True, takes_complex: bool = False
) -> Any:
    """As `as_numbers`, but raises UnsupportedError, so that a caller can fall back to NumPy."""
    if type(source) is not numpy.ndarray and isinstance(source, numpy.ndarray):
        _check_not_masked(source, what)
    try:
        may_round = may_round or isinstance(source, int)
        return as_numbers(source, what, may_round=may_round, takes_complex=takes_complex)
    except TypeError as error:
        raise UnsupportedError(str(error)) from None


def true_positions(mask: Any, context: Context) -> Array:
    """`flatnonzero` of an array of bools, Plait's or NumPy's, on `context`. It waits for `mask`."""
    is_there = isinstance(mask, Common) and mask.context is context
    if is_there and (positions := _core.true_positions(mask)) is not None:
        return positions
    snapshot = mask.asnumpy() if isinstance(mask, Common) else numpy.array(mask, order="C")
    if context.device_type == "gpu":
        return asarray(_core.positions_in_snapshot(snapshot, cpu()), device=context)
    return _core.positions_in_snapshot(snapshot, context)


def _check_not_masked(source: ArrayLike, what: str) -> None:
    if numpy.ma.is_masked(source):
        raise UnsupportedError(
            f"{what} has masked elements, and Plait's arrays have no mask. Use .filled(value), "
            ".compressed() or .data"
        )


def _stack_lists(source: ArrayLike, dtype: Any, context: Context, axes_left: int) -> Array:
    """Joins nested lists that hold Plait's arrays with `stack`, so that nothing waits."""
    if isinstance(source, Scalar):  # `asarray` would make a copy, which nothing needs here
        return _astype(source, dtype or source._dtype, copy=False, device=context)
    if not isinstance(source, list | tuple) or first_device(source) is None:
        return asarray(source, dtype, device=context)
    if axes_left == 0:
        raise ArgumentError(f"np.asarray: an array has at most {_core.MAX_AXES} axes")
    return _stack([_stack_lists(item, dtype, context, axes_left - 1) for item in source])


def _from_host(source: ArrayLike, dtype: Any, context: Context) -> Array:
    values = host_numbers(
        source, "np.asarray: the source", may_round=dtype is not None, takes_complex=True
    )
    if dtype is None:
        with named("np.asarray"):
            dtype = dtype_of(values.dtype.newbyteorder("="))
    return as_class(copy_from_host("np.asarray", values, dtype, context, source), ndarray)
