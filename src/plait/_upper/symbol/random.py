"""The operators of `nd.random`, for symbols. A distribution's parameters may be symbols too."""

from typing import Any

from plait import _mxnet
from plait._upper.symbol import _functions
from plait._upper.symbol._symbol import Symbol, call


def _draw(name: str, parameters: dict[str, Any], **kwargs: Any) -> Symbol:
    if any(isinstance(each, Symbol) for each in parameters.values()):
        return call(f"_sample_{name}", f"_sample_{name}", [*parameters.values()], kwargs)
    return call(f"_random_{name}", f"_random_{name}", [], parameters | kwargs)


def uniform(low: Any = 0, high: Any = 1, shape: Any = None, dtype: Any = None, **kw: Any) -> Symbol:
    return _draw("uniform", {"low": low, "high": high}, shape=shape, dtype=dtype, **kw)


def normal(loc: Any = 0, scale: Any = 1, shape: Any = None, dtype: Any = None, **kw: Any) -> Symbol:
    return _draw("normal", {"loc": loc, "scale": scale}, shape=shape, dtype=dtype, **kw)


def gamma(alpha: Any = 1, beta: Any = 1, shape: Any = None, dtype: Any = None, **kw: Any) -> Symbol:
    return _draw("gamma", {"alpha": alpha, "beta": beta}, shape=shape, dtype=dtype, **kw)


def exponential(scale: Any = 1, shape: Any = None, dtype: Any = None, **kw: Any) -> Symbol:
    return _draw("exponential", {"lam": 1 / scale}, shape=shape, dtype=dtype, **kw)


def poisson(lam: Any = 1, shape: Any = None, dtype: Any = None, **kw: Any) -> Symbol:
    return _draw("poisson", {"lam": lam}, shape=shape, dtype=dtype, **kw)


def randint(low: int, high: int, shape: Any = None, dtype: Any = None, **kw: Any) -> Symbol:
    return _draw("randint", {"low": low, "high": high}, shape=shape, dtype=dtype, **kw)


def randn(*shape: int, **kw: Any) -> Symbol:
    return normal(shape=shape or None, **kw)


multinomial = _functions.function_for("_sample_multinomial", "_sample_multinomial")
shuffle = _functions.function_for("_shuffle", "_shuffle")

_FUNCTIONS = _functions.functions_of("random")
globals().update({name: each for name, each in _FUNCTIONS.items() if name not in globals()})

__all__ = sorted(_FUNCTIONS)

__getattr__ = _mxnet.module_getattr(__name__)
