"""The forms of operators that only graphs have: with a scalar, or with no label."""

from collections.abc import Callable
from typing import Any

from plait import ndarray as nd
from plait.ndarray import NDArray


def with_scalar(function: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
    """`_plus_scalar` and its kin."""

    def apply(data: NDArray, scalar: float = 1, is_int: bool = False) -> Any:
        return function(scalar, data) if reflected else function(data, scalar)

    return apply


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
