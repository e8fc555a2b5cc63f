"""Sums over axes."""

import math
from collections.abc import Iterator
from itertools import groupby
from types import ModuleType
from typing import Any

from plait.ops import attributes
from plait.ops.declaration import declare
from plait.ops.dtypes import DType, bool_, float16, float32, float64, int64
from plait.ops.gradients import Gradient
from plait.ops.plans import Plan
from plait.ops.samples import Call, Data, arrays, call
from plait.ops.specs import Output, Shape, Spec, around, replaced
from plait.ops.steps import Steps


def reduced_axes(shape: Shape, axis: Any, exclude: Any) -> Shape:
    """No axes, `None` or `()`, means all of them, whatever `exclude` says."""
    invert = attributes.flag("exclude", exclude)
    named = () if attributes.is_none(axis) else attributes.axes_of(shape, axis)
    return tuple(a for a in range(len(shape)) if not named or (a in named) != invert)


def reduced_shape(shape: Shape, axes: Shape, keepdims: Any) -> Shape:
    """In MXNet a reduction over everything has shape (1,)."""
    if attributes.flag("keepdims", keepdims):
        return tuple(1 if a in axes else size for a, size in enumerate(shape)) or (1,)
    return tuple(size for a, size in enumerate(shape) if a not in axes) or (1,)


def _samples() -> Iterator[Call]:
    for data in arrays(tame=True):
        yield from (call(data, axis) for axis in (None, *range(len(data.shape))))
    data = Data((3, 4, 1, 5, 2), tame=True)
    for axes in [(), (0, 3), (-1, 1, 0), (1, 2, 3), (2,), (0, 1, 2, 3, 4)]:
        yield call(data, axes, keepdims=True)
        yield call(data, axes, exclude=True)
    yield call(Data((20_011, 3), tame=True), 0)
    yield call(Data((9, 2_051), tame=True), 0)
    yield call(Data((40, 7), int64))


# The terms are positive, and at most a few hundred roundings in a row add up as a random walk.
@declare(_samples, name="sum", spellings="sum sum_axis", methods="sum", epsilons=16)
def sum_(data: Spec, axis: Any = None, keepdims: Any = False, exclude: Any = False) -> Plan:
    """The sum over `axis`, one or several, or with `exclude` over the other axes.

    Without `axis` it sums everything, to shape (1,). The result has the dtype of `data`, so
    integers wrap around, except that bool is counted in int64.
    """
    axes = reduced_axes(data.shape, axis, exclude)
    shape = reduced_shape(data.shape, axes, keepdims)
    dtype: DType = int64 if data.dtype == bool_ else data.dtype
    total: DType = float32 if dtype == float16 else dtype

    def reference(xp: ModuleType, data: Any) -> Any:
        wide = float64 if dtype.kind == "f" else int64
        return xp.sum(data, axis=axes, dtype=wide, keepdims=True).astype(dtype).reshape(shape)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        # Neighbouring axes are merged. Each summed run of them is then one pass, the last first.
        long_axes = [a for a in range(data.ndim) if data.shape[a] != 1]
        runs = [(summed, list(run)) for summed, run in groupby(long_axes, axes.__contains__)]
        sizes = tuple(math.prod(data.shape[a] for a in run) for _, run in runs)
        passes = [position for position, (summed, _) in enumerate(runs) if summed]

        partial = steps.contiguous(data)
        while passes:
            position = passes.pop()
            outer, length, inner = around(sizes, position)
            totals = out if not passes and total == dtype else steps.scratch((outer, inner), total)
            steps.sum(partial.reshape(outer, length, inner), totals.reshape(outer, 1, inner))
            partial, sizes = totals, replaced(sizes, position, 1)
        if partial is not out:
            steps.copy(partial.reshape(*shape), out)

    kept = reduced_shape(data.shape, axes, keepdims=True)
    gradients = [Gradient(data, lambda F, head: F.broadcast(F.view(head, kept), data.shape))]
    return Plan([data], [Output(shape, dtype)], reference, kernel, gradients=gradients)
