"""Operators that prepare images."""

from plait import _mxnet
from plait.ndarray import _operators

globals().update(_operators.functions_of(__name__))
__getattr__ = _mxnet.module_getattr(__name__)
