"""What all optimizers share: counts of updates, and each parameter's rate and weight decay.

Attributes have MXNet's names, even private ones. Users' optimizers read them, and so do the
pickles of saved states.
"""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from plait import ndarray as nd
from plait._upper._registry import Registry
from plait._upper.optimizer._scripts import ops
from plait.arrays._common import Common
from plait.engine._errors import ArgumentError

C = TypeVar("C", bound=type)


class Optimizer:
    """Subclasses define `update`, and `create_state` if they keep anything for each weight.

    Gradients are multiplied by `rescale_grad` and clipped to within `clip_gradient`. With
    `multi_precision`, float16 weights are updated through a float32 copy.
    """

    opt_registry: ClassVar[dict[str, Any]]
    _can_be_traced: ClassVar[bool] = True
    """Whether `update` can take placeholders: it keeps no array, and draws no random numbers."""
    _decayed: ClassVar[tuple[str, ...]] = ("_weight", "_gamma")

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: dict[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Any = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: dict[Any, Any] | None = None,
    ) -> None:
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.lr: Any = 0.01 if learning_rate is None and lr_scheduler is None else learning_rate
        self.lr_scheduler = lr_scheduler
        if lr_scheduler is not None and learning_rate is not None:
            lr_scheduler.base_lr = learning_rate
        self.begin_num_update = self.num_update = begin_num_update
        self._all_index_update_counts: dict[Hashable, dict[Any, int]] = {0: {}}
        self._index_update_count = self._all_index_update_counts[0]
        self.multi_precision, self.aggregate_num = multi_precision, 0
        self.idx2name, self.param_dict = dict(param_idx2name or {}), param_dict or {}
        self.sym_info = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: C) -> C:
        """A class decorator that makes an optimizer known to `create`, by its name in any case."""
        return _registry.register(klass)

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> "Optimizer":
        """The optimizer that is registered under this name."""
        return _registry.create(name, **kwargs)

    @property
    def learning_rate(self) -> float:
        """The current rate, before any parameter's multiplier."""
        rate = self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)
        return cast(float, rate.item() if isinstance(rate, Common) else rate)

    def set_learning_rate(self, lr: float) -> None:
        """Sets the rate, unless a scheduler decides it."""
        if self.lr_scheduler is not None:
            raise UserWarning("the learning rate cannot be set, because lr_scheduler decides it")
        self.lr = lr

    def set_lr_mult(self, args_lr_mult: dict[Any, float]) -> None:
        """Sets multipliers of the rate, by name or index, on top of those in the symbol."""
        self.lr_mult = self._symbol_multipliers("__lr_mult__") | args_lr_mult

    def set_wd_mult(self, args_wd_mult: dict[Any, float]) -> None:
        """The same for weight decay, which is 0 by default for named biases and the like."""
        exempt = {name: 0.0 for name in self.idx2name.values() if not name.endswith(self._decayed)}
        self.wd_mult = exempt | self._symbol_multipliers("__wd_mult__") | args_wd_mult

    def create_state(self, index: Any, weight: Any) -> Any:
        """What `update` is given as `state` for this weight."""

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Changes `weight` and `state` in place."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def create_state_multi_precision(self, index: Any, weight: Any) -> Any:
        """`create_state`, after a float32 copy of the weight if it needs one."""
        if self._has_master(weight):
            master = weight.astype("float32")
            return master, self.create_state(index, master)
        if weight.dtype == np.float16:
            warnings.warn(
                "updates in float16 lose accuracy. Consider multi_precision=True", stacklevel=2
            )
        return self.create_state(index, weight)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """`update`, for a state from `create_state_multi_precision`."""
        if self._has_master(weight):
            master, state = state
            self.update(index, master, grad.astype("float32"), state)
            weight[...] = master
        else:
            self.update(index, weight, grad, state)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "param_dict"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, param_dict={})

    def _has_master(self, weight: Any) -> bool:
        return bool(self.multi_precision and weight.dtype == np.float16)

    def _symbol_multipliers(self, key: str) -> dict[Any, float]:
        attrs, names = self.sym_info or ({}, [])
        return {name: float(attrs[name][key]) for name in names if key in attrs.get(name, ())}

    def _set_current_context(self, device_id: Hashable) -> None:
        """Each device's copy of a weight counts its own updates."""
        self._index_update_count = self._all_index_update_counts.setdefault(device_id, {})

    def _update_count(self, index: Any) -> None:
        counts = self._index_update_count
        for each in index if isinstance(index, list) else (index,):
            count = counts[each] = counts.get(each, self.begin_num_update) + 1
            if count > self.num_update:
                self.num_update = count

    def _multiplier(self, index: Any, attribute: str) -> Any:
        if index in self.param_dict:
            return getattr(self.param_dict[index], attribute)
        table = getattr(self, attribute)
        return table.get(index, table.get(self.idx2name.get(index), 1.0))

    def _get_lr(self, index: Any) -> Any:
        return self.learning_rate * self._multiplier(index, "lr_mult")

    def _get_wd(self, index: Any) -> Any:
        return self.wd * self._multiplier(index, "wd_mult")

    def _get_lrs(self, indices: Iterable[Any]) -> list[float]:
        return [self._get_lr(index) for index in indices]

    def _get_wds(self, indices: Iterable[Any]) -> list[float]:
        return [self._get_wd(index) for index in indices]

    def _begin_update(self, index: Any) -> tuple[Any, Any, int]:
        """Counts an update, and returns its rate, its weight decay and its number."""
        self._update_count(index)
        return self._get_lr(index), self._get_wd(index), self._index_update_count[index]

    def _settings_key(self, index: Any) -> Hashable:
        """Within a step, the updates of parameters with equal keys have the same numbers.

        So only the first of them runs `update`, and the others are just counted.
        """
        count = self._index_update_count.get(index, self.begin_num_update) + 1
        latest = count if count > self.num_update else self.num_update
        if (param := self.param_dict.get(index)) is not None:
            return count, latest, param.lr_mult, param.wd_mult
        return count, latest, self._multiplier(index, "lr_mult"), self._multiplier(index, "wd_mult")

    def _clip_limit(self) -> float:
        """`clip_gradient` as the update operators take it."""
        return self.clip_gradient or -1

    def _gradient(self, grad: Any, weight: Any = None, wd: float = 0) -> Any:
        """A new array: the rescaled gradient plus any decay, clipped."""
        grad = grad * self.rescale_grad
        if wd:
            grad = grad + wd * weight
        limit = self._clip_limit()
        return ops.clip(grad, -limit, limit) if limit > 0 else grad


_registry = Registry(Optimizer, "optimizer")
Optimizer.opt_registry = _registry.classes
register, create = Optimizer.register, Optimizer.create_optimizer


def zeros(weight: Any, count: int) -> tuple[Any, ...]:
    return tuple(nd.zeros_like(weight) for _ in range(count))


def average_into(mean: Any, value: Any, decay: float) -> None:
    """Moves an exponential average toward `value`."""
    ops.add(decay * mean, (1 - decay) * value, out=mean)


def norm(array: Any) -> Any:
    """The norm, in at least float32, with a shape that broadcasts against the array."""
    wide = array.astype("float32") if array.dtype == np.float16 else array
    found = ops.norm(wide, keepdims=True)  # which has an axis even if the array has none
    return found.reshape(()) if isinstance(array, nd.NDArray) and not array.shape else found


def ratio_or_one(above: Any, below: Any, if_positive: Any) -> Any:
    """Chooses on the device, so that nothing waits for the norms."""
    return ops.where(ops.greater(if_positive, 0), above / below, 1)


def check_decays(**decays: float) -> None:
    for name, value in decays.items():
        if not 0 <= value < 1:
            raise ArgumentError(f"{name} must be at least 0 and below 1, not {value}")
