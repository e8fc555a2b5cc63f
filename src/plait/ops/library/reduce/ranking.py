"""Top-k and sorting.

The order is total: NaN is the largest value, and equal elements keep their order.
"""

from collections.abc import Iterator
from itertools import product
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.axes import AxisOf, check_index_dtype
from plait.ops.core.declaration import declare, plan_of
from plait.ops.core.dtypes import DTYPES, NUMERIC, float32, int32, int64
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, arrays, call
from plait.ops.core.specs import Output, Sizes, Spec, replace_at
from plait.ops.core.steps import Steps

RESULTS = {
    "value": ("value",),
    "indices": ("indices",),
    "both": ("value", "indices"),
    "mask": ("mask",),
}


def _sorted_positions(xp: ModuleType, rows: Any, ascending: bool) -> Any:
    """A stable argsort along axis 1, in either direction."""
    if ascending:
        return xp.argsort(rows, axis=1, kind="stable")
    return rows.shape[1] - 1 - xp.argsort(rows[:, ::-1], axis=1, kind="stable")[:, ::-1]


def _samples() -> Iterator[Call]:
    for data in arrays():
        for axis in (None, *range(len(data.shape))):
            length = 1 if axis is None else data.shape[axis]
            yield call(
                data, axis, min(length, 3) if 0 not in data.shape else 0, "both", dtype=int32
            )
    for dtype, k, ascending in product(DTYPES, (1, 8, 9, 40, 0), (False, True)):
        yield call(Data((3, 301), dtype), k=k, ret_typ="both", is_ascend=ascending)
    for axis, ret_typ in product((None, 0, 1, -1), RESULTS):
        yield call(Data((4, 37, 3)), axis, 2, ret_typ)
    for k, ascending in product((5, 100), (False, True)):
        yield call(Data((140_003, 2)), 0, k, "both", ascending)
        yield call(Data((300_007,), tame=True), 0, k, "both", ascending)


@declare(_samples, methods="topk")
def topk(
    data: Spec,
    axis: Any = -1,
    k: Sizes = 1,
    ret_typ: Any = "indices",
    is_ascend: Any = False,
    dtype: Any = "float32",
) -> Plan:
    """The `k` largest elements along `axis`, largest first, or with `is_ascend` the smallest.

    `ret_typ` is "indices", "value", "both" (a list of the values and the indices) or "mask" (1 at
    the chosen places, else 0). Indices have `dtype`. A `k` below 1 means all, and `axis=None` ranks
    the flattened array. NaN counts as the largest value, and of equal elements the earlier one is
    chosen first.
    """
    wanted = RESULTS[attributes.choice("ret_typ", ret_typ, list(RESULTS))]
    ascending = attributes.flag("is_ascend", is_ascend)
    index_dtype = attributes.dtype_of(dtype, float32, NUMERIC)
    along = AxisOf.of(data, axis)
    outer, length, inner = along.rows
    k = attributes.integer("k", k)
    if k > length:
        where = "the array" if attributes.is_none(axis) else f"axis {along.axis}"
        raise ArgumentError(f"k is {k}, but {where} of shape {data.shape} has length {length}")
    k = k if k > 0 else length
    if "indices" in wanted:
        check_index_dtype(index_dtype, length)

    chosen = replace_at(along.shape, along.axis, k)
    kinds = {
        "value": Output(chosen, data.dtype),
        "indices": Output(chosen, index_dtype),
        "mask": Output(data.shape, data.dtype),
    }

    def reference(xp: ModuleType, data: Any) -> tuple[Any, ...]:
        rows = data.reshape(outer, length, inner)
        order = _sorted_positions(xp, rows, ascending)
        results = {
            "value": lambda: xp.take_along_axis(rows, order[:, :k], axis=1),
            "indices": lambda: order[:, :k],
            "mask": lambda: xp.argsort(order, axis=1) < k,
        }
        return tuple(results[r]().astype(kinds[r].dtype).reshape(kinds[r].shape) for r in wanted)

    def kernel(steps: Steps, data: Spec, *outputs: Spec) -> None:
        out = dict(zip(wanted, outputs, strict=True))
        best = outer, k, inner
        values = out["value"].reshape(*best) if "value" in out else steps.scratch(best, data.dtype)
        rows = steps.contiguous(data).reshape(outer, length, inner)
        if wanted == ("value",):
            steps.topk_values(rows, ascending, values)
        elif "indices" in out:
            steps.topk_indices(rows, ascending, values, out["indices"].reshape(*best))
        else:
            positions = steps.scratch(values.shape, int64)
            steps.topk(rows, ascending, values, positions)
            ones = steps.constant(1, data.dtype).broadcast_to(positions.shape)
            _scatter_into_zeros(steps, ones, positions, out["mask"].reshape(outer, length, inner))

    def gradient(F: Any, head: Any, data: Any) -> Any:
        head = head[0] if len(wanted) > 1 else head
        return F.topk_backward(F.view(head, (outer, k, inner)), F.view(data, along.rows), ascending)

    gradients = [Gradient(data, gradient, data)] if "value" in wanted else []
    outputs = [kinds[result] for result in wanted]
    return Plan([data], outputs, reference, kernel, gradients=gradients)


def _scatter_into_zeros(steps: Steps, values: Spec, positions: Spec, out: Spec) -> None:
    """Puts `values` at `positions` along axis 1 of `out`. It overwrites `positions`."""
    steps.clear(out)
    steps.elementwise("multiply", (positions, steps.constant(out.strides[1], int64)), positions)
    steps.scatter(values, positions, out.view(positions.shape, replace_at(out.strides, 1, 0)))


def _topk_backward_samples() -> Iterator[Call]:
    for k, ascending in product((0, 2, 11), (False, True)):
        yield call(Data((2, k, 3)), Data((2, 11, 3)), ascending)


@declare(_topk_backward_samples, spellings="")
def topk_backward(values: Spec, data: Spec, ascending: bool) -> Plan:
    """Zeros, with `values` at the positions that `topk` chooses along the middle axis of `data`."""
    k = values.shape[1]

    def reference(xp: ModuleType, values: Any, data: Any) -> Any:
        ranks = xp.argsort(_sorted_positions(xp, data, ascending), axis=1)
        padded = xp.concatenate([values, xp.zeros_like(data[:, k:])], axis=1)
        return xp.take_along_axis(padded, ranks, axis=1)

    def kernel(steps: Steps, values: Spec, data: Spec, out: Spec) -> None:
        best, positions = (steps.scratch(values.shape, dtype) for dtype in (data.dtype, int64))
        steps.topk(steps.contiguous(data), ascending, best, positions)
        _scatter_into_zeros(steps, values, positions, out)

    def gradient(F: Any, head: Any, data: Any) -> Any:
        if k == 0:  # which `topk` would read as all
            return head[:, :0]
        return F.gather(head, 1, F.topk(data, 1, k, "indices", ascending, int64))

    outputs, gradients = [Output(data.shape, data.dtype)], [Gradient(values, gradient, data)]
    return Plan([values, data], outputs, reference, kernel, gradients=gradients)


def _sort_samples() -> Iterator[Call]:
    for dtype, ascending in product(DTYPES, (False, True)):
        yield call(Data((2, 150), dtype), is_ascend=ascending)
    for axis in (None, 0, 1, -1):
        yield call(Data((3, 70, 12)), axis)
        yield call(Data((2, 0, 3)), axis)
    yield call(Data((3, 5)), None, False)
    yield call(Data(()), None)


@declare(_sort_samples, methods="sort")
def sort(data: Spec, axis: Any = -1, is_ascend: Any = True) -> Plan:
    """The elements in order along `axis`, or with `axis=None` those of the flattened array.

    NaN counts as the largest value.
    """
    return plan_of(topk, data, axis, 0, "value", is_ascend)


@declare(_sort_samples, methods="argsort")
def argsort(data: Spec, axis: Any = -1, is_ascend: Any = True, dtype: Any = "float32") -> Plan:
    """The indices, as `dtype`, that `sort` takes its elements from. The sort is stable."""
    return plan_of(topk, data, axis, 0, "indices", is_ascend, dtype)
