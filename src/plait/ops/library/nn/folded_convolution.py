"""A convolution with the layers after it, as the one task that an inference graph runs for them."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare, plan_of
from plait.ops.core.dtypes import FLOATS, accumulation_dtype, float16, float32, float64
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Steps
from plait.ops.core.windows import Convolution, Epilogue, Window
from plait.ops.library.nn.convolution import convolution_forward
from plait.ops.library.nn.layer_checks import check_shape, float_dtype

_OF_BATCH_NORM = ("gamma", "beta", "moving_mean", "moving_var")


def _samples() -> Iterator[Call]:
    window = Window((5, 4), (3, 2), (1, 1), (1, 1), (1, 0), (5, 3))
    for dtype in FLOATS:
        arrays = Data((2, 4, 5, 4), dtype, True), Data((4, 2, 3, 2), dtype, True)
        vector, residual = Data((4,), dtype, True, prepare=abs), Data((2, 4, 5, 3), dtype, True)
        vectors = dict.fromkeys(_OF_BATCH_NORM, vector)
        yield call(
            *arrays, window, 2, bias=vector, **vectors, residual=residual, bounds=(0.08, 0.14)
        )
        yield call(*arrays, window, 2, **vectors, fix_gamma=True)
        yield call(*arrays, window, 2, bias=vector, bounds=(0, math.inf))


@declare(_samples, spellings="", epsilons=64, cancels=True, true_gradient=False)
def folded_convolution(
    data: Spec,
    weight: Spec,
    window: Any,
    groups: int,
    bias: Spec | None = None,
    gamma: Spec | None = None,
    beta: Spec | None = None,
    moving_mean: Spec | None = None,
    moving_var: Spec | None = None,
    eps: Any = 1e-3,
    fix_gamma: bool = False,
    residual: Spec | None = None,
    bounds: Any = None,
) -> Plan:
    """`clip(BatchNorm(convolution + bias) + residual, *bounds)`, less the parts that are None.

    BatchNorm uses the moving statistics, and needs all its four vectors. There is no gradient.
    """
    layer = Convolution(Window(*window), groups, data.shape[0], data.shape[1], weight.shape[0])
    plain = plan_of(convolution_forward, data, weight, window, groups)
    eps = attributes.real("eps", eps)
    named = zip(
        ("bias", *_OF_BATCH_NORM, "residual"),
        (bias, gamma, beta, moving_mean, moving_var, residual),
        strict=True,
    )
    given = {name: each for name, each in named if each}
    for name, each in given.items():
        shape = layer.output_shape if name == "residual" else weight.shape[:1]
        check_shape(name, each, shape, data)
    dtype = float_dtype(data, *filter(None, (bias, residual)))
    if gamma:
        is_mixed = dtype == float16 and gamma.dtype == float32
        float_dtype(*[data] * (not is_mixed), *(given[name] for name in _OF_BATCH_NORM))
    if bounds:
        bounds = tuple(map(float, bounds))
        is_in_range = all(math.isinf(b) or abs(b) <= float(np.finfo(dtype).max) for b in bounds)
        if not (is_in_range and bounds[0] <= bounds[1]):
            raise ArgumentError(f"the bounds {bounds} must be in order, and fit {dtype}")

    def reference(xp: ModuleType, data: Any, weight: Any, *rest: Any) -> Any:
        column = (weight.shape[0], *[1] * (data.ndim - 2))
        of = {
            name: each.astype(float64).reshape(each.shape if name == "residual" else column)
            for name, each in zip(given, rest, strict=True)
        }
        result = plain.reference(xp, data, weight, dtype=float64) + of.get("bias", 0)
        if gamma:
            result = (result - of["moving_mean"]) / xp.sqrt(of["moving_var"] + eps)
            result = result * (1 if fix_gamma else of["gamma"]) + of["beta"]
        result = result + of.get("residual", 0)
        return (xp.clip(result, *bounds) if bounds else result).astype(dtype)

    def kernel(steps: Steps, data: Spec, weight: Spec, *rest: Spec) -> None:
        of, out = dict(zip(given, rest[:-1], strict=True)), rest[-1]
        epilogue = Epilogue(None, of.get("bias"), of.pop("residual", None), bounds)
        if gamma:
            scale, shift = _as_scale_and_shift(steps, of, eps, fix_gamma, out)
            epilogue = epilogue._replace(scale=scale, bias=shift)
        steps.convolve(layer, data, weight, epilogue, out)

    inputs = [data, weight, *given.values()]
    return Plan(inputs, plain.outputs, reference, kernel if plain.kernel else None)


def _as_scale_and_shift(
    steps: Steps, vectors: dict[str, Spec], eps: float, fix_gamma: bool, out: Spec
) -> tuple[Spec, Spec]:
    """What the bias and BatchNorm together do to each channel."""
    wide = accumulation_dtype(out.dtype)
    of = {name: steps.contiguous(each, wide) for name, each in vectors.items()}
    scale, shift = (steps.scratch(of["beta"].shape, wide) for _ in range(2))
    gamma = steps.constant(1, wide) if fix_gamma else of["gamma"]
    bias = of.get("bias") or steps.constant(0, wide)
    steps.elementwise("add", (of["moving_var"], steps.constant(eps, wide)), scale)
    steps.elementwise("sqrt", (scale,), scale)
    steps.elementwise("divide", (gamma, scale), scale)
    steps.elementwise("subtract", (bias, of["moving_mean"]), shift)
    steps.elementwise("multiply", (shift, scale), shift)
    steps.elementwise("add", (shift, of["beta"]), shift)
    return scale, shift
