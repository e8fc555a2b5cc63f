"""`plait.np`: arrays and functions with NumPy's meaning, on the same engine as `plait.nd`."""

import sys as _sys
import typing as _typing

import numpy as _numpy

from plait.np import (
    _attributes,
    _complex,
    _conversion,
    _data_dependent,
    _einsum,
    _methods,
    _operators,
    _protocols,
    _types,
)
from plait.np import fft as fft
from plait.np import linalg as linalg
from plait.np import random as random
from plait.np._array import ndarray as ndarray
from plait.np._composed import MODULES as _COMPOSED
from plait.np._composed.ufunc_methods import add_to_ufuncs as _add_to_ufuncs
from plait.np._fallback import names as _names
from plait.np._fallback import refused as _refused
from plait.np._types import Info as __array_namespace_info__  # noqa: F401

if _typing.TYPE_CHECKING:
    from plait._stubs.np import *

__array_api_version__ = _protocols.API_VERSIONS[-1]

_functions = _operators.public_functions()
for _module in _complex, _conversion, _data_dependent, _einsum, _types, *_COMPOSED:
    _functions |= {name: getattr(_module, name) for name in _module.__all__}

globals().update(_functions, **_types.FROM_NUMPY)
_methods.add_to_ndarray(_functions)
_protocols.register(_sys.modules[__name__], _functions)
_protocols.register_submodule(fft, _numpy.fft)
_protocols.register_submodule(linalg, _numpy.linalg)
_protocols.register_methods(_add_to_ufuncs())

__all__ = ["fft", "linalg", "ndarray", "random"]
__all__ += [*_functions, *_types.FROM_NUMPY]

# What is not defined above, or refuses a call, falls back on NumPy's own code.
globals().update(_refused.extend(_functions))
_attributes.add_to_ndarray()
_names.attach(__name__)
