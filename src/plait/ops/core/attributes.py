"""Reads and checks the arguments of a rule, in the forms that MXNet's users write them."""

import ast
import numbers
import re
import reprlib
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import _core, _mxnet
from plait.engine._context import Context, current_context
from plait.engine._errors import ArgumentError, ArgumentTypeError, AxisError, RangeError
from plait.ops.core.dtypes import ALL_DTYPES, DTYPES, DType, dtype_names, float32
from plait.ops.core.plans import Scalar
from plait.ops.core.sizes import as_integer
from plait.ops.core.specs import Number, Shape, Spec

_CANONICAL = {dtype: dtype for dtype in ALL_DTYPES}
_WORDS = {"true": True, "false": False}


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the user's line, however deep in Plait the caller is."""
    code, _ = _core.call_site()
    frame, level = sys._getframe(), 1
    while frame.f_code is not code and frame.f_back is not None:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_lost_fraction(name: str, number: float, dtype: DType) -> None:
    warn(
        f"{name}: {number} becomes {int(number)}, since the dtype is {dtype}. "
        "Convert with .astype to keep the fraction"
    )


def wrong_type(name: str, expected: str, value: object) -> ArgumentTypeError:
    if isinstance(value, np.ndarray) and "array" in expected:
        found = "a NumPy array; convert it with nd.array"
    elif isinstance(value, Spec | Number):
        found = repr(value)
    else:
        found = reprlib.repr(value)
    return ArgumentTypeError(f"{name} must be {expected}, not {found}")


def literal(value: Any) -> Any:
    """MXNet passes attributes as text, so `axis="1"` and `shape="(2, 3)"` work there.

    So does a NumPy array with no axes, which prints as a number. This returns the plain value.
    """
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return value.item()
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(value, value)


def items(value: Any) -> Sequence[Any]:
    """The items of a sequence. Any other value counts as a sequence of one."""
    given = literal(value.tolist() if isinstance(value, np.ndarray) else value)
    return given if isinstance(given, tuple | list | range) else (given,)


def integer(name: str, value: object, lowest: int | None = None) -> int:
    if type(value) is not int:
        value = literal(value)
        if not isinstance(value, numbers.Integral):
            raise wrong_type(name, "an integer", value)
        value = as_integer(value)
    if lowest is not None and value < lowest:
        raise ArgumentError(f"{name} must be at least {lowest}, not {value}")
    return value


def integers(name: str, value: object, lowest: int | None = None) -> Shape:
    """Reads a sequence of integers, or a single integer, as a tuple."""
    given = items(value)
    if not all(type(item) is int or isinstance(item, numbers.Integral) for item in given):
        raise wrong_type(name, "an integer or a tuple of integers", value)
    result = tuple(map(as_integer, given))
    if lowest is not None and any(item < lowest for item in result):
        raise ArgumentError(f"{name} cannot hold a number below {lowest}, got {result}")
    return result


def optional_integers(name: str, value: object, lowest: int | None = None) -> Shape:
    return () if is_none(value) else integers(name, value, lowest)


def real(name: str, value: object) -> float:
    """Reads a number. An integer is not converted to a float, so that it stays exact."""
    value = literal(value)
    if not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number", value)
    if not isinstance(value, numbers.Integral):
        return float(value)
    whole = as_integer(value)
    if not -(2**63) <= whole <= 2**63 - 1 and abs(whole) > sys.float_info.max:
        raise RangeError(f"{name} is outside the range of float64")
    return whole


def flag(name: str, value: object) -> bool:
    if type(value) is bool:
        return value
    value = literal(value)
    if not isinstance(value, int | np.integer | np.bool) or value not in (0, 1):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def choice(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def is_none(value: object) -> bool:
    return value is None or (isinstance(value, str) and value == "None")


def axis_of(shape: Shape, value: object, name: str = "axis") -> int:
    axis = integer(name, value)
    if not -len(shape) <= axis < len(shape):
        raise AxisError(f"{name} {axis} is out of range for shape {shape}")
    return axis % len(shape)


def new_axis_of(shape: Shape, value: object) -> int:
    """Reads the position at which an axis is to be added."""
    axis, rank = integer("axis", value), len(shape) + 1
    if not -rank <= axis < rank:
        raise AxisError(f"a new axis of shape {shape} cannot be at position {axis}")
    return axis % rank


def axes_of(shape: Shape, value: object, name: str = "axis") -> Shape:
    if type(value) is int:
        return (axis_of(shape, value, name),)
    given = integers(name, value)
    axes = tuple(axis_of(shape, axis, name) for axis in given)
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"{name} {given} names an axis twice")
    return axes


def optional_axes(shape: Shape, value: object, name: str = "axis") -> Shape:
    return () if is_none(value) else axes_of(shape, value, name)


def dtype_of(value: Any, default: DType = float32, allowed: tuple[DType, ...] = DTYPES) -> DType:
    try:
        dtype = default if is_none(value) else _CANONICAL[np.dtype(value)]
    except (TypeError, ValueError, KeyError, SyntaxError):
        dtype = None
    if dtype is None or dtype not in allowed:
        raise wrong_type(
            "dtype", f"one of {dtype_names(allowed)}", default.name if value is None else value
        )
    return dtype


def context_of(value: object) -> Context:
    if value is None:
        return current_context()
    if isinstance(value, Context):
        return value
    if isinstance(value, str) and (parts := re.fullmatch(r"(\w+)\((\d+)\)", value)):
        return Context(parts[1], int(parts[2]))
    raise wrong_type("ctx", "a Context, such as plait.cpu()", value)


def array(name: str, value: object) -> Spec:
    if not isinstance(value, Spec):
        raise wrong_type(name, "an array", value)
    return value


def check_varargs(arrays: Sequence[object], num_args: object) -> None:
    """Checks the `*arrays` of an operator, and MXNet's `num_args`, which is their number."""
    for item in arrays:
        array("each argument", item)
    if num_args is not None and integer("num_args", num_args) != len(arrays):
        raise ArgumentError(f"num_args is {num_args}, but there are {len(arrays)} arrays")


def scalar(name: str, value: object, dtype: DType) -> Scalar:
    return Scalar(value if isinstance(value, Number) else real(name, value), dtype)


def operand(name: str, value: object, dtype: DType) -> Spec | Scalar:
    """Returns an array unchanged, and a number as a Scalar of that dtype."""
    if isinstance(value, Spec):
        return value
    if not isinstance(value, Number | int | float):
        raise wrong_type(name, "an array or a number", value)
    return Scalar(value, dtype)


def common_dtype(arrays: Sequence[Spec]) -> DType:
    dtype = arrays[0].dtype
    for other in arrays:
        if other.dtype is not dtype:
            raise ArgumentTypeError(
                f"the arrays must have one dtype, but have {dtype} and {other.dtype}. "
                f"Convert one, for example with .astype('{dtype}')"
            )
    return dtype


def common_shape(arrays: Sequence[Spec], remedy: str) -> Shape:
    shape = arrays[0].shape
    for other in arrays:
        if other.shape != shape:
            raise ArgumentError(
                f"the arrays must have one shape, but have {shape} and {other.shape}. {remedy}"
            )
    return shape


def check_dense(name: str, stype: object) -> None:
    if isinstance(stype, str) and stype in ("csr", "row_sparse"):
        raise ArgumentError(f"{name} cannot be {stype!r}. {_mxnet.NO_SPARSE}")
    if stype is not None:
        choice(name, stype, ["default"])


def check_images(data: Spec, name: str = "data") -> None:
    if data.ndim != 4:
        raise ArgumentError(f"{name} must be (batch, channels, height, width), not {data.shape}")


def check_dtype(name: str, dtype: DType, allowed: tuple[DType, ...]) -> None:
    if dtype not in allowed:
        raise ArgumentTypeError(
            f"{name} cannot have dtype {dtype}. "
            f"Convert with .astype to one of {dtype_names(allowed)}"
        )
