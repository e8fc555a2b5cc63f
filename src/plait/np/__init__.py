"""`plait.np`: arrays and functions with NumPy's meaning, on the same engine as `plait.nd`."""

import sys as _sys
import typing as _typing

import numpy as _numpy

from plait.np import (
    _complex,
    _conversion,
    _data_dependent,
    _methods,
    _operators,
    _protocols,
    _types,
)
from plait.np import fft as fft
from plait.np import random as random
from plait.np._array import ndarray as ndarray
from plait.np._types import Info as __array_namespace_info__  # noqa: F401

if _typing.TYPE_CHECKING:
    from plait._stubs.np import *

__array_api_version__ = _protocols.API_VERSIONS[-1]

_functions = _operators.public_functions()
for _module in _complex, _conversion, _data_dependent, _types:
    _functions |= {name: getattr(_module, name) for name in _module.__all__}

globals().update(_functions, **_types.FROM_NUMPY)
_methods.add_to_ndarray(_functions)
_protocols.register(_sys.modules[__name__], _functions)

__all__ = ["fft", "ndarray", "random"]
__all__ += [*_functions, *_types.FROM_NUMPY]


def __getattr__(name: str) -> _typing.Any:
    hint = ""
    if not name.startswith("_") and name in _numpy.__all__:
        hint = f". NumPy's own numpy.{name} works on copies of Plait's arrays"
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")
