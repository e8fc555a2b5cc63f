"""Sequences of layers, dense layers, embeddings and normalisation.

A number of input units or channels that is left at 0 is taken from the first input.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper.gluon.block import Block, HybridBlock
from plait._upper.gluon.nn.activations import Activation
from plait._upper.gluon.parameter import Parameter, ParameterDict
from plait.engine._errors import ArgumentError

__all__ = [
    "BatchNorm",
    "BatchNormReLU",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "HybridLambda",
    "HybridSequential",
    "InstanceNorm",
    "Lambda",
    "LayerNorm",
    "Sequential",
]


class _Sequence(Block):
    _is_sequence = True

    def add(self, *blocks: Block) -> None:
        """Append the blocks."""
        for block in blocks:
            self.register_child(block)

    def _chain(self, x: Any, *args: Any) -> Any:
        """A block that returns a list passes it on as the next one's arguments."""
        for block in self._children.values():
            result = block(x, *args)
            x, *rest = result if isinstance(result, list | tuple) else [result]
            args = tuple(rest)
        return (x, *args) if args else x

    def _empty(self) -> "_Sequence":
        return type(self)(prefix=self._prefix)

    def __getitem__(self, key: int | slice) -> Any:
        found = list(self._children.values())[key]
        if not isinstance(key, slice):
            return found
        part = self._empty()
        part.add(*found)
        return part

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._children.values()))

    def __len__(self) -> int:
        return len(self._children)


class Sequential(_Sequence):
    """Blocks that run one after another."""

    def forward(self, x: Any, *args: Any) -> Any:
        return self._chain(x, *args)


class HybridSequential(_Sequence, HybridBlock):
    """Hybrid blocks that run one after another."""

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        return self._chain(x, *args)


class Dense(HybridBlock):
    """`activation(x @ weight.T + bias)`. Without `flatten`, it applies to the last axis only."""

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        options = {"dtype": dtype, "allow_deferred_init": True}
        get = self.params.get
        self.weight = get("weight", shape=(units, in_units), init=weight_initializer, **options)
        self.bias = get("bias", shape=units, init=bias_initializer, **options) if use_bias else None
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None

    def _settings(self) -> str:
        return f"{self.weight.shape[1] or None} -> {self._units}, {self.act or 'linear'}"

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        options = {"no_bias": bias is None, "num_hidden": self._units, "flatten": self._flatten}
        y = F.FullyConnected(x, weight, bias, name="fwd", **options)
        return y if self.act is None else self.act(y)


class Dropout(HybridBlock):
    """In training, sets a share `rate` of the elements to 0. One draw is shared along `axes`."""

    def __init__(self, rate: float, axes: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = rate, axes

    def _settings(self) -> str:
        return f"p = {self._rate}, axes={self._axes}"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        if self._rate == 0:
            return F.identity(x)
        return F.Dropout(x, p=self._rate, axes=self._axes, name="fwd")


class Embedding(HybridBlock):
    """A learned vector for each index. The gradient is dense, also with `sparse_grad`."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim}
        self.weight = self.params.get(
            "weight",
            shape=(input_dim, output_dim),
            init=weight_initializer,
            dtype=dtype,
            allow_deferred_init=True,
        )

    def _settings(self) -> str:
        return "{} -> {}, {}".format(*self.weight.shape, np.dtype(self.weight.dtype))

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        dtype = np.dtype(self.weight.dtype).name
        return F.Embedding(x, weight, dtype=dtype, name="fwd", **self._kwargs)


class Flatten(HybridBlock):
    """Joins all axes but the first."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Flatten(x)


class _Normalisation(HybridBlock):
    """`gamma` is learned if `scale` is set, and `beta` if `center` is."""

    _kwargs: dict[str, Any]

    def _vector(self, name: str, size: int, init: Any, learned: bool, **kwargs: Any) -> Parameter:
        request = "write" if learned else "null"
        return self.params.get(
            name, grad_req=request, shape=(size,), init=init, allow_deferred_init=True, **kwargs
        )

    def _settings(self) -> str:
        settings = self._kwargs | {"in_channels": self._reg_params["gamma"].shape[0] or None}
        return ", ".join(f"{name}={value}" for name, value in settings.items())


class BatchNorm(_Normalisation):
    """Normalises each channel: by the batch's statistics in training, and else by running ones."""

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {
            "axis": axis,
            "eps": epsilon,
            "momentum": momentum,
            "fix_gamma": not scale,
            "use_global_stats": use_global_stats,
        }
        if in_channels:
            self.in_channels = in_channels

        def vector(name: str, init: Any, learned: bool) -> Parameter:
            return self._vector(name, in_channels, init, learned, differentiable=learned)

        self.gamma = vector("gamma", gamma_initializer, scale)
        self.beta = vector("beta", beta_initializer, center)
        self.running_mean = vector("running_mean", running_mean_initializer, False)
        self.running_var = vector("running_var", running_variance_initializer, False)

    def cast(self, dtype: Any) -> None:
        """As for any block, except that float16 leaves the parameters in float32."""
        super().cast("float32" if np.dtype(dtype) == np.float16 else dtype)

    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        return F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class BatchNormReLU(BatchNorm):
    """`BatchNorm`, and then "relu"."""

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return F.Activation(super().hybrid_forward(F, x, *args, **kwargs), act_type="relu")


class InstanceNorm(_Normalisation):
    """Normalises each channel of each sample."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._axis, self._epsilon = axis, epsilon
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        def swapped(x: Any) -> Any:
            return x if self._axis == 1 else F.swapaxes(x, dim1=1, dim2=self._axis)

        return swapped(F.InstanceNorm(swapped(x), gamma, beta, eps=self._epsilon, name="fwd"))


class LayerNorm(_Normalisation):
    """Normalises along one axis."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._axis, self._epsilon = axis, epsilon
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(data, gamma=gamma, beta=beta, axis=self._axis, eps=self._epsilon)


class GroupNorm(_Normalisation):
    """Normalises each group of channels of each sample, with a `gamma` and a `beta` per group."""

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._kwargs = {"eps": epsilon, "num_groups": num_groups}
        self.gamma = self._vector("gamma", num_groups, gamma_initializer, scale)
        self.beta = self._vector("beta", num_groups, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        groups = F.reshape(data, shape=(0, -4, self._kwargs["num_groups"], -1, -2))
        return F.reshape_like(F.InstanceNorm(groups, gamma, beta, eps=self._kwargs["eps"]), data)


class Lambda(Block):
    """A function of arrays as a block, or the operator of `nd` that has the name `function`."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._function, self._func_name = function, _name_of(function)

    def _settings(self) -> str:
        return self._func_name

    def forward(self, *args: Any) -> Any:
        function = self._function
        return (getattr(nd, function) if isinstance(function, str) else function)(*args)


class HybridLambda(HybridBlock):
    """`function(F, x, ...)` as a hybrid block, or the operator that has the name `function`."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._function, self._func_name = function, _name_of(function)

    def _settings(self) -> str:
        return self._func_name

    def _is_built_in(self) -> bool:
        return isinstance(self._function, str)

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        if isinstance(self._function, str):
            return getattr(F, self._function)(x, *args)
        return self._function(F, x, *args)


def _name_of(function: str | Callable[..., Any]) -> str:
    if not callable(getattr(nd, function, None) if isinstance(function, str) else function):
        raise ArgumentError(f"{function!r} is neither a function nor the name of an operator")
    return str(getattr(function, "__name__", function))
