"""Seeding, and the samplers of `nd.random`."""

import typing as _typing

from plait import _mxnet
from plait.engine._context import seed as seed
from plait.ndarray import _operators
from plait.ndarray import random as _random

globals().update(
    {name: getattr(_random, name) for name in _operators.operators_in(_random.__name__)}
)

if _typing.TYPE_CHECKING:
    from plait._stubs.random import *
else:
    __getattr__ = _mxnet.module_getattr(__name__)
