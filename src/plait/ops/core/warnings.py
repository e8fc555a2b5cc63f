"""Warnings that name the user's line, however deep in Plait they arise."""

import sys
import warnings

from plait import _core
from plait.ops.core.dtypes import DType


def warn(message: str) -> None:
    code, _ = _core.call_site()
    frame, level = sys._getframe(), 1
    while frame.f_code is not code and frame.f_back is not None:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def warn_of_lost_fraction(name: str, number: float, dtype: DType) -> None:
    warn(
        f"{name}: {number} becomes {int(number)}, since the dtype is {dtype}. "
        "Convert with .astype to keep the fraction"
    )
