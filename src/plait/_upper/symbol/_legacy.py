"""Operators that graphs name and `nd` does not have."""

from collections.abc import Callable
from typing import Any

from plait import ndarray as nd
from plait.engine._errors import ArgumentError
from plait.ndarray import NDArray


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
    "SVMOutput": lambda data, **_: nd.identity(data),
    "LogisticRegressionOutput": lambda data, **_: nd.sigmoid(data),
}
"""The results of the loss layers, which need their label only for the gradient."""
