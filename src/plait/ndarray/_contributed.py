"""The functions of `nd.contrib` that are plain Python over operators."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from plait.arrays._array import NDArray
from plait.arrays._host import array
from plait.autograd import pause
from plait.autograd._graph import F
from plait.engine._errors import ArgumentError

_Arrays = Sequence[NDArray]


def bipartite_matching(
    data: NDArray,
    is_ascend: bool = False,
    threshold: float | None = None,
    topk: int = -1,
    out: Sequence[NDArray] | None = None,
    name: Any = None,
) -> list[NDArray]:
    """Pairs rows with columns greedily, best score first, while it is beyond `threshold`.

    Returns the column of each row and the row of each column, or -1. It waits for `data`.
    """
    if data.ndim < 2 or threshold is None:
        raise ArgumentError(
            "bipartite_matching needs a threshold, and scores with two axes or more"
        )
    *batch, height, width = data.shape
    sign = 1 if is_ascend else -1
    costs, limit = sign * data.asnumpy(), sign * data._dtype.type(threshold)
    columns, rows = np.full((*batch, height), -1), np.full((*batch, width), -1)
    for matrix in np.ndindex(*batch):
        left = np.where(costs[matrix] < limit, costs[matrix], np.inf)
        # As in MXNet, one more than `topk` pairs are made.
        for _ in range(min(height, width, topk + 1 if topk > 0 else height)):
            row, column = divmod(left.argmin(), width)
            if left[row, column] == np.inf:
                break
            columns[matrix][row], rows[matrix][column] = column, row
            left[row] = left[:, column] = np.inf
    pairs = zip((columns, rows), out or (None, None), strict=True)
    return [F.cast(array(each, data.context, "int64"), data.dtype, out=to) for each, to in pairs]


def adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    rescale_grad: Any,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: NDArray | None = None,
    name: Any = None,
) -> Any:
    """`weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)`, after updating both.

    `rescale_grad` may be an array of one element. If it is 0 or not finite, nothing changes.
    """
    with pause():
        scale = array(rescale_grad, weight.context, "float32").reshape((1,) * weight.ndim)
        is_due = (F.abs(scale) < math.inf) * (scale != 0)
        grad = grad.astype(weight.dtype) * scale.astype(weight.dtype)
        if clip_gradient >= 0:
            grad = F.clip(grad, -clip_gradient, clip_gradient)
        mean[...] = F.where(is_due, beta1 * mean + (1 - beta1) * grad, mean)
        var[...] = F.where(is_due, beta2 * var + (1 - beta2) * grad * grad, var)
        step = eta * (lr * mean / (F.sqrt(var) + epsilon) + wd * weight)
        return F.where(is_due, weight - step, weight, out=out)


def mp_adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    weight32: NDArray,
    rescale_grad: Any,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: NDArray | None = None,
    name: Any = None,
) -> Any:
    """`adamw_update` of `weight32` in place. The result has the dtype of `weight`."""
    settings = rescale_grad, lr, eta, beta1, beta2, epsilon, wd, clip_gradient
    adamw_update(weight32, grad, mean, var, *settings, out=weight32)
    with pause():
        return F.cast(weight32, weight.dtype, out=out)


def multi_adamw_update(
    weights: _Arrays,
    grads: _Arrays,
    mean: _Arrays,
    var: _Arrays,
    rescale_grad: Any,
    lrs: Sequence[float],
    wds: Sequence[float],
    etas: Sequence[float],
    out: _Arrays | None = None,
    name: Any = None,
    size: int = 0,
    **kwargs: Any,
) -> list[NDArray]:
    """`adamw_update` for each item of the lists."""
    update = partial(adamw_update, rescale_grad=rescale_grad, **kwargs)
    return _update_each(update, [weights, grads, mean, var, lrs, wds, etas], out)


def multi_mp_adamw_update(
    weights: _Arrays,
    grads: _Arrays,
    mean: _Arrays,
    var: _Arrays,
    weights32: _Arrays,
    rescale_grad: Any,
    lrs: Sequence[float],
    wds: Sequence[float],
    etas: Sequence[float],
    out: _Arrays | None = None,
    name: Any = None,
    size: int = 0,
    **kwargs: Any,
) -> list[NDArray]:
    """`mp_adamw_update` for each item of the lists."""
    update = partial(mp_adamw_update, rescale_grad=rescale_grad, **kwargs)
    return _update_each(update, [weights, grads, mean, var, weights32, lrs, wds, etas], out)


def _update_each(update: Any, lists: list[Sequence[Any]], out: _Arrays | None) -> list[NDArray]:
    targets: Sequence[NDArray | None] = [None] * len(lists[0]) if out is None else out
    rows = zip(*lists, targets, strict=True)
    return [
        update(*arrays, lr=float(lr), wd=float(wd), eta=float(eta), out=target)
        for *arrays, lr, wd, eta, target in rows
    ]
