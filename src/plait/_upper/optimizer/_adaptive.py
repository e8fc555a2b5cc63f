"""Optimizers that scale each element's step by the history of its gradient."""

import math
from collections.abc import Hashable
from typing import Any

from plait import ndarray as nd
from plait._upper.optimizer._base import (
    Optimizer,
    average_into,
    check_decays,
    norm,
    ratio_or_one,
    register,
    zeros,
)
from plait._upper.optimizer._scripts import ops


class _Moments(Optimizer):
    """Keeps averages of the gradient and of its size, which decay by `beta1` and `beta2`."""

    def __init__(self, beta1: float, beta2: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_decays(beta1=beta1, beta2=beta2)
        self.beta1, self.beta2 = beta1, beta2

    def create_state(self, index: Any, weight: Any) -> Any:
        return zeros(weight, 2)

    def _average(self, state: Any, grad: Any) -> Any:
        mean, variance = state
        average_into(mean, grad, self.beta1)
        average_into(variance, grad * grad, self.beta2)
        return state


@register
class Adam(_Moments):
    """Adam, with the decay added to the gradient. `lazy_update` concerns only sparse gradients."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.lazy_update = epsilon, lazy_update

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, t = self._begin_update(index)
        lr *= math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        mean, variance = state
        settings = self.beta1, self.beta2, self.epsilon, wd, self.rescale_grad, self._clip_limit()
        ops.adam_update(weight, grad, mean, variance, lr, *settings, out=weight)


@register
class Adamax(_Moments):
    """Adam with a decaying maximum in place of the root mean square."""

    def __init__(
        self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, t = self._begin_update(index)
        grad = self._gradient(grad, weight, wd)
        mean, peak = state
        average_into(mean, grad, self.beta1)
        peak[...] = ops.maximum(self.beta2 * peak, ops.abs(grad))
        # An element whose gradient has always been 0 stays, where 0 / 0 would make it NaN.
        weight -= lr / (1 - self.beta1**t) * mean / (peak + ops.equal(peak, 0))


@register
class Nadam(_Moments):
    """Adam with Nesterov's momentum, which warms up at the pace `schedule_decay`."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.schedule_decay = epsilon, schedule_decay
        self.m_schedule = 1.0  # as in MXNet, one product for all parameters

    def _settings_key(self, index: Any) -> Hashable:
        return object()  # each update changes `m_schedule`

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, t = self._begin_update(index)
        grad = self._gradient(grad, weight, wd)
        mean, variance = self._average(state, grad)
        now, soon = (self.beta1 * (1 - 0.96 ** (n * self.schedule_decay) / 2) for n in (t, t + 1))
        self.m_schedule *= now
        blend = (1 - now) / (1 - self.m_schedule) * grad
        blend += soon / (1 - self.m_schedule * soon) * mean
        weight -= lr * blend / (ops.sqrt(variance / (1 - self.beta2**t)) + self.epsilon)


@register
class LAMB(_Moments):
    """Adam's step, scaled to the norm of the layer's weight, which is clipped to the bounds."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.bias_correction = epsilon, bias_correction
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, t = self._begin_update(index)
        mean, variance = self._average(state, self._gradient(grad))
        if self.bias_correction:
            mean, variance = mean / (1 - self.beta1**t), variance / (1 - self.beta2**t)
        step = mean / (ops.sqrt(variance) + self.epsilon) + wd * weight
        size = ops.clip(norm(weight), self.lower_bound or 0, self.upper_bound or math.inf)
        length = norm(step)
        trust = ratio_or_one(size, length, size * length)
        weight -= (lr * trust).astype(step.dtype, copy=False) * step


@register
class FTML(_Moments):
    """Follow the moving leader."""

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(beta1, beta2, **kwargs)
        self.epsilon = epsilon

    def create_state(self, index: Any, weight: Any) -> Any:
        return zeros(weight, 3)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, t = self._begin_update(index)
        if not lr:  # the formula divides by it
            return
        grad = self._gradient(grad, weight, wd)
        divisor, variance, leader = state
        average_into(variance, grad * grad, self.beta2)
        latest = (
            (1 - self.beta1**t) / lr * (ops.sqrt(variance / (1 - self.beta2**t)) + self.epsilon)
        )
        average_into(leader, grad, self.beta1)
        leader -= (latest - self.beta1 * divisor) * weight
        divisor[...] = latest
        ops.divide(-leader, latest, out=weight)


@register
class AdaGrad(Optimizer):
    """Divides each element's step by the root of the sum of its squared gradients."""

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Any, weight: Any) -> Any:
        return nd.zeros_like(weight)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, _ = self._begin_update(index)
        grad = self._gradient(grad)
        state += grad * grad
        ops.sgd_update(weight, grad / ops.sqrt(state + self.float_stable_eps), lr, wd, out=weight)


@register
class AdaDelta(Optimizer):
    """Scales by the ratio of recent steps to recent gradients. It has no learning rate."""

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def create_state(self, index: Any, weight: Any) -> Any:
        return zeros(weight, 2)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        _, wd, _ = self._begin_update(index)
        grad = self._gradient(grad)
        gradients, steps = state
        average_into(gradients, grad * grad, self.rho)
        step = ops.sqrt(steps + self.epsilon) / ops.sqrt(gradients + self.epsilon) * grad
        average_into(steps, step * step, self.rho)
        ops.sgd_update(weight, step, 1, wd, out=weight)


@register
class RMSProp(Optimizer):
    """Divides by the root mean square of recent gradients, which decays by `gamma1`.

    If it is `centered`, it divides by their deviation instead, and has the momentum `gamma2`.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Any, weight: Any) -> Any:
        return zeros(weight, 3 if self.centered else 1)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, _ = self._begin_update(index)
        grad = self._gradient(grad, weight, wd)
        average_into(state[0], grad * grad, self.gamma1)
        if self.centered:
            square, mean, velocity = state
            average_into(mean, grad, self.gamma1)
            step = grad / ops.sqrt(square - mean * mean + self.epsilon)
            ops.sgd_mom_update(weight, step, velocity, lr, self.gamma2, out=weight)
        else:
            ops.sgd_update(weight, grad / ops.sqrt(state[0] + self.epsilon), lr, out=weight)
        if self.clip_weights and self.clip_weights > 0:
            ops.clip(weight, -self.clip_weights, self.clip_weights, out=weight)


@register
class Ftrl(Optimizer):
    """Follow the regularized leader, with the L1 penalty `lamda1`."""

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.lamda1, self.beta = lamda1, beta

    def create_state(self, index: Any, weight: Any) -> Any:
        return zeros(weight, 2)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, _ = self._begin_update(index)
        if not lr:  # the formula divides by it
            return
        grad = self._gradient(grad)
        leader, squares = state
        before = ops.sqrt(squares)
        squares += grad * grad
        after = ops.sqrt(squares)
        leader += grad - (after - before) * weight / lr
        shrunk = ops.clip(leader, -self.lamda1, self.lamda1) - leader
        ops.divide(shrunk, (self.beta + after) / lr + wd, out=weight)
