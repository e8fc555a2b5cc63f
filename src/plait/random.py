"""Seeding, and the samplers of `nd.random`."""

from plait import _mxnet
from plait.engine._context import seed as seed
from plait.ndarray import _operators
from plait.ndarray import random as _random

globals().update({name: getattr(_random, name) for name in _operators.spelled_in(_random.__name__)})
__getattr__ = _mxnet.module_getattr(__name__)
