"""Seeding, and the samplers of `nd.random`."""

from plait import _mxnet
from plait.engine._context import seed
from plait.ndarray.random import normal, randint, uniform

__all__ = ["normal", "randint", "seed", "uniform"]

__getattr__ = _mxnet.module_getattr(__name__)
