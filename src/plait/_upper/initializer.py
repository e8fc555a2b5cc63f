"""`mx.init`: the first values of parameters."""

import logging
import math
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from plait import ndarray as nd
from plait._upper._host import as_nd, as_numpy, dumps
from plait._upper._registry import Registry
from plait.engine._errors import ArgumentError
from plait.ops.core.attributes import choice

__all__ = [
    "Bilinear",
    "Constant",
    "InitDesc",
    "Initializer",
    "LSTMBias",
    "Load",
    "MSRAPrelu",
    "Mixed",
    "Normal",
    "One",
    "Orthogonal",
    "Uniform",
    "Xavier",
    "Zero",
    "alias",
    "create",
    "register",
]

# The method of `Initializer` for each ending of a name. Subclasses override them.
_METHODS = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "min": "_init_zero",
    "max": "_init_one",
    "moving_mean": "_init_zero",
    "moving_var": "_init_one",
    "moving_inv_var": "_init_zero",
    "moving_avg": "_init_zero",
}


class InitDesc(str):
    """A parameter's name, with its attributes. `attrs["__init__"]` is its own initializer."""

    attrs: dict[str, Any]
    global_init: Any

    def __new__(
        cls, name: str, attrs: dict[str, Any] | None = None, global_init: Any = None
    ) -> Self:
        self = super().__new__(cls, name)
        self.attrs, self.global_init = attrs or {}, global_init
        return self


class Initializer:
    """Fills an array according to the ending of its name. Subclasses define `_init_weight`."""

    _verbose = False
    _print_func: Callable[[Any], object] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def set_verbosity(
        self, verbose: bool = False, print_func: Callable[[Any], object] | None = None
    ) -> Self:
        """Logs `print_func` of each array that is filled: by default its root mean square."""
        self._verbose, self._print_func = verbose, print_func
        return self

    def dumps(self) -> str:
        """JSON that `create` turns into an equal initializer."""
        return dumps(self, self._kwargs)

    def __call__(self, desc: str, arr: Any) -> None:
        if isinstance(desc, InitDesc) and desc.global_init is None:
            desc.global_init = self
        if own := getattr(desc, "attrs", {}).get("__init__"):
            create(own)._init_weight(desc, arr)
        elif not isinstance(desc, InitDesc) and desc.startswith("upsampling"):
            Bilinear()._init_weight(desc, arr)
        else:
            methods = (method for end, method in _METHODS.items() if desc.endswith(end))
            getattr(self, next(methods, "_init_default"))(desc, arr)
        if self._verbose:
            describe = self._print_func or (lambda x: np.sqrt(np.mean(as_numpy(x) ** 2)))
            logging.info("Initialized %s: %s", desc, describe(arr))

    def _init_weight(self, name: str, arr: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight")

    def _init_zero(self, name: str, arr: Any) -> None:
        _fill(arr, 0)

    def _init_one(self, name: str, arr: Any) -> None:
        _fill(arr, 1)

    _init_bias = _init_beta = _init_zero
    _init_gamma = _init_one

    def _init_default(self, name: str, arr: Any) -> None:
        raise ArgumentError(
            f"cannot tell how to initialize {name!r}, which does not end in weight, bias, gamma or "
            "beta. Give it an initializer of its own, with init="
        )


_registry = Registry(Initializer, "initializer")
register, alias, create = _registry.register, _registry.alias, _registry.create


def _fill(arr: Any, values: Any) -> None:
    as_nd(arr)[...] = values


def _draw(arr: Any, sampler: Callable[..., Any], *parameters: float) -> None:
    arr = as_nd(arr)
    dtype = arr.dtype if np.dtype(arr.dtype).kind == "f" else "float32"
    _fill(arr, sampler(*parameters, shape=arr.shape, dtype=dtype, ctx=arr.context))


@alias("zero", "zeros")
class Zero(Initializer):
    """Weights of 0."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_zero


@alias("one", "ones")
class One(Initializer):
    """Weights of 1."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_one


@register
class Constant(Initializer):
    """A number, or an array that is broadcast to the weight's shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: Any) -> None:
        _fill(arr, self.value if np.isscalar(self.value) else as_numpy(self.value))


@register
class Uniform(Initializer):
    """Uniform weights between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: Any) -> None:
        _draw(arr, nd.random.uniform, -self.scale, self.scale)


@register
class Normal(Initializer):
    """Normal weights with the standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: Any) -> None:
        _draw(arr, nd.random.normal, 0, self.sigma)


@register
class Orthogonal(Initializer):
    """`scale` times a matrix with orthonormal rows or columns. Later axes count as one."""

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale = scale
        self.rand_type = choice("rand_type", rand_type, ("uniform", "normal"))

    def _init_weight(self, name: str, arr: Any) -> None:
        shape = arr.shape[0], math.prod(arr.shape[1:])
        is_uniform = self.rand_type == "uniform"
        draws = nd.random.uniform(-1, 1, shape) if is_uniform else nd.random.normal(0, 1, shape)
        u, _, v = np.linalg.svd(draws.asnumpy(), full_matrices=False)
        _fill(arr, self.scale * (u if u.shape == shape else v).reshape(arr.shape))


@register
class Xavier(Initializer):
    """Weights on the scale of `sqrt(magnitude / fan)`, where `factor_type` selects the fan."""

    def __init__(
        self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3
    ) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type = choice("rnd_type", rnd_type, ("uniform", "gaussian"))
        self.factor_type = choice("factor_type", factor_type, ("avg", "in", "out"))
        self.magnitude = float(magnitude)

    def _init_weight(self, name: str, arr: Any) -> None:
        if arr.ndim < 2:
            raise ArgumentError(f"Xavier needs two axes or more, and {name} has shape {arr.shape}")
        outputs, inputs, *window = arr.shape
        fan = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}[self.factor_type]
        scale = math.sqrt(self.magnitude / (fan * math.prod(window)))
        if self.rnd_type == "uniform":
            _draw(arr, nd.random.uniform, -scale, scale)
        else:
            _draw(arr, nd.random.normal, 0, scale)


@register
class MSRAPrelu(Xavier):
    """He's initialization, for rectifiers whose negative side has this `slope`."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Bilinear(Initializer):
    """The kernel with which a deconvolution interpolates linearly."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, name: str, arr: Any) -> None:
        if arr.ndim != 4:
            raise ArgumentError(f"Bilinear needs four axes, and {name} has shape {arr.shape}")
        factor = math.ceil(arr.shape[3] / 2)
        centre = factor - (1 + factor % 2) / 2
        rows, columns = (1 - abs(np.arange(size) - centre) / factor for size in arr.shape[2:])
        _fill(arr, np.outer(rows, columns))


@register
class LSTMBias(Initializer):
    """Zeros, but `forget_bias` for the second of an LSTM's four gates."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: Any) -> None:
        _fill(arr, 0)
        hidden = arr.shape[0] // 4
        as_nd(arr)[hidden : 2 * hidden] = self.forget_bias


class _ByName(Initializer):
    """Chooses by the whole name, and not by its ending."""

    def _init_weight(self, name: str, arr: Any) -> None:
        self(name, arr)


class Load(_ByName):
    """Values from a dict or a `.params` file. `default_init` fills the arrays that it lacks."""

    def __init__(self, param: Any, default_init: Any = None, verbose: bool = False) -> None:
        arrays: Any = nd.load(param) if isinstance(param, str | os.PathLike) else param
        self.param = {re.sub("^(arg|aux):", "", name): value for name, value in arrays.items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: Any) -> None:
        if name in self.param:
            if (shape := self.param[name].shape) != arr.shape:
                raise ArgumentError(f"{name} has shape {arr.shape}, but was saved with {shape}")
            _fill(arr, as_nd(self.param[name]))
        elif self.default_init is None:
            raise ArgumentError(f"{name} was not saved, and there is no default_init")
        else:
            self.default_init(_without(self, name), arr)
        if self.verbose:
            logging.info("Initialized %s %s", name, "as saved" if name in self.param else "anew")


class Mixed(_ByName):
    """Uses the initializer of the first regular expression that matches the name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Any]) -> None:
        if len(patterns) != len(initializers):
            raise ArgumentError(f"{len(patterns)} patterns have {len(initializers)} initializers")
        self.map = list(zip(map(re.compile, patterns), initializers, strict=True))

    def __call__(self, name: str, arr: Any) -> None:
        for pattern, initializer in self.map:
            if pattern.match(name):
                initializer(_without(self, name), arr)
                return
        raise ArgumentError(f"no pattern matches {name!r}. End the patterns with '.*'")


def _without(initializer: Initializer, name: str) -> str:
    """The name, without an attribute that would lead back to `initializer`."""
    is_own = getattr(name, "attrs", {}).get("__init__") is initializer
    return InitDesc(name) if is_own else name
