"""Learning rates as functions of the number of updates."""

import math
from bisect import bisect_left
from itertools import pairwise

from plait.engine._errors import ArgumentError

__all__ = [
    "CosineScheduler",
    "FactorScheduler",
    "LRScheduler",
    "MultiFactorScheduler",
    "PolyScheduler",
]


class LRScheduler:
    """Subclasses define `__call__`. An optimizer that has a learning rate sets `base_lr` to it."""

    def __init__(
        self,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        if warmup_steps < 0:
            raise ArgumentError(f"warmup_steps must not be negative, and is {warmup_steps}")
        if warmup_begin_lr > base_lr:
            raise ArgumentError(f"warmup_begin_lr {warmup_begin_lr} is above base_lr {base_lr}")
        if warmup_mode not in ("linear", "constant"):
            raise ArgumentError(f"warmup_mode must be linear or constant, not {warmup_mode!r}")
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps, self.warmup_mode = warmup_steps, warmup_mode
        self.warmup_begin_lr = warmup_begin_lr

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate during the first `warmup_steps` updates."""
        if self.warmup_mode == "constant":
            return self.warmup_begin_lr
        rise = self.warmup_final_lr - self.warmup_begin_lr
        return self.warmup_begin_lr + rise * num_update / self.warmup_steps

    def __call__(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


def _check_decay(first_step: int, factor: float) -> None:
    if first_step < 1:
        raise ArgumentError(f"a step must be at least 1, not {first_step}")
    if factor > 1:
        raise ArgumentError(f"factor must be at most 1, not {factor}")


class FactorScheduler(LRScheduler):
    """Multiplies `base_lr` by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        _check_decay(step, factor)
        self.step, self.factor, self.stop_factor_lr = step, factor, stop_factor_lr
        self.count = 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        if (due := int((num_update - 1 - self.count) // self.step)) > 0:
            self.count += due * self.step
            self.base_lr = max(self.base_lr * self.factor**due, self.stop_factor_lr)
        return self.base_lr


class MultiFactorScheduler(LRScheduler):
    """Multiplies `base_lr` by `factor` after each of the updates that `step` lists."""

    def __init__(
        self,
        step: list[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if not len(step) or any(early >= late for early, late in pairwise(step)):
            raise ArgumentError(f"step must be an increasing list, not {step}")
        _check_decay(step[0], factor)
        self.step, self.factor = step, factor
        self.cur_step_ind = 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        if (due := bisect_left(self.step, num_update) - self.cur_step_ind) > 0:
            self.cur_step_ind += due
            self.base_lr *= self.factor**due
        return self.base_lr


class _Annealing(LRScheduler):
    """Falls along a curve. As in MXNet, that starts at the `base_lr` given to the constructor."""

    def _set_range(self, max_update: int, final_lr: float) -> None:
        if max_update <= self.warmup_steps:
            raise ArgumentError(
                f"max_update must be above warmup_steps ({self.warmup_steps}), not {max_update}"
            )
        self.max_update, self.final_lr = max_update, final_lr
        self.base_lr_orig, self.max_steps = self.base_lr, max_update - self.warmup_steps

    def _height(self, progress: float) -> float:
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        if num_update <= self.max_update:
            height = self._height((num_update - self.warmup_steps) / self.max_steps)
            self.base_lr = self.final_lr + (self.base_lr_orig - self.final_lr) * height
        return self.base_lr


class PolyScheduler(_Annealing):
    """Falls to `final_lr` at `max_update`, as the remaining fraction to the power `pwr`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self._set_range(max_update, final_lr)
        self.power = pwr

    def _height(self, progress: float) -> float:
        return math.pow(1 - progress, self.power)


class CosineScheduler(_Annealing):
    """Falls to `final_lr` at `max_update`, along half a period of a cosine."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self._set_range(max_update, final_lr)

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2
