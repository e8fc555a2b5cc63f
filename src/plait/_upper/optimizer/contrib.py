"""`mx.optimizer.contrib`."""

from typing import Any

from plait import ndarray as nd
from plait._upper.optimizer._base import Optimizer, register
from plait._upper.optimizer._scripts import ops
from plait.engine._errors import ArgumentError

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(Optimizer):
    """AdaGrad with one history for each row of a matrix. It has no weight decay."""

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Any, weight: Any) -> Any:
        if weight.ndim != 2:
            raise ArgumentError(f"GroupAdaGrad needs matrices, not the shape {weight.shape}")
        return nd.zeros((weight.shape[0], 1), weight.context, weight.dtype)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        lr, wd, _ = self._begin_update(index)
        if wd:
            raise ArgumentError(f"GroupAdaGrad has no weight decay, but wd is {wd}")
        grad = self._gradient(grad)
        state += ops.mean(grad * grad, axis=1, keepdims=True)
        weight -= lr * grad / ops.sqrt(state + self.float_stable_eps)
