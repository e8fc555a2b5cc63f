"""Arrays from host data."""

import numbers
from typing import Any, cast

import numpy as np

from plait import _core
from plait.arrays._array import HostArray, NDArray
from plait.arrays._dlpack import is_foreign_gpu_array
from plait.arrays._importing import imported
from plait.engine._context import Context, cpu
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError, RangeError
from plait.engine.gpu.device import open_device
from plait.ops.core import attributes
from plait.ops.core.complex_numbers import check_keeps_imaginary
from plait.ops.core.dtypes import (
    ALL_DTYPES,
    DType,
    convert,
    float32,
    float64,
    largest_exact_integer,
)
from plait.ops.core.specs import Output, check_rank
from plait.ops.dispatch.binding import bind
from plait.ops.library.shape import copies

_astype = bind(copies.astype, NDArray)
_as_in_context = bind(copies.as_in_context, NDArray)


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A new array with a copy of a list, a number, or a NumPy, CuPy or Plait array.

    The dtype is float32 unless given, whatever the source's, except that an NDArray keeps its own.
    """
    _core.begin_call("array")
    is_ours = isinstance(source_array, _core.Array)
    try:
        context = attributes.context_of(ctx)
        open_device(context)
        dtype = attributes.dtype_of(dtype, source_array._dtype if is_ours else float32, ALL_DTYPES)
    except PlaitError as error:
        raise type(error)(f"array: {error}") from None
    if is_foreign_gpu_array(source_array):
        copy = imported(NDArray, source_array, context, True, "array")
        return copy if copy._dtype == dtype else cast(NDArray, _astype(copy, dtype))
    if not is_ours:
        values = as_numbers(source_array, "array: the source", takes_complex=dtype.kind == "c")
        return copy_from_host("array", values, dtype, context, source_array)
    result: NDArray = _as_in_context(_astype(source_array, dtype), context)
    return result


array.__module__ = NDArray.__module__  # pickles refer to it by its public name


def from_numpy(ndarray: HostArray, zero_copy: bool = True) -> NDArray:
    """A new array on the CPU with the values and the dtype of a NumPy array.

    It is always a copy, since writes through NumPy could not be ordered among the queued work.
    """
    if not isinstance(ndarray, np.ndarray):
        raise ArgumentTypeError(f"from_numpy: needs a NumPy array, not {type(ndarray).__name__}")
    return array(ndarray, cpu(), ndarray.dtype.name)


def pickled(data: NDArray) -> tuple[Any, ...]:
    """As in MXNet, an array is unpickled on cpu(0), which every process has."""
    return array, (data.asnumpy(), cpu(), data._dtype.name)


def as_numbers(
    source: object, what: str, *, may_round: bool = True, takes_complex: bool = False
) -> HostArray:
    """Host data as a NumPy array of bools, integers, floats or perhaps complex numbers.

    If it `may_round`, numbers that NumPy keeps as objects, such as fractions, become float64.
    """
    try:
        values = np.asarray(source)
    except PlaitError:  # from an NDArray in a list
        raise
    except ValueError as error:
        raise ArgumentError(f"{what} is not rectangular: {error}") from None
    if values.dtype == object and all(isinstance(item, numbers.Real) for item in values.flat):
        if not may_round:
            raise ArgumentTypeError(f"{what} holds Python objects. Give it a dtype")
        try:
            return values.astype(float64)
        except OverflowError:
            raise RangeError(f"{what} has an integer too large for any dtype") from None
    if values.dtype.kind not in ("biufc" if takes_complex else "biuf"):
        kinds = sorted({type(item).__name__ for item in values.flat[:100]}) or [str(values.dtype)]
        wanted = "numbers" if takes_complex else "real numbers"
        raise ArgumentTypeError(f"{what} must hold {wanted}, but has {', '.join(kinds)}")
    return values


def copy_from_host(
    name: str, values: HostArray, dtype: DType, context: Context, source: object = None
) -> NDArray:
    """Copies `values` now, so that the caller may change them afterwards (P7).

    They are cast as by `astype`, but if `source` is made of Python numbers, those must fit.
    Error messages start with `name`.
    """
    try:
        check_rank(values.shape)
        check_keeps_imaginary(values.dtype, dtype)
        if dtype.kind in "iu" and isinstance(source, list | tuple | range | int | float):
            values = _check_range(source, values, dtype)
        host = cpu() if context.device_type == "gpu" else context
        result = _core.allocate(NDArray, Output(values.shape, dtype).as_spec(host, 0))
    except PlaitError as error:
        raise type(error)(f"{name}: {error}") from None
    with np.errstate(all="ignore"):
        is_defined = values.dtype.kind != "f" or dtype.kind not in "iu"
        values = values if is_defined else convert(np, values, dtype)
        _core.call_in_default_float_mode(np.copyto, _core.expose(result), values, "unsafe")
    moved: NDArray = _as_in_context(result, context)
    return moved


def _check_range(source: object, values: HostArray, dtype: DType) -> HostArray:
    """The `values` read from `source`, checked against the range of an integer dtype."""
    if values.size == 0:
        return values
    extremes = [values.min().item(), values.max().item()]
    if values.dtype.kind == "f" and max(map(abs, extremes)) >= largest_exact_integer(float64):
        # Among floats, or beyond 64 bits, NumPy has rounded the integers. Read them as they are.
        values = np.array(source, object)
        extremes = [item.item() if isinstance(item, np.generic) else item for item in values.flat]
    limits = np.iinfo(dtype)
    for extreme in extremes:
        if not limits.min - 1 < extreme < limits.max + 1:
            raise RangeError(f"{extreme} is outside the range of {dtype}")
    return values
