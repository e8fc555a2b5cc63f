"""Sums, means, products, extremes and norms over axes, with MXNet's arguments."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.axes import reduced_axes, reduced_shape
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import (
    DTYPES,
    NUMERIC,
    DType,
    bool_,
    float16,
    float32,
    float64,
    int32,
    int64,
)
from plait.ops.core.plans import Plan
from plait.ops.core.samples import LARGE_SHAPE, Call, Data, call
from plait.ops.core.specs import Shape, Spec
from plait.ops.library.reduce.reduction_plans import reducing

# The terms are positive, and a few dozen roundings in a row add up as a random walk.
SUM_EPSILONS = 8
# Each factor adds a rounding, and the samples have at most 335.
PRODUCT_EPSILONS = 32
# Too little for another value. But of 0 and -0, either may be chosen.
EXTREME_EPSILONS = 0.25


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
        return reducing(kind, data, axes, reduced_shape(data.shape, axes, keepdims), dtype)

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
_TIES = "or NaN if there is one. Each of equals gets the whole gradient."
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
    result has `out_dtype`, by default that of `data`. The gradient of the root is NaN at zero.
    """
    order = attributes.integer("ord", ord)
    if order not in (1, 2):
        raise ArgumentError(f"ord must be 1 or 2, not {order}")
    attributes.check_dtype("data", data.dtype, NUMERIC)
    dtype = attributes.dtype_of(out_dtype, data.dtype, NUMERIC)
    axes = reduced_axes(data.shape, axis)
    return reducing(f"norm{order}", data, axes, reduced_shape(data.shape, axes, keepdims), dtype)
