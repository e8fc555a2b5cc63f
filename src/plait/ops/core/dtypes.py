"""The element types."""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

DType = np.dtype[Any]

float16, float32, float64 = FLOATS = (np.dtype("f2"), np.dtype("f4"), np.dtype("f8"))
int8, int16, int32, int64 = SIGNED = tuple(np.dtype(f"i{size}") for size in (1, 2, 4, 8))
uint8, uint16, uint32, uint64 = UNSIGNED = tuple(np.dtype(f"u{size}") for size in (1, 2, 4, 8))
bool_ = np.dtype("?")
complex64, complex128 = COMPLEX = (np.dtype("c8"), np.dtype("c16"))

INTEGERS: tuple[DType, ...] = (*SIGNED, *UNSIGNED)
NUMERIC: tuple[DType, ...] = (*FLOATS, *INTEGERS)
DTYPES: tuple[DType, ...] = (*NUMERIC, bool_)
"""The dtypes that every operator may meet. `complex_numbers.py` lists those that meet the rest."""
ALL_DTYPES: tuple[DType, ...] = (*DTYPES, *COMPLEX)


@cache  # NumPy takes microseconds for each name, and a refused call may go on to fall back
def dtype_names(dtypes: tuple[DType, ...]) -> str:
    return ", ".join(dtype.name for dtype in dtypes)


def part_dtype(dtype: DType) -> DType:
    """The dtype of the real and the imaginary part, which for a real dtype is itself."""
    return dtype if dtype.kind != "c" else float32 if dtype == complex64 else float64


def largest_exact_integer(dtype: DType) -> int:
    """Every integer from 0 to this one is a value of `dtype`."""
    return 2 << np.finfo(dtype).nmant if dtype.kind == "f" else int(np.iinfo(dtype).max)


def compute_dtype(dtype: DType) -> DType:
    """The dtype to compute in: float32 for float16, which would round at every step."""
    return float32 if dtype == float16 else dtype


def float_compute_dtype(dtype: DType) -> DType:
    """Like `compute_dtype`, for a function that computes integers as float64."""
    return compute_dtype(dtype) if dtype.kind == "f" else float64


def accumulation_dtype(dtype: DType) -> DType:
    """The dtype in which terms are added up one by one."""
    return compute_dtype(dtype) if dtype.kind in "fc" else int64


def widest_integer(dtype: DType) -> DType:
    """The 64-bit integer dtype that holds every value of an integer or bool dtype."""
    return uint64 if dtype == uint64 else int64


def is_float_to_integer(source: DType, result: DType) -> bool:
    """Whether a cast turns floats into integers or bools, so that its gradient is zero."""
    return source.kind in "fc" and result.kind not in "fc"


def convert(xp: ModuleType, values: Any, dtype: DType) -> Any:
    """Plait's cast. Unlike NumPy's, it turns NaN into the integer 0, and large floats saturate."""
    if values.dtype.kind != "f" or dtype.kind not in "iu":
        return values.astype(dtype)
    values = values.astype(float64)
    if dtype == uint64:  # values from 2**63 up are converted as negative int64, which wrap
        whole = convert(xp, xp.where(values >= 2.0**63, values - 2.0**64, values), int64)
        return xp.where(values >= 2.0**64, int64.type(-1), whole).astype(dtype)
    wide = np.iinfo(np.promote_types(dtype, int32))
    inside = xp.where(xp.abs(values) < -float(wide.min), values, 0).astype(wide.dtype)
    inside = xp.where(values >= -float(wide.min), wide.dtype.type(wide.max), inside)
    return xp.where(values <= float(wide.min), wide.dtype.type(wide.min), inside).astype(dtype)
