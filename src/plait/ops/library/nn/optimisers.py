"""Optimisers. Each step is one task, which gives the new weight and updates its state in place."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentTypeError
from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, Rule, declare
from plait.ops.core.dtypes import FLOATS, compute_dtype, float32, float64
from plait.ops.core.gradients import not_differentiable
from plait.ops.core.plans import Plan, Writes
from plait.ops.core.samples import LARGE_SHAPE, Call, Data, call
from plait.ops.core.specs import Operand, Output, Spec, Target
from plait.ops.core.steps import OPTIMISERS, Steps
from plait.ops.library.elementwise.builders import few_arrays

# In the order of `formulas::Settings`.
SETTINGS = ("lr", "wd", "rescale_grad", "clip_gradient", "momentum or beta1", "beta2", "epsilon")


def _apply_update(
    xp: ModuleType, settings: Sequence[Any], weight: Any, grad: Any, *states: Any
) -> list[Any]:
    """The new weight, and the new states."""
    rate, decay, rescale, limit, beta1, beta2, epsilon = settings

    def clipped(values: Any) -> Any:
        return xp.where(limit >= 0, xp.minimum(xp.maximum(values, -limit), limit), values)

    if len(states) == 2:
        grad = clipped(rescale * grad + decay * weight)
        mean = beta1 * states[0] + (1 - beta1) * grad
        variance = beta2 * states[1] + (1 - beta2) * grad * grad
        return [weight - rate * mean / (xp.sqrt(variance) + epsilon), mean, variance]
    step = rate * (clipped(rescale * grad) + decay * weight)
    if not states:
        return [weight - step]
    velocity = beta1 * states[0] - step
    return [weight + velocity, velocity]


def _update_plan(
    weight: Spec,
    grad: Spec,
    states: Sequence[Spec],
    weight32: Spec | None,
    lazy_update: Any,
    *settings: Operand,
) -> Plan:
    """The number of `states` selects the optimiser: none for SGD, one momentum, two Adam."""
    attributes.flag("lazy_update", lazy_update)  # checked only: it applies to sparse gradients
    updates = [*states, weight32] if weight32 else [*states]
    shape = attributes.common_shape([weight, grad, *updates], "None is broadcast")
    dtype = attributes.common_dtype([weight, grad] if weight32 else [weight, grad, *states])
    attributes.check_dtype("weight", dtype, FLOATS)
    if weight32 and (others := [each.dtype for each in updates if each.dtype != float32]):
        raise ArgumentTypeError(f"weight32 and any state must be float32, not {others[0]}")
    named = zip_longest(SETTINGS, settings, fillvalue=0)
    scalars = [attributes.scalar(str(name), value, float64) for name, value in named]
    rule, count = OPTIMISERS[len(states)], len(SETTINGS)
    wide = float32 if weight32 else compute_dtype(dtype)

    def reference(xp: ModuleType, *inputs: Any) -> tuple[Any, ...]:
        values = [each.astype(wide) for each in inputs]
        weight, grad, *state = values[count:]
        new_weight, *state = _apply_update(
            xp, values[:count], state.pop() if weight32 else weight, grad, *state
        )
        if weight32:
            return new_weight.astype(dtype), *state, new_weight
        return tuple(each.astype(dtype) for each in (new_weight, *state))

    def kernel(steps: Steps, *specs: Spec) -> None:
        weight, grad, *state, out = specs[count : len(specs) - len(updates)]
        if weight32:
            master = state.pop()
            steps.update(
                rule, specs[:count], master, steps.contiguous(grad, float32), state, master
            )
            steps.copy(master, out)
        else:
            steps.update(rule, specs[:count], weight, grad, state, out)

    return Plan(
        [*scalars, weight, grad, *updates],
        [Output(shape, dtype)],
        reference,
        kernel,
        Writes.ELEMENTWISE,
        gradients=not_differentiable(weight, grad),
        updates=updates,
    )


def _declare_optimiser(
    states: int, is_mixed: bool = False, **hyperparameters: float
) -> Callable[[Rule], Operator]:
    def samples() -> Iterator[Call]:
        large = [Data(LARGE_SHAPE[1:])] * (states == 2)
        for data in (*few_arrays(FLOATS), *large):
            data = data._replace(tame=True)
            arrays = data, data, *[data._replace(dtype=float32) if is_mixed else data] * states
            yield call(*arrays, lr=0.1)
            yield call(
                *arrays, lr=0.3, wd=0.1, rescale_grad=-2, clip_gradient=0.1, **hyperparameters
            )

    # A GPU works in float64, and rounds once.
    return declare(samples, true_gradient=False, epsilons=16, cancels=True)


@_declare_optimiser(0)
def sgd_update(
    weight: Spec,
    grad: Spec,
    lr: Operand,
    wd: Operand = 0,
    rescale_grad: Operand = 1,
    clip_gradient: Operand = -1,
    lazy_update: Any = True,
) -> Plan:
    """`weight - lr * (g + wd * weight)`. Pass `out=weight` to update in place.

    `g` is `rescale_grad * grad`, clipped to within `clip_gradient` unless that is negative.
    """
    settings = lr, wd, rescale_grad, clip_gradient
    return _update_plan(weight, grad, [], None, lazy_update, *settings)


@_declare_optimiser(1, momentum=0.9)
def sgd_mom_update(
    weight: Spec,
    grad: Spec,
    mom: Target,
    lr: Operand,
    momentum: Operand = 0,
    wd: Operand = 0,
    rescale_grad: Operand = 1,
    clip_gradient: Operand = -1,
    lazy_update: Any = True,
) -> Plan:
    """Sets `mom` to `momentum * mom` plus the step of `sgd_update`, and gives `weight + mom`."""
    settings = lr, wd, rescale_grad, clip_gradient, momentum
    return _update_plan(weight, grad, [mom], None, lazy_update, *settings)


@_declare_optimiser(1, is_mixed=True)
def mp_sgd_update(
    weight: Spec,
    grad: Spec,
    weight32: Target,
    lr: Operand,
    wd: Operand = 0,
    rescale_grad: Operand = 1,
    clip_gradient: Operand = -1,
    lazy_update: Any = True,
) -> Plan:
    """Applies `sgd_update` to `weight32` in place, and gives that in the dtype of `weight`."""
    settings = lr, wd, rescale_grad, clip_gradient
    return _update_plan(weight, grad, [], weight32, lazy_update, *settings)


@_declare_optimiser(2, is_mixed=True, momentum=0.9)
def mp_sgd_mom_update(
    weight: Spec,
    grad: Spec,
    mom: Target,
    weight32: Target,
    lr: Operand,
    momentum: Operand = 0,
    wd: Operand = 0,
    rescale_grad: Operand = 1,
    clip_gradient: Operand = -1,
    lazy_update: Any = True,
) -> Plan:
    """Applies `sgd_mom_update` to `weight32` in place, and gives that in the dtype of `weight`."""
    settings = lr, wd, rescale_grad, clip_gradient, momentum
    return _update_plan(weight, grad, [mom], weight32, lazy_update, *settings)


@_declare_optimiser(2, beta1=0.5, beta2=0.75, epsilon=0.01)
def adam_update(
    weight: Spec,
    grad: Spec,
    mean: Target,
    var: Target,
    lr: Operand,
    beta1: Operand = 0.9,
    beta2: Operand = 0.999,
    epsilon: Operand = 1e-8,
    wd: Operand = 0,
    rescale_grad: Operand = 1,
    clip_gradient: Operand = -1,
    lazy_update: Any = True,
) -> Plan:
    """`weight - lr * mean / (sqrt(var) + epsilon)`, with no correction for bias.

    First `mean` and `var` are moved in place toward `g` and its square, by `1 - beta1` and
    `1 - beta2`. `g` is `rescale_grad * grad + wd * weight`, clipped as in `sgd_update`.
    """
    settings = lr, wd, rescale_grad, clip_gradient, beta1, beta2, epsilon
    return _update_plan(weight, grad, [mean, var], None, lazy_update, *settings)
