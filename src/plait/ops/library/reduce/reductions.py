"""Sums, means, products, extremes and norms over axes."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.axes import check_has_elements, inverse_order, reduced_axes, reduced_shape
from plait.ops.core.complex_numbers import check_keeps_imaginary, pairs_of
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import (
    DTYPES,
    NUMERIC,
    DType,
    bool_,
    complex128,
    convert,
    float16,
    float32,
    float64,
    int32,
    int64,
    is_float_to_integer,
    widest_integer,
)
from plait.ops.core.gradients import RESULT, Gradient, as_dtype, not_differentiable
from plait.ops.core.plans import Plan
from plait.ops.core.samples import LARGE_SHAPE, Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec, collapse_axes
from plait.ops.core.steps import Steps, reduction_dtype
from plait.ops.library.reduce.cumulative import products_before
from plait.ops.library.reduce.kernels import reduce_axes

_FIRST_PASS = {"mean": "sum", "norm1": "sum_of_abs", "norm2": "sum_of_squares"}

# Tolerances against the reference. The samples' terms are positive, and the errors of a few dozen
# consecutive roundings add up like a random walk.
SUM_EPSILONS = 8
# Each factor adds a rounding, and the samples have at most 335.
PRODUCT_EPSILONS = 32
# This accepts no other value, but allows -0 in place of 0.
EXTREME_EPSILONS = 0.25


def reduction_plan(
    kind: str,
    data: Spec,
    axes: Shape,
    shape: Shape,
    dtype: DType,
    cast_to: DType | None = None,
    splits_ties: bool = False,
) -> Plan:
    """Reduces `axes` of `data` to a result of that `shape` and `dtype`. `plait.np` uses it too.

    `kind` is sum, nansum, mean, prod, nanprod, max, min, norm1 or norm2. With `cast_to`, each
    element is converted to that dtype first. With `splits_ties`, equal extremes share the gradient
    evenly. Otherwise each gets all of it.
    """
    if dtype.kind == "c" or (data.is_complex and cast_to != bool_):
        return _complex_plan(kind, data, axes, shape, dtype)
    elements = data.dtype if cast_to is None else cast_to
    if kind in ("max", "min"):
        check_has_elements(data.shape, axes)
    is_real = elements.kind == "f" or dtype.kind == "f" or kind in ("norm1", "norm2")
    kind = kind if is_real else kind.removeprefix("nan")
    function = _FIRST_PASS.get(kind, kind)
    count = math.prod([data.shape[a] for a in axes])
    terms = elements
    if is_real and (terms.kind != "f" or dtype == float64):
        terms = float64

    def reference(xp: ModuleType, data: Any) -> Any:
        wide = convert(xp, data, elements).astype(float64 if is_real else widest_integer(elements))
        wide = xp.abs(wide) if kind == "norm1" else wide * wide if kind == "norm2" else wide
        total = getattr(xp, "sum" if kind in _FIRST_PASS else kind)(wide, axis=axes, keepdims=True)
        if kind == "mean":
            total = total / count if is_real else xp.sign(total) * (xp.abs(total) // max(count, 1))
        return convert(xp, xp.sqrt(total) if kind == "norm2" else total, dtype).reshape(shape)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        wide = reduction_dtype(function, terms)
        with steps.staged(out, wide) as total:
            reduce_axes(steps, function, data, axes, total, casts=(elements, terms))
            if kind == "mean":
                divide = "divide" if is_real else "truncated_divide"
                steps.elementwise(divide, (total, steps.constant(count, wide)), total)
            elif kind == "norm2":
                steps.elementwise("sqrt", (total,), total)

    gradients = (
        []
        if is_float_to_integer(data.dtype, dtype)
        else [_gradient(kind, data, axes, dtype, splits_ties)]
    )
    return Plan([data], [Output(shape, dtype)], reference, kernel, gradients=gradients)


def _complex_plan(kind: str, data: Spec, axes: Shape, shape: Shape, dtype: DType) -> Plan:
    """A sum or a mean is that of the real pairs. A product runs its reference."""
    check_keeps_imaginary(data.dtype, dtype)
    count = math.prod([data.shape[a] for a in axes])
    outputs = [Output(shape, dtype)]

    def reference(xp: ModuleType, data: Any) -> Any:
        terms = data.astype(dtype)
        if kind == "prod":
            return xp.prod(terms, axis=axes, keepdims=True).reshape(shape)
        total = xp.sum(terms.astype(complex128), axis=axes, keepdims=True)
        return (total / count if kind == "mean" else total).astype(dtype).reshape(shape)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        terms = pairs_of(data if data.dtype == dtype else steps.copy_of(data, dtype))
        real_plan = reduction_plan(kind, terms, axes, (*shape, 2), terms.dtype)
        assert real_plan.kernel
        real_plan.kernel(steps, terms, pairs_of(out))

    def gradient(F: Any, head: Any) -> Any:
        if kind == "mean":  # which only `plait.np` has for complex numbers
            head = getattr(F, "np.divide")(head, count)
        return F.broadcast(F.view(head, collapse_axes(data.shape, axes)), data.shape)

    if kind == "prod":
        return Plan([data], outputs, reference, gradients=not_differentiable(data))
    return Plan([data], outputs, reference, kernel, gradients=[Gradient(data, gradient)])


def _gradient(kind: str, data: Spec, axes: Shape, dtype: DType, splits_ties: bool) -> Gradient:
    shape, narrow = data.shape, data.dtype
    keepdims_shape = collapse_axes(shape, axes)
    count = math.prod(shape[a] for a in axes)
    wide = float64 if float64 in (narrow, dtype) else float32

    def sum_gradient(F: Any, head: Any) -> Any:
        return F.broadcast(F.view(as_dtype(F, head, narrow), keepdims_shape), shape)

    def mean_gradient(F: Any, head: Any) -> Any:
        return sum_gradient(F, as_dtype(F, head, wide) / count)

    def nansum_gradient(F: Any, head: Any, data: Any) -> Any:
        return F.where(F.equal(data, data), sum_gradient(F, head), F.zeros_like(data))

    def extreme_gradient(F: Any, head: Any, data: Any, result: Any) -> Any:
        is_extreme, head = (
            F.equal(data, F.view(result, keepdims_shape)),
            F.view(head, keepdims_shape),
        )
        if splits_ties and narrow.kind == "f":
            ties = F.sum(as_dtype(F, is_extreme, wide), axes, True) if axes else 1
            head = as_dtype(F, head, wide) / F.maximum(ties, 1)
        return F.where(is_extreme, head, 0)

    def prod_gradient(F: Any, head: Any, data: Any) -> Any:
        head = F.view(as_dtype(F, head, float64), keepdims_shape)
        if count <= 1 or not data.size:
            return F.broadcast(head, shape)
        return head * _product_of_others(F, as_dtype(F, data, float64), axes)

    def nanprod_gradient(F: Any, head: Any, data: Any) -> Any:
        is_number = F.equal(data, data)
        gradient = prod_gradient(F, head, F.where(is_number, data, F.ones_like(data)))
        return F.where(is_number, gradient, F.zeros_like(gradient))

    def norm1_gradient(F: Any, head: Any, data: Any) -> Any:
        return F.view(as_dtype(F, head, narrow), keepdims_shape) * F.sign(data)

    def norm2_gradient(F: Any, head: Any, data: Any, result: Any) -> Any:
        head, data = F.view(as_dtype(F, head, wide), keepdims_shape), as_dtype(F, data, wide)
        if dtype == float16:  # the result may have overflowed
            result = F.norm(data, 2, axes) if axes else F.abs(data)
        result, largest = (
            F.view(as_dtype(F, result, wide), keepdims_shape),
            float(np.finfo(wide).max),
        )
        # A zero vector gets zeros. An infinite element gets its sign, as the largest number would.
        divisor = F.minimum(result + (result == 0), largest)
        return head * (F.clip(data, -largest, largest) / divisor)

    forms: dict[str, tuple[Any, ...]] = {
        "sum": (sum_gradient,),
        "mean": (mean_gradient,),
        "nansum": (nansum_gradient, data),
        "max": (extreme_gradient, data, RESULT),
        "min": (extreme_gradient, data, RESULT),
        "prod": (prod_gradient, data),
        "nanprod": (nanprod_gradient, data),
        "norm1": (norm1_gradient, data),
        "norm2": (norm2_gradient, data, RESULT),
    }
    return Gradient(data, *forms[kind])


def _product_of_others(F: Any, data: Any, axes: Shape) -> Any:
    """For each element, the product of the others that it is reduced with.

    That is the product of those before it times the product of those after it. Dividing the whole
    product by the element would fail at a zero or an infinity, and after an overflow or underflow.
    """
    order = (*(axis for axis in range(data.ndim) if axis not in axes), *axes)
    moved, count = F.transpose(data, order), math.prod(data.shape[axis] for axis in axes)
    rows = F.view(moved, (data.size // count, count))
    before, after = (products_before(F, each, 1) for each in (rows, F.flip(rows, 1)))
    return F.transpose(F.view(before * F.flip(after, 1), moved.shape), inverse_order(order))


def _with_nans(values: Any) -> Any:
    """Only the tame values of the conformance tests lie in this range."""
    return np.where((values > 0.09) & (values < 0.1), np.nan, values)


def _near_one(values: Any) -> Any:
    return 1 + values / 8


def _samples(kind: str) -> Iterator[Call]:
    is_extreme, is_product = kind in ("max", "min"), kind.endswith("prod")

    def data(shape: Shape, dtype: DType = float32) -> Data:
        def prepare(values: Any) -> Any:
            values = _with_nans(values) if kind.startswith("nan") else values
            return _near_one(values) if is_product else values

        return Data(shape, dtype, not is_extreme, prepare if dtype.kind == "f" else None)

    for dtype in DTYPES:
        yield from (call(data((5, 67), dtype), axis) for axis in (None, 0, 1))
    yield from (call(data(())), call(data((1,))), call(data((3, 0, 2)), 2))
    if not is_extreme:
        yield from (call(data((0,))), call(data((3, 0, 2)), 1), call(data((0, 2), int32), 0))
    for axes in [(0, 3), (-1, 1, 0), (2,)]:
        yield call(data((3, 4, 1, 5, 2)), axes, keepdims=True)
        yield call(data((3, 4, 1, 5, 2)), axes, exclude=True)
    yield call(data((2, 3)), (0, 1), exclude=True)
    if kind == "sum":
        yield from (call(data(LARGE_SHAPE), axis) for axis in (None, 0, 1, 2))
    if not is_product:
        for shape in [(70_001,), (30_011, 3), (9, 2_051)]:
            yield call(data(shape)._replace(tame=True), 0)


def _reduction(
    kind: str, doc: str, epsilons: float, alias: str = "", of_bool: DType = int64
) -> Operator:
    def rule(data: Spec, axis: Any = None, keepdims: Any = False, exclude: Any = False) -> Plan:
        axes = reduced_axes(data.shape, axis, exclude)
        dtype = of_bool if data.dtype == bool_ else data.dtype
        return reduction_plan(kind, data, axes, reduced_shape(data.shape, axes, keepdims), dtype)

    rule.__doc__ = f"""{doc}

    It is taken over `axis`, one or several, or with `exclude` over the other axes. Without `axis`
    it is taken over everything, to shape (1,). The result has the dtype of `data`, and for bool
    {of_bool}.
    """
    return declare(
        lambda: _samples(kind),
        name=kind,
        spellings=f"{kind} {alias}".strip(),
        methods=kind,
        epsilons=epsilons,
    )(rule)


_reduction("sum", "The sum. Integers wrap around.", SUM_EPSILONS, "sum_axis")
_reduction("nansum", "The sum, with NaN counted as 0.", SUM_EPSILONS)
_reduction("mean", "The mean, for integers truncated toward zero.", SUM_EPSILONS, of_bool=float32)
_reduction("prod", "The product. Integers wrap around.", PRODUCT_EPSILONS, of_bool=bool_)
_reduction("nanprod", "The product, with NaN counted as 1.", PRODUCT_EPSILONS, of_bool=bool_)
_TIES = "or NaN if there is one. Each of several equal ones gets the whole gradient."
_reduction("max", f"The largest element, {_TIES}", EXTREME_EPSILONS, "max_axis", bool_)
_reduction("min", f"The smallest element, {_TIES}", EXTREME_EPSILONS, "min_axis", bool_)


def _norm_samples() -> Iterator[Call]:
    for order in (1, 2):
        for dtype in NUMERIC:
            yield call(Data((5, 67), dtype, tame=True), order, 1)
        for shape in [(), (0,), (70_001,)]:
            yield call(Data(shape, tame=True), order)
        yield call(Data((3, 40, 2), tame=True, prepare=np.negative), order, (0, 1), keepdims=True)
        yield call(Data((7, 3), float16, tame=True), order, 0, float64)
        yield call(Data((7, 3), int32), order, 0, float32)


@declare(_norm_samples, methods="norm", epsilons=SUM_EPSILONS)
def norm(
    data: Spec,
    ord: Any = 2,
    axis: Any = None,
    out_dtype: Any = None,
    keepdims: Any = False,
) -> Plan:
    """The root of the sum of squares over `axis`, or with `ord=1` the sum of absolute values.

    Several axes count as one long vector. Without `axis` it covers everything, to shape (1,). The
    result has `out_dtype`, by default that of `data`. The gradient at a zero vector is zero.
    """
    order = attributes.integer("ord", ord)
    if order not in (1, 2):
        raise ArgumentError(f"ord must be 1 or 2, not {order}")
    attributes.check_dtype("data", data.dtype, NUMERIC)
    dtype = attributes.dtype_of(out_dtype, data.dtype, NUMERIC)
    axes = reduced_axes(data.shape, axis)
    return reduction_plan(
        f"norm{order}", data, axes, reduced_shape(data.shape, axes, keepdims), dtype
    )
