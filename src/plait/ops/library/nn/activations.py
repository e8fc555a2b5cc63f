"""The activation functions.

The gradients of all but relu are computed from the input. Using the output would be quicker,
but would lose every digit where the function is flat: `1 - tanh(10) ** 2` is 0 in float32.
"""

import math
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from plait import _core
from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import FLOATS, NUMERIC, convert, float64
from plait.ops.core.gradients import RESULT, Gradient
from plait.ops.core.plans import Composition, Plan, Writes
from plait.ops.core.samples import LARGE_SHAPE, Call, Data, arrays, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.core.steps import ACTIVATIONS, Steps
from plait.ops.library.nn.layer_checks import float_dtype

Formula = Callable[[Any, Any], Any]


class Formulas(NamedTuple):
    value: Formula
    """`value(xp, x)` and `derivative(xp, x)` are the references, in float64."""
    derivative: Formula
    curvature_ratio: Formula | None
    """`curvature_ratio(F, x)` is the second derivative over the first. None stands for zero."""


def _relu(xp: ModuleType, x: Any) -> Any:
    return xp.where(x <= 0, xp.zeros_like(x), x)


def _sigmoid(xp: ModuleType, x: Any) -> Any:
    decay = xp.exp(-xp.abs(x))
    return xp.where(x < 0, decay, 1) / (1 + decay)


def _sigmoid_derivative(xp: ModuleType, x: Any) -> Any:
    return _sigmoid(xp, x) * _sigmoid(xp, -x)


def _softsign_curvature_ratio(F: Any, x: Any) -> Any:
    sign = (x > 0) - (x < 0)
    return -2 * sign / (1 + sign * x)


FORMULAS = {
    "relu": Formulas(_relu, lambda xp, x: xp.where(x > 0, 1, _relu(xp, x)), None),
    "sigmoid": Formulas(_sigmoid, _sigmoid_derivative, lambda F, x: F.tanh(x * -0.5)),
    "tanh": Formulas(
        lambda xp, x: xp.tanh(x),
        lambda xp, x: 4 * _sigmoid_derivative(xp, 2 * x),
        lambda F, x: F.tanh(x) * -2,
    ),
    "softrelu": Formulas(
        lambda xp, x: _relu(xp, x) + xp.log1p(xp.exp(-xp.abs(x))),
        _sigmoid,
        lambda F, x: F.sigmoid(-x),
    ),
    "softsign": Formulas(
        lambda xp, x: xp.where(xp.isinf(x), xp.sign(x), x / (1 + xp.abs(x))),
        lambda xp, x: (1 / (1 + xp.abs(x))) ** 2,
        _softsign_curvature_ratio,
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


def _forward_plan(function: str, data: Spec) -> Plan:
    def gradient(F: Any, head: Any, saved: Any) -> Any:
        return F.activation_backward(head, saved, function)

    # The result of relu has the same slope as its input, and the next layer keeps it anyway.
    gradients = [Gradient(data, gradient, RESULT if function == "relu" else data)]
    plan = _plan(function, [data], FORMULAS[function].value, gradients)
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
    _, derivative, curvature_ratio = FORMULAS[function]

    def backward(F: Any, outer: Any, data: Any) -> Any:
        return F.activation_backward(outer, data, function)

    gradients = [Gradient(head, backward, data)]
    if curvature_ratio:
        gradients.append(
            Gradient(
                data,
                lambda F, outer, g, x: backward(F, outer * g, x) * curvature_ratio(F, x),
                head,
                data,
            )
        )

    def reference(xp: ModuleType, head: Any, x: Any) -> Any:
        if function == "relu":  # an infinite head times a derivative of 0 would be NaN
            return xp.where(x > 0, head, _relu(xp, x))
        return derivative(xp, x) * head

    return _plan(f"{function}_backward", [head, data], reference, gradients)


def _activation_samples() -> Iterator[Call]:
    for function in ACTIVATIONS:
        yield from (call(Data((5, 67), dtype), function) for dtype in NUMERIC)
    yield from (call(data, act_type="softrelu") for data in arrays(FLOATS))


@declare(_activation_samples, name="Activation", epsilons=4)
def activation(data: Spec, act_type: str) -> Plan:
    """'relu', 'sigmoid', 'tanh', 'softsign' or 'softrelu', which is `log(1 + exp(data))`."""
    return _forward_plan(attributes.choice("act_type", act_type, ACTIVATIONS), data)


def _declare_activation(function: str, doc: str, **options: Any) -> Operator:
    def rule(data: Spec) -> Plan:
        return _forward_plan(function, data)

    def samples() -> Iterator[Call]:
        return map(call, arrays(NUMERIC))

    rule.__doc__ = doc
    return declare(samples, name=function, ignores_unknown_keywords=True, **options)(rule)


_declare_activation("relu", "The larger of each element and 0.", methods="relu")
_declare_activation("sigmoid", "`1 / (1 + exp(-data))`.", methods="sigmoid", epsilons=4)
_declare_activation("tanh", "The hyperbolic tangent of each element.", methods="tanh", epsilons=4)
_declare_activation("softsign", "`data / (1 + abs(data))`.", epsilons=4)


# From "Self-Normalizing Neural Networks": with these, mean 0 and variance 1 are a fixed point.
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805

ACT_TYPES = ("leaky", "elu", "selu", "gelu", "prelu", "rrelu")


def _leaky(F: Any, data: Any, slope: Any) -> Any:
    return F.where(data > 0, data, data * slope)


def _elu(F: Any, data: Any, alpha: float) -> Any:
    # Without `minimum`, an overflow in the branch not taken would make the gradient NaN.
    return F.where(data > 0, data, F.expm1(F.minimum(data, 0)) * alpha)


def _prelu(F: Any, data: Any, slopes: Any) -> Any:
    # Without `minimum`, an infinite element would make the gradient of its slope NaN.
    return F.where(data > 0, data, F.minimum(data, 0) * slopes)


def _slopes_shape(data: Spec, gamma: Spec) -> Shape:
    """The shape in which `gamma` broadcasts: a vector along axis 1, others from axis 0."""
    shape = (1, *gamma.shape) if gamma.ndim == 1 and data.ndim > 1 else gamma.shape
    if len(shape) > data.ndim or any(
        a not in (1, b) for a, b in zip(shape, data.shape, strict=False)
    ):
        raise ArgumentError(
            f"gamma of shape {gamma.shape} is neither one slope nor one a channel of {data.shape}"
        )
    return shape + (1,) * (data.ndim - len(shape))


def _leaky_samples() -> Iterator[Call]:
    for dtype in FLOATS:
        data = Data((2, 3, 4), dtype, tame=True, prepare=lambda x: (x - 0.05) * 4)
        yield call(data, Data((3,), dtype, tame=True), "prelu")
        yield from (call(data, act_type=kind) for kind in ACT_TYPES if kind != "prelu")
    yield from (call(Data(shape), slope=0.1) for shape in [(), (0, 2), (31,)])


# The tolerance allows for `expm1` and `erfc` from different maths libraries.
@declare(_leaky_samples, name="LeakyReLU", epsilons=8)
def leaky_relu(
    data: Spec,
    gamma: Spec | None = None,
    act_type: Any = "leaky",
    slope: Any = 0.25,
    lower_bound: Any = 0.125,
    upper_bound: Any = 0.334,
) -> Composition:
    """`x` where it is positive, and elsewhere what `act_type` says.

    That is `slope * x` for "leaky", `slope * (exp(x) - 1)` for "elu", and `gamma * x` for "prelu",
    with a `gamma` for each channel. "selu" is a scaled "elu", and "gelu" is `x` times the normal
    distribution function. "rrelu" draws slopes between the bounds in training and otherwise takes
    their middle, and returns the result and the slopes.
    """
    kind = attributes.choice("act_type", act_type, ACT_TYPES)
    if gamma is not None and kind != "prelu":
        raise ArgumentError(f"gamma is only for act_type='prelu', not {kind!r}")
    inputs = [data, attributes.array("gamma", gamma)] if kind == "prelu" else [data]
    outputs = [Output(data.shape, float_dtype(*inputs))] * (1 + (kind == "rrelu"))
    slope = attributes.real("slope", slope)
    low = attributes.real("lower_bound", lower_bound)
    high = attributes.real("upper_bound", upper_bound)
    if kind == "rrelu" and not -math.inf < low <= high < math.inf:
        raise ArgumentError(f"the bounds must be finite and in order, not {low} and {high}")
    shape = _slopes_shape(*inputs) if kind == "prelu" else data.shape
    draws = _core.is_training()

    def rrelu(F: Any, x: Any) -> tuple[Any, Any]:
        if draws:
            slopes = F.uniform(low, high, shape, x._dtype, x.context)
        else:
            slopes = F.full(shape, (low + high) / 2, x.context, x._dtype)
        return _leaky(F, x, slopes), slopes + F.zeros_like(
            x
        )  # the sum makes autograd record the slopes

    compute: dict[str, Any] = {
        "leaky": lambda F, x: _leaky(F, x, slope),
        "elu": lambda F, x: _elu(F, x, slope),
        "selu": lambda F, x: _elu(F, x, SELU_ALPHA) * SELU_SCALE,
        "gelu": lambda F, x: F.gelu(x),
        "prelu": lambda F, x, gamma: _prelu(F, x, F.view(gamma, shape)),
        "rrelu": rrelu,
    }
    return Composition(inputs, outputs, compute[kind], widens=True)
