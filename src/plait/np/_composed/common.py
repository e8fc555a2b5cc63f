"""Reading arguments, writing to `out`, and handing work to NumPy."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy

from plait import _core
from plait.engine._errors import (
    ArgumentError,
    ArgumentTypeError,
    AutogradError,
    AxisError,
    BoundsError,
    RangeError,
    UnsupportedError,
    named,
)
from plait.np._array import Array, ndarray
from plait.np._conversion import first_device, needs_gradient, to_python
from plait.np._protocols import fallback_for
from plait.np.rules import numpy_call
from plait.np.rules.promotion import dtype_of
from plait.np.rules.reductions import reduced_axes_and_shape
from plait.ops.core.dtypes import DType
from plait.ops.core.specs import Shape
from plait.ops.dispatch.binding import bind

_numpy_call = bind(numpy_call.numpy_call, ndarray)

_OUR_ERRORS: dict[type[Exception], type[Exception]] = {
    numpy.exceptions.AxisError: AxisError,
    IndexError: BoundsError,
    OverflowError: RangeError,
    TypeError: ArgumentTypeError,
    ValueError: ArgumentError,
    RuntimeError: ArgumentError,
}


def on_host(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Runs one of NumPy's functions on arguments that ours does not take."""
    return fallback_for(function).call(args, kwargs)


def as_dtype(a: Array, dtype: Any) -> Array:
    return a if a.dtype == dtype else a.astype(dtype)


def prefers_numpy(*arrays: Array) -> bool:
    """Whether a task that calls NumPy costs neither a gradient nor a trip from a GPU."""
    return arrays[0].device.device_type != "gpu" and not needs_gradient(arrays)


def read(what: str, value: Any) -> Any:
    """Waits for any arrays in an argument that decides what is queued, and gives NumPy's."""
    if needs_gradient(value):
        raise AutogradError(f"{what} is read as plain numbers, with no gradient. Pass x.detach()")
    if isinstance(value, list | tuple) and first_device(value):
        return [read(what, each) for each in value]
    return numpy.asarray(value)[()] if isinstance(value, _core.Array) else value


def reduced(name: str, a: Array, axis: Any, keepdims: Any) -> tuple[Shape, Shape]:
    """The axes that are reduced, and the shape of the result."""
    with named(f"np.{name}"):
        return reduced_axes_and_shape(a.shape, to_python(axis), keepdims)


def target_of(out: Any) -> Array:
    """The array in an `out` argument, or None. One of NumPy's is left to NumPy."""
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if isinstance(out, numpy.ndarray):
        raise UnsupportedError("out must be an array of Plait's, not one of NumPy's")
    if out is not None and not isinstance(out, _core.Array):
        raise ArgumentTypeError(f"only an array can be written to, not {type(out).__name__}")
    return out


def deliver(name: str, result: Array, out: Any) -> Array:
    """`result`, as a scalar if it has no axes, or `out` after it has been copied there."""
    out = target_of(out)
    if out is None:
        return result if result.ndim else result[()]
    if out.shape != result.shape:
        raise ArgumentError(
            f"np.{name}: the result has shape {result.shape}, but out has shape {out.shape}"
        )
    out[...] = result
    return out


def miniature(a: Array) -> Any:
    """NumPy's ones, with the dtype and the axes of `a`, and at most one element."""
    return numpy.ones([min(size, 1) for size in a.shape], a.dtype)


def ask_numpy(path: str, /, *args: Any, **kwargs: Any) -> Any:
    """Calls `numpy.<path>` on host data at once, and raises its errors as Plait's.

    On miniatures, this checks the other arguments and finds the result's dtype.
    """
    try:
        return attrgetter(path)(numpy)(*args, **kwargs)
    except tuple(_OUR_ERRORS) as error:
        ours = next(ours for kind, ours in _OUR_ERRORS.items() if isinstance(error, kind))
        raise ours(f"np.{path}: {error}") from None


def numpy_task(
    path: str, outputs: Sequence[tuple[Shape, DType]], /, *args: Any, **kwargs: Any
) -> Any:
    """Queues `numpy.<path>`, whose results have those shapes and dtypes. Nothing waits."""
    arguments = (*args, *kwargs.values())
    shapes, dtypes = zip(*outputs, strict=True)
    if any(each.kind in "fc" for each in dtypes) and needs_gradient(arguments):
        raise AutogradError(f"np.{path} has no gradient for these arguments. Pass x.detach()")
    roles = ("written",) * path.endswith(".at")  # the result is then a changed copy of the first
    return _numpy_call(path, arguments, tuple(kwargs), shapes, tuple(map(dtype_of, dtypes)), roles)
