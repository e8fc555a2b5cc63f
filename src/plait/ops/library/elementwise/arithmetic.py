"""Arithmetic on two operands or more, and bitwise operators."""

import math
import operator
from collections.abc import Iterator
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import DTYPES, FLOATS, INTEGERS, NUMERIC, bool_, compute_dtype
from plait.ops.core.gradients import RESULT, Gradient, identity_gradient
from plait.ops.core.plans import Plan, RuleResult, Writes
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Operand, Output, Spec
from plait.ops.core.steps import Steps
from plait.ops.library.elementwise.builders import (
    Loop,
    as_array,
    binary,
    binary_samples,
    elementwise_plan,
    few_arrays,
    in_float32,
    numpy_loop,
    unary,
)

BITS = (*INTEGERS, bool_)


def _truncated_divide(xp: ModuleType, a: Any, b: Any) -> Any:
    divisor = xp.where(b == 0, xp.ones_like(b), b)
    was_rounded_down = (a % divisor != 0) & ((a < 0) != (b < 0))
    return xp.where(b == 0, xp.zeros_like(a), a // divisor + was_rounded_down.astype(a.dtype))


def _integer_power(xp: ModuleType, base: Any, exponent: Any) -> Any:
    # The reciprocal of any base but 1 and -1 truncates to 0.
    power = xp.power(base, xp.where(exponent < 0, exponent & 1, exponent))
    return xp.where((exponent < 0) & (xp.abs(base) != 1), xp.zeros_like(power), power)


def _without_small_divisors() -> Iterator[Call]:
    """Samples with no small divisors other than subnormals.

    With a small divisor, the result jumps many times within the step of a finite difference.
    """

    def prepare(values: Any) -> Any:
        return np.where((abs(values) > 1e-7) & (abs(values) < 0.25), values + 1, values)

    for (lhs, rhs), _ in binary_samples(NUMERIC):
        yield call(lhs, rhs._replace(prepare=prepare) if isinstance(rhs, Data) else rhs)


def _power_gradients(base: Operand, exponent: Operand) -> list[Gradient]:
    """Where the textbook formulas multiply zero by infinity, these give the limit, which is 0."""

    def for_base_with_number(F: Any, head: Any, a: Any, b: float) -> Any:
        return head * (b * a ** (b - 1 if b else 0))

    def for_base(F: Any, head: Any, a: Any, b: Any) -> Any:
        power = a ** (b - 1 + (b == 0) * F.isinf(1 / a))
        return head * (F.where((power == 0) * F.isinf(b), 0, b) * power)

    def for_exponent(F: Any, head: Any, a: Any, result: Any) -> Any:
        if not isinstance(base, Spec) and 0 < a < math.inf:
            return head * math.log(a) * result
        a = as_array(F, a, head)
        is_constant = F.logical_or(result == 0, (a == 0) * (result == 1))
        return head * F.log(F.where(is_constant, 1, F.broadcast(a, result.shape))) * result

    is_array = isinstance(exponent, Spec)
    return [
        Gradient(base, in_float32(for_base) if is_array else for_base_with_number, base, exponent),
        Gradient(exponent, in_float32(for_exponent), base, RESULT),
    ]


def scaled_legs(F: Any, head: Any, a: Any, b: Any) -> tuple[Any, Any, Any, Any]:
    """For gradients: `a / scale`, `b / scale`, the sum of their squares, and `scale`.

    The scale is the larger absolute value, so the squares cannot overflow or underflow. An infinite
    leg becomes 1 or -1. At the origin both legs stay 0, and the other two results are 1.
    """
    a, b = as_array(F, a, head), as_array(F, b, head)
    scale = F.stop_gradient(F.maximum(F.abs(a), F.abs(b)))
    is_origin = scale == 0
    scale = scale + is_origin
    a, b = (F.broadcast(leg, scale.shape) for leg in (a, b))
    a, b = (F.where(F.isinf(leg), F.sign(leg), leg / scale) for leg in (a, b))
    return a, b, a * a + b * b + is_origin, scale


@in_float32
def _hypot_gradient(F: Any, head: Any, leg: Any, other: Any) -> Any:
    leg, _, squares, _ = scaled_legs(F, head, leg, other)
    return head * (leg * F.rsqrt(squares))


def _declare_extreme(name: str, doc: str, beats: Any, reaches: Any, for_numbers: Any) -> Operator:
    def gradients(a: Operand, b: Operand) -> list[Gradient]:
        second_wins = beats if isinstance(a, Spec) else reaches
        return [
            Gradient(a, lambda F, head, a, b: F.where(reaches(a, b), head, 0), a, b),
            Gradient(b, lambda F, head, a, b: F.where(second_wins(b, a), head, 0), a, b),
        ]

    return binary(
        name,
        f"{doc}, or NaN if either is. In a tie, the gradient goes to the first array.",
        Loop(name, lambda xp, a, b: xp.where(xp.isnan(b) | beats(b, a), b, a)),
        for_numbers=for_numbers,
        gradients=gradients,
        spellings=f"{name} broadcast_{name}",
    )


add = binary(
    "add",
    "The sum.",
    numpy_loop("add"),
    for_numbers=operator.add,
    gradients=lambda a, b: [Gradient(a, identity_gradient), Gradient(b, identity_gradient)],
    samples=lambda: binary_samples(DTYPES, thorough=True),
    spellings="add broadcast_add broadcast_plus",
)
subtract = binary(
    "subtract",
    "The difference.",
    numpy_loop("subtract"),
    NUMERIC,
    for_numbers=operator.sub,
    gradients=lambda a, b: [Gradient(a, identity_gradient), Gradient(b, lambda F, head: -head)],
    spellings="subtract broadcast_sub broadcast_minus",
)
multiply = binary(
    "multiply",
    "The product.",
    numpy_loop("multiply"),
    for_numbers=operator.mul,
    gradients=lambda a, b: [
        Gradient(a, lambda F, head, b: head * b, b),
        Gradient(b, lambda F, head, a: head * a, a),
    ],
    spellings="multiply broadcast_mul",
)
divide = binary(
    "divide",
    "The quotient. For integers it is truncated toward zero, and division by zero gives 0.",
    numpy_loop("divide"),
    NUMERIC,
    for_integers=Loop("truncated_divide", _truncated_divide),
    for_numbers=operator.truediv,
    gradients=lambda a, b: [
        Gradient(a, lambda F, head, b: head / b, b),
        Gradient(b, in_float32(lambda F, head, a, b: head * (a / b) / -b), a, b),
    ],
    spellings="divide true_divide broadcast_div",
)
floor_divide = binary(
    "floor_divide",
    "The quotient, rounded down.",
    numpy_loop("floor_divide"),
    NUMERIC,
    samples=_without_small_divisors,
    spellings="",
)
modulo = binary(
    "modulo",
    "The remainder, with the sign of the divisor. Modulo zero gives 0.",
    Loop("modulo", lambda xp, a, b: xp.where(b == 0, xp.zeros_like(a), xp.remainder(a, b))),
    NUMERIC,
    for_numbers=operator.mod,
    gradients=lambda a, b: [
        Gradient(a, lambda F, head, b: head * (1 - (b == 0)), b),
        Gradient(b, lambda F, head, a, b: -head * F.where(b, a // b, 0), a, b),
    ],
    samples=_without_small_divisors,
    spellings="modulo broadcast_mod",
)
broadcast_power = binary(
    "broadcast_power",
    "`lhs` to the power of `rhs`. For integers it is truncated toward zero.",
    numpy_loop("power"),
    NUMERIC,
    for_integers=Loop(None, _integer_power),
    for_numbers=operator.pow,
    gradients=_power_gradients,
    epsilons=4,
)
maximum = _declare_extreme("maximum", "The larger of the two", operator.gt, operator.ge, max)
minimum = _declare_extreme("minimum", "The smaller of the two", operator.lt, operator.le, min)
hypot = binary(
    "hypot",
    "The length of the hypotenuse, given the two legs.",
    numpy_loop("hypot", via_float64=True),
    NUMERIC,
    gradients=lambda a, b: [Gradient(a, _hypot_gradient, a, b), Gradient(b, _hypot_gradient, b, a)],
    epsilons=4,
    spellings="broadcast_hypot",
)


@declare(lambda: (call(data, n) for data in few_arrays(NUMERIC) for n in (2, 3)), epsilons=4)
def power(base: Operand, exp: Operand) -> RuleResult:
    """`base` to the power of `exp`. For integers it is truncated toward zero.

    Either may be a number; arrays broadcast and must share a dtype.
    """
    return broadcast_power.rule(base, exp)


def _tie_samples() -> Iterator[Call]:
    for data in few_arrays(FLOATS):
        yield from (call(data, data, data), call(data, data, 0), call(data, 1, data))


def _maximum_backward(xp: ModuleType, head: Any, a: Any, b: Any) -> Any:
    return xp.where(a < b, xp.zeros_like(head), xp.where(a == b, head / 2, head))


@declare(_tie_samples, spellings="")
def maximum_backward(head: Spec, a: Operand, b: Operand) -> Plan:
    """`head` where `a > b`, half of it where they are equal, and 0 where `a < b`."""
    operands = [attributes.operand("an operand", each, head.dtype) for each in (a, b)]
    gradient = Gradient(head, lambda F, outer, a, b: F.maximum_backward(outer, a, b), a, b)
    loop = Loop("maximum_backward", _maximum_backward)
    return elementwise_plan(loop, [head, *operands], [gradient])


def _declare_same_shape(name: str, broadcasting: Operator) -> Operator:
    def rule(lhs: Spec, rhs: Spec) -> RuleResult:
        attributes.common_shape([lhs, rhs], f"Use {broadcasting.name} to broadcast")
        return broadcasting.rule(lhs, rhs)

    rule.__doc__ = f"As `{broadcasting.name}`, for two arrays of one shape."
    return declare(
        lambda: (call(data, data) for data in few_arrays(NUMERIC)),
        name=name,
        ignores_unknown_keywords=True,
    )(rule)


_declare_same_shape("elemwise_add", add)
_declare_same_shape("elemwise_sub", subtract)
_declare_same_shape("elemwise_mul", multiply)
_declare_same_shape("elemwise_div", divide)


@declare(
    lambda: (call(*[data] * count) for data in few_arrays(DTYPES) for count in (1, 2, 4)),
    spellings="add_n ElementWiseSum",
)
def add_n(*args: Spec, num_args: Any = None) -> Plan:
    """The sum of arrays of one shape and dtype, which are passed one by one."""
    if not args:
        raise ArgumentError("there must be at least one array")
    attributes.check_varargs(args, num_args)
    output = Output(
        attributes.common_shape(args, "Use add to broadcast"), attributes.common_dtype(args)
    )
    wide = compute_dtype(output.dtype)

    def reference(xp: ModuleType, *terms: Any) -> Any:
        return reduce(xp.add, (term.astype(wide) for term in terms)).astype(output.dtype)

    def kernel(steps: Steps, total: Spec, *rest: Spec) -> None:
        *terms, out = rest
        # `out` may be one of the later terms, which a running total must not overwrite.
        is_direct = wide == out.dtype and not any(term.overlap for term in terms[1:])
        running = out if is_direct else steps.scratch(out.shape, wide)
        if wide != out.dtype:
            steps.copy(total, running)
            addend = steps.scratch(out.shape, wide)
            for term in terms:
                steps.copy(term, addend)
                steps.elementwise("add", (running, addend), running)
        elif terms:
            for at, term in enumerate(terms):
                steps.elementwise("add", (running if at else total, term), running)
        else:
            steps.copy(total, running)
        if not is_direct:
            steps.copy(running, out)

    gradients = [Gradient(term, identity_gradient) for term in args]
    return Plan(args, [output], reference, kernel, Writes.ELEMENTWISE, gradients=gradients)


binary("bitwise_and", "Bitwise and.", numpy_loop("bitwise_and"), BITS, spellings="")
binary("bitwise_or", "Bitwise or.", numpy_loop("bitwise_or"), BITS, spellings="")
binary("bitwise_xor", "Bitwise xor.", numpy_loop("bitwise_xor"), BITS, spellings="")
unary("invert", "Bitwise not.", numpy_loop("invert"), BITS, spellings="", methods="__invert__")
