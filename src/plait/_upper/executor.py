"""A symbol that is bound to arrays."""

from plait import _mxnet
from plait._upper.symbol._executor import Executor

__all__ = ["Executor"]

__getattr__ = _mxnet.module_getattr(__name__)
