"""Running sums and products."""

from collections.abc import Iterator
from itertools import product
from types import ModuleType
from typing import Any

from plait.ops.core import attributes
from plait.ops.core.axes import AxisOf
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import (
    DTYPES,
    NUMERIC,
    DType,
    accumulation_dtype,
    bool_,
    convert,
    float32,
    float64,
    int32,
    int64,
    is_float_to_integer,
)
from plait.ops.core.gradients import Gradient, as_dtype
from plait.ops.core.plans import Plan
from plait.ops.core.references import cumsum_rows
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Spec, replace_at
from plait.ops.core.steps import Steps

# The samples' terms are positive and at most 67, and a GPU may add them in another order.
EPSILONS = 16


def cumsum_plan(data: Spec, along: AxisOf, dtype: DType, backwards: bool = False) -> Plan:
    """Running sums of the elements, each converted to `dtype` first."""
    wide = accumulation_dtype(dtype)

    def reference(xp: ModuleType, data: Any) -> Any:
        terms = convert(xp, data, dtype).astype(wide).reshape(along.rows)
        return cumsum_rows(xp, terms, backwards).astype(dtype).reshape(along.shape)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        terms = steps.contiguous(steps.contiguous(data, dtype), wide).reshape(*along.rows)
        with steps.staged(out, wide) as sums:
            steps.cumsum(terms, backwards, sums.reshape(*along.rows))

    def gradient(F: Any, head: Any) -> Any:
        return F.running_sum(head, along.axis, not backwards)

    gradients = [] if is_float_to_integer(data.dtype, dtype) else [Gradient(data, gradient)]
    return Plan([data], [Output(along.shape, dtype)], reference, kernel, gradients=gradients)


def _samples() -> Iterator[Call]:
    for dtype, axis in product(DTYPES, (0, -1)):
        yield call(Data((5, 67), dtype, tame=True), axis)
    for shape in [(), (0,), (2, 3)]:
        yield call(Data(shape, tame=True))
    yield call(Data((3, 40, 1100), tame=True), 1)
    yield call(Data((9,)), dtype=int32)
    yield call(Data((9,), int32, prepare=lambda terms: terms.clip(0)), dtype=float32)
    yield call(Data((9,), tame=True), dtype=float64)


@declare(_samples, epsilons=EPSILONS)
def cumsum(a: Spec, axis: Any = None, dtype: Any = None) -> Plan:
    """The running sum along `axis`, or without one, of the flattened array.

    The elements are first converted to `dtype`, by default their own, and for bool int64.
    """
    dtype = attributes.dtype_of(dtype, int64 if a.dtype == bool_ else a.dtype, NUMERIC)
    return cumsum_plan(a, AxisOf.of(a, axis), dtype)


def _directed_samples() -> Iterator[Call]:
    for axis, backwards in product((0, 1, 2), (False, True)):
        yield call(Data((3, 4, 5), tame=True), axis, backwards)


@declare(_directed_samples, spellings="", epsilons=EPSILONS)
def running_sum(data: Spec, axis: int, backwards: bool) -> Plan:
    """`cumsum`, from either end of the axis. Each direction is the other's gradient."""
    return cumsum_plan(data, AxisOf(data.shape, axis), data.dtype, backwards)


@declare(
    lambda: (call(Data((3, 4), dtype, tame=True), 1) for dtype in DTYPES),
    spellings="",
    epsilons=EPSILONS,
)
def running_product(data: Spec, axis: int) -> Plan:
    """The running product along an axis."""

    def gradient(F: Any, head: Any, data: Any) -> Any:
        """It never divides by an element, so zeros and infinities need no special case."""
        if data.shape[axis] <= 1:
            return head
        head, data = as_dtype(F, head, float64), as_dtype(F, data, float64)
        return products_before(F, data, axis) * _discounted_sums(F, head, data, axis)

    return Plan(
        [data],
        [Output(data.shape, data.dtype)],
        lambda xp, data: xp.cumprod(data, axis=axis, dtype=data.dtype),
        gradients=[Gradient(data, gradient, data)],
    )


def products_before(F: Any, data: Any, axis: int) -> Any:
    """For gradients: at each position along `axis`, the product of the elements before it."""
    ones = F.ones(replace_at(data.shape, axis, 1), data.context, data._dtype)
    return F.concat(ones, F.running_product(F.slice_axis(data, axis, 0, -1), axis), dim=axis)


def _discounted_sums(F: Any, terms: Any, factors: Any, axis: int) -> Any:
    """Solves `sums[i] = terms[i] + factors[i + 1] * sums[i + 1]` along `axis`.

    Each round doubles the number of terms that a sum includes, so there are log2(length) rounds.
    """

    def part(array: Any, start: int, stop: int | None = None) -> Any:
        return F.slice_axis(array, axis, start, stop)

    sums, factors, reach = terms, part(factors, 1), 1
    while True:
        extended = part(sums, 0, -reach) + factors * part(sums, reach)
        sums = F.concat(extended, part(sums, -reach), dim=axis)
        if 2 * reach >= terms.shape[axis]:
            return sums
        factors, reach = part(factors, 0, -reach) * part(factors, reach), 2 * reach
