"""Converts decoded images into the input of a network."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.axes import inverse_order
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import NUMERIC, convert, float32, float_compute_dtype
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Spec
from plait.ops.core.steps import Steps

WHITE = 255


def _check_image(data: Spec, axes: str) -> None:
    attributes.check_dtype("data", data.dtype, NUMERIC)
    if data.ndim not in (3, 4):
        raise ArgumentError(f"data must be ({axes}) or a batch of those, not {data.shape}")


def _images() -> Iterator[Data]:
    yield from (Data((3, 2, 5), dtype) for dtype in NUMERIC)
    yield from (Data(shape) for shape in [(2, 3, 2, 3), (0, 3, 2, 2)])


@declare(lambda: map(call, _images()), spellings="image.to_tensor")
def to_tensor(data: Spec) -> Plan:
    """(height, width, channels) from 0 to 255, as float32 (channels, height, width) from 0 to 1.

    A batch axis may come first.
    """
    _check_image(data, "height, width, channels")
    axes = (2, 0, 1) if data.ndim == 3 else (0, 3, 1, 2)

    def reference(xp: ModuleType, data: Any) -> Any:
        return data.transpose(axes).astype(float32) / WHITE

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        steps.copy(data.transpose(*axes), out)
        steps.elementwise("divide", (out, steps.constant(WHITE, float32)), out)

    outputs = [Output(data.transpose(*axes).shape, float32)]
    gradients = [Gradient(data, lambda F, head: F.transpose(head, inverse_order(axes)) / WHITE)]
    return Plan([data], outputs, reference, kernel, gradients=gradients)


def _per_channel(name: str, value: Any, channels: int) -> tuple[float, ...]:
    items = attributes.items(value)
    if len(items) not in (1, channels):
        raise ArgumentError(
            f"{name} needs 1 number or {channels}, one for each channel, not {len(items)}"
        )
    return tuple(float(attributes.real(name, item)) for item in items)


def _normalize_samples() -> Iterator[Call]:
    yield from (call(data, (0.5, 1, -2), (2, 0.3, 4)) for data in _images())
    yield call(Data((3, 2, 2)), 0.5, (1, 2, 3))
    yield call(Data((1, 2, 2)))


@declare(_normalize_samples, spellings="image.normalize")
def normalize(data: Spec, mean: Any = 0, std: Any = 1) -> Plan:
    """`(data - mean) / std` for (channels, height, width), or a batch of those.

    Each of `mean` and `std` is a number, or a tuple with one for each channel.
    """
    _check_image(data, "channels, height, width")
    axis, dtype = data.ndim - 3, data.dtype
    means = _per_channel("mean", mean, data.shape[axis])
    deviations = _per_channel("std", std, data.shape[axis])
    wide = float_compute_dtype(dtype)

    def reference(xp: ModuleType, data: Any) -> Any:
        def column(numbers: tuple[float, ...]) -> Any:
            return xp.stack([xp.full((1, 1), number, wide) for number in numbers])

        return convert(xp, (data.astype(wide) - column(means)) / column(deviations), dtype)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        def column(numbers: tuple[float, ...]) -> Spec:
            result = steps.scratch((len(numbers), 1, 1), wide)
            for channel, number in enumerate(numbers):
                steps.copy(steps.constant(number, wide), result.row(channel))
            return result

        source = data if dtype == wide else steps.copy_of(data, wide)
        result = out if dtype == wide else source
        steps.elementwise("subtract", (source, column(means)), result)
        steps.elementwise("divide", (result, column(deviations)), result)
        if result is not out:
            steps.copy(result, out)

    gradients = [Gradient(data, lambda F, head: F.normalize(head, 0, deviations))]
    return Plan([data], [Output(data.shape, dtype)], reference, kernel, gradients=gradients)
