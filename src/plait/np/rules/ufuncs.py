"""Element-wise functions. The operands are converted to the dtype that NumPy would compute in."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.np.rules.adapting import stand_in_for, with_destination
from plait.np.rules.complex_plans import ufunc_plan
from plait.np.rules.face import NP
from plait.np.rules.promotion import comparison_type, dtype_of, loop_type, result_type, type_of
from plait.ops.core import attributes
from plait.ops.core.declaration import OPERATORS, Operator, declare, plan_of
from plait.ops.core.dtypes import (
    DType,
    bool_,
    float16,
    float32,
    float64,
    int8,
    int32,
    int64,
    uint8,
    uint64,
)
from plait.ops.core.gradients import RESULT, Gradient, identity_gradient
from plait.ops.core.plans import Guard, Plan, Scalar, Writes
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import (
    Number,
    Operand,
    OptionalTarget,
    Output,
    Spec,
    broadcast_shapes,
    pad_rank,
)
from plait.ops.core.steps import Steps
from plait.ops.library.elementwise.arithmetic import scaled_legs
from plait.ops.library.elementwise.builders import in_float32
from plait.ops.library.elementwise.functions import EPSILONS
from plait.ops.library.elementwise.piecewise import where_plan
from plait.ops.library.shape.copies import copy_plan

Build = Callable[..., Plan]
"""Makes the plan from operands whose arrays have the dtype that the function computes in."""

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def _numpy_loop_plan(
    name: str, *operands: Any, gradients: Any = (), result_dtype: DType | None = None
) -> Plan:
    """The plan that runs NumPy's own loop."""
    arrays = [each for each in operands if isinstance(each, Spec)]
    dtype = arrays[0].dtype

    def kernel(steps: Steps, *specs: Spec) -> None:
        steps.ufunc(name, specs[:-1], specs[-1])

    return Plan(
        [attributes.operand("an operand", each, dtype) for each in operands],
        [Output(broadcast_shapes([each.shape for each in arrays]), result_dtype or dtype)],
        lambda xp, *values: getattr(xp, name)(*values),
        kernel,
        Writes.ELEMENTWISE,
        gradients=gradients,
    )


_UNARY_OPERANDS: list[tuple[Any, ...]] = [
    *((Data((19,), dtype),) for dtype in (float32, float64, int32, bool_)),
    (Data(()),),
    (Data((2, 0)),),
]
_BINARY_OPERANDS: list[tuple[Any, ...]] = [
    (Data((3, 1)), Data((9,))),
    (Data((3, 1), float64), Data((9,), int8)),
    (Data((9,), uint8), Data((9,), int32)),
    (Data((9,), uint64), Data((9,), int64)),
    (Data((3, 1), int8), Data((9,), uint64)),
    (Data((9,), bool_), Data((), bool_)),
    (Data((9,), int8), 3),
    (3, Data((9,), int32)),
    (Data((9,)), 1.5),
    (Data((9,), float16), np.float32(2)),
    (2, Data(())),
]


def _samples(name: str) -> Iterator[Call]:
    ufunc = getattr(np, name)
    for operands in _UNARY_OPERANDS if ufunc.nin == 1 else _BINARY_OPERANDS:
        kinds = [x.dtype if isinstance(x, Data) else getattr(x, "dtype", type(x)) for x in operands]
        try:
            ufunc.resolve_dtypes((*kinds, None))
        except TypeError:
            continue
        if name == "power" and isinstance(last := operands[1], Data) and last.dtype.kind == "i":
            operands = operands[0], last._replace(prepare=lambda x: np.maximum(x, -1 - x))
        yield call(*operands)


def _signed_operand(a: Operand, b: Operand) -> int | None:
    """The position of the operand that is a signed integer, if the other is a uint64."""
    first, second = (each if isinstance(each, np.dtype) else bool_ for each in map(type_of, (a, b)))
    if first.kind == "i" and second == uint64:
        return 0
    return 1 if first == uint64 and second.kind == "i" else None


def _mixed_sign_comparison_plan(name: str, operands: tuple[Operand, ...], signed: int) -> Plan:
    """Compares signed integers with uint64. No dtype holds both, and floats would round them.

    A negative value decides the result, and any other is compared as a uint64.
    """
    dtypes = (int64, uint64) if signed == 0 else (uint64, int64)
    holds_if_negative = getattr(np, name)(*((-1, 0) if signed == 0 else (0, -1)))
    test, join = ("less", "logical_or") if holds_if_negative else ("greater_equal", "logical_and")

    def reference(xp: ModuleType, *values: Any) -> Any:
        compared = getattr(xp, name)(*(each.astype(uint64) for each in values))
        return getattr(xp, join)(getattr(xp, test)(values[signed], 0), compared)

    def kernel(steps: Steps, a: Spec, b: Spec, out: Spec) -> None:
        numbers = steps.copy_of((a, b)[signed])
        side, compared = (steps.scratch(each.shape, bool_) for each in (numbers, out))
        steps.ufunc(test, (numbers, steps.constant(0, numbers.dtype)), side)
        steps.ufunc(name, (steps.contiguous(a, uint64), steps.contiguous(b, uint64)), compared)
        steps.ufunc(join, (side, compared), out)

    shape = broadcast_shapes([each.shape for each in operands if isinstance(each, Spec)])
    inputs = [
        attributes.operand("an operand", *pair) for pair in zip(operands, dtypes, strict=True)
    ]
    return Plan(inputs, [Output(shape, bool_)], reference, kernel, Writes.ELEMENTWISE)


def _number_comparison_plan(name: str, operands: tuple[Operand, ...], wide: DType) -> Plan:
    """Compares narrow integers with a Python integer. Only that is converted to `wide` floats."""
    (data,) = (each for each in operands if isinstance(each, Spec))

    def reference(xp: ModuleType, *values: Any) -> Any:
        return getattr(xp, name)(*(each.astype(wide) for each in values))

    def kernel(steps: Steps, a: Spec, b: Spec, out: Spec) -> None:
        steps.compare_with_number(name, (a, b), out)

    inputs = [attributes.operand("an operand", each, wide) for each in operands]
    return Plan(inputs, [Output(data.shape, bool_)], reference, kernel, Writes.ELEMENTWISE)


def _ufunc(
    spellings: str,
    doc: str,
    build: Build | None = None,
    *,
    is_predicate: bool = False,
    internal_name: str = "",
    **options: Any,
) -> Operator:
    """Declares a ufunc. Without `build`, it uses the plan of `nd`'s operator of that name."""
    name = spellings.split()[0]

    def plan(operands: tuple[Operand, ...], out: object, dtype: Any) -> Plan:
        if not is_predicate:
            loop = loop_type(name, operands, dtype)
        elif dtype_of(dtype, bool_) != bool_:
            raise ArgumentTypeError(f"the result has dtype bool, not {dtype_of(dtype)}")
        elif name in _COMPARISONS and (signed := _signed_operand(*operands)) is not None:
            return with_destination(
                _mixed_sign_comparison_plan(name, operands, signed), out, broadcasts=True
            )
        else:
            loop = comparison_type(*operands)
            has_array = any(isinstance(each, Spec) for each in operands)
            if name in _COMPARISONS and has_array and loop != result_type(*operands):
                return with_destination(
                    _number_comparison_plan(name, operands, loop), out, broadcasts=True
                )
        make = partial(ufunc_plan, name) if loop.kind == "c" else build or _nd_plan(name)
        result = make(*(stand_in_for(each, loop) for each in operands))
        return with_destination(result._replace(crosses_devices=False), out, broadcasts=True)

    def unary(x: Spec, /, out: OptionalTarget = None, *, dtype: Any = None) -> Plan:
        return plan((x,), out, dtype)

    def binary(
        x1: Operand, x2: Operand, /, out: OptionalTarget = None, *, dtype: Any = None
    ) -> Plan:
        return plan((x1, x2), out, dtype)

    rule: Build = unary if getattr(np, name).nin == 1 else binary
    rule.__doc__ = f"{doc}, element by element."
    names = {"name": internal_name or name, "spellings": "" if internal_name else spellings}
    return declare(lambda: _samples(name), face=NP, **names, **options)(rule)


def _nd_plan(name: str) -> Build:
    return partial(plan_of, OPERATORS[name])


def _numpy_ufunc(
    spellings: str, doc: str, gradients: Any = lambda *operands: (), **options: Any
) -> Operator:
    """Declares a ufunc that `nd` lacks or defines differently. `gradients` takes the operands."""
    name = spellings.split()[0]
    return _ufunc(
        spellings, doc, lambda *x: _numpy_loop_plan(name, *x, gradients=gradients(*x)), **options
    )


def _classify_plan(name: str, x: Spec) -> Plan:
    """For `isnan` and the like, whose NumPy loops write to the wrong places in a strided output."""

    def kernel(steps: Steps, x: Spec, out: Spec) -> None:
        steps.ufunc(name, (steps.contiguous(x),), out)

    return _numpy_loop_plan(name, x, result_dtype=bool_)._replace(
        kernel=kernel, writes=Writes.CONTIGUOUS
    )


def _predicate(name: str, doc: str, methods: str = "") -> None:
    is_unary = getattr(np, name).nin == 1
    build = (
        partial(_classify_plan, name)
        if is_unary
        else partial(_numpy_loop_plan, name, result_dtype=bool_)
    )
    _ufunc(name, f"Whether {doc}", build, is_predicate=True, methods=methods)


def _power(base: Operand, exponent: Operand) -> Plan:
    plan = plan_of(OPERATORS["power"], base, exponent)
    if plan.outputs[0].dtype.kind not in "iu":
        return plan
    if not isinstance(exponent, Number):
        if getattr(exponent, "original", exponent).dtype.kind != "i":  # type: ignore[union-attr]
            return plan
        return plan._replace(kernel=None, reference=_integer_power, reference_needs_host=True)
    message = f"integers have no negative powers, such as {{{exponent.position}}}. Use a float"
    guard = Guard(Scalar(0, int64), Scalar(exponent, int64), False, message)
    return plan._replace(kernel=_numpy_loop_plan("power", base, exponent).kernel, guards=[guard])


def _integer_power(xp: ModuleType, base: Any, exponent: Any) -> Any:
    """No step can fail with this message, so signed exponents in an array have no kernel."""
    if (exponent < 0).any():
        raise ArgumentError(
            f"integers have no negative powers, such as {exponent.min()}. Use a float"
        )
    return xp.power(base, exponent)


def _remainder(a: Operand, b: Operand) -> Plan:
    """Unlike in `nd`, the remainder of a float divided by zero is NaN."""
    plan = plan_of(OPERATORS["modulo"], a, b)
    ((shape, dtype),) = plan.outputs

    def kernel(steps: Steps, a: Spec, b: Spec, out: Spec) -> None:
        rest = steps.scratch(shape, dtype)
        steps.elementwise("modulo", (a, b), rest)
        steps.elementwise("where", (b, rest, steps.constant(math.nan, dtype)), out)

    def reference(xp: ModuleType, a: Any, b: Any) -> Any:
        return xp.remainder(a, b)

    return plan._replace(kernel=kernel, reference=reference) if dtype.kind == "f" else plan


def _tie_splitting_plan(name: str, a: Operand, b: Operand) -> Plan:
    """`maximum` or `minimum`. Unlike in `nd`, equal operands get half of the gradient each."""
    plan = plan_of(OPERATORS[name], a, b)
    if plan.outputs[0].dtype.kind != "f":
        return plan

    def gradient(F: Any, head: Any, larger: Any, smaller: Any) -> Any:
        return F.maximum_backward(head, larger, smaller)

    order = 1 if name == "maximum" else -1
    gradients = [Gradient(pair[0], gradient, *pair[::order]) for pair in ((a, b), (b, a))]
    return plan._replace(gradients=gradients)


def _copy(x: Spec) -> Plan:
    return copy_plan(x, x.shape, x.dtype)


@in_float32
def _arctan2_gradient(F: Any, head: Any, a: Any, b: Any) -> Any:
    """`head * b / (a**2 + b**2)`, and 0 at the origin."""
    _, b, squares, scale = scaled_legs(F, head, a, b)
    return head * (b / squares) / scale


def _arctan2_gradients(a: Operand, b: Operand) -> list[Gradient]:
    return [
        Gradient(a, _arctan2_gradient, a, b),
        Gradient(b, lambda F, head, a, b: _arctan2_gradient(F, -head, b, a), a, b),
    ]


@in_float32
def _logaddexp_gradient(F: Any, head: Any, a: Any, b: Any) -> Any:
    """It does not use the result, which for large operands has lost the digits that matter."""
    difference = a - b
    is_undefined = (a == b) * F.isnan(difference)  # equal infinities, which share the gradient
    return head * F.sigmoid(F.where(is_undefined, 0, difference))


def _logaddexp_gradients(a: Operand, b: Operand) -> list[Gradient]:
    return [Gradient(a, _logaddexp_gradient, a, b), Gradient(b, _logaddexp_gradient, b, a)]


def _copysign_gradients(a: Operand, b: Operand) -> list[Gradient]:
    return [Gradient(a, lambda F, head, a, y: head * (F.sign(a) * F.sign(y)), a, RESULT)]


def _fmod_gradients(a: Operand, b: Operand) -> list[Gradient]:
    # `trunc(a / b)` would be too large by 1 where the division rounds up to a whole number.
    for_divisor = in_float32(lambda F, head, a, b, rest: head * F.round((rest - a) / b))
    return [Gradient(a, identity_gradient), Gradient(b, for_divisor, a, b, RESULT)]


def _exp2_gradients(x: Spec) -> list[Gradient]:
    return [Gradient(x, lambda F, head, y: head * (y * math.log(2)), RESULT)]


_ufunc("add", "The sum")
_ufunc("subtract", "The difference")
_ufunc("multiply", "The product")
_ufunc("divide true_divide", "The quotient, as a float")
_ufunc("floor_divide", "The quotient, rounded down")
_ufunc("remainder mod", "The remainder, with the sign of `x2`", _remainder)
_numpy_ufunc("fmod", "The remainder, with the sign of `x1`", _fmod_gradients)
_ufunc("power pow", "`x1` to the power of `x2`", _power, epsilons=EPSILONS)
_ufunc(
    "maximum", "The larger of the two, or NaN if either is", partial(_tie_splitting_plan, "maximum")
)
_ufunc(
    "minimum",
    "The smaller of the two, or NaN if either is",
    partial(_tie_splitting_plan, "minimum"),
)
# For `clip`, whose data keeps the whole gradient at a bound.
_ufunc("maximum", "`x1`, raised to at least `x2`", internal_name="clip_below")
_ufunc("minimum", "`x1`, lowered to at most `x2`", internal_name="clip_above")
_ufunc("hypot", "`sqrt(x1**2 + x2**2)`", epsilons=EPSILONS)
_numpy_ufunc(
    "arctan2 atan2", "The angle of the point `(x2, x1)`", _arctan2_gradients, epsilons=EPSILONS
)
_numpy_ufunc("logaddexp", "`log(exp(x1) + exp(x2))`", _logaddexp_gradients, epsilons=EPSILONS)
_numpy_ufunc("copysign", "`x1` with the sign of `x2`", _copysign_gradients)
_numpy_ufunc(
    "nextafter",
    "The float next to `x1`, toward `x2`",
    lambda a, b: [Gradient(a, identity_gradient)],
)

_ufunc("bitwise_and", "Bitwise and")
_ufunc("bitwise_or", "Bitwise or")
_ufunc("bitwise_xor", "Bitwise exclusive or")
_ufunc("invert bitwise_invert bitwise_not", "Bitwise not", methods="__invert__")
_numpy_ufunc("left_shift bitwise_left_shift", "`x1` shifted left by `x2` bits")
_numpy_ufunc("right_shift bitwise_right_shift", "`x1` shifted right by `x2` bits")

_ufunc("negative", "`-x`", methods="__neg__")
positive = _ufunc("positive", "`+x`", _copy, methods="__pos__")
_ufunc("conjugate conj", "The complex conjugate", _copy, methods="conj conjugate")
_ufunc("absolute abs", "The absolute value", _nd_plan("abs"), methods="__abs__")
_ufunc("fabs", "The absolute value, as a float", _nd_plan("abs"))
_numpy_ufunc("sign", "`x / abs(x)`, with 0 for 0 and NaN for NaN")
_ufunc("square", "`x * x`")
_ufunc("reciprocal", "`1 / x`, in the dtype of `x`")
_ufunc("floor", "`x` rounded down")
_ufunc("ceil", "`x` rounded up")
_ufunc("trunc", "`x` rounded toward zero")
rint = _numpy_ufunc("rint", "The nearest integer, with halves going to the even one")
_numpy_ufunc("exp2", "`2**x`", _exp2_gradients, epsilons=EPSILONS)

for _spellings, _doc in {
    "sqrt": "The square root",
    "cbrt": "The cube root",
    "exp": "The exponential",
    "expm1": "`exp(x) - 1`, exact also for small `x`",
    "log": "The natural logarithm",
    "log2": "The base-2 logarithm",
    "log10": "The base-10 logarithm",
    "log1p": "`log(1 + x)`, exact also for small `x`",
    "sin": "The sine",
    "cos": "The cosine",
    "tan": "The tangent",
    "arcsin asin": "The inverse sine",
    "arccos acos": "The inverse cosine",
    "arctan atan": "The inverse tangent",
    "sinh": "The hyperbolic sine",
    "cosh": "The hyperbolic cosine",
    "tanh": "The hyperbolic tangent",
    "arcsinh asinh": "The inverse of `sinh`",
    "arccosh acosh": "The inverse of `cosh`",
    "arctanh atanh": "The inverse of `tanh`",
    "degrees rad2deg": "Radians as degrees",
    "radians deg2rad": "Degrees as radians",
}.items():
    _ufunc(_spellings, _doc, epsilons=EPSILONS)

_predicate("equal", "`x1 == x2`", "__eq__")
_predicate("not_equal", "`x1 != x2`", "__ne__")
_predicate("less", "`x1 < x2`", "__lt__")
_predicate("less_equal", "`x1 <= x2`", "__le__")
_predicate("greater", "`x1 > x2`", "__gt__")
_predicate("greater_equal", "`x1 >= x2`", "__ge__")
_predicate("logical_and", "neither is zero")
_predicate("logical_or", "either is not zero")
_predicate("logical_xor", "exactly one is zero")
_predicate("logical_not", "`x` is zero")
_predicate("isnan", "`x` is NaN")
_predicate("isinf", "`x` is infinite")
_predicate("isfinite", "`x` is neither infinite nor NaN")
_ufunc("signbit", "Whether the sign bit is set", partial(_classify_plan, "signbit"))


def _where_samples() -> Iterator[Call]:
    yield call(Data((3,), bool_), Data((3, 3)), Data((3, 1), int8))
    yield call(Data((2, 1), int32), 1, Data((4,)))
    yield call(Data((5,), bool_), 1, 2.5)


@declare(_where_samples, face=NP, spellings="")
def where(condition: Spec, x: Operand, y: Operand, out: OptionalTarget = None) -> Plan:
    """`x` where the condition is not zero, and `y` elsewhere."""
    dtype = result_type(x, y)
    shapes = [each.shape for each in (condition, x, y) if isinstance(each, Spec)]
    # `nd` reads a condition with one axis as choosing whole rows, so it is given all the axes.
    mask = stand_in_for(condition, shape=pad_rank(condition.shape, len(broadcast_shapes(shapes))))
    return with_destination(
        where_plan(mask, stand_in_for(x, dtype), stand_in_for(y, dtype), dtype), out
    )
