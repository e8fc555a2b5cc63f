"""The operators of `nd` that are a few calls of others, and so take no `out`."""

from typing import Any

from plait.arrays._array import NDArray
from plait.autograd._function import Function
from plait.autograd._graph import F
from plait.engine._errors import ArgumentError
from plait.ops.core.attributes import integer


def amp_cast(data: NDArray, dtype: Any, *, name: Any = None) -> Any:
    """Converts floats, and leaves integers alone."""
    return F.cast(data, dtype) if data._dtype.kind == "f" else F.copy(data)


def amp_multicast(
    *data: NDArray, num_outputs: int, cast_narrow: bool = False, name: Any = None
) -> Any:
    """Converts floats to the widest of their dtypes, or the narrowest."""
    if integer("num_outputs", num_outputs, 1) != len(data):
        raise ArgumentError(f"amp_multicast: num_outputs is {num_outputs}, for {len(data)} arrays")
    floats = [each._dtype for each in data if each._dtype.kind == "f"]
    choose = min if cast_narrow else max
    dtype = choose(floats, default=None)
    results = [amp_cast(each, dtype) for each in data]
    return results if len(results) > 1 else results[0]


def Crop(
    *data: NDArray,
    offset: tuple[int, int] = (0, 0),
    h_w: tuple[int, int] = (0, 0),
    center_crop: bool = False,
    num_args: int | None = None,
    name: Any = None,
) -> Any:
    """Crops images to `h_w`, or to the height and width of a second array."""
    have, want = data[0].shape[2:], data[1].shape[2:] if len(data) > 1 else h_w
    top, left = [(a - b) // 2 for a, b in zip(have, want, strict=True)] if center_crop else offset
    bottom, right = top + want[0], left + want[1]
    if not (0 <= top < bottom <= have[0] and 0 <= left < right <= have[1]):
        raise ArgumentError(f"Crop: {want} at offset {top, left} does not fit in {have}")
    return F.slice(data[0], (None, None, top, left), (None, None, bottom, right))


def LRN(
    data: NDArray,
    alpha: float = 1e-4,
    beta: float = 0.75,
    knorm: float = 2,
    nsize: Any = None,
    *,
    name: Any = None,
) -> Any:
    """Divides by a power of the mean square of the `nsize` nearest channels."""
    if integer("nsize", nsize, 1) % 2 == 0 or data.ndim != 4:
        raise ArgumentError(f"LRN: it takes images and an odd nsize, not {data.shape} and {nsize}")
    squares = F.reshape(F.square(data), (0, 1, data.shape[1], -1))
    means = F.Pooling(squares, (nsize, 1), "avg", pad=(nsize // 2, 0))
    return data * (knorm + alpha * F.reshape_like(means, data)) ** -beta


def GroupNorm(
    data: NDArray,
    gamma: NDArray,
    beta: NDArray,
    num_groups: int = 1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
    *,
    name: Any = None,
) -> Any:
    """Normalises each group of channels. `gamma` and `beta` have an element for each group."""
    if output_mean_var:
        raise ArgumentError("GroupNorm: output_mean_var is not supported. Use moments")
    if data.ndim < 3 or data.shape[1] % integer("num_groups", num_groups, 1):
        raise ArgumentError(f"GroupNorm: shape {data.shape} does not make {num_groups} groups")
    groups = F.reshape(data, (0, num_groups, -1))
    return F.reshape_like(F.InstanceNorm(groups, gamma, beta, eps), data)


class _Regression(Function):
    """A loss layer that gives `predict(data)`. Its gradient is `slope` of that less the label."""

    def __init__(self, predict: Any, slope: Any, scale: float) -> None:
        self.predict, self.slope, self.scale = predict, slope, scale

    def forward(self, *inputs: NDArray) -> Any:
        data, label = inputs
        if (label.size, label.shape[:1]) != (data.size, data.shape[:1]):
            raise ArgumentError(f"the data have shape {data.shape}, and the label {label.shape}")
        result = self.predict(data)
        self.save_for_backward(result, label)
        return result

    def backward(self, *output_grads: NDArray) -> Any:
        result, label = self.saved_tensors
        slope = self.slope(result - F.reshape_like(label, result))
        return slope * (self.scale * len(result) / result.size), None


def LinearRegressionOutput(
    data: NDArray, label: NDArray, grad_scale: float = 1, *, name: Any = None
) -> Any:
    """`data`, with the gradient of half the squared error, whatever the head gradient."""
    return _Regression(F.copy, F.copy, grad_scale)(data, label)


def LogisticRegressionOutput(
    data: NDArray, label: NDArray, grad_scale: float = 1, *, name: Any = None
) -> Any:
    """The sigmoid of `data`, with the gradient of the cross-entropy, whatever the head gradient."""
    return _Regression(F.sigmoid, F.copy, grad_scale)(data, label)


def MAERegressionOutput(
    data: NDArray, label: NDArray, grad_scale: float = 1, *, name: Any = None
) -> Any:
    """`data`, with the gradient of the absolute error, whatever the head gradient."""
    return _Regression(F.copy, F.sign, grad_scale)(data, label)


def multi_sum_sq(*data: NDArray, num_arrays: int | None = None, name: Any = None) -> Any:
    """The sum of the squares of each array, as one vector of float32."""
    if not data or num_arrays not in (None, len(data)):
        raise ArgumentError(f"multi_sum_sq: num_arrays is {num_arrays}, but there are {len(data)}")
    return F.concat(*(F.sum(F.square(each.astype("float32", copy=False))) for each in data), dim=0)
