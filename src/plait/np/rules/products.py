"""Matrix products, and the products and traces that are composed of them."""

import math
from collections.abc import Iterator
from typing import Any

from plait.engine._errors import ArgumentError
from plait.np.rules.adapting import compose, stand_in_for, with_destination, with_output
from plait.np.rules.complex_plans import as_complex_matmul
from plait.np.rules.face import NP
from plait.np.rules.promotion import check_cast, dtype_of, result_type
from plait.ops.core import attributes
from plait.ops.core.declaration import declare, plan_of
from plait.ops.core.dtypes import bool_, compute_dtype, float16, float32, float64, int8
from plait.ops.core.plans import Composition, Plan, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import OptionalTarget, Shape, Spec, drop_axes
from plait.ops.library.linalg import products
from plait.ops.library.reduce.reductions import SUM_EPSILONS


def _samples() -> Iterator[Call]:
    for lhs, rhs in [((3,), (3,)), ((2, 1, 2, 3), (2, 3, 4))]:
        yield call(Data(lhs, tame=True), Data(rhs, tame=True))
    yield call(Data((2, 3), bool_), Data((3,), float32, tame=True))
    yield call(Data((2, 3), int8), Data((3, 2), bool_))


@declare(_samples, face=NP, epsilons=products.EPSILONS)
def matmul(x1: Spec, x2: Spec, /, out: OptionalTarget = None, *, dtype: Any = None) -> Plan:
    """`x1 @ x2`: the products of the matrices in the last two axes. The other axes broadcast."""
    if not (isinstance(x1, Spec) and isinstance(x2, Spec)):  # as in `x @ 2`
        raise ArgumentError("a number has no axes. Use * to scale an array")
    dtype = dtype_of(dtype, result_type(x1, x2))
    check_cast(result_type(x1, x2), dtype)
    operands = stand_in_for(x1, dtype), stand_in_for(x2, dtype)
    plan = plan_of(products.matmul, *operands)
    if dtype.kind == "c":
        plan = as_complex_matmul(plan, *operands)
    return with_destination(with_output(plan, ()) if x1.ndim == x2.ndim == 1 else plan, out)


def _conjugated(a: Any) -> Any:
    return a.conj() if a.dtype.kind == "c" else a


def _pairs(*shapes: tuple[Shape, Shape]) -> Iterator[Call]:
    yield from (call(Data(a, tame=True), Data(b, tame=True)) for a, b in shapes)
    a, b = shapes[0]
    yield from (call(Data(a, dtype, True), Data(b, dtype, True)) for dtype in (float16, int8))


@declare(
    lambda: _pairs(((2, 3), (3, 4)), ((), (3,)), ((3,), (2, 3, 4)), ((2, 3), (2, 3, 4))),
    face=NP,
    methods="dot",
    epsilons=products.EPSILONS,
)
def dot(a: Spec, b: Spec, out: OptionalTarget = None) -> RuleResult:
    """The sums of products over the last axis of `a` and the second last, or only, axis of `b`.

    If either has no axes, it is their product.
    """
    if a.ndim == 0 or b.ndim == 0:
        return compose(lambda F, a, b, out=None: F.multiply(a, b, out), a, b, out=out)
    if a.ndim == 1 or b.ndim <= 2:
        return matmul.rule(a, b, out)

    def compute(F: Any, a: Any, b: Any, out: Any = None) -> Any:
        result = F.tensordot(a, b, (-1, -2))
        return result if out is None else F.concatenate([result], out=out)

    return compose(compute, a, b, out=out)


def _tensordot_samples() -> Iterator[Call]:
    yield from _pairs(((2, 3, 4), (3, 4, 2)))
    a, b = Data((2, 3, 4), tame=True), Data((4, 5, 2), tame=True)
    yield from (call(a, b, axes) for axes in (0, 1, ((0, -1), (2, 0))))


@declare(_tensordot_samples, face=NP, epsilons=products.EPSILONS)
def tensordot(a: Spec, b: Spec, axes: Any = 2) -> Composition:
    """The sums of products over the last `axes` axes of `a` and the first of `b`.

    `axes` may instead be a pair: the axes of `a`, and the matching axes of `b`.
    """
    if not isinstance(axes, tuple):
        count = attributes.integer("axes", axes, lowest=0)
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise ArgumentError(f"axes must be a number or a pair, not {axes}")
    a_axes, b_axes = attributes.axes_of(a.shape, axes[0]), attributes.axes_of(b.shape, axes[1])
    summed = [a.shape[at] for at in a_axes]
    if summed != [b.shape[at] for at in b_axes]:
        raise ArgumentError(
            f"axes {a_axes} of shape {a.shape} do not match axes {b_axes} of shape {b.shape}"
        )
    rows, columns = drop_axes(a.shape, a_axes), drop_axes(b.shape, b_axes)
    m, k, n = map(math.prod, (rows, summed, columns))

    def compute(F: Any, a: Any, b: Any) -> Any:
        a = F.moveaxis(a, a_axes, [*range(-len(summed), 0)]).reshape(m, k)
        b = F.moveaxis(b, b_axes, [*range(len(summed))]).reshape(k, n)
        return (a @ b).reshape(rows + columns)

    return compose(compute, a, b)


@declare(lambda: _pairs(((2, 3), (4, 3)), ((3,), ())), face=NP, epsilons=products.EPSILONS)
def inner(a: Spec, b: Spec, /) -> RuleResult:
    """The sums of products over the last axes. If either has no axes, it is their product."""
    return tensordot.rule(a, b, (-1, -1)) if a.ndim and b.ndim else dot.rule(a, b)


@declare(lambda: _pairs(((3,), (2, 2)), ((), (3,))), face=NP)
def outer(a: Spec, b: Spec, out: OptionalTarget = None) -> Composition:
    """The matrix of the products of each element of `a` with each of `b`."""

    def compute(F: Any, a: Any, b: Any, out: Any = None) -> Any:
        return F.multiply(a.reshape(a.size, 1), b.reshape(b.size), out)

    return compose(compute, a, b, out=out)


@declare(lambda: _pairs(((2, 3), (3, 2))), face=NP, epsilons=products.EPSILONS)
def vdot(a: Spec, b: Spec, /) -> Composition:
    """The dot product of the flat arrays, with `a` conjugated."""
    return compose(lambda F, a, b: F.matmul(_conjugated(a).ravel(), b.ravel()), a, b)


@declare(
    lambda: [*_pairs(((2, 1, 3), (4, 3))), call(*[Data((3, 2), tame=True)] * 2, axis=0)],
    face=NP,
    epsilons=products.EPSILONS,
)
def vecdot(x1: Spec, x2: Spec, /, *, axis: Any = -1) -> Composition:
    """The dot products of the vectors along `axis`, with `x1` conjugated. Others broadcast."""
    lengths = [each.shape[attributes.axis_of(each.shape, axis)] for each in (x1, x2)]
    if lengths[0] != lengths[1]:
        raise ArgumentError(f"the vectors have lengths {lengths[0]} and {lengths[1]}")
    dtype = result_type(x1, x2)
    wide = compute_dtype(dtype)  # a product may overflow float16 although the sum does not

    def compute(F: Any, a: Any, b: Any) -> Any:
        terms = F.multiply(
            F.moveaxis(_conjugated(a), axis, -1), F.moveaxis(b, axis, -1), dtype=wide
        )
        return F.astype(F.sum(terms, -1, wide), dtype, copy=False)

    return compose(compute, x1, x2)


def _trace_samples() -> Iterator[Call]:
    yield from (call(Data((3, 4), dtype, tame=True)) for dtype in (float32, int8))
    yield call(Data((2, 3, 4), tame=True), -1, 2, 1, float64)


@declare(_trace_samples, face=NP, methods="trace", epsilons=SUM_EPSILONS)
def trace(
    a: Spec,
    offset: Any = 0,
    axis1: Any = 0,
    axis2: Any = 1,
    dtype: Any = None,
    out: OptionalTarget = None,
) -> Composition:
    """The sum along the diagonal that `diagonal` gives."""

    def compute(F: Any, a: Any, out: Any = None) -> Any:
        return F.sum(F.diagonal(a, offset, axis1, axis2), -1, dtype, out)

    return compose(compute, a, out=out)
