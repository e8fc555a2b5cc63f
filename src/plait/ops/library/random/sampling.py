"""Random draws. Each takes a draw number from the device's generator at the call (P5)."""

import math
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, INTEGERS, DType, convert, float32, float64, int32, int64
from plait.ops.core.plans import Guard, Plan, RuleResult, Seed
from plait.ops.core.samples import Call, Data, arrays, call
from plait.ops.core.specs import Number, Operand, OptionalTarget, Output, Spec, broadcast_shapes
from plait.ops.core.steps import Steps
from plait.ops.library.elementwise.builders import few_arrays
from plait.ops.library.random import philox
from plait.ops.library.shape.creation import read_creation_arguments


def _draw_plan(
    distribution: str,
    parameters: dict[str, Operand],
    creation: tuple[Any, Any, Any, Spec | None],
    dtypes: tuple[DType, ...],
    parameter_dtype: DType | None,
) -> Plan:
    """`creation` is the call's shape, ctx, dtype and out. Each parameter set draws that shape."""
    shape, ctx, dtype, out = creation
    given = [value for value in parameters.values() if isinstance(value, Spec)]
    batch = broadcast_shapes([value.shape for value in given]) if given else ()
    if shape is None:
        shape = out.shape[len(batch) :] if isinstance(out, Spec) else () if given else (1,)
    if given and ctx is None and out is None:
        ctx = given[0].context
    default = float32 if dtypes is FLOATS else int32
    draw_shape, dtype, context = read_creation_arguments(shape, ctx, dtype, out, default, dtypes)
    wanted = dtype if parameter_dtype is None else parameter_dtype

    def reference(xp: ModuleType, seed: Any, *values: Any) -> Any:
        broadcast = (xp.broadcast_to(convert(xp, value, wanted), batch) for value in values)
        a, b = (xp.repeat(value.reshape(-1), math.prod(draw_shape)) for value in broadcast)
        return getattr(philox, distribution)(xp, seed, a, b, dtype).reshape(batch + draw_shape)

    def kernel(steps: Steps, seed: Spec, a: Spec, b: Spec, out: Spec) -> None:
        a, b = (steps.contiguous(value.broadcast_to(batch), wanted) for value in (a, b))
        steps.random(distribution, seed, a, b, out)

    inputs = [
        value if isinstance(value, Spec) else attributes.scalar(name, value, wanted)
        for name, value in parameters.items()
    ]
    outputs = [Output(batch + draw_shape, dtype)]
    plan = Plan([Seed(), *inputs], outputs, reference, kernel, into=out, context=context)
    return plan._replace(reference_needs_host=distribution in ("gamma", "poisson"))


def _order_guards(
    lower: Operand, relation: str, upper: Operand, dtype: DType, message: str
) -> Sequence[Guard]:
    """Checks the order of two numbers, {0} and {1} in `message`. Arrays are not checked."""
    if isinstance(lower, Spec) or isinstance(upper, Spec):
        return []
    sides = [attributes.scalar("a bound", side, dtype) for side in (lower, upper)]
    shown = [f"{{{s.position}}}" if isinstance(s, Number) else s for s in (lower, upper)]
    return [Guard(sides[0], sides[1], relation == "<", message.format(*shown))]


def _positive_guards(parameters: dict[str, Operand]) -> list[Guard]:
    return [
        guard
        for name, value in parameters.items()
        for guard in _order_guards(0, "<", value, float64, f"{name} must be above 0, got {{1}}")
    ]


def _float_samples() -> Iterator[Call]:
    yield call()
    yield from (call(-2, 3.5, data.shape, data.dtype) for data in arrays(FLOATS))
    for dtype in FLOATS:
        yield call(Data((2, 3), tame=True), 50, (5, 67), dtype)
        yield call(Data((0, 1), tame=True), Data((3,), float64, tame=True), dtype=dtype)


def _samples_of(*parameters: float) -> Iterator[Call]:
    yield call()
    yield from (call(*parameters, data.shape, data.dtype) for data in few_arrays(FLOATS))
    given = Data((2, 9), float64, tame=True, prepare=lambda values: (50 * values) ** 3)
    yield call(*[given] * len(parameters), 11, float64)


@declare(_float_samples, spellings="random.uniform", true_gradient=False)
def uniform(
    low: Operand = 0,
    high: Operand = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: OptionalTarget = None,
) -> Plan:
    """Draws from `[low, high)`, one unless `shape` is given, as float32 unless `dtype` is.

    If the bounds are arrays, each pair of them gets a block of `shape` draws.
    """
    plan = _draw_plan("uniform", {"low": low, "high": high}, (shape, ctx, dtype, out), FLOATS, None)
    limits = np.finfo(plan.outputs[0].dtype)
    largest, out_of_range = float(limits.max), f"is outside the finite range of {limits.dtype}"
    disordered = "low must not be above high, got low={0} and high={1}"
    guards = [
        *_order_guards(low, "<=", high, float64, disordered),
        *_order_guards(-largest, "<=", low, float64, f"low={{1}} {out_of_range}"),
        *_order_guards(high, "<=", largest, float64, f"high={{0}} {out_of_range}"),
    ]
    return plan._replace(guards=guards)


# The kernel and the reference take log, sqrt and sin from different maths libraries.
@declare(_float_samples, spellings="random.normal", true_gradient=False, epsilons=8, cancels=True)
def normal(
    loc: Operand = 0,
    scale: Operand = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: OptionalTarget = None,
) -> Plan:
    """Normal draws of mean `loc` and standard deviation `scale`. Shapes are as for `uniform`."""
    plan = _draw_plan(
        "normal", {"loc": loc, "scale": scale}, (shape, ctx, dtype, out), FLOATS, float64
    )
    return plan._replace(guards=_positive_guards({"scale": scale}))


# A cube, and for a small `alpha` a large power, magnify the rounding of the maths libraries.
@declare(
    lambda: _samples_of(2.5, 3),
    spellings="random.gamma",
    true_gradient=False,
    epsilons=32,
    cancels=True,
)
def gamma_draw(
    alpha: Operand = 1,
    beta: Operand = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: OptionalTarget = None,
) -> Plan:
    """Gamma draws of shape parameter `alpha` and scale `beta`. Shapes are as for `uniform`.

    An element of a parameter array that is not above 0 gives NaN.
    """
    parameters = {"alpha": alpha, "beta": beta}
    plan = _draw_plan("gamma", parameters, (shape, ctx, dtype, out), FLOATS, float64)
    return plan._replace(guards=_positive_guards(parameters))


@declare(lambda: _samples_of(2.5), spellings="random.exponential", true_gradient=False, epsilons=4)
def exponential(
    scale: Operand = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: OptionalTarget = None,
) -> Plan:
    """Exponential draws of mean `scale`. Shapes are as for `uniform`."""
    return _exponential_plan(scale, 1, (shape, ctx, dtype, out))


def exponential_at_rate(lam: Operand, shape: Any, dtype: Any, ctx: Any, out: Spec | None) -> Plan:
    return _exponential_plan(1, lam, (shape, ctx, dtype, out))


def _exponential_plan(scale: Operand, lam: Operand, creation: tuple[Any, ...]) -> Plan:
    parameters = {"scale": scale, "lam": lam}
    return _draw_plan("exponential", parameters, creation, FLOATS, float64)._replace(
        guards=_positive_guards(parameters)
    )


@declare(lambda: _samples_of(12.5), spellings="random.poisson", true_gradient=False)
def poisson(
    lam: Operand = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: OptionalTarget = None,
) -> Plan:
    """Poisson draws of mean `lam`, as floats. Shapes are as for `uniform`.

    A negative element of an array `lam` gives NaN.
    """
    plan = _draw_plan(
        "poisson", {"lam": lam, "unused": 0}, (shape, ctx, dtype, out), FLOATS, float64
    )
    return plan._replace(
        guards=_order_guards(0, "<=", lam, float64, "lam must be at least 0, got {1}")
    )


@declare(
    lambda: [call(), call(2, 3, loc=1, scale=2, dtype=float64)],
    spellings="random.randn",
    epsilons=normal.epsilons,
    cancels=True,
)
def randn(
    *shape: Any,
    loc: Operand = 0,
    scale: Operand = 1,
    dtype: Any = None,
    ctx: Any = None,
    out: OptionalTarget = None,
) -> RuleResult:
    """As `normal`, with the sizes passed one by one."""
    return normal.rule(loc, scale, shape or None, dtype, ctx, out)


def _integer_samples() -> Iterator[Call]:
    yield from (call(3, 100, data.shape, data.dtype) for data in arrays(INTEGERS))
    yield call(-(2**31), 2**31, 301)
    yield call(-(2**63), 2**63 - 1, 301, int64)


@declare(_integer_samples, spellings="random.randint")
def randint(
    low: Operand,
    high: Operand,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: OptionalTarget = None,
) -> Plan:
    """Integers from `[low, high)`, one unless `shape` is given, as int32 unless `dtype` is."""
    bounds = {"low": low, "high": high}
    for name, bound in bounds.items():
        if not isinstance(bound, Number) or bound.is_real:
            attributes.integer(name, bound)
    plan = _draw_plan("randint", bounds, (shape, ctx, dtype, out), INTEGERS, int64)
    limits = np.iinfo(plan.outputs[0].dtype)
    end = min(limits.max + 1, 2**63 - 1)
    guards = [
        *_order_guards(low, "<", high, int64, "low must be below high, got low={0} and high={1}"),
        *_order_guards(limits.min, "<=", low, int64, f"low={{1}} does not fit {limits.dtype}"),
        *_order_guards(high, "<=", end, int64, f"high={{0}} does not fit {limits.dtype}"),
    ]
    return plan._replace(guards=guards)
