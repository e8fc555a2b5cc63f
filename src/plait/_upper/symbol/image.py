"""The operators of `nd.image`, for symbols."""

from plait import _mxnet
from plait._upper.symbol import _functions

_FUNCTIONS = _functions.functions_of("image")
globals().update(_FUNCTIONS)

__all__ = sorted(_FUNCTIONS)

__getattr__ = _mxnet.module_getattr(__name__)
