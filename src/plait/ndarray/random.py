"""Random arrays. `plait.random.seed` restarts the sequence."""

import typing as _typing

from plait import _mxnet
from plait.ndarray import _operators

globals().update(_operators.functions_of(__name__))

if _typing.TYPE_CHECKING:
    from plait._stubs.random import *
else:
    __getattr__ = _mxnet.module_getattr(__name__)
