"""Layers that rescale their data by its own statistics."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from plait import _core
from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, compute_dtype, float16, float32, float64
from plait.ops.core.gradients import RESULT, Gradient
from plait.ops.core.normalising import invert_norm, subtract_mean
from plait.ops.core.plans import Composition, Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec, Target, collapse_axes, remove_at
from plait.ops.core.steps import Steps
from plait.ops.library.nn.layer_checks import check_shape, float_dtype
from plait.ops.library.reduce.kernels import reduce_axes

# The error of a mean is relative to the data, and is then divided by their smaller spread.
TOLERANCE: dict[str, Any] = {"epsilons": 64, "cancels": True}


def _moment_samples(*options: Any) -> Iterator[Call]:
    for dtype in FLOATS:
        for axes in [(0, 2), (2,), ()]:
            yield call(Data((3, 2, 4), dtype, tame=True), axes, *options)
    yield call(Data((2, 0)), (1,), *options)


@declare(_moment_samples, spellings="", **TOLERANCE)
def centre(data: Spec, axes: Shape) -> Plan:
    """`data` less its mean over `axes`, and that mean. Constant data gives exactly 0."""
    dtype, wide, kept = data.dtype, compute_dtype(data.dtype), collapse_axes(data.shape, axes)
    count = math.prod(data.shape[axis] for axis in axes)

    def reference(xp: ModuleType, data: Any) -> tuple[Any, Any]:
        first = data[tuple(map(slice, kept))].astype(float64) if count else 0
        shifted = data.astype(float64) - first
        mean = shifted.sum(axis=axes, keepdims=True) / count
        return (shifted - mean).astype(dtype), (first + mean).astype(dtype)

    def kernel(steps: Steps, data: Spec, centred: Spec, mean: Spec) -> None:
        def add_up(values: Spec, out: Spec) -> None:
            reduce_axes(steps, "sum", values, axes, out)

        if data.size == 0:
            steps.copy(steps.constant(math.nan, dtype), mean)
            return
        with steps.staged(centred, wide) as centred, steps.staged(mean, wide) as mean:
            estimate = steps.scratch(kept, wide)
            data = data if dtype == wide else steps.copy_of(data, wide)
            subtract_mean(steps, data, add_up, centred, estimate, mean)
            steps.elementwise("add", (estimate, mean), mean)

    def gradient(F: Any, heads: Any) -> Any:
        of_centred, of_mean = heads
        total = F.sum(of_centred, axes, True) if axes else of_centred
        return of_centred + (of_mean - total) / count

    outputs = [Output(data.shape, dtype), Output(kept, dtype)]
    return Plan([data], outputs, reference, kernel, gradients=[Gradient(data, gradient)])


@declare(lambda: _moment_samples(4, 1e-3), spellings="", epsilons=8)
def inverse_norm(data: Spec, axes: Shape, divisor: int, eps: float) -> Plan:
    """`1 / sqrt(s + eps)` and `s`, where `s` is the sum of squares over `axes`, over `divisor`.

    It is computed in float64, in which the square of a float32 neither overflows nor vanishes.
    """
    output = Output(collapse_axes(data.shape, axes), data.dtype)

    def reference(xp: ModuleType, data: Any) -> tuple[Any, Any]:
        squares = xp.square(data.astype(float64)).sum(axis=axes, keepdims=True) / divisor
        return (1 / xp.sqrt(squares + eps)).astype(output.dtype), squares.astype(output.dtype)

    def kernel(steps: Steps, data: Spec, inverse: Spec, squares: Spec) -> None:
        wide = steps.scratch(output.shape, float64)
        reduce_axes(steps, "sum_of_squares", data, axes, wide)
        invert_norm(steps, wide, divisor, eps, inverse, squares)

    def gradient(F: Any, heads: Any, data: Any, inverse: Any) -> Any:
        """The factors are in an order that keeps each product in range."""
        of_inverse, of_squares = heads
        slope = (2 * of_squares / inverse - of_inverse * inverse * inverse) / divisor
        return data * inverse * slope

    gradients = [Gradient(data, gradient, data, RESULT)]
    return Plan([data], [output, output], reference, kernel, gradients=gradients)


def _check_vectors(data: Spec, axis: int, **vectors: Spec) -> None:
    for name, vector in vectors.items():
        check_shape(name, vector, (data.shape[axis],), data)


def _samples(vectors: int, channel: int, **options: Any) -> Iterator[Call]:
    for shape, dtype in [*(((3, 2, 4), dtype) for dtype in FLOATS), ((0, 2, 3), float32)]:
        vector = Data((shape[channel],), dtype, tame=True, prepare=abs)
        yield call(Data(shape, dtype, tame=True), *[vector] * vectors, **options)


def _batch_samples() -> Iterator[Call]:
    yield from _samples(4, 1, fix_gamma=False)
    yield from _samples(4, 2, fix_gamma=False, axis=-1, use_global_stats=True)
    yield call(
        Data((5,), tame=True),
        *[Data((5,), tame=True)] * 4,
        axis=0,
        output_mean_var=True,
        fix_gamma=False,
    )


@declare(_batch_samples, name="BatchNorm", **TOLERANCE)
def batch_norm(
    data: Spec,
    gamma: Spec,
    beta: Spec,
    moving_mean: Target,
    moving_var: Target,
    eps: Any = 1e-3,
    momentum: Any = 0.9,
    fix_gamma: Any = True,
    use_global_stats: Any = False,
    output_mean_var: Any = False,
    axis: Any = 1,
    cudnn_off: Any = False,
    min_calib_range: Any = None,
    max_calib_range: Any = None,
) -> Composition:
    """`(data - mean) / sqrt(var + eps) * gamma + beta`, for each channel along `axis`.

    In training it uses the batch's statistics, and moves `moving_mean` and `moving_var` toward them
    by `1 - momentum`. Otherwise, or with `use_global_stats`, it uses the moving ones. `gamma`
    counts as 1 unless `fix_gamma` is False. With `output_mean_var`, the mean and
    `1 / sqrt(var + eps)` follow the result. The vectors of float16 data may be float32.
    """
    vectors = {"gamma": gamma, "beta": beta, "moving_mean": moving_mean, "moving_var": moving_var}
    is_mixed = data.dtype == float16 and gamma.dtype == float32
    dtype = float_dtype(*[data] * (not is_mixed), *vectors.values())
    channel = attributes.axis_of(data.shape, axis)
    _check_vectors(data, channel, **vectors)
    others = remove_at(tuple(range(data.ndim)), channel)
    eps, momentum = attributes.real("eps", eps), attributes.real("momentum", momentum)
    is_fixed = attributes.flag("fix_gamma", fix_gamma)
    is_global = attributes.flag("use_global_stats", use_global_stats)
    uses_batch = _core.is_training() and not is_global and data.size > 0
    outputs = [Output(data.shape, data.dtype)]
    if attributes.flag("output_mean_var", output_mean_var):
        outputs += [Output(gamma.shape, dtype)] * 2

    def compute(F: Any, data: Any, gamma: Any, beta: Any, mean: Any, var: Any) -> list[Any]:
        # A fixed gamma stays in the graph, so that its gradient is zero and not stale.
        gamma = F.ones_like(gamma) if is_fixed else gamma
        if not uses_batch:
            inverse = F.rsqrt(var + eps)
            result = F.rescale(data, mean, inverse * gamma, beta, channel)
            return [result, mean, inverse][: len(outputs)]
        result, statistics = F.normalise(data, gamma, beta, channel, (0, 2), eps)
        extras = _statistics(F, data, others, eps) if outputs[1:] else ()
        return [result, *extras, *F.move_averages(statistics, mean, var, momentum)]

    updates = [moving_mean, moving_var] if uses_batch else []
    return Composition([data, *vectors.values()], outputs, compute, widens=True, updates=updates)


def _statistics(F: Any, data: Any, axes: Shape, eps: float) -> tuple[Any, Any]:
    """The mean and `1 / sqrt(var + eps)`. Unlike those from `normalise`, they have gradients."""
    centred, mean = F.centre(data, axes)
    return mean, F.inverse_norm(centred, axes, math.prod(data.shape[a] for a in axes), eps)[0]


def _standardise(
    data: Spec, gamma: Spec, beta: Spec, channel: int, axes: Shape, eps: Any, statistics: bool
) -> Composition:
    dtype, eps = float_dtype(data, gamma, beta), attributes.real("eps", eps)
    _check_vectors(data, channel, gamma=gamma, beta=beta)
    reduced, merged_axes = collapse_axes(data.shape, axes), (1,) if channel in axes else (2,)
    outputs = [Output(data.shape, dtype), *[Output(reduced, dtype)] * (2 * statistics)]

    def compute(F: Any, data: Any, gamma: Any, beta: Any) -> list[Any]:
        result, _ = F.normalise(data, gamma, beta, channel, merged_axes, eps)
        if not statistics:
            return [result]
        mean, inverse = _statistics(F, data, axes, eps)
        return [result, mean, F.reciprocal(inverse)]

    return Composition([data, gamma, beta], outputs, compute, widens=True)


def _layer_samples() -> Iterator[Call]:
    yield from _samples(2, -1)
    yield from _samples(2, 1, axis=1, output_mean_var=True)


@declare(_layer_samples, name="LayerNorm", **TOLERANCE)
def layer_norm(
    data: Spec,
    gamma: Spec,
    beta: Spec,
    axis: Any = -1,
    eps: Any = 1e-5,
    output_mean_var: Any = False,
) -> Composition:
    """`(data - mean) / sqrt(var + eps) * gamma + beta`, with all of these along `axis`.

    With `output_mean_var`, the mean and `sqrt(var + eps)` follow the result.
    """
    axis = attributes.axis_of(data.shape, axis)
    statistics = attributes.flag("output_mean_var", output_mean_var)
    return _standardise(data, gamma, beta, axis, (axis,), eps, statistics)


def _spatial_axes(data: Spec) -> Shape:
    if data.ndim < 3:
        raise ArgumentError(f"data must be (batch, channels, ...) with more axes, not {data.shape}")
    return tuple(range(2, data.ndim))


@declare(lambda: _samples(2, 1), name="InstanceNorm", **TOLERANCE)
def instance_norm(data: Spec, gamma: Spec, beta: Spec, eps: Any = 1e-3) -> Composition:
    """Standardises each plane of (batch, channels, ...), then applies its channel's parameters."""
    return _standardise(data, gamma, beta, 1, _spatial_axes(data), eps, statistics=False)


L2_MODES = ("instance", "channel", "spatial")


@declare(
    lambda: (sample for mode in L2_MODES for sample in _samples(0, 1, mode=mode)),
    name="L2Normalization",
    epsilons=8,
)
def l2_normalization(data: Spec, eps: Any = 1e-10, mode: Any = "instance") -> Composition:
    """`data / sqrt(sum(data ** 2) + eps)`.

    The sum is over all axes but the first for "instance", over axis 1 for "channel", and over the
    axes after that for "spatial".
    """
    dtype, eps = float_dtype(data), attributes.real("eps", eps)
    if attributes.choice("mode", mode, L2_MODES) == "spatial":
        axes = _spatial_axes(data)
    elif mode == "channel":
        axes = (attributes.axis_of(data.shape, 1),)
    else:
        axes = tuple(range(1, data.ndim))

    def compute(F: Any, data: Any) -> Any:
        return data * F.inverse_norm(data, axes, 1, eps)[0]

    return Composition([data], [Output(data.shape, dtype)], compute, widens=True)


@declare(lambda: _samples(0, 1), spellings="contrib.div_sqrt_dim", ignores_unknown_keywords=True)
def div_sqrt_dim(data: Spec) -> Composition:
    """`data / sqrt(data.shape[-1])`, as attention scales its queries."""
    root = math.sqrt(data.shape[attributes.axis_of(data.shape, -1)])
    outputs = [Output(data.shape, float_dtype(data))]
    return Composition([data], outputs, lambda F, data: data / root, widens=True)
