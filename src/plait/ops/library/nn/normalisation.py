"""Layers that rescale their data by its own statistics."""

import math
from collections.abc import Iterator
from typing import Any

from plait import _core
from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, float16, float32
from plait.ops.core.plans import Composition
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec, Target, collapse_axes, remove_at, replace_at
from plait.ops.library.nn.layer_checks import check_shape, float_dtype

# The error of a mean is relative to the data, and is then divided by their smaller spread.
TOLERANCE: dict[str, Any] = {"epsilons": 64, "cancels": True}


def _moments(F: Any, data: Any, axes: Shape) -> tuple[Any, Any, Any]:
    """The mean, the data without it, and the biased variance. Two passes, so nothing cancels."""

    def mean_of(values: Any) -> Any:
        return F.mean(values, axes, True) if axes else values

    mean = mean_of(data)
    centred = data - mean
    return mean, centred, mean_of(F.square(centred))


def _along(data: Spec, axis: int, **vectors: Spec) -> Shape:
    """Checks vectors that run along an axis of `data`, and gives the shape that broadcasts so."""
    for name, vector in vectors.items():
        check_shape(name, vector, (data.shape[axis],), data)
    return replace_at((1,) * data.ndim, axis, data.shape[axis])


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
    shape = _along(data, channel, **vectors)
    others = remove_at(tuple(range(data.ndim)), channel)
    eps, momentum = attributes.real("eps", eps), attributes.real("momentum", momentum)
    is_fixed = attributes.flag("fix_gamma", fix_gamma)
    is_global = attributes.flag("use_global_stats", use_global_stats)
    learns = _core.is_training() and not is_global and data.size > 0
    outputs = [Output(data.shape, data.dtype)]
    if attributes.flag("output_mean_var", output_mean_var):
        outputs += [Output(gamma.shape, dtype)] * 2

    def compute(F: Any, data: Any, *vectors: Any) -> list[Any]:
        gamma, beta, mean, var = (F.view(vector, shape) for vector in vectors)
        moved = []
        if learns:
            moving = mean, var
            mean, centred, var = _moments(F, data, others)
            for old, new in zip(moving, (mean, var), strict=True):
                moved.append(F.view(old * momentum + new * (1 - momentum), vectors[0].shape))
        else:
            centred = data - mean
        inverse = F.rsqrt(var + eps)
        # A fixed gamma stays in the graph, so that its gradient is zero and not stale.
        scale = inverse * (F.ones_like(gamma) if is_fixed else gamma)
        return [centred * scale + beta, mean, inverse][: len(outputs)] + moved

    updates = [moving_mean, moving_var] if learns else []
    return Composition([data, *vectors.values()], outputs, compute, widens=True, updates=updates)


def _standardising(
    data: Spec, gamma: Spec, beta: Spec, channel: int, axes: Shape, eps: Any, statistics: bool
) -> Composition:
    dtype, eps = float_dtype(data, gamma, beta), attributes.real("eps", eps)
    shape = _along(data, channel, gamma=gamma, beta=beta)
    reduced = collapse_axes(data.shape, axes)
    outputs = [Output(data.shape, dtype), *[Output(reduced, dtype)] * (2 * statistics)]

    def compute(F: Any, data: Any, gamma: Any, beta: Any) -> list[Any]:
        mean, centred, var = _moments(F, data, axes)
        deviation = F.sqrt(var + eps)
        result = centred / deviation * F.view(gamma, shape) + F.view(beta, shape)
        return [result, mean, deviation][: len(outputs)]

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
    return _standardising(data, gamma, beta, axis, (axis,), eps, statistics)


def _spatial_axes(data: Spec) -> Shape:
    if data.ndim < 3:
        raise ArgumentError(f"data must be (batch, channels, ...) with more axes, not {data.shape}")
    return tuple(range(2, data.ndim))


@declare(lambda: _samples(2, 1), name="InstanceNorm", **TOLERANCE)
def instance_norm(data: Spec, gamma: Spec, beta: Spec, eps: Any = 1e-3) -> Composition:
    """Standardises each plane of (batch, channels, ...), then applies its channel's parameters."""
    return _standardising(data, gamma, beta, 1, _spatial_axes(data), eps, statistics=False)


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
        squares = F.square(data)
        return data / F.sqrt((F.sum(squares, axes, True) if axes else squares) + eps)

    return Composition([data], [Output(data.shape, dtype)], compute, widens=True)


@declare(lambda: _samples(0, 1), spellings="contrib.div_sqrt_dim", ignores_unknown_keywords=True)
def div_sqrt_dim(data: Spec) -> Composition:
    """`data / sqrt(data.shape[-1])`, as attention scales its queries."""
    root = math.sqrt(data.shape[attributes.axis_of(data.shape, -1)])
    outputs = [Output(data.shape, float_dtype(data))]
    return Composition([data], outputs, lambda F, data: data / root, widens=True)
