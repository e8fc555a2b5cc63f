"""Builds the plans and declarations of element-wise operators, which keep their operands' dtype."""

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from plait import _core
from plait.ops.core import attributes
from plait.ops.core.complex_numbers import TAKES_COMPLEX
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import DTYPES, NUMERIC, DType, bool_, convert, float16, float32, float64
from plait.ops.core.gradients import RESULT, Gradient
from plait.ops.core.plans import PlainNumber, Plan, RuleResult, Scalar, Writes
from plait.ops.core.samples import Call, Data, arrays, call
from plait.ops.core.specs import Number, Operand, Output, Spec, broadcast_shapes
from plait.ops.core.steps import Steps
from plait.ops.library.shape.copies import identity_plan

Function = Callable[..., Any]


class Loop(NamedTuple):
    """The function that an operator applies to each element."""

    step: str | None
    """The function for `Steps.elementwise`, or None to run the reference."""
    reference: Function
    via_float64: bool = False
    """Whether integers are converted to float64 for the function, and its result truncated."""
    needs_host: bool = False


def numpy_loop(name: str, via_float64: bool = False) -> Loop:
    """The function that NumPy and CuPy have under that name."""
    return Loop(name, lambda xp, *inputs: getattr(xp, name)(*inputs), via_float64)


def elementwise_plan(
    loop: Loop, inputs: Sequence[Spec | Scalar], gradients: Sequence[Gradient] = ()
) -> Plan:
    """The plan that broadcasts `inputs` and applies `loop`. The first input sets the dtype."""
    dtype, step = inputs[0].dtype, loop.step
    widens = loop.via_float64 and dtype.kind != "f"

    def reference(xp: ModuleType, *values: Any) -> Any:
        operands = [each.astype(float64) for each in values] if widens else values
        return convert(xp, loop.reference(xp, *operands), dtype)

    def kernel(steps: Steps, *specs: Spec) -> None:
        assert step
        *operands, out = specs
        if widens:
            wide = steps.scratch(out.shape, float64)
            steps.elementwise(step, tuple(steps.contiguous(x, float64) for x in operands), wide)
            steps.copy(wide, out)
        else:
            steps.elementwise(step, tuple(operands), out)

    shape = broadcast_shapes([each.shape for each in inputs if isinstance(each, Spec)])
    return Plan(
        inputs,
        [Output(shape, dtype)],
        reference,
        kernel if step else None,
        Writes.ELEMENTWISE,
        reference_needs_host=loop.needs_host,
        gradients=gradients,
    )


def in_float32(gradient: Function) -> Function:
    """Makes a gradient of several steps work in float32 if its arrays are float16.

    An intermediate such as `x * x` often overflows float16 when the gradient itself fits.
    """

    def compute(F: Any, head: Any, *saved: Any) -> Any:
        if head._dtype is not float16:
            return gradient(F, head, *saved)
        wide = (F.cast(x, float32) if isinstance(x, _core.Array) else x for x in (head, *saved))
        return gradient(F, *wide)

    return compute


def as_array(F: Any, operand: Any, like: Any) -> Any:
    """For gradients: a saved operand, as an array with the dtype of `like` if it is a number."""
    is_array = isinstance(operand, _core.Array)
    return operand if is_array else F.full((), operand, like.context, like._dtype)


def few_arrays(dtypes: tuple[DType, ...]) -> Iterator[Data]:
    """A short list of samples, for operators that share their handling of shapes with others."""
    yield from (Data((131,), dtype) for dtype in dtypes)
    yield from (Data(shape, dtypes[1]) for shape in ((), (3, 0, 2), (2, 3, 5)))


def binary_samples(dtypes: tuple[DType, ...], thorough: bool = False) -> Iterator[Call]:
    yield from (call(data, data) for data in (arrays if thorough else few_arrays)(dtypes))
    yield call(Data((4, 1, 33), dtypes[1]), Data((5, 1), dtypes[1]))
    yield call(Data((0, 3), dtypes[1]), Data((), dtypes[1]))
    for dtype in dtypes:
        for number in (0, 1) if dtype == bool_ else (0, 7):
            yield call(Data((131,), dtype), number)
            yield call(number, Data((131,), dtype))


def binary(
    name: str,
    doc: str,
    loop: Loop,
    dtypes: tuple[DType, ...] = DTYPES,
    *,
    for_integers: Loop | None = None,
    for_numbers: Function | None = None,
    gradients: Callable[[Operand, Operand], list[Gradient]] = lambda lhs, rhs: [],
    **options: Any,
) -> Operator:
    """Declares a function of two operands. `for_numbers` is used if both are Python numbers."""

    def rule(lhs: Operand, rhs: Operand) -> RuleResult:
        if for_numbers and isinstance(lhs, Number) and isinstance(rhs, Number):
            return PlainNumber([lhs, rhs], for_numbers)
        given = [side for side in (lhs, rhs) if isinstance(side, Spec)]
        if not given:
            raise attributes.wrong_type(
                "lhs or rhs", "an array", rhs if isinstance(lhs, Number) else lhs
            )
        dtype = attributes.common_dtype(given)
        inputs = attributes.operand("lhs", lhs, dtype), attributes.operand("rhs", rhs, dtype)
        if not (dtype.kind == "c" and name in TAKES_COMPLEX):
            attributes.check_dtype("the operands", dtype, dtypes)
        chosen = for_integers if for_integers and dtype.kind != "f" else loop
        return elementwise_plan(chosen, inputs, gradients(lhs, rhs))

    rule.__doc__ = f"{doc} Either side may be a number; arrays broadcast and must share a dtype."
    options = {"samples": lambda: binary_samples(dtypes), **options}
    return declare(name=name, ignores_unknown_keywords=True, **options)(rule)


def unary_from_rule(
    name: str,
    doc: str,
    plan: Callable[[Spec], RuleResult],
    dtypes: tuple[DType, ...] = NUMERIC,
    **options: Any,
) -> Operator:
    """Declares a function of one array. By default it is also a method of that name."""

    def rule(data: Spec) -> RuleResult:
        attributes.check_dtype("data", data.dtype, dtypes)
        return plan(data)

    rule.__doc__ = doc
    options = {"samples": lambda: map(call, few_arrays(dtypes)), "methods": name, **options}
    return declare(name=name, ignores_unknown_keywords=True, **options)(rule)


def unary(
    name: str,
    doc: str,
    loop: Loop,
    dtypes: tuple[DType, ...] = NUMERIC,
    *,
    from_input: Function | None = None,
    from_result: Function | None = None,
    keeps_integers: bool = False,
    **options: Any,
) -> Operator:
    """Declares a function of each element of one array.

    Its gradient is `from_input(F, head, data)` or `from_result(F, head, result)`, or else zero.
    """

    def plan(data: Spec) -> Plan:
        if keeps_integers and data.dtype.kind != "f":
            return identity_plan(data)
        needs = (from_input, data), (from_result, RESULT)
        return elementwise_plan(
            loop, [data], [Gradient(data, how, need) for how, need in needs if how]
        )

    return unary_from_rule(name, doc, plan, dtypes, **options)
