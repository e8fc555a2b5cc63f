"""Seeding, and the samplers of `nd.random`."""

from plait.engine._context import seed
from plait.ndarray.random import normal, randint, uniform

__all__ = ["normal", "randint", "seed", "uniform"]
