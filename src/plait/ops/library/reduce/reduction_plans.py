"""Plans that reduce axes. How the axes, the shape and the dtype are chosen is up to the caller."""

import math
from types import ModuleType
from typing import Any

from plait.ops.core.axes import check_has_elements
from plait.ops.core.dtypes import (
    DType,
    convert,
    float32,
    float64,
    is_float_to_integer,
    widest_integer,
)
from plait.ops.core.gradients import RESULT, Gradient, as_dtype
from plait.ops.core.plans import Plan
from plait.ops.core.specs import Output, Shape, Spec, collapse_axes, merge_around_axis, replace_at
from plait.ops.core.steps import REDUCTIONS, Steps, reduction_dtype

_FIRST_PASS = {"mean": "sum", "norm1": "sum_of_abs", "norm2": "sum_of_squares"}


def reducing(kind: str, data: Spec, axes: Shape, shape: Shape, dtype: DType) -> Plan:
    """Reduces `axes` of `data`, and gives the result that `shape` and `dtype`.

    `kind` is sum, nansum, mean, prod, nanprod, max, min, norm1 or norm2.
    """
    if kind in ("max", "min"):
        check_has_elements(data.shape, axes)
    is_real = data.dtype.kind == "f" or dtype.kind == "f" or kind in ("norm1", "norm2")
    kind = kind if is_real else kind.removeprefix("nan")
    function = _FIRST_PASS.get(kind, kind)
    count = math.prod([data.shape[a] for a in axes])
    terms = data.dtype
    if is_real and (terms.kind != "f" or dtype == float64):
        terms = float64

    def reference(xp: ModuleType, data: Any) -> Any:
        wide = data.astype(float64 if is_real else widest_integer(data.dtype))
        wide = xp.abs(wide) if kind == "norm1" else wide * wide if kind == "norm2" else wide
        total = getattr(xp, "sum" if kind in _FIRST_PASS else kind)(wide, axis=axes, keepdims=True)
        if kind == "mean":
            total = total / count if is_real else xp.sign(total) * (xp.abs(total) // max(count, 1))
        return convert(xp, xp.sqrt(total) if kind == "norm2" else total, dtype).reshape(shape)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        wide = reduction_dtype(function, terms)
        with steps.staged(out, wide) as total:
            _reduce_in_memory_order(steps, function, data, terms, axes, total)
            if kind == "mean":
                divide = "divide" if is_real else "truncated_divide"
                steps.elementwise(divide, (total, steps.constant(count, wide)), total)
            elif kind == "norm2":
                steps.elementwise("sqrt", (total,), total)

    gradients = (
        [] if is_float_to_integer(data.dtype, dtype) else [_gradient(kind, data, axes, dtype)]
    )
    return Plan([data], [Output(shape, dtype)], reference, kernel, gradients=gradients)


def _reduce_in_memory_order(
    steps: Steps, function: str, data: Spec, terms: DType, axes: Shape, out: Spec
) -> None:
    """A transposed view is reduced as it lies, and only the smaller result is turned."""
    order = data.memory_order()
    if order is None:
        reduce_axes(steps, function, steps.contiguous(data, terms), axes, out)
        return
    lying = steps.contiguous(data.transpose(*order), terms)
    turned = out.reshape(*collapse_axes(data.shape, axes)).transpose(*order)
    totals = turned if turned.is_contiguous else steps.scratch(turned.shape, out.dtype)
    reduce_axes(steps, function, lying, tuple(map(order.index, axes)), totals)
    if totals is not turned:
        steps.copy(totals, turned)


def reduce_axes(steps: Steps, function: str, data: Spec, axes: Shape, out: Spec) -> None:
    """`Steps.reduce` over any axes. Both arrays are contiguous."""
    # Neighbouring axes are merged. Each reduced run of them is then one pass, the longest first,
    # which leaves the least for the others.
    merged: list[int] = []
    passes: list[int] = []
    for axis, size in enumerate(data.shape):
        if size == 1:
            continue
        if merged and (axis in axes) == (len(merged) - 1 in passes):
            merged[-1] *= size
        else:
            passes += [len(merged)] * (axis in axes)
            merged.append(size)
    sizes, passes = (*merged, 1), passes or [len(merged)]
    passes.sort(key=sizes.__getitem__)
    while passes:
        position = passes.pop()
        outer, length, inner = merge_around_axis(sizes, position)
        totals = steps.scratch((outer, inner), out.dtype) if passes else out
        steps.reduce(function, data.reshape(outer, length, inner), totals.reshape(outer, 1, inner))
        function, data, sizes = REDUCTIONS[function], totals, replace_at(sizes, position, 1)


def _gradient(kind: str, data: Spec, axes: Shape, dtype: DType) -> Gradient:
    shape, narrow = data.shape, data.dtype
    kept = collapse_axes(shape, axes)
    count = math.prod(shape[a] for a in axes)
    wide = float64 if float64 in (narrow, dtype) else float32

    def of_sum(F: Any, head: Any) -> Any:
        return F.broadcast(F.view(as_dtype(F, head, narrow), kept), shape)

    def of_mean(F: Any, head: Any) -> Any:
        return of_sum(F, as_dtype(F, head, wide) / count)

    def of_nansum(F: Any, head: Any, data: Any) -> Any:
        return F.where(F.equal(data, data), of_sum(F, head), F.zeros_like(data))

    def of_extreme(F: Any, head: Any, data: Any, result: Any) -> Any:
        return F.view(head, kept) * F.equal(data, F.view(result, kept))

    def of_prod(F: Any, head: Any, data: Any) -> Any:
        others = _product_of_others(F, as_dtype(F, data, wide), axes) if axes else 1
        return F.view(as_dtype(F, head, wide), kept) * others

    def of_nanprod(F: Any, head: Any, data: Any) -> Any:
        counts = F.equal(data, data)
        gradient = of_prod(F, head, F.where(counts, data, F.ones_like(data)))
        return F.where(counts, gradient, F.zeros_like(gradient))

    def of_norm1(F: Any, head: Any, data: Any) -> Any:
        return F.view(as_dtype(F, head, narrow), kept) * F.sign(data)

    def of_norm2(F: Any, head: Any, data: Any, result: Any) -> Any:
        head, result = (F.view(as_dtype(F, each, wide), kept) for each in (head, result))
        return head * (as_dtype(F, data, wide) / result)

    forms: dict[str, tuple[Any, ...]] = {
        "sum": (of_sum,),
        "mean": (of_mean,),
        "nansum": (of_nansum, data),
        "max": (of_extreme, data, RESULT),
        "min": (of_extreme, data, RESULT),
        "prod": (of_prod, data),
        "nanprod": (of_nanprod, data),
        "norm1": (of_norm1, data),
        "norm2": (of_norm2, data, RESULT),
    }
    return Gradient(data, *forms[kind])


def _product_of_others(F: Any, data: Any, axes: Shape) -> Any:
    """For each element, the product of the rest of its group. It never divides by zero."""
    is_zero = F.equal(data, 0)
    factors = data + is_zero
    other_zeros = F.sum(is_zero, axes, True) - is_zero
    # Always 0, but where just one other element is zero, the second derivative comes through it.
    zeros = F.where(is_zero, data, is_zero)
    lone_zero = (F.sum(zeros, axes, True) - zeros) * F.equal(other_zeros, 1)
    return F.prod(factors, axes, True) / factors * (F.equal(other_zeros, 0) + lone_zero)
