"""Linear algebra on matrices, and on stacks of them."""

import typing as _typing

from plait import _mxnet
from plait.ndarray import _operators

globals().update(_operators.functions_of(__name__))

if _typing.TYPE_CHECKING:
    from plait._stubs.linalg import *
else:
    __getattr__ = _mxnet.module_getattr(__name__)
