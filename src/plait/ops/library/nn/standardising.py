"""The internal operators that BatchNorm, LayerNorm and InstanceNorm are made of.

Each sees its data as (outer, channels, inner), around the axis `channel`, and `axes` are among
those three. The arrays are all float32 or all float64.
"""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from plait import _core
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import DType, float32, float64
from plait.ops.core.gradients import (
    Gradient,
    Result,
    joint_gradients,
    not_differentiable,
)
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec, collapse_axes, merge_around_axis
from plait.ops.core.steps import Steps

# The layers that use these operators have their gradients tested.
INTERNAL: dict[str, Any] = {"spellings": "", "true_gradient": False, "cancels": True}


def _cases() -> Iterator[tuple[Data, Data, Shape]]:
    """The data, a vector and the axes."""
    shapes: list[tuple[Shape, DType]] = [((6, 7, 37), float32), ((9, 35, 1), float32)]
    for shape, dtype in (*shapes, ((6, 7, 5), float64), ((0, 2, 3), float32)):
        for axes in [(0, 2), (1,), *[(2,)] * (shape[2] > 1)]:
            yield Data(shape, dtype, tame=True), Data(shape[1:2], dtype, tame=True), axes


def _normalise_samples() -> Iterator[Call]:
    return (call(data, vector, vector, 1, axes, 1e-3) for data, vector, axes in _cases())


@declare(_normalise_samples, epsilons=64, **INTERNAL)
def normalise(data: Spec, gamma: Spec, beta: Spec, channel: int, axes: Shape, eps: float) -> Plan:
    """`Steps.normalise`. The statistics have no gradient, and are 0 if the data is empty."""
    shape, merged, dtype = data.shape, merge_around_axis(data.shape, channel), data.dtype
    count, collapsed = math.prod(merged[axis] for axis in axes), collapse_axes(merged, axes)

    def reference(xp: ModuleType, data: Any, gamma: Any, beta: Any) -> tuple[Any, Any]:
        if data.size == 0:
            return data, xp.zeros((4, *collapsed), dtype)
        data = data.astype(float64).reshape(merged)
        first = data[tuple(map(slice, collapsed))]
        estimate = (first + (data - first).mean(axes, keepdims=True)).astype(dtype)
        correction = (data - estimate).mean(axes, keepdims=True)
        centred = data - estimate - correction
        variance = xp.square(centred).mean(axes, keepdims=True)
        inverse = 1 / xp.sqrt(variance + eps)
        result = centred * inverse * gamma[:, None] + beta[:, None]
        statistics = xp.stack([estimate, correction, inverse, variance])
        return result.astype(dtype).reshape(shape), statistics.astype(dtype)

    def kernel(steps: Steps, *specs: Spec) -> None:
        data, gamma, beta, out, statistics = map(steps.contiguous, specs)
        if data.size == 0:
            steps.clear(statistics)
            return
        data, out = data.reshape(*merged), out.reshape(*merged)
        steps.normalise(data, axes, eps, gamma, beta, out, statistics)

    def gradients(F: Any, heads: Any, data: Any, gamma: Any, statistics: Any) -> Any:
        if not _core.is_recording():
            return F.normalise_backward(heads[0], data, gamma, statistics, channel, axes)
        # These calls can be differentiated in turn.
        head, (centred, _) = F.view(heads[0], merged), F.centre(F.view(data, merged), axes)
        inverse, _ = F.inverse_norm(centred, axes, count, eps)
        standard, scaled = centred * inverse, head * F.view(gamma, (merged[1], 1))
        slope = F.sum(scaled * standard, axes, True) / count
        of_data = (F.centre(scaled, axes)[0] - standard * slope) * inverse
        return of_data, F.sum(head * standard, (0, 2)), F.sum(head, (0, 2))

    inputs, outputs = [data, gamma, beta], [Output(shape, dtype), Output((4, *collapsed), dtype)]
    joint = joint_gradients(inputs, gradients, data, gamma, Result(1))
    return Plan(inputs, outputs, reference, kernel, gradients=joint)


def _backward_samples() -> Iterator[Call]:
    for data, vector, axes in _cases():
        statistics = data._replace(shape=(4, *collapse_axes(data.shape, axes)))
        yield call(data, data, vector, statistics, 1, axes)


@declare(_backward_samples, epsilons=64, **INTERNAL)
def normalise_backward(
    head: Spec, data: Spec, gamma: Spec, statistics: Spec, channel: int, axes: Shape
) -> Plan:
    """The gradients of `normalise`, for the data, gamma and beta."""
    shape, merged, dtype = data.shape, merge_around_axis(data.shape, channel), data.dtype
    count = math.prod(merged[axis] for axis in axes)
    assert statistics.shape == (4, *collapse_axes(merged, axes))

    def reference(xp: ModuleType, head: Any, data: Any, gamma: Any, statistics: Any) -> Any:
        head, data = (each.astype(float64).reshape(merged) for each in (head, data))
        estimate, correction, inverse, _ = statistics
        standard, scaled = (data - estimate - correction) * inverse, head * gamma[:, None]
        mean, slope = (x.sum(axes, keepdims=True) / count for x in (scaled, scaled * standard))
        of_data = ((scaled - mean - standard * slope) * inverse).reshape(shape)
        found = of_data, (head * standard).sum((0, 2)), head.sum((0, 2))
        return tuple(each.astype(dtype) for each in found)

    def kernel(steps: Steps, *specs: Spec) -> None:
        head, data, gamma, statistics, out, of_gamma, of_beta = map(steps.contiguous, specs)
        if data.size == 0:
            steps.clear(of_gamma)
            steps.clear(of_beta)
            return
        head, data, out = (each.reshape(*merged) for each in (head, data, out))
        steps.normalise_backward(head, data, axes, gamma, statistics, out, of_gamma, of_beta)

    inputs = [head, data, gamma, statistics]
    outputs = [Output(shape, dtype), *[Output(gamma.shape, dtype)] * 2]
    return Plan(inputs, outputs, reference, kernel, gradients=not_differentiable(*inputs))


def _rescale_samples() -> Iterator[Call]:
    return (call(data, *[vector] * 3, 1) for data, vector, axes in _cases() if axes == (1,))


@declare(_rescale_samples, spellings="")
def rescale(data: Spec, mean: Spec, scale: Spec, shift: Spec, channel: int) -> Plan:
    """`(data - mean) * scale + shift`, for three vectors along the axis `channel`."""
    merged = merge_around_axis(data.shape, channel)
    column = (merged[1], *[1] * (data.ndim - 1 - channel))

    def reference(xp: ModuleType, data: Any, *vectors: Any) -> Any:
        mean, scale, shift = (each.reshape(column) for each in vectors)
        return (data - mean) * scale + shift

    def kernel(steps: Steps, *specs: Spec) -> None:
        data, mean, scale, shift, out = map(steps.contiguous, specs)
        if data.size:
            steps.rescale(data.reshape(*merged), mean, scale, shift, out.reshape(*merged))

    def add_up(F: Any, values: Any) -> Any:
        return F.sum(F.view(values, merged), (0, 2))

    def of_scale(F: Any, head: Any, data: Any, mean: Any) -> Any:
        return add_up(F, head * (data - F.view(mean, column)))

    gradients = [
        Gradient(data, lambda F, head, scale: head * F.view(scale, column), scale),
        Gradient(mean, lambda F, head, scale: -scale * add_up(F, head), scale),
        Gradient(scale, of_scale, data, mean),
        Gradient(shift, add_up),
    ]
    outputs = [Output(data.shape, data.dtype)]
    return Plan([data, mean, scale, shift], outputs, reference, kernel, gradients=gradients)


def _average_samples() -> Iterator[Call]:
    for dtype in (float32, float64):
        yield call(Data((4, 1, 3, 1), dtype), Data((3,), dtype), Data((3,), dtype), 0.9)


@declare(_average_samples, **INTERNAL)
def move_averages(statistics: Spec, mean: Spec, var: Spec, momentum: float) -> Plan:
    """`mean` and `var`, moved by `1 - momentum` toward the statistics from `normalise`."""
    dtype, size = mean.dtype, mean.size
    assert statistics.size == 4 * size

    def reference(xp: ModuleType, statistics: Any, *old: Any) -> tuple[Any, ...]:
        estimate, correction, _, variance = statistics.reshape(4, size)
        pairs = zip(old, (estimate + correction, variance), strict=True)
        return tuple(a * momentum + b * (1 - momentum) for a, b in pairs)

    def kernel(steps: Steps, statistics: Spec, mean: Spec, var: Spec, *outs: Spec) -> None:
        rows, term = steps.contiguous(statistics).reshape(4, size), steps.scratch((size,), dtype)
        steps.elementwise("add", (rows.row(0), rows.row(1)), term)
        for old, new, out in zip((mean, var), (term, rows.row(3)), outs, strict=True):
            steps.elementwise("multiply", (old, steps.constant(momentum, dtype)), out)
            steps.elementwise("multiply", (new, steps.constant(1 - momentum, dtype)), term)
            steps.elementwise("add", (out, term), out)

    return Plan([statistics, mean, var], [Output(mean.shape, dtype)] * 2, reference, kernel)
