"""Element-wise operators that choose between values, or between formulas."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import (
    DTYPES,
    FLOATS,
    NUMERIC,
    DType,
    bool_,
    float32,
    float64,
    int64,
    widest_integer,
)
from plait.ops.core.gradients import RESULT, Gradient
from plait.ops.core.plans import Composition, Plan, Writes
from plait.ops.core.samples import LARGE_SHAPE, Call, Data, call
from plait.ops.core.specs import Number, Operand, Output, Spec, broadcast_shapes
from plait.ops.core.steps import Steps
from plait.ops.library.elementwise.builders import Loop, elementwise_plan, few_arrays, in_float32


def _where_samples() -> Iterator[Call]:
    for data in few_arrays(DTYPES):
        yield call(data, data, data)
        yield call(data._replace(dtype=bool_), data, 1)
        yield call(data._replace(dtype=float64), 0, data)
    yield call(Data((67,)), -1, 2.5)
    yield call(Data((3,), int64), Data((3, 2, 3)), Data((3, 1, 1)))
    yield call(Data((3,), bool_), Data((2, 1)), Data(()))
    yield call(Data(LARGE_SHAPE[1:]), Data(LARGE_SHAPE[1:]), Data(LARGE_SHAPE[2:]))


@declare(_where_samples, ignores_unknown_keywords=True)
def where(condition: Spec, x: Operand, y: Operand) -> Plan:
    """`x` where the condition, of any dtype, is not zero, and `y` elsewhere.

    A condition of one axis that is as long as the first axis of `x` and `y` chooses whole rows.
    Otherwise all three broadcast. `x` and `y` may be numbers, and two give float32 unless the
    condition is another float.
    """
    given = [side for side in (x, y) if isinstance(side, Spec)]
    default_dtype = condition.dtype if condition.dtype.kind == "f" else float32
    return where_plan(condition, x, y, attributes.common_dtype(given) if given else default_dtype)


def where_plan(condition: Spec, x: Operand, y: Operand, dtype: DType) -> Plan:
    """The plan of `where`, for branches of that dtype."""
    given = [side for side in (x, y) if isinstance(side, Spec)]
    inputs = [condition, attributes.operand("x", x, dtype), attributes.operand("y", y, dtype)]
    branches = broadcast_shapes([side.shape for side in given] or [()])
    extra = len(branches) - 1 if branches and condition.shape == branches[:1] else 0
    condition_shape = condition.shape + (1,) * extra

    def reference(xp: ModuleType, condition: Any, x: Any, y: Any) -> Any:
        return xp.where(condition.reshape(condition_shape) != 0, x, y)

    def kernel(steps: Steps, condition: Spec, x: Spec, y: Spec, out: Spec) -> None:
        # A cast to `dtype` may round to zero.
        if condition.dtype not in (dtype, bool_) or condition.is_complex:
            condition = steps.copy_of(condition, bool_)
        condition = condition.view(condition_shape, condition.strides + (0,) * extra)
        if condition.dtype == bool_:
            steps.select(condition, x, y, out)
        else:
            steps.elementwise("where", (condition, x, y), out)

    outputs = [Output(broadcast_shapes([condition_shape, branches]), dtype)]
    gradients = [
        Gradient(x, lambda F, head, condition: F.where(condition, head, 0), condition),
        Gradient(y, lambda F, head, condition: F.where(condition, 0, head), condition),
    ]
    return Plan(inputs, outputs, reference, kernel, Writes.ELEMENTWISE, gradients=gradients)


def _clipped(xp: ModuleType, x: Any, low: Any, high: Any) -> Any:
    return xp.where(x > high, high, xp.where(x < low, low, x))


def _integer_bound(bound: float, dtype: DType) -> int | None:
    """A float bound as an integer of `dtype`. NaN means no bound, as it does for float data."""
    if bound != bound:
        return None
    limits = np.iinfo(dtype)
    exact = bound.item() if isinstance(bound, np.generic) else bound
    within = min(max(exact, limits.min), limits.max)
    if within != int(within):
        attributes.warn_of_lost_fraction("clip", within, dtype)
    return int(within)


def _is_real(number: Number | float) -> bool:
    return number.is_real if isinstance(number, Number) else isinstance(number, float)


def _clip_samples() -> Iterator[Call]:
    for data in few_arrays(NUMERIC):
        yield call(data, -1.5 if data.dtype.kind == "f" else -1.0, 3)
        yield call(data, None, 300)
    yield call(Data((67,)), 2, -2)


@declare(_clip_samples, methods="clip")
def clip(data: Spec, a_min: Operand, a_max: Operand) -> Plan | Composition:
    """Each element, moved into `[a_min, a_max]`. NaN stays, and a bound of None is no bound."""
    dtype, outputs = data.dtype, [Output(data.shape, data.dtype)]
    attributes.check_dtype("data", dtype, NUMERIC)
    limits = () if dtype.kind == "f" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    bound_dtype = widest_integer(dtype) if limits else dtype  # a bound beyond the range is harmless
    given = zip(("a_min", "a_max"), (a_min, a_max), limits or (-math.inf, math.inf), strict=True)
    bounds = [
        attributes.scalar(name, end if attributes.is_none(bound) else bound, bound_dtype)
        for name, bound, end in given
    ]
    numbers = [bound.source for bound in bounds]
    if limits and any(map(_is_real, numbers)):
        return Composition(
            [data, *numbers],
            outputs,
            lambda F, data, *reals: F.clip(data, *(_integer_bound(each, dtype) for each in reals)),
        )

    def reference(xp: ModuleType, data: Any, *bounds: Any) -> Any:
        return _clipped(
            xp, data, *(xp.clip(b, *limits).astype(dtype) if limits else b for b in bounds)
        )

    def kernel(steps: Steps, data: Spec, low: Spec, high: Spec, out: Spec) -> None:
        def narrowed(bound: Spec) -> Spec:
            whole = steps.copy_of(bound)
            steps.elementwise(
                "clip", (whole, *(steps.constant(e, bound_dtype) for e in limits)), whole
            )
            return steps.copy_of(whole, dtype)

        steps.elementwise("clip", (data, *(narrowed(b) if limits else b for b in (low, high))), out)

    def gradient(F: Any, head: Any, data: Any, low: float, high: float) -> Any:
        return F.where((data < low) + (data > high), 0, head)

    gradients = [Gradient(data, gradient, data, *numbers)]
    return Plan(
        [data, *bounds], outputs, reference, kernel, Writes.ELEMENTWISE, gradients=gradients
    )


@declare(
    lambda: (call(data, *line) for data in few_arrays(FLOATS) for line in ((), (0.3, 0.25))),
)
def hard_sigmoid(data: Spec, alpha: Operand = 0.2, beta: Operand = 0.5) -> Plan:
    """`alpha * data + beta`, clipped to `[0, 1]`."""
    attributes.check_dtype("data", data.dtype, FLOATS)
    slope = attributes.scalar("alpha", alpha, data.dtype)
    offset = attributes.scalar("beta", beta, data.dtype)

    def reference(xp: ModuleType, data: Any, slope: Any, offset: Any) -> Any:
        return _clipped(xp, data * slope + offset, xp.zeros_like(slope), xp.ones_like(slope))

    def kernel(steps: Steps, data: Spec, slope: Spec, offset: Spec, out: Spec) -> None:
        steps.elementwise("multiply", (data, slope), out)
        steps.elementwise("add", (out, offset), out)
        steps.elementwise("clip", (out, *(steps.constant(end, out.dtype) for end in (0, 1))), out)

    def gradient(F: Any, head: Any, result: Any, slope: float) -> Any:
        return F.where((result > 0) * (result < 1), head * slope, 0)

    gradients = [Gradient(data, gradient, RESULT, slope.source)]
    plan = elementwise_plan(Loop(None, reference), [data, slope, offset], gradients)
    return plan._replace(kernel=kernel)


def _smooth_l1(xp: ModuleType, x: Any, sigma: Any) -> Any:
    x, curvature = x.astype(float64), sigma.astype(float64) ** 2
    return xp.where(xp.abs(x) > 1 / curvature, xp.abs(x) - 0.5 / curvature, x * x * curvature / 2)


@declare(
    lambda: [*map(call, few_arrays(NUMERIC)), call(Data((67,)), 0.6)],
    epsilons=4,  # the reference rounds once
)
def smooth_l1(data: Spec, scalar: Operand = 1) -> Plan:
    """`(scalar * x)**2 / 2` where `abs(x) < 1 / scalar**2`, continued at a slope of 1 beyond."""
    attributes.check_dtype("data", data.dtype, NUMERIC)
    sigma = attributes.scalar("scalar", scalar, data.dtype)
    compute = in_float32(lambda F, head, x, s: head * F.clip(x * (s * s), -1, 1))
    gradient = Gradient(data, compute, data, sigma.source)
    return elementwise_plan(
        Loop("smooth_l1", _smooth_l1, via_float64=True), [data, sigma], [gradient]
    )
