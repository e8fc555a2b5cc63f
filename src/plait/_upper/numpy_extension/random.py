"""`mxnet.npx.random`."""

from typing import Any

from plait._upper import numpy as np
from plait.engine._errors import ArgumentError
from plait.random import seed

__all__ = ["bernoulli", "seed"]


def bernoulli(
    prob: Any = None, logit: Any = None, size: Any = None, dtype: Any = None, ctx: Any = None
) -> Any:
    """Draws that are 1 with probability `prob`, or the sigmoid of `logit`, and otherwise 0."""
    if (prob is None) == (logit is None):
        raise ArgumentError("npx.random.bernoulli: give either prob or logit")
    if isinstance(prob, int | float) and not 0 <= prob <= 1:
        raise ArgumentError(f"npx.random.bernoulli: prob must be from 0 to 1, not {prob}")
    chance = np.asarray(prob if logit is None else (1 + np.tanh(logit / 2)) / 2, ctx=ctx)
    shape = chance.shape if size is None else size
    draws = np.random.uniform(size=shape, dtype="float64", ctx=chance.ctx)
    return (draws < chance).astype(dtype or "float32")
