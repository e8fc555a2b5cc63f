"""Operators that graphs name and `nd` does not have."""

from collections.abc import Callable
from typing import Any

from plait import autograd
from plait import ndarray as nd
from plait.engine._errors import ArgumentError
from plait.ndarray import NDArray
from plait.ops.core.attributes import integer


def with_scalar(function: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
    """`_plus_scalar` and its kin."""

    def apply(data: NDArray, scalar: float = 1, is_int: bool = False) -> Any:
        return function(scalar, data) if reflected else function(data, scalar)

    return apply


def amp_cast(data: NDArray, dtype: str) -> NDArray:
    """Converts floats, and leaves integers alone."""
    return nd.cast(data, dtype) if data._dtype.kind == "f" else data


def amp_multicast(*data: NDArray, num_outputs: int, cast_narrow: bool = False) -> list[NDArray]:
    """Converts floats to the widest of their dtypes, or the narrowest."""
    floats = [each._dtype for each in data if each._dtype.kind == "f"]
    choose = min if cast_narrow else max
    return [amp_cast(each, choose(floats).name) for each in data] if floats else list(data)


def Crop(
    *data: NDArray,
    offset: tuple[int, int] = (0, 0),
    h_w: tuple[int, int] = (0, 0),
    center_crop: bool = False,
    num_args: int | None = None,
) -> NDArray:
    """Crops images to `h_w`, or to the height and width of a second array."""
    have, want = data[0].shape[2:], data[1].shape[2:] if len(data) > 1 else h_w
    top, left = [(a - b) // 2 for a, b in zip(have, want, strict=True)] if center_crop else offset
    bottom, right = top + want[0], left + want[1]
    if not (0 <= top < bottom <= have[0] and 0 <= left < right <= have[1]):
        raise ArgumentError(f"Crop: {want} at offset {top, left} does not fit in {have}")
    return nd.slice(data[0], (None, None, top, left), (None, None, bottom, right))


def LRN(
    data: NDArray, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2, nsize: Any = None
) -> NDArray:
    """Divides by a power of the mean square of the `nsize` nearest channels."""
    if integer("nsize", nsize, 1) % 2 == 0 or data.ndim != 4:
        raise ArgumentError(f"LRN: it takes images and an odd nsize, not {data.shape} and {nsize}")
    squares = nd.reshape(nd.square(data), (0, 1, data.shape[1], -1))
    means = nd.Pooling(squares, (nsize, 1), "avg", pad=(nsize // 2, 0))
    return data * (knorm + alpha * nd.reshape_like(means, data)) ** -beta


def GroupNorm(
    data: NDArray,
    gamma: NDArray,
    beta: NDArray,
    num_groups: int = 1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> NDArray:
    """Normalises each group of channels. `gamma` and `beta` have an element for each group."""
    if output_mean_var:
        raise ArgumentError("GroupNorm: output_mean_var is not supported. Use moments")
    if data.ndim < 3 or data.shape[1] % integer("num_groups", num_groups, 1):
        raise ArgumentError(f"GroupNorm: shape {data.shape} does not make {num_groups} groups")
    groups = nd.reshape(data, (0, num_groups, -1))
    return nd.reshape_like(nd.InstanceNorm(groups, gamma, beta, eps), data)


class _Regression(autograd.Function):
    def __init__(self, predict: Any, slope: Any, scale: float) -> None:
        self.predict, self.slope, self.scale = predict, slope, scale

    def forward(self, *inputs: NDArray) -> Any:
        result = self.predict(inputs[0])
        self.save_for_backward(result, inputs[1])
        return result

    def backward(self, *output_grads: NDArray) -> Any:
        result, label = self.saved_tensors
        slope = self.slope(result - nd.reshape_like(label, result))
        return slope * (self.scale * len(result) / result.size), None


def regression(predict: Callable[..., Any], slope: Callable[..., Any]) -> Callable[..., Any]:
    """A loss layer that gives `predict(data)`. Its gradient is `slope` of that less the label."""

    def layer(data: NDArray, label: NDArray, grad_scale: float = 1) -> Any:
        """A prediction, whose gradient is that of its loss, whatever the head gradient is."""
        if (label.size, label.shape[:1]) != (data.size, data.shape[:1]):
            raise ArgumentError(f"the data have shape {data.shape}, and the label {label.shape}")
        return _Regression(predict, slope, grad_scale)(data, label)

    return layer


def _softmax_output(
    data: NDArray, multi_output: bool = False, preserve_shape: bool = False, **for_gradient: Any
) -> NDArray:
    if multi_output or preserve_shape:
        return nd.softmax(data, axis=1 if multi_output else -1)
    return nd.reshape_like(nd.softmax(nd.flatten(data)), data)


WITHOUT_LABEL: dict[str, Callable[..., NDArray]] = {
    "SoftmaxOutput": _softmax_output,
    "LinearRegressionOutput": lambda data, **_: nd.identity(data),
    "MAERegressionOutput": lambda data, **_: nd.identity(data),
    "LogisticRegressionOutput": lambda data, **_: nd.sigmoid(data),
}
"""The results of the loss layers, which need their label only for the gradient."""
