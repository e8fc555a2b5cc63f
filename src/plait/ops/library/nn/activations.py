"""The activation functions.

The gradients of all but relu are found from the input. From the output they would be quicker, but
would lose every digit where the function is flat: `1 - tanh(10) ** 2` is 0 in float32.
"""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import FLOATS, NUMERIC, convert, float64
from plait.ops.core.gradients import RESULT, Gradient
from plait.ops.core.plans import Plan, Writes
from plait.ops.core.samples import LARGE_SHAPE, Call, Data, arrays, call
from plait.ops.core.specs import Output, Spec
from plait.ops.core.steps import ACTIVATIONS, Steps

Formula = Callable[[Any, Any], Any]


class Curve(NamedTuple):
    value: Formula
    """`value(xp, x)` and `slope(xp, x)` are the references, in float64."""
    slope: Formula
    bend: Formula | None
    """`bend(F, x)` is the second derivative over the first, or None where that is zero."""


def _relu(xp: ModuleType, x: Any) -> Any:
    return xp.where(x <= 0, xp.zeros_like(x), x)


def _sigmoid(xp: ModuleType, x: Any) -> Any:
    decay = xp.exp(-xp.abs(x))
    return xp.where(x < 0, decay, 1) / (1 + decay)


def _sigmoid_slope(xp: ModuleType, x: Any) -> Any:
    return _sigmoid(xp, x) * _sigmoid(xp, -x)


def _softsign_bend(F: Any, x: Any) -> Any:
    sign = (x > 0) - (x < 0)
    return -2 * sign / (1 + sign * x)


CURVES = {
    "relu": Curve(_relu, lambda xp, x: xp.where(x > 0, 1, _relu(xp, x)), None),
    "sigmoid": Curve(_sigmoid, _sigmoid_slope, lambda F, x: F.tanh(x * -0.5)),
    "tanh": Curve(
        lambda xp, x: xp.tanh(x),
        lambda xp, x: 4 * _sigmoid_slope(xp, 2 * x),
        lambda F, x: F.tanh(x) * -2,
    ),
    "softrelu": Curve(
        lambda xp, x: _relu(xp, x) + xp.log1p(xp.exp(-xp.abs(x))),
        _sigmoid,
        lambda F, x: F.sigmoid(-x),
    ),
    "softsign": Curve(
        lambda xp, x: xp.where(xp.isinf(x), xp.sign(x), x / (1 + xp.abs(x))),
        lambda xp, x: (1 / (1 + xp.abs(x))) ** 2,
        _softsign_bend,
    ),
}


def _plan(function: str, inputs: list[Spec], formula: Any, gradients: list[Gradient]) -> Plan:
    """Integers go through float64, and are then truncated."""
    dtype = attributes.common_dtype(inputs)
    attributes.check_dtype("data", dtype, NUMERIC)

    def reference(xp: ModuleType, *inputs: Any) -> Any:
        return convert(xp, formula(xp, *(each.astype(float64) for each in inputs)), dtype)

    def kernel(steps: Steps, *operands: Spec) -> None:
        *inputs, out = operands
        if dtype in FLOATS:
            steps.activation(function, tuple(inputs), out)
        else:
            wide = tuple(steps.copy_of(each, float64) for each in inputs)
            steps.activation(function, wide, wide[0])
            steps.copy(wide[0], out)

    outputs = [Output(inputs[0].shape, dtype)]
    return Plan(inputs, outputs, reference, kernel, Writes.ELEMENTWISE, gradients=gradients)


def _integer_relu(steps: Steps, data: Spec, out: Spec) -> None:
    is_positive = steps.scratch(data.shape, data.dtype)
    steps.elementwise("greater", (data, steps.constant(0, data.dtype)), is_positive)
    steps.elementwise("multiply", (data, is_positive), out)


def _forward(function: str, data: Spec) -> Plan:
    def gradient(F: Any, head: Any, kept: Any) -> Any:
        return F.activation_backward(head, kept, function)

    # The result of relu has the same slope as its input, and the next layer keeps it anyway.
    gradients = [Gradient(data, gradient, RESULT if function == "relu" else data)]
    plan = _plan(function, [data], CURVES[function].value, gradients)
    if function == "relu" and data.dtype not in FLOATS:  # float64 would round a large int64
        return plan._replace(reference=_relu, kernel=_integer_relu)
    return plan


def _backward_samples() -> Iterator[Call]:
    for function in ACTIVATIONS:
        for shape in (), (0,), (5, 67):
            for dtype in FLOATS:
                yield call(Data(shape, dtype, tame=True), Data(shape, dtype), function)
    yield call(Data(LARGE_SHAPE, tame=True), Data(LARGE_SHAPE), "tanh")


@declare(_backward_samples, spellings="", epsilons=8)
def activation_backward(head: Spec, data: Spec, function: str) -> Plan:
    """`head` times the slope of an activation at `data`, which has the same shape."""
    _, slope, bend = CURVES[function]

    def again(F: Any, outer: Any, data: Any) -> Any:
        return F.activation_backward(outer, data, function)

    gradients = [Gradient(head, again, data)]
    if bend:
        gradients.append(
            Gradient(data, lambda F, outer, g, x: again(F, outer * g, x) * bend(F, x), head, data)
        )
    return _plan(f"{function}_backward", [head, data], lambda xp, g, x: slope(xp, x) * g, gradients)


def _activation_samples() -> Iterator[Call]:
    for function in ACTIVATIONS:
        yield from (call(Data((5, 67), dtype), function) for dtype in NUMERIC)
    yield from (call(data, act_type="softrelu") for data in arrays(FLOATS))


@declare(_activation_samples, name="Activation", epsilons=4)
def activation(data: Spec, act_type: str) -> Plan:
    """'relu', 'sigmoid', 'tanh', 'softsign' or 'softrelu', which is `log(1 + exp(data))`."""
    return _forward(attributes.choice("act_type", act_type, ACTIVATIONS), data)


def _named(function: str, doc: str, **options: Any) -> Operator:
    def rule(data: Spec) -> Plan:
        return _forward(function, data)

    def samples() -> Iterator[Call]:
        return map(call, arrays(NUMERIC))

    rule.__doc__ = doc
    return declare(samples, name=function, ignores_unknown_keywords=True, **options)(rule)


_named("relu", "The larger of each element and 0.", methods="relu")
_named("sigmoid", "`1 / (1 + exp(-data))`.", methods="sigmoid", epsilons=4)
_named("tanh", "The hyperbolic tangent of each element.", methods="tanh", epsilons=4)
_named("softsign", "`data / (1 + abs(data))`.", epsilons=4)
