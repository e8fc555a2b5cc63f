"""The operators of `nd.contrib`, for symbols."""

from plait import _mxnet
from plait._upper.symbol import _functions

_FUNCTIONS = _functions.functions_of("contrib")
for _name in ("SyncBatchNorm", "boolean_mask"):
    _FUNCTIONS[_name] = _functions.function_for(f"_contrib_{_name}", _name)
globals().update(_FUNCTIONS)

__all__ = sorted(_FUNCTIONS)

__getattr__ = _mxnet.module_getattr(__name__)
