"""Top-k. The order is total: NaN is the largest value, and of equals the lower index is first."""

from collections.abc import Iterator
from itertools import product
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops import attributes
from plait.ops.declaration import declare
from plait.ops.dtypes import DTYPES, NUMERIC, DType, float32, int32, int64, largest_exact_integer
from plait.ops.plans import Plan
from plait.ops.samples import Call, Data, arrays, call
from plait.ops.specs import Output, Spec, around, replaced
from plait.ops.steps import Steps

RESULTS = {
    "value": ("value",),
    "indices": ("indices",),
    "both": ("value", "indices"),
    "mask": ("mask",),
}


def check_index_dtype(dtype: DType, length: int) -> None:
    if length - 1 > largest_exact_integer(dtype):
        raise ArgumentError(
            f"{dtype} holds indices only up to {largest_exact_integer(dtype)}, but the axis has "
            f"length {length}. Pass dtype='int64'"
        )


def _order(xp: ModuleType, rows: Any, ascending: bool) -> Any:
    """The positions along axis 1, best first. A stable sort puts NaN last."""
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
    k: Any = 1,
    ret_typ: Any = "indices",
    is_ascend: Any = False,
    dtype: Any = "float32",
) -> Plan:
    """The `k` largest elements along `axis`, largest first, or with `is_ascend` the smallest.

    `ret_typ` is "indices", "value", "both" (a list of the values and the indices) or "mask" (1 at
    the chosen places, else 0). Indices have `dtype`. A `k` below 1 means all, and `axis=None` ranks
    the flattened array. NaN counts as the largest value, and of equals the first is chosen first.
    """
    wanted = RESULTS[attributes.choice("ret_typ", ret_typ, list(RESULTS))]
    ascending = attributes.flag("is_ascend", is_ascend)
    index_dtype = attributes.dtype_of(dtype, float32, NUMERIC)
    flat = attributes.is_none(axis)
    shape, axis = ((data.size,), 0) if flat else (data.shape, attributes.axis_of(data.shape, axis))
    outer, length, inner = around(shape, axis)
    k = attributes.integer("k", k)
    if k > length:
        where = "the array" if flat else f"axis {axis}"
        raise ArgumentError(f"k is {k}, but {where} of shape {data.shape} has length {length}")
    k = k if k > 0 else length
    if "indices" in wanted:
        check_index_dtype(index_dtype, length)

    chosen = replaced(shape, axis, k)
    kinds = {
        "value": Output(chosen, data.dtype),
        "indices": Output(chosen, index_dtype),
        "mask": Output(data.shape, data.dtype),
    }

    def reference(xp: ModuleType, data: Any) -> tuple[Any, ...]:
        rows = data.reshape(outer, length, inner)
        order = _order(xp, rows, ascending)
        results = {
            "value": lambda: xp.take_along_axis(rows, order[:, :k], axis=1),
            "indices": lambda: order[:, :k],
            "mask": lambda: xp.argsort(order, axis=1) < k,
        }
        return tuple(results[r]().astype(kinds[r].dtype).reshape(kinds[r].shape) for r in wanted)

    def kernel(steps: Steps, data: Spec, *outputs: Spec) -> None:
        out = dict(zip(wanted, outputs, strict=True))
        values = out.get("value") or steps.scratch(chosen, data.dtype)
        values, positions = values.reshape(outer, k, inner), steps.scratch((outer, k, inner), int64)
        rows = steps.contiguous(data).reshape(outer, length, inner)
        steps.topk(rows, ascending, values, positions)
        if "indices" in out:
            steps.copy(positions.reshape(*chosen), out["indices"])
        if "mask" in out:
            _mark(steps, positions, out["mask"].reshape(outer, length, inner))

    return Plan([data], [kinds[result] for result in wanted], reference, kernel)


def _mark(steps: Steps, positions: Spec, mask: Spec) -> None:
    """Sets `mask` to 1 at `positions` along axis 1, and 0 elsewhere. It uses up `positions`."""
    steps.copy(steps.constant(0, mask.dtype), mask)
    steps.elementwise("multiply", (positions, steps.constant(mask.strides[1], int64)), positions)
    ones = steps.constant(1, mask.dtype).broadcast_to(positions.shape)
    steps.scatter(ones, positions, mask.view(positions.shape, replaced(mask.strides, 1, 0)))
