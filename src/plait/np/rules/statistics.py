"""Statistics and differences, composed of reductions.

Squares, products and their sums are kept in a wider dtype than the data's, so that a statistic
which fits its dtype does not overflow or underflow on the way.
"""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait import _core
from plait.engine._errors import ArgumentError, ArgumentTypeError, UnsupportedError
from plait.np.rules.adapting import check_out, compose
from plait.np.rules.face import NP
from plait.np.rules.promotion import dtype_of, mean_type, result_type
from plait.np.rules.reductions import reduced_axes_and_shape
from plait.np.rules.views import slice_along
from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import (
    FLOATS,
    DType,
    bool_,
    compute_dtype,
    convert,
    float16,
    float32,
    float64,
    int8,
    part_dtype,
    uint8,
)
from plait.ops.core.gradients import Gradient, as_dtype
from plait.ops.core.plans import Composition, Plan, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import OptionalTarget, Output, Shape, Spec, collapse_axes, replace_at
from plait.ops.core.steps import Steps
from plait.ops.library.reduce import cumulative
from plait.ops.library.reduce.kernels import reduce_axes
from plait.ops.library.reduce.reductions import SUM_EPSILONS

_MATRIX = Data((3, 4), tame=True)


def _samples(tame: bool = True) -> Iterator[Call]:
    yield from (call(Data((3, 4), dtype, tame), 0) for dtype in (*FLOATS, int8))
    yield call(Data((2, 3, 2), tame=tame), (0, -1), keepdims=True)
    yield call(Data((5,), tame=tame))


@declare(
    lambda: (call(Data((3, 4), dtype, tame=True), (0,), False, 0.5, dtype) for dtype in FLOATS),
    face=NP,
    spellings="",
    epsilons=SUM_EPSILONS,
)
def mean_square(a: Spec, axes: Shape, keepdims: bool, ddof: float, dtype: DType) -> Plan:
    """The sum of the squares over `axes`, divided by their count less `ddof`, in float64."""
    _, shape = reduced_axes_and_shape(a.shape, axes, keepdims)
    divisor = max(math.prod(a.shape[at] for at in axes) - ddof, 0)

    def reference(xp: ModuleType, a: Any) -> Any:
        total = xp.sum(xp.square(a.astype(float64)), axis=axes, keepdims=True)
        return convert(xp, total / divisor, dtype).reshape(shape)

    def kernel(steps: Steps, a: Spec, out: Spec) -> None:
        casts = () if a.dtype in FLOATS else (float64,)
        with steps.staged(out, float64) as total:
            reduce_axes(steps, "sum_of_squares", a, axes, total, casts)
            steps.elementwise("divide", (total, steps.constant(divisor, float64)), total)

    def gradient(F: Any, head: Any, a: Any) -> Any:
        factor = as_dtype(F, head, float64) * 2 / divisor
        return F.view(factor, collapse_axes(a.shape, axes)) * as_dtype(F, a, float64)

    gradients = [Gradient(a, gradient, a)] if dtype.kind == "f" else []
    return Plan([a], [Output(shape, dtype)], reference, kernel, gradients=gradients)


def _converted(F: Any, result: Any, dtype: DType, out: Any = None) -> Any:
    result = result if result.dtype == dtype else F.astype(result, dtype)
    return result if out is None else F.positive(result, out)


def _declare_spread(name: str, doc: str, takes_root: bool) -> Operator:
    def rule(
        a: Spec,
        axis: Any = None,
        dtype: Any = None,
        out: OptionalTarget = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        correction: Any = None,
    ) -> Composition:
        if ddof and correction is not None:
            raise ArgumentError("give ddof or correction, not both")
        axes, shape = reduced_axes_and_shape(a.shape, axis, keepdims)
        ddof, keepdims = attributes.real("ddof", correction or ddof), len(shape) == a.ndim
        asked, dtype = dtype, part_dtype(mean_type(a, dtype, out))
        if asked is not None and dtype_of(asked).kind == "c":
            raise UnsupportedError(f"the result is real, so dtype cannot be {dtype_of(asked)}")
        wide, is_recording = compute_dtype(dtype), _core.is_recording()

        def compute(F: Any, a: Any, out: Any = None) -> Any:
            if a.dtype.kind == "c":
                deviations = abs(a - F.mean(a, axes, np.promote_types(wide, "F"), keepdims=True))
            elif a.dtype == float16 and dtype.kind == "f":
                deviations, _ = F.centre(F.astype(a, wide), axes)
            else:
                deviations = a - F.mean(a, axes, wide, keepdims=True)
            result = F.mean_square(
                deviations, axes, keepdims, ddof, float64 if takes_root else dtype
            )
            if takes_root and is_recording:  # the root has no slope at 0, where the gradient is 0
                is_zero = result == 0
                result = F.sqrt(result + is_zero) - is_zero
            elif takes_root:
                result = F.sqrt(result)
            return _converted(F, result, dtype, out)

        return compose(compute, a, out=check_out(out, shape, dtype))

    def samples() -> Iterator[Call]:
        yield from _samples()
        yield call(_MATRIX, 1, ddof=1)
        yield call(_MATRIX, 1, correction=1.5)

    rule.__doc__ = f"{doc}\n\n`correction` is the array API's name for `ddof`."
    # The error of the mean is relative to the data, which are larger than their deviations.
    return declare(samples, face=NP, name=name, methods=name, epsilons=64, cancels=True)(rule)


_declare_spread(
    "var",
    "The variance over `axis`, or over everything: the squared deviations over `count - ddof`.",
    takes_root=False,
)
_declare_spread("std", "The standard deviation: the square root of `var`.", takes_root=True)


def _nanmean_samples() -> Iterator[Call]:
    yield from _samples()
    yield call(_MATRIX._replace(prepare=lambda x: np.where(np.eye(3, 4), np.nan, x)), 1)


@declare(_nanmean_samples, face=NP, epsilons=SUM_EPSILONS)
def nanmean(
    a: Spec, axis: Any = None, dtype: Any = None, out: OptionalTarget = None, keepdims: Any = False
) -> Composition:
    """The mean of the elements that are not NaN, over `axis` or over everything."""
    axes, _ = reduced_axes_and_shape(a.shape, axis, keepdims)

    dtype = mean_type(a, dtype, out)

    def compute(F: Any, a: Any, out: Any = None) -> Any:
        if a.dtype.kind != "f":
            return F.mean(a, axes, dtype, out, keepdims)
        total = F.nansum(a, axes, float64, keepdims=keepdims)
        return _converted(F, total / F.count_nonzero(a == a, axes, keepdims=keepdims), dtype, out)

    return compose(compute, a, out=out)


def _average_samples() -> Iterator[Call]:
    yield call(_MATRIX, 0)
    for dtype in FLOATS:
        data = _MATRIX._replace(dtype=dtype)
        yield call(data, None, data._replace(prepare=abs))
    weights = Data((4,), tame=True, prepare=abs)
    yield call(_MATRIX, -1, weights, keepdims=True)
    yield call(Data((3, 4), uint8, tame=True), 1, weights)


@declare(_average_samples, face=NP, epsilons=SUM_EPSILONS)
def average(
    a: Spec, axis: Any = None, weights: Spec | None = None, *, keepdims: Any = False
) -> Composition:
    """The mean, with `weights` in the shape of `a` or along `axis`. A zero total gives NaN."""
    axes, _ = reduced_axes_and_shape(a.shape, axis, keepdims)
    if weights is None:
        return compose(lambda F, a: F.mean(a, axes, keepdims=keepdims), a)
    is_vector = axis is not None and len(axes) == 1 and weights.shape == (a.shape[axes[0]],)
    if weights.shape != a.shape and not is_vector:
        raise (ArgumentTypeError if axis is None or len(axes) > 1 else ArgumentError)(
            f"weights of shape {weights.shape} do not fit shape {a.shape} along axis {axis}"
        )
    dtype = result_type(a, weights) if a.dtype.kind == "f" else float64
    wide = float32 if dtype == float16 else float64

    def compute(F: Any, a: Any, weights: Any) -> Any:
        if weights.shape != a.shape:
            column = weights.reshape(replace_at((1,) * a.ndim, axes[0], weights.size))
            weights = F.broadcast_to(column, a.shape)
        totals = F.sum(F.multiply(a, weights, dtype=wide), axes, keepdims=keepdims)
        return _converted(F, totals / F.sum(weights, axes, wide, keepdims=keepdims), dtype)

    return compose(compute, a, weights)


def _median_samples() -> Iterator[Call]:
    yield from _samples()
    yield call(Data((9, 3)), 1)


@declare(_median_samples, face=NP, epsilons=1)
def median(
    a: Spec,
    axis: Any = None,
    out: OptionalTarget = None,
    overwrite_input: Any = False,
    keepdims: Any = False,
) -> Composition:
    """The middle element over `axis`, or the mean of the middle two. With any NaN it is NaN."""
    axes, shape = reduced_axes_and_shape(a.shape, axis, keepdims)
    count = math.prod(a.shape[at] for at in axes)

    def compute(F: Any, a: Any, out: Any = None) -> Any:
        rows = F.sort(F.moveaxis(a, axes, [*range(-len(axes), 0)]).reshape(*shape, count))
        middle = F.mean(rows[..., (count - 1) // 2 : count // 2 + 1], -1)
        return F.where(F.isnan(rows[..., -1]) if count else middle != middle, math.nan, middle, out)

    return compose(compute, a, out=out)


@declare(_samples, face=NP)
def ptp(
    a: Spec, axis: Any = None, out: OptionalTarget = None, keepdims: Any = False
) -> Composition:
    """The largest element minus the smallest, over `axis` or over everything."""
    axes, _ = reduced_axes_and_shape(a.shape, axis, keepdims)

    def compute(F: Any, a: Any, out: Any = None) -> Any:
        return F.subtract(F.max(a, axes, None, keepdims), F.min(a, axes, None, keepdims), out)

    return compose(compute, a, out=out)


def _declare_cumulative(name: str, doc: str, function: str, initial: int) -> Operator:
    def rule(
        x: Spec, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False
    ) -> Composition:
        if axis is None and x.ndim > 1:
            raise ArgumentError(f"an array of shape {x.shape} needs an axis")
        at = 0 if axis is None else attributes.axis_of(x.shape, axis)
        dtype = None if dtype is None else dtype_of(dtype)

        def compute(F: Any, x: Any) -> Any:
            totals = getattr(F, function)(x, axis, dtype)
            if not include_initial:
                return totals
            first = F.full_like(totals, initial, shape=replace_at(totals.shape, at, 1))
            return F.concatenate([first, totals], at)

        return compose(compute, x)

    def samples() -> Iterator[Call]:
        yield call(Data((5,), int8, tame=True))
        yield call(_MATRIX, axis=-1, include_initial=True)
        yield call(_MATRIX, axis=0, dtype=float64)

    rule.__doc__ = f"""{doc} along `axis`, which is optional only for a vector.

    With `include_initial`, the result starts with {initial}.
    """
    return declare(samples, face=NP, name=name, epsilons=cumulative.EPSILONS)(rule)


_declare_cumulative("cumulative_sum", "The running sum", "cumsum", 0)
_declare_cumulative("cumulative_prod", "The running product", "cumprod", 1)


def _diff_samples() -> Iterator[Call]:
    yield from (call(Data((3, 4), dtype)) for dtype in (float32, uint8, bool_))
    yield from (call(_MATRIX, n, 0) for n in (0, 2, 5))
    yield call(_MATRIX, prepend=Data(()), append=Data((3, 2)))


@declare(_diff_samples, face=NP)
def diff(
    a: Spec, n: Any = 1, axis: Any = -1, prepend: Spec | None = None, append: Spec | None = None
) -> RuleResult:
    """The differences of neighbours along `axis`, taken `n` times, after extending either end."""
    n = attributes.integer("n", n, lowest=0)
    if n == 0:
        return compose(lambda F, a: a, a)
    axis = attributes.axis_of(a.shape, axis)
    edge = replace_at(a.shape, axis, 1)

    def compute(F: Any, a: Any, *rest: Any) -> Any:
        if rest:
            a = F.concatenate([x if x.ndim else F.broadcast_to(x, edge) for x in (a, *rest)], axis)
        difference = F.not_equal if a.dtype == bool_ else F.subtract
        for _ in range(min(n, a.shape[axis] + 1)):
            a = difference(slice_along(a, axis, 1, None), slice_along(a, axis, None, -1))
        return a

    return compose(compute, *(part for part in (prepend, a, append) if part is not None))
