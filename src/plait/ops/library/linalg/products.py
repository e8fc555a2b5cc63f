"""Matrix products. Floats use BLAS. Integers have no kernel, and run the reference."""

import math
from collections.abc import Iterator
from itertools import product
from types import ModuleType
from typing import Any, NamedTuple

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import DTYPES, FLOATS, compute_dtype, float32, float64
from plait.ops.core.gradients import Gradient, identity_gradient
from plait.ops.core.plans import Composition, Plan, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import (
    Operand,
    Output,
    Shape,
    Spec,
    broadcast_shapes,
    replace_at,
    reshaped_view,
)
from plait.ops.core.steps import Steps
from plait.ops.library.linalg.kernels import emit_matmul, transposed_matrices

LONGEST_BLAS_SIDE = 2**31 - 1

# The samples are positive, and BLAS adds up to a few hundred terms one after another.
EPSILONS = 16


class MatrixStack(NamedTuple):
    """An array, seen as a stack of matrices of shape `stack`, each transposed if `transposed`."""

    data: Spec
    stack: Shape
    transposed: bool = False

    @property
    def matrix_shape(self) -> Shape:
        return self.stack[:-3:-1] if self.transposed else self.stack[-2:]


def matmul_plan(
    a: MatrixStack, b: MatrixStack, shape: Shape, alpha: Operand = 1, bias: Spec | None = None
) -> Plan:
    """`alpha * a @ b + bias`, for stacks that broadcast. The result is given `shape`."""
    dtype = attributes.common_dtype([a.data, b.data])
    batch = broadcast_shapes([a.stack[:-2], b.stack[:-2]])
    (m, k), (other, n) = a.matrix_shape, b.matrix_shape
    _check_inner(a.data, k, b.data, other)
    wide = compute_dtype(dtype)
    scale = attributes.scalar("alpha", alpha, wide)
    scales = [] if scale.source == 1 else [scale]
    biases = [] if bias is None else [bias]
    # What is done to the product, before it is rounded to float16 where it might overflow.
    epilogue = ["multiply"] * len(scales) + ["add"] * len(biases)

    def reference(xp: ModuleType, lhs: Any, rhs: Any, *operands: Any) -> Any:
        def matrices(operand: MatrixStack, data: Any) -> Any:
            data = data.astype(float64 if dtype.kind == "f" else dtype).reshape(operand.stack)
            return data.swapaxes(-1, -2) if operand.transposed else data

        result = xp.matmul(matrices(a, lhs), matrices(b, rhs))
        for function, operand in zip(epilogue, operands, strict=True):
            result = getattr(xp, function)(result, operand)
        return result.astype(dtype).reshape(shape)

    def kernel(steps: Steps, lhs: Spec, rhs: Spec, *rest: Spec) -> None:
        *operands, out = rest
        if 0 in (k, out.size):
            if biases:
                steps.copy(operands[-1], out)
            else:
                steps.clear(out)
            return
        with steps.staged(out, wide if epilogue else steps.matmul_input_dtype(dtype)) as result:
            left, right = _as_matrices(steps, a, lhs), _as_matrices(steps, b, rhs)
            emit_matmul(steps, left, right, result.reshape(*batch, m, n))
            for function, operand in zip(epilogue, operands, strict=True):
                operand = operand if operand.dtype == wide else steps.copy_of(operand, wide)
                steps.elementwise(function, (result, operand), result)

    def lhs_gradient(F: Any, head: Any, rhs: Any, *scales: float) -> Any:
        head, rhs = F.view(head, (*batch, m, n)), F.view(rhs, b.stack)
        if a.transposed:
            return F.batched_matmul(rhs, head, b.transposed, True, *scales)
        return F.batched_matmul(head, rhs, False, not b.transposed, *scales)

    def rhs_gradient(F: Any, head: Any, lhs: Any, *scales: float) -> Any:
        head, lhs = F.view(head, (*batch, m, n)), F.view(lhs, a.stack)
        if b.transposed:
            return F.batched_matmul(head, lhs, True, a.transposed, *scales)
        return F.batched_matmul(lhs, head, not a.transposed, False, *scales)

    numbers = [each.source for each in scales]
    return Plan(
        [a.data, b.data, *scales, *biases],
        [Output(shape, dtype)],
        reference,
        kernel if dtype.kind == "f" and all(s <= LONGEST_BLAS_SIDE for s in (m, n, k)) else None,
        gradients=[
            Gradient(a.data, lhs_gradient, b.data, *numbers),
            Gradient(b.data, rhs_gradient, a.data, *numbers),
            *(Gradient(each, identity_gradient) for each in biases),
        ],
    )


def _as_matrices(steps: Steps, operand: MatrixStack, data: Spec) -> Spec:
    stack = reshaped_view(data, operand.stack) or steps.copy_of(data).reshape(*operand.stack)
    return transposed_matrices(stack) if operand.transposed else stack


def _check_inner(lhs: Spec, inner: int, rhs: Spec, other: int) -> None:
    if inner != other:
        raise ArgumentError(
            f"inner sizes differ, {lhs.shape} has {inner} and {rhs.shape} has {other}"
        )


def _check_ranks(lhs: Spec, rhs: Spec, min_rank: int) -> None:
    if min(lhs.ndim, rhs.ndim) < min_rank:
        needed = "an axis" if min_rank == 1 else f"at least {min_rank} axes"
        raise ArgumentError(
            f"each array needs {needed}, but the shapes are {lhs.shape}, {rhs.shape}"
        )


def _transpose_flags(
    transpose_a: Any, transpose_b: Any, forward_stype: Any = None
) -> tuple[bool, bool]:
    if not attributes.is_none(forward_stype):
        attributes.choice("forward_stype", forward_stype, ["default"])
    return attributes.flag("transpose_a", transpose_a), attributes.flag("transpose_b", transpose_b)


def _dot_samples() -> Iterator[Call]:
    pairs: list[tuple[Shape, Shape]] = [
        ((7,), (7,)),
        ((3, 7), (7,)),
        ((7,), (7, 3)),
        ((1, 1), (1, 1)),
        ((5, 1), (1, 3)),
        ((2, 3, 4), (4, 5, 6)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ]
    cases = [*product(pairs, [float32]), *product([((3, 4), (4, 5))], DTYPES)]
    cases.append((((601, 67), (67, 523)), float32))
    for ((lhs, rhs), dtype), a, b in product(cases, (False, True), (False, True)):
        transposed = lhs[-1:] + lhs[:-1] if a else lhs, rhs[1:] + rhs[:1] if b else rhs
        yield call(*(Data(shape, dtype, tame=True) for shape in transposed), a, b)


@declare(_dot_samples, methods="dot", epsilons=EPSILONS)
def dot(
    lhs: Spec,
    rhs: Spec,
    transpose_a: Any = False,
    transpose_b: Any = False,
    forward_stype: Any = None,
) -> Plan:
    """The sum of products over the last axis of `lhs` and the first of `rhs`.

    `transpose_a` uses the first axis of `lhs`, and `transpose_b` the last of `rhs`. Two vectors
    give shape (1,).
    """
    transpose_a, transpose_b = _transpose_flags(transpose_a, transpose_b, forward_stype)
    _check_ranks(lhs, rhs, 1)
    rows = lhs.shape[1:] if transpose_a else lhs.shape[:-1]
    columns = rhs.shape[:-1] if transpose_b else rhs.shape[1:]
    m, n = math.prod(rows), math.prod(columns)
    a = MatrixStack(lhs, (lhs.shape[0], m) if transpose_a else (m, lhs.shape[-1]), transpose_a)
    b = MatrixStack(rhs, (n, rhs.shape[-1]) if transpose_b else (rhs.shape[0], n), transpose_b)
    return matmul_plan(a, b, rows + columns or (1,))


def _matmul_samples() -> Iterator[Call]:
    pairs: list[tuple[Shape, Shape]] = [
        ((7,), (7,)),
        ((2, 3, 7), (7,)),
        ((7,), (2, 7, 3)),
        ((3, 7), (7, 5)),
        ((3, 7), (2, 7, 5)),
        ((4, 1, 3, 7), (2, 7, 5)),
        ((0, 3, 7), (7, 5)),
        ((1, 3, 7), (0, 7, 5)),
    ]
    for shapes, dtype in [*product(pairs, [float32]), *product(pairs[5:6], DTYPES)]:
        yield call(*(Data(shape, dtype, tame=True) for shape in shapes))


@declare(_matmul_samples, spellings="", epsilons=EPSILONS)
def matmul(lhs: Spec, rhs: Spec) -> Plan:
    """The `@` operator, as in NumPy: matrix products, broadcast over the leading axes."""
    _check_ranks(lhs, rhs, 1)
    rows, columns = lhs.shape[-2:-1], rhs.shape[-1:] if rhs.ndim > 1 else ()
    shape = broadcast_shapes([lhs.shape[:-2], rhs.shape[:-2]]) + rows + columns or (1,)
    # With a single matrix on the right, the batch axes on the left are merged into its rows.
    is_one_matrix = rhs.ndim <= 2 or lhs.ndim == 1
    a = (math.prod(lhs.shape[:-1]), lhs.shape[-1]) if is_one_matrix else lhs.shape
    b = rhs.shape if columns else (*rhs.shape, 1)
    return matmul_plan(MatrixStack(lhs, a), MatrixStack(rhs, b), shape)


def _stack_samples(*options: Any) -> Iterator[Call]:
    for a, b in product((False, True), repeat=2):
        shapes = (2, 4, 3) if a else (2, 3, 4), (2, 5, 4) if b else (2, 4, 5)
        yield call(*(Data(shape, tame=True) for shape in shapes), a, b, *options)
    for dtype in FLOATS:
        data = Data((2, 1, 3, 3), dtype, tame=True)
        yield call(data, data)
    yield call(Data((0, 2, 3)), Data((0, 3, 2)))
    yield call(Data((2, 2, 0)), Data((2, 0, 2)))


@declare(lambda: _stack_samples(0.3), spellings="", epsilons=EPSILONS)
def batched_matmul(
    lhs: Spec, rhs: Spec, transpose_a: bool = False, transpose_b: bool = False, alpha: Operand = 1
) -> Plan:
    """`alpha * lhs @ rhs` for stacks that broadcast, with either side's matrices transposed."""
    a, b = MatrixStack(lhs, lhs.shape, transpose_a), MatrixStack(rhs, rhs.shape, transpose_b)
    batch = broadcast_shapes([lhs.shape[:-2], rhs.shape[:-2]])
    return matmul_plan(a, b, (*batch, a.matrix_shape[0], b.matrix_shape[1]), alpha)


def _product_shape(lhs: Spec, rhs: Spec, transpose_a: bool, transpose_b: bool, axis: int) -> Shape:
    """The shape of the products of two equal stacks, whose rows are along `axis`."""
    left, right = (replace_at(each.shape[:-1], axis, 1) for each in (lhs, rhs))
    if left != right or lhs.ndim != rhs.ndim:
        raise ArgumentError(
            f"shapes {lhs.shape} and {rhs.shape} must be equal but for axes {axis} and "
            f"{lhs.ndim - 1}, which hold the matrices. The @ operator broadcasts"
        )
    m, k = MatrixStack(lhs, (lhs.shape[axis], lhs.shape[-1]), transpose_a).matrix_shape
    other, n = MatrixStack(rhs, (rhs.shape[axis], rhs.shape[-1]), transpose_b).matrix_shape
    _check_inner(lhs, k, rhs, other)
    return (*replace_at(lhs.shape[:-1], axis, m), n)


@declare(_stack_samples, epsilons=EPSILONS)
def batch_dot(
    lhs: Spec,
    rhs: Spec,
    transpose_a: Any = False,
    transpose_b: Any = False,
    forward_stype: Any = None,
) -> Plan:
    """The product of each matrix of `lhs` and its partner in `rhs`, either one transposed.

    The matrices are the last two axes. The axes before them, at least one, must be equal.
    """
    transpose_a, transpose_b = _transpose_flags(transpose_a, transpose_b, forward_stype)
    _check_ranks(lhs, rhs, 3)
    shape = _product_shape(lhs, rhs, transpose_a, transpose_b, lhs.ndim - 2)
    return matmul_plan(
        MatrixStack(lhs, lhs.shape, transpose_a), MatrixStack(rhs, rhs.shape, transpose_b), shape
    )


def _row_axis(A: Spec, B: Spec, axis: Any) -> int:
    _check_ranks(A, B, 2)
    attributes.check_dtype("the matrices", attributes.common_dtype([A, B]), FLOATS)
    rows = attributes.axis_of(A.shape, axis)
    if rows == A.ndim - 1:
        raise ArgumentError(f"axis {axis} cannot hold the rows, since it holds the columns")
    return rows


def _gemm2_samples() -> Iterator[Call]:
    yield from _stack_samples(1.5)
    yield call(Data((3, 4), tame=True), Data((4, 2), tame=True))
    yield call(Data((3, 2, 2, 4), tame=True), Data((5, 2, 2, 4), tame=True), False, True, 2, 0)


@declare(_gemm2_samples, spellings="linalg.gemm2 linalg_gemm2", epsilons=EPSILONS)
def gemm2(
    A: Spec,
    B: Spec,
    transpose_a: Any = False,
    transpose_b: Any = False,
    alpha: Operand = 1,
    axis: Any = -2,
) -> RuleResult:
    """`alpha` times the product of each matrix of `A` and its partner in `B`.

    Either may be transposed. Rows are along `axis` and columns along the last axis. The other axes
    must be equal.
    """
    transpose_a, transpose_b = _transpose_flags(transpose_a, transpose_b)
    axis = _row_axis(A, B, axis)
    shape, usual = _product_shape(A, B, transpose_a, transpose_b, axis), A.ndim - 2
    if axis == usual:
        return matmul_plan(
            MatrixStack(A, A.shape, transpose_a), MatrixStack(B, B.shape, transpose_b), shape, alpha
        )

    def compute(F: Any, A: Any, B: Any, alpha: float) -> Any:
        A, B = (F.swapaxes(each, axis, usual) for each in (A, B))
        return F.swapaxes(F.batched_matmul(A, B, transpose_a, transpose_b, alpha), axis, usual)

    scale = attributes.scalar("alpha", alpha, A.dtype).source
    return Composition([A, B, scale], [Output(shape, A.dtype)], compute)


def _gemm_samples() -> Iterator[Call]:
    for dtype in FLOATS:
        A, B, C = (Data(shape, dtype, tame=True) for shape in [(2, 3, 4), (2, 3, 5), (2, 4, 5)])
        yield call(A, B, C, True, False, 0.5, 3)
    data = Data((3, 2, 3), tame=True)
    yield call(data, data, data, axis=0)
    yield call(data, data, data, transpose_b=True, beta=0, axis=0)


@declare(_gemm_samples, spellings="linalg.gemm linalg_gemm", epsilons=EPSILONS)
def gemm(
    A: Spec,
    B: Spec,
    C: Spec,
    transpose_a: Any = False,
    transpose_b: Any = False,
    alpha: Operand = 1,
    beta: Operand = 1,
    axis: Any = -2,
) -> Composition:
    """As `gemm2`, plus `beta * C`. With a `beta` of 0, the values of `C` are not used."""
    transpose_a, transpose_b = _transpose_flags(transpose_a, transpose_b)
    axis = _row_axis(A, B, axis)
    shape, dtype = (
        _product_shape(A, B, transpose_a, transpose_b, axis),
        attributes.common_dtype([A, C]),
    )
    if C.shape != shape:
        raise ArgumentError(f"the product has shape {shape}, but C has shape {C.shape}")

    def compute(F: Any, A: Any, B: Any, C: Any, alpha: float, beta: float) -> Any:
        return F.gemm2(A, B, transpose_a, transpose_b, alpha, axis) + (
            C * beta if beta else F.zeros_like(C)
        )

    scales = attributes.scalar("alpha", alpha, dtype), attributes.scalar("beta", beta, dtype)
    inputs = [A, B, C, *(scale.source for scale in scales)]
    return Composition(inputs, [Output(shape, dtype)], compute, widens=True)
