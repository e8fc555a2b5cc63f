"""Special functions. NumPy has no error or gamma function, so those references use Python's."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import FLOATS, NUMERIC, float64
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan, Scalar
from plait.ops.core.samples import Call, call
from plait.ops.core.specs import Spec
from plait.ops.library.elementwise.builders import (
    Loop,
    elementwise_plan,
    few_arrays,
    in_float32,
    unary,
)

ERF_SLOPE = 2 / math.sqrt(math.pi)  # at 0
NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)  # the normal density at 0


def _python_loop(step: str, function: Callable[..., float]) -> Loop:
    def reference(xp: ModuleType, *inputs: Any) -> Any:
        return np.vectorize(function, [float64])(*(each.astype(float64) for each in inputs))

    return Loop(step, reference, via_float64=True, needs_host=True)


def _erfinv(x: float) -> float:
    from statistics import NormalDist  # here, since it would add 4 ms to `import plait`

    if not abs(x) < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    y = -NormalDist().inv_cdf((1 - abs(x)) / 2) / math.sqrt(2)
    if abs(x) < 0.5:  # the subtraction lost digits, which a step of Newton's method brings back
        y -= (math.erf(y) - abs(x)) * math.exp(y * y) / ERF_SLOPE
    return math.copysign(y, x)


def _gamma(x: float) -> float:
    if x < 0 and (math.isinf(x) or x % 1 == 0):
        return math.nan
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.copysign(math.inf, x)


def _gammaln(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _polygamma(x: float, order: float) -> float:
    """Sums 3,000 terms of the series, and estimates the rest from its asymptotic expansion."""
    terms, n = x + np.arange(3000.0), int(order)
    far = terms[-1] + 1
    rest = far**-n / n if n else -np.log(far)
    rest += far ** -(n + 1) / 2 + far ** -(n + 2) * (n + 1) / 12
    return float(-((-1) ** n) * math.factorial(n) * (math.fsum(terms ** -(n + 1)) + rest))


def _away_from_poles() -> Iterator[Call]:
    """The tolerance is relative to the largest result, so these samples keep that small."""
    for data in few_arrays(FLOATS):
        for shift in (-3.95, 0):
            yield call(data._replace(prepare=partial(_between_integers, shift=shift)))


def _between_integers(values: Any, shift: float) -> Any:
    quarters = np.abs(np.nan_to_num(values.astype(float64))) % 4
    return np.floor(quarters) + quarters % 1 * 0.7 + 0.1 + shift


def _declare_special(
    name: str, doc: str, function: Callable[[float], float], **options: Any
) -> Operator:
    return unary(name, doc, _python_loop(name, function), NUMERIC, methods="", **options)


_declare_special(
    "erf",
    "The error function of each element.",
    math.erf,
    from_input=in_float32(lambda F, head, x: head * ERF_SLOPE * F.exp(-x * x)),
    epsilons=4,
)
_declare_special(
    "erfinv",
    "The inverse of `erf`, for each element.",
    _erfinv,
    from_result=lambda F, head, y: head / ERF_SLOPE * F.exp(y * y),
    samples=lambda: (
        call(data._replace(prepare=prepare))
        for data in few_arrays(FLOATS)
        for prepare in (lambda x: x / 9, lambda x: x / 9000)
    ),
    epsilons=8,  # the reference's `inv_cdf` is a rational fit
)
_declare_special(
    "gamma",
    "The gamma function of each element.",
    _gamma,
    from_input=in_float32(lambda F, head, x: head * F.gamma(x) * F.polygamma(x, 0)),
    epsilons=20,  # Python and CUDA each document an error of up to 10
)
_declare_special(
    "gammaln",
    "The logarithm of the absolute value of the gamma function, for each element.",
    _gammaln,
    from_input=in_float32(lambda F, head, x: head * F.polygamma(x, 0)),
    samples=_away_from_poles,
    epsilons=16,  # Python computes it as a difference of larger terms
    cancels=True,
)


def _normal_cdf(x: float) -> float:
    return math.erfc(x * -math.sqrt(0.5)) / 2


def _gelu(x: float) -> float:
    return -0.0 if x == -math.inf else x * _normal_cdf(x)


def _gelu_derivative(x: float) -> float:
    return _normal_cdf(x) + (0 if math.isinf(x) else x * math.exp(x * x / -2) * NORMAL_PEAK)


@in_float32
def _gelu_second_derivative(F: Any, head: Any, x: Any) -> Any:
    square = F.square(F.clip(x, -40, 40))  # beyond this the density is 0
    return head * (F.exp(square / -2) * NORMAL_PEAK * (2 - square))


_declare_special(
    "gelu",
    "Each element times the normal distribution function of it.",
    _gelu,
    from_input=lambda F, head, x: head * F.gelu_derivative(x),
    samples=lambda: map(call, few_arrays(FLOATS)),
    spellings="",
    epsilons=4,
)
_declare_special(
    "gelu_derivative",
    "The derivative of `gelu` at each element.",
    _gelu_derivative,
    from_input=_gelu_second_derivative,
    samples=lambda: map(call, few_arrays(FLOATS)),
    spellings="",
    epsilons=4,
    cancels=True,
)


@declare(
    lambda: (call(*each.args, order) for each in _away_from_poles() for order in (0, 1)),
    spellings="",
    epsilons=16,  # dozens of terms, of both signs
    cancels=True,
)
def polygamma(data: Spec, order: int) -> Plan:
    """The derivative of `gammaln`, differentiated `order` more times."""
    return elementwise_plan(
        _python_loop("polygamma", _polygamma),
        [data, Scalar(order, data.dtype)],
        [Gradient(data, lambda F, head, x: head * F.polygamma(x, order + 1), data)],
    )
