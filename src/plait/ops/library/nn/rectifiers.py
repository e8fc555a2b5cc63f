"""The rectifiers that let some of a negative input through."""

import math
from collections.abc import Iterator
from typing import Any

from plait import _core
from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS
from plait.ops.core.plans import Composition
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.library.nn.layer_checks import float_dtype

# From "Self-Normalizing Neural Networks": with these, mean 0 and variance 1 are a fixed point.
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805

ACT_TYPES = ("leaky", "elu", "selu", "gelu", "prelu", "rrelu")


def _leak(F: Any, data: Any, slope: Any) -> Any:
    return F.where(data > 0, data, data * slope)


def _elu(F: Any, data: Any, alpha: float) -> Any:
    # An overflow in the branch that is not taken would still spoil the gradient.
    return F.where(data > 0, data, F.expm1(F.minimum(data, 0)) * alpha)


def _gelu(F: Any, data: Any) -> Any:
    return data * 0.5 * (F.erf(data * math.sqrt(0.5)) + 1)


def _slopes_shape(data: Spec, gamma: Spec) -> Shape:
    """A vector runs along the channels. Anything else lines up with the leading axes."""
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


# Two maths libraries, for `expm1` and `erf`.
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
        return _leak(F, x, slopes), slopes + F.zeros_like(x)  # which makes both recorded results

    compute: dict[str, Any] = {
        "leaky": lambda F, x: _leak(F, x, slope),
        "elu": lambda F, x: _elu(F, x, slope),
        "selu": lambda F, x: _elu(F, x, SELU_ALPHA) * SELU_SCALE,
        "gelu": _gelu,
        "prelu": lambda F, x, gamma: _leak(F, x, F.view(gamma, shape)),
        "rrelu": rrelu,
    }
    return Composition(inputs, outputs, compute[kind], widens=True)
