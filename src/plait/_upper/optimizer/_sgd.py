"""Gradient descent, and its variants that scale no element by its own history."""

import math
from collections.abc import Hashable
from typing import Any

from plait import ndarray as nd
from plait._upper.optimizer._base import Optimizer, average_into, norm, ratio_or_one, register
from plait._upper.optimizer._scripts import ops
from plait.engine._errors import ArgumentError


class _Momentum(Optimizer):
    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def create_state(self, index: Any, weight: Any) -> Any:
        return nd.zeros_like(weight) if self.momentum else None


def _descend(weight: Any, grad: Any, state: Any, momentum: float, lr: float, *rest: float) -> None:
    """`rest` is the weight decay, the gradient's scale and its limit."""
    if state is None:
        ops.sgd_update(weight, grad, lr, *rest, out=weight)
    else:
        ops.sgd_mom_update(weight, grad, state, lr, momentum, *rest, out=weight)


class _MasterLast(_Momentum):
    """In saved states, these optimizers have the float32 weight after the momentum."""

    def create_state_multi_precision(self, index: Any, weight: Any) -> Any:
        state = super().create_state_multi_precision(index, weight)
        return state[::-1] if self._has_master(weight) else state

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        state = state[::-1] if self._has_master(weight) else state
        super().update_multi_precision(index, weight, grad, state)


@register
class SGD(_MasterLast):
    """Gradient descent with momentum. `lazy_update` concerns only sparse gradients."""

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update = lazy_update

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, _ = self._begin_update(index)
        _descend(weight, grad, state, self.momentum, lr, wd, self.rescale_grad, self._clip_limit())

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        if not self._has_master(weight) or type(self).update is not SGD.update:
            super().update_multi_precision(index, weight, grad, state)
            return
        lr, wd, _ = self._begin_update(index)
        velocity, master = state
        rest = wd, self.rescale_grad, self._clip_limit()
        if velocity is None:
            ops.mp_sgd_update(weight, grad, master, lr, *rest, out=weight)
        else:
            ops.mp_sgd_mom_update(
                weight, grad, velocity, master, lr, self.momentum, *rest, out=weight
            )


@register
class ccSGD(SGD):
    """An old name of `SGD`."""


@register
class NAG(_MasterLast):
    """Nesterov's accelerated gradient."""

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, _ = self._begin_update(index)
        if state is None:
            _descend(weight, grad, None, 0, lr, wd, self.rescale_grad, self._clip_limit())
            return
        grad = self._gradient(grad)
        state *= self.momentum
        weight += self.momentum * state - (1 + self.momentum) * lr * (grad + wd * weight)
        state -= lr * (grad + wd * weight)  # as in MXNet, this decay is of the new weight


@register
class Signum(_Momentum):
    """Steps by the sign of the momentum. `wd_lh` is a weight decay that bypasses the sign."""

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(momentum, learning_rate=learning_rate, **kwargs)
        self.wd_lh = wd_lh

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, _ = self._begin_update(index)
        if state is None:
            ops.sgd_update(weight, ops.sign(self._gradient(grad)), lr, wd + self.wd_lh, out=weight)
        else:
            average_into(state, -wd * weight - self._gradient(grad), self.momentum)
            ops.sgd_update(weight, ops.sign(state), lr, self.wd_lh, -1, out=weight)


@register
class SGLD(Optimizer):
    """Langevin dynamics: half a step of descent, plus noise whose variance is the rate."""

    _can_be_traced = False

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, _ = self._begin_update(index)
        _descend(weight, grad, None, 0, lr / 2, wd, self.rescale_grad, self._clip_limit())
        weight += nd.random.normal(0, math.sqrt(lr), weight.shape, weight.dtype, weight.context)


@register
class DCASGD(_Momentum):
    """Descent that compensates for a delayed gradient, with the strength `lamda`."""

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lamda = lamda

    def create_state(self, index: Any, weight: Any) -> Any:
        return super().create_state(index, weight), weight.copy()

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, _ = self._begin_update(index)
        velocity, previous = state
        grad = self._gradient(grad)
        grad = grad + self.lamda * grad * grad * (weight - previous)
        previous[...] = weight
        _descend(weight, grad, velocity, self.momentum, lr, wd)


@register
class LARS(_MasterLast):
    """Descent at a rate for each layer: `eta` times its weight's norm over its gradient's.

    Parameters whose names end in gamma, beta or bias keep the plain rate. `momentum_correction`
    scales the momentum when the rate changes.
    """

    _decayed = ("_weight",)

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update, self.eta, self.eps = lazy_update, eta, eps
        self.momentum_correction = momentum_correction
        self.cur_lr: float | None = None

    def _settings_key(self, index: Any) -> Hashable:
        return object()  # each update depends on the name, and on the rate of the one before

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, _ = self._begin_update(index)
        last_lr, self.cur_lr = self.cur_lr, self.learning_rate
        momentum = self.momentum
        if self.momentum_correction and last_lr:
            momentum *= self.cur_lr / last_lr
        step = self._gradient(grad) + wd * weight
        if not self.idx2name.get(index, str(index)).endswith(("gamma", "beta", "bias")):
            size, slope = norm(weight), norm(grad) * abs(self.rescale_grad)
            trust = ratio_or_one(self.eta * size, slope + wd * size + self.eps, size * slope)
            step = step * trust.astype(step.dtype, copy=False)
        _descend(weight, step, state, momentum, lr)


@register
class LBSGD(_MasterLast):
    """Descent for large batches, which steps once for every `batch_scale` gradients.

    The rate grows to `batch_scale` times its own over `warmup_epochs`, as `warmup_strategy` says:
    "linear", "power2" or "sqrt". With "lars" it follows each layer's norms instead.
    """

    _can_be_traced = False

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, multi_precision=multi_precision, **kwargs)
        if warmup_strategy not in ("linear", "power2", "sqrt", "lars"):
            raise ArgumentError(
                f"warmup_strategy must be linear, power2, sqrt or lars, not {warmup_strategy!r}"
            )
        self.warmup_strategy, self.warmup_epochs = warmup_strategy, warmup_epochs
        self.batch_scale, self.updates_per_epoch = batch_scale, updates_per_epoch
        self.init_updates, self.num_epochs = begin_epoch * updates_per_epoch, num_epochs
        self.cumgrads: dict[Any, dict[str, Any]] = {}

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd = self._get_lr(index), self._get_wd(index)  # the rate from before this update
        self._update_count(index)
        key = index if weight.context.device_id == 0 else (index, weight.context.device_id)
        held = self.cumgrads.setdefault(key, {"cum_grad": 0, "num_cums": self.init_updates})
        earlier = held["cum_grad"]
        if isinstance(earlier, nd.NDArray):  # a loaded one is on the CPU
            earlier = earlier.as_in_context(grad.context)
        held["cum_grad"] = grad + earlier
        held["num_cums"] += 1
        if held["num_cums"] % self.batch_scale:
            return
        grad, held["cum_grad"] = held["cum_grad"] / self.batch_scale, 0
        step = self._gradient(grad) + wd * weight
        if self.warmup_strategy == "lars":
            size, slope = norm(weight) ** 2, norm(grad) ** 2
            trust = ops.clip(ops.sqrt(size / (slope + wd * size + 1e-18)), 0.01, 100)
            step = step * trust.astype(step.dtype, copy=False)
        else:
            lr *= self._warmup_factor(held["num_cums"])
        _descend(weight, step, state, self.momentum, lr)

    def _warmup_factor(self, updates: int) -> float:
        length = self.warmup_epochs * self.updates_per_epoch
        power = {"linear": 1, "power2": 2, "sqrt": 0.5}[self.warmup_strategy]
        return 1 + (self.batch_scale - 1) * math.pow(updates / max(length, updates), power)


@register
class Test(Optimizer):
    """Adds the rescaled gradient to the weight, and keeps the result as its state."""

    def create_state(self, index: Any, weight: Any) -> Any:
        return nd.zeros_like(weight)

    def _settings_key(self, index: Any) -> Hashable:
        return object()  # as in MXNet, its updates are not counted

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        weight += grad * self.rescale_grad
        state[...] = weight
