"""Arithmetic, comparisons and functions of one element. The result has the operands' dtype."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from plait.ops import attributes
from plait.ops.declaration import Operator, declare
from plait.ops.dtypes import DTYPES, INTEGERS, NUMERIC, DType, bool_, convert, float64
from plait.ops.families.copies import copying
from plait.ops.gradients import RESULT, Gradient, unchanged
from plait.ops.plans import Plan, Writes
from plait.ops.samples import Call, Data, arrays, call
from plait.ops.specs import Operand, Output, Spec, broadcast_shapes
from plait.ops.steps import Steps

BITS = (*INTEGERS, bool_)

Reference = Callable[..., Any]
Implementation = tuple[str | None, Reference]
"""The function for `Steps.elementwise`, or None to run the reference, and the reference."""


def _as_numpy(function: str) -> Implementation:
    """NumPy's function of that name, with its result in the operands' dtype."""
    return function, lambda xp, *inputs: getattr(xp, function)(*inputs).astype(inputs[0].dtype)


def _binary(
    name: str,
    doc: str,
    usual: Implementation,
    dtypes: tuple[DType, ...] = DTYPES,
    *,
    for_integers: Implementation | None = None,
    gradients: Callable[[Operand, Operand], list[Gradient]] = lambda lhs, rhs: [],
    **options: Any,
) -> Operator:
    def rule(lhs: Operand, rhs: Operand) -> Plan:
        given = [side for side in (lhs, rhs) if isinstance(side, Spec)]
        dtype = attributes.common_dtype(given or [attributes.array("lhs or rhs", lhs)])
        inputs = attributes.operand("lhs", lhs, dtype), attributes.operand("rhs", rhs, dtype)
        attributes.check_dtype("the operands", dtype, dtypes)
        output = Output(broadcast_shapes([side.shape for side in given]), dtype)
        function, reference = for_integers if for_integers and dtype.kind != "f" else usual
        if function is None:
            return Plan(inputs, [output], reference, gradients=gradients(lhs, rhs))

        def kernel(steps: Steps, lhs: Spec, rhs: Spec, out: Spec) -> None:
            steps.elementwise(function, (lhs, rhs), out)

        return Plan(
            inputs, [output], reference, kernel, Writes.ELEMENTWISE, gradients=gradients(lhs, rhs)
        )

    def samples() -> Iterator[Call]:
        for data in arrays(dtypes):
            yield call(data, data)
        for dtype in dtypes:
            yield call(Data((4, 1, 33), dtype), Data((5, 1), dtype))
            yield call(Data((0, 3), dtype), Data((), dtype))
            for number in (0, 1) if dtype == bool_ else (0, 1, 7):
                yield call(Data((131,), dtype), number)
                yield call(number, Data((131,), dtype))

    rule.__doc__ = f"{doc} Either side may be a number; arrays broadcast and must share a dtype."
    return declare(samples, name=name, ignores_unknown_keywords=True, **options)(rule)


def _unary(
    name: str,
    doc: str,
    function: str,
    dtypes: tuple[DType, ...] = DTYPES,
    *,
    floats_only: bool = False,
    keeps_integers: bool = False,
    gradients: Callable[[Spec], list[Gradient]] = lambda data: [],
    **options: Any,
) -> Operator:
    """If the function is for `floats_only`, integers go through float64 and are then truncated."""

    def reference(xp: ModuleType, data: Any) -> Any:
        widened = data.astype(float64) if floats_only and data.dtype.kind != "f" else data
        return convert(xp, getattr(xp, function)(widened), data.dtype)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        if floats_only and data.dtype.kind != "f":
            widened = steps.copy_of(data, float64)
            steps.elementwise(function, (widened,), widened)
            steps.copy(widened, out)
        else:
            steps.elementwise(function, (data,), out)

    def rule(data: Spec) -> Plan:
        attributes.check_dtype("data", data.dtype, dtypes)
        if keeps_integers and data.dtype.kind != "f":
            return copying(data, data.shape, data.dtype)
        return Plan(
            [data],
            [Output(data.shape, data.dtype)],
            reference,
            kernel,
            Writes.ELEMENTWISE,
            gradients=gradients(data),
        )

    def samples() -> Iterator[Call]:
        return map(call, arrays(dtypes))

    rule.__doc__ = doc
    return declare(
        samples, name=name, epsilons=4 * floats_only, ignores_unknown_keywords=True, **options
    )(rule)


def _truncated_divide(xp: ModuleType, a: Any, b: Any) -> Any:
    divisor = xp.where(b == 0, xp.ones_like(b), b)
    was_rounded_down = (a % divisor != 0) & ((a < 0) != (b < 0))
    return xp.where(b == 0, xp.zeros_like(a), a // divisor + was_rounded_down.astype(a.dtype))


def _modulo(xp: ModuleType, a: Any, b: Any) -> Any:
    return xp.where(b == 0, xp.zeros_like(a), xp.remainder(a, b))


def _integer_power(xp: ModuleType, base: Any, exponent: Any) -> Any:
    # The reciprocal of any base but 1 and -1 truncates to 0.
    power = xp.power(base, xp.where(exponent < 0, exponent & 1, exponent))
    return xp.where((exponent < 0) & (xp.abs(base) != 1), xp.zeros_like(power), power)


add = _binary(
    "add",
    "The sum.",
    _as_numpy("add"),
    gradients=lambda a, b: [Gradient(a, unchanged), Gradient(b, unchanged)],
)
subtract = _binary(
    "subtract",
    "The difference.",
    _as_numpy("subtract"),
    NUMERIC,
    gradients=lambda a, b: [Gradient(a, unchanged), Gradient(b, lambda F, head: -head)],
)
multiply = _binary(
    "multiply",
    "The product.",
    _as_numpy("multiply"),
    gradients=lambda a, b: [
        Gradient(a, lambda F, head, b: head * b, b),
        Gradient(b, lambda F, head, a: head * a, a),
    ],
)
divide = _binary(
    "divide",
    "The quotient. For integers it is truncated toward zero, and division by zero gives 0.",
    _as_numpy("divide"),
    NUMERIC,
    for_integers=("truncated_divide", _truncated_divide),
    gradients=lambda a, b: [
        Gradient(a, lambda F, head, b: head / b, b),
        Gradient(b, lambda F, head, a, b: -(head / b) * (a / b), a, b),
    ],
)
floor_divide = _binary(
    "floor_divide", "The quotient, rounded down.", _as_numpy("floor_divide"), NUMERIC, spellings=""
)
modulo = _binary(
    "modulo",
    "The remainder, with the sign of the divisor. Modulo zero gives 0.",
    ("modulo", _modulo),
    NUMERIC,
)
power = _binary(
    "power",
    "`lhs` to the power of `rhs`. For integers it is truncated toward zero.",
    _as_numpy("power"),
    NUMERIC,
    for_integers=(None, _integer_power),
    epsilons=4,
)

equal = _binary("equal", "1 where equal, else 0.", _as_numpy("equal"), methods="__eq__")
not_equal = _binary(
    "not_equal", "1 where not equal, else 0.", _as_numpy("not_equal"), methods="__ne__"
)
greater = _binary("greater", "1 where `lhs > rhs`, else 0.", _as_numpy("greater"), methods="__gt__")
greater_equal = _binary(
    "greater_equal", "1 where `lhs >= rhs`, else 0.", _as_numpy("greater_equal"), methods="__ge__"
)
lesser = _binary("lesser", "1 where `lhs < rhs`, else 0.", _as_numpy("less"), methods="__lt__")
lesser_equal = _binary(
    "lesser_equal", "1 where `lhs <= rhs`, else 0.", _as_numpy("less_equal"), methods="__le__"
)

bitwise_and = _binary("bitwise_and", "Bitwise and.", _as_numpy("bitwise_and"), BITS, spellings="")
bitwise_or = _binary("bitwise_or", "Bitwise or.", _as_numpy("bitwise_or"), BITS, spellings="")
bitwise_xor = _binary(
    "bitwise_xor", "Bitwise exclusive or.", _as_numpy("bitwise_xor"), BITS, spellings=""
)
invert = _unary("invert", "Bitwise not.", "invert", BITS, spellings="", methods="__invert__")

negative = _unary(
    "negative",
    "Each element with its sign changed.",
    "negative",
    NUMERIC,
    methods="__neg__",
    gradients=lambda data: [Gradient(data, lambda F, head: -head)],
)
absolute = _unary("abs", "The absolute value of each element.", "absolute", methods="abs __abs__")
floor = _unary("floor", "Each element rounded down.", "floor", keeps_integers=True, methods="floor")
exp = _unary(
    "exp",
    "The exponential of each element.",
    "exp",
    NUMERIC,
    floats_only=True,
    methods="exp",
    gradients=lambda data: [Gradient(data, lambda F, head, result: head * result, RESULT)],
)
log = _unary(
    "log",
    "The natural logarithm.",
    "log",
    NUMERIC,
    floats_only=True,
    methods="log",
    gradients=lambda data: [Gradient(data, lambda F, head, x: head / x, data)],
)
sqrt = _unary(
    "sqrt",
    "The square root.",
    "sqrt",
    NUMERIC,
    floats_only=True,
    methods="sqrt",
    gradients=lambda data: [Gradient(data, lambda F, head, y: head / (2 * y), RESULT)],
)
square = _unary(
    "square",
    "The square.",
    "square",
    NUMERIC,
    methods="square",
    gradients=lambda data: [Gradient(data, lambda F, head, x: head * (2 * x), data)],
)
sign = _unary("sign", "The sign.", "sign", NUMERIC, methods="sign")
maximum = _binary(
    "maximum",
    "The larger.",
    _as_numpy("maximum"),
    gradients=lambda a, b: [
        Gradient(a, lambda F, head, a, b: head * (a >= b), a, b),
        Gradient(b, lambda F, head, a, b: head * (a < b), a, b),
    ],
)
minimum = _binary(
    "minimum",
    "The smaller.",
    _as_numpy("minimum"),
    gradients=lambda a, b: [
        Gradient(a, lambda F, head, a, b: head * (a <= b), a, b),
        Gradient(b, lambda F, head, a, b: head * (a > b), a, b),
    ],
)
