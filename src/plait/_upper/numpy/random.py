"""`mxnet.np.random`. Its draws are float32 by default, and take `dtype`, `ctx` and `out`."""

from typing import Any as _Any

from plait._upper.numpy import _array
from plait.engine._errors import ArgumentError as _ArgumentError
from plait.np import random as _random

_DRAWS = """
    beta chisquare choice exponential gamma gumbel logistic lognormal multinomial
    multivariate_normal normal pareto permutation power rand randint randn rayleigh uniform weibull
"""

seed = _random.seed
shuffle = _array.adapted(_random.shuffle)

__all__ = ["seed", "shuffle"]
__all__ += _DRAWS.split()


def _sampler(name: str) -> _array.Function:
    original = getattr(_random, name)

    def draw(*args: _Any, dtype: _Any = None, out: _Any = None, **kwargs: _Any) -> _Any:
        if len(args) > 1 and (args[-1] is None or _array.is_dtype(args[-1])):
            args, dtype = args[:-1], dtype if args[-1] is None else args[-1]
        if out is not None and name in ("normal", "uniform") and len(args) < 3:
            kwargs.setdefault("size", out.shape)
        if name == "randint" and dtype is not None:
            kwargs["dtype"] = dtype
        draws = original(*args, **kwargs)
        if out is None:
            return draws if dtype is None else draws.astype(dtype, copy=False)
        if out.shape != draws.shape:
            raise _ArgumentError(f"np.random.{name}: out has shape {out.shape}, not {draws.shape}")
        out[...] = draws
        return out

    draw.__name__, draw.__doc__ = name, original.__doc__
    return _array.adapted(draw)


globals().update({name: _sampler(name) for name in _DRAWS.split()})


def __getattr__(name: str) -> _Any:
    """What `plait.np.random` has beyond MXNet's names."""
    value = None if name.startswith("_") else getattr(_random, name, None)
    if value is None:
        raise AttributeError(f"module 'mxnet.numpy.random' has no attribute {name!r}")
    return _sampler(name) if callable(value) and not isinstance(value, type) else value
