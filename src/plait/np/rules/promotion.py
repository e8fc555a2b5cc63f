"""NumPy's dtypes as Plait reads them, and NumPy 2's promotion.

A Python number is *weak*: it takes the other operand's dtype, if that is of the same kind.
A NumPy scalar counts as an array.
"""

from typing import Any

import numpy as np

from plait.engine._errors import ArgumentTypeError, UnsupportedError
from plait.np.rules.options import out_array
from plait.ops.core import attributes
from plait.ops.core.dtypes import ALL_DTYPES, DType, dtype_names, float64, int64, uint64
from plait.ops.core.specs import Number, Spec

_SUPPORTED = {dtype: dtype for dtype in ALL_DTYPES}


def dtype_of(value: Any, default: DType = float64) -> DType:
    if isinstance(value, tuple):  # a rule gets a list of fields as one, which NumPy would misread
        raise UnsupportedError(f"Plait has no records, and so no dtype {value}")
    try:
        dtype = default if value is None else np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        raise attributes.wrong_type("dtype", f"one of {dtype_names(ALL_DTYPES)}", value) from None
    if dtype in _SUPPORTED:
        return _SUPPORTED[dtype]
    raise UnsupportedError(f"Plait has no dtype {dtype}. It has {dtype_names(ALL_DTYPES)}")


def type_of(operand: object) -> DType | type[int | float | complex]:
    """A dtype, or for a weak number, `int`, `float` or `complex`."""
    if isinstance(operand, Spec):
        return operand.dtype
    if not isinstance(operand, Number):
        raise attributes.wrong_type("each operand", "an array or a number", operand)
    if issubclass(operand.type, np.generic | bool):
        return np.dtype(operand.type)
    return complex if operand.is_complex else float if operand.is_real else int


def result_type(*operands: object) -> DType:
    kinds = map(type_of, operands)
    return dtype_of(np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds)))


def loop_type(name: str, operands: tuple[object, ...], dtype: Any) -> DType:
    """The dtype in which NumPy's ufunc of that name computes, if its result is to have `dtype`."""
    kinds = tuple(map(type_of, operands))
    signature = (*[None] * len(kinds), None if dtype is None else dtype_of(dtype))
    try:
        return dtype_of(getattr(np, name).resolve_dtypes((*kinds, None), signature=signature)[0])
    except UnsupportedError:
        raise
    except TypeError:
        listed = " and ".join(
            kind.__name__ if isinstance(kind, type) else kind.name for kind in kinds
        )
        wanted = "" if dtype is None else f" with a result of {signature[-1]}"
        raise ArgumentTypeError(f"it is not defined for {listed}{wanted}") from None


def sum_type(data: Spec, dtype: Any, out: object) -> DType:
    """The dtype of a sum or a product."""
    default = {"f": data.dtype, "c": data.dtype, "u": uint64}.get(data.dtype.kind, int64)
    return dtype_of(dtype, _widened_to(out, default if out is None else data.dtype))


def mean_type(data: Spec, dtype: Any, out: object) -> DType:
    return dtype_of(dtype, _widened_to(out, data.dtype if data.dtype.kind in "fc" else float64))


def _widened_to(out: object, dtype: DType) -> DType:
    """NumPy accumulates in a dtype that holds both the elements and `out`."""
    target = out_array(out)
    return dtype if target is None else dtype_of(np.promote_types(dtype, target.dtype))


def comparison_type(*operands: object) -> DType:
    """A Python integer may be outside a narrow dtype's range, so those are compared as floats."""
    dtype = result_type(*operands)
    is_narrow = dtype.kind in "iu" and dtype.itemsize < 8
    if is_narrow and any(type_of(each) is int for each in operands):
        return dtype_of(np.promote_types(dtype, np.float32))
    return dtype


def check_cast(source: DType, target: DType) -> None:
    """Checks NumPy's "same_kind" rule, for a result that is written to an existing array."""
    if not np.can_cast(source, target, "same_kind"):
        kind = {"b": "bools", "f": "real numbers"}.get(target.kind, "integers")
        raise ArgumentTypeError(
            f"a result of dtype {source} cannot be written to an array of {target}, "
            f"whose {kind} would not hold it. Convert with .astype"
        )
