"""The operators behind `np.linalg`. Its functions first convert their arguments to inexact dtypes.

On the CPU each is one step. On a GPU, real inverses, determinants and Cholesky factors use the
steps of `nd.linalg`, and the rest call `cupy.linalg`.
"""

import math
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError, LinAlgError
from plait.np.rules import linalg_gradients as formulas
from plait.np.rules.adapting import stand_in_for, with_output
from plait.np.rules.face import NP
from plait.np.rules.linalg_gradients import gradient
from plait.np.rules.promotion import dtype_of
from plait.np.rules.reductions import reduced_axes_and_shape
from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, Rule, declare, plan_of
from plait.ops.core.dtypes import DType, complex64, float32, float64, int32
from plait.ops.core.gradients import RESULT, Result, not_differentiable
from plait.ops.core.lapack import lapack_plan
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, Samples, call
from plait.ops.core.specs import Output, Shape, Spec, broadcast_shapes
from plait.ops.core.steps import Steps
from plait.ops.library.linalg import factorisations
from plait.ops.library.linalg.kernels import transposed_matrices
from plait.ops.library.linalg.products import LONGEST_BLAS_SIDE
from plait.ops.library.reduce.reductions import SUM_EPSILONS, reduction_plan


def _declare(samples: Samples, **options: Any) -> Callable[[Rule], Operator]:
    def register(rule: Rule) -> Operator:
        name, settings = f"linalg.{rule.__name__}", factorisations.TOLERANCE | options
        return declare(samples, face=NP, name=name, spellings="", **settings)(rule)

    return register


def matrix_shape(shape: Shape) -> Shape:
    if len(shape) < 2:
        raise LinAlgError(f"it needs a matrix or a stack of them, not shape {shape}")
    return shape[-2:]


def square_side(shape: Shape) -> int:
    rows, columns = matrix_shape(shape)
    if rows != columns:
        raise LinAlgError(f"the last two axes must hold square matrices, but the shape is {shape}")
    return rows


def _real(dtype: DType) -> DType:
    return dtype_of(np.finfo(dtype).dtype)


def _with_gpu_kernel(plan: Plan, a: Spec, kernel: Callable[..., None]) -> Plan:
    """A GPU's steps take only real matrices that are not empty."""
    has_steps = a.dtype.kind == "f" and a.size and a.shape[-1] <= LONGEST_BLAS_SIDE
    if a.context.device_type != "gpu" or not has_steps:
        return plan
    return plan._replace(kernel=kernel, reference_needs_host=True)


def _working_copy(steps: Steps, a: Spec) -> Spec:
    return steps.copy_of(a, float64).reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def _separated(values: Any) -> Any:
    """Adds a diagonal that keeps the eigenvalues and singular values positive and well apart."""
    rows, columns = values.shape[-2:]
    return values / 4 + np.eye(rows, columns) * 4 * np.arange(1, columns + 1)


def _matrices(shape: Shape, dtype: DType = float32) -> Data:
    return Data(shape, dtype, True, _separated)


def _squares(*options: Any) -> Iterator[Call]:
    yield call(_matrices((2, 3, 3), float64), *options)
    yield from (call(_matrices(shape), *options) for shape in [(4, 4), (2, 0, 0)])


def _rectangles(*options: Any) -> Iterator[Call]:
    """The sides differ by at most 1, so that a complete basis is unique but for signs."""
    yield call(_matrices((2, 3, 2), float64), *options)
    yield from (call(_matrices(shape), *options) for shape in [(2, 3), (3, 3), (0, 2, 2)])


# A GPU's steps are given each matrix transposed, which cuSOLVER reads as the matrix itself. So they
# choose NumPy's pivots, and find the same matrices singular.


@_declare(_squares)
def inv(a: Spec) -> Plan:
    """The inverse of each matrix."""
    square_side(a.shape)

    def kernel(steps: Steps, a: Spec, out: Spec) -> None:
        matrices = _working_copy(steps, transposed_matrices(a))
        inverses = steps.scratch(matrices.shape, float64)
        steps.invert(matrices, inverses)
        steps.copy(transposed_matrices(inverses.reshape(*out.shape)), out)

    outputs, by_a = [Output(a.shape, a.dtype)], gradient(a, formulas.of_inv, RESULT)
    plan = lapack_plan(("inv",), lambda xp, a: xp.linalg.inv(a), [a], outputs, by_a)
    return _with_gpu_kernel(plan, a, kernel)


def _with_determinant_kernel(plan: Plan, a: Spec, operator: Operator) -> Plan:
    """For real matrices, `plan` with the GPU kernel and the gradient of that operator of `nd`."""
    if a.dtype.kind == "c":
        return plan
    real = plan_of(operator, a)

    def kernel(steps: Steps, a: Spec, *outputs: Spec) -> None:
        assert real.kernel
        a = transposed_matrices(a)
        a = a if a.dtype == float64 else steps.copy_of(a, float64)
        real.kernel(steps, a, *(each.reshape(*real.outputs[0].shape) for each in outputs))

    return _with_gpu_kernel(plan._replace(gradients=real.gradients), a, kernel)


@_declare(_squares)
def det(a: Spec) -> Plan:
    """The determinant of each matrix."""
    square_side(a.shape)
    outputs = [Output(a.shape[:-2], a.dtype)]
    by_a = gradient(a, formulas.of_complex_det, a, RESULT)
    plan = lapack_plan(("det",), lambda xp, a: xp.linalg.det(a), [a], outputs, by_a)
    return _with_determinant_kernel(plan, a, factorisations.det)


@_declare(_squares)
def slogdet(a: Spec) -> Plan:
    """The sign of each determinant, and the logarithm of its absolute value."""
    square_side(a.shape)
    outputs = [Output(a.shape[:-2], dtype) for dtype in (a.dtype, _real(a.dtype))]
    by_a = gradient(a, formulas.of_complex_slogdet, a, RESULT)
    plan = lapack_plan(("slogdet",), lambda xp, a: xp.linalg.slogdet(a), [a], outputs, by_a)
    return _with_determinant_kernel(plan, a, factorisations.slogdet)


@_declare(_squares, true_gradient=False)
def cholesky(a: Spec) -> Plan:
    """The Cholesky factor of each lower triangle. The gradient is that for a Hermitian matrix."""
    square_side(a.shape)

    def kernel(steps: Steps, a: Spec, out: Spec) -> None:
        factors = _working_copy(steps, a)
        steps.cholesky(factors)
        steps.copy(factors.reshape(*out.shape), out)

    outputs, by_a = [Output(a.shape, a.dtype)], gradient(a, formulas.of_cholesky, RESULT)
    plan = lapack_plan(("cholesky",), lambda xp, a: xp.linalg.cholesky(a), [a], outputs, by_a)
    return _with_gpu_kernel(plan, a, kernel)


def _solve_samples() -> Iterator[Call]:
    pairs = [((3, 3), (3, 2)), ((2, 1, 3, 3), (2, 3, 1)), ((2, 3, 3), (3,)), ((0, 2, 2), (2, 2))]
    yield from (call(_matrices(a), Data(b, tame=True)) for a, b in pairs)


@_declare(_solve_samples)
def solve(a: Spec, b: Spec) -> Plan:
    """The `x` for which `a @ x` is `b`, which is a vector or a stack of matrices of `a`'s dtype."""
    side = square_side(a.shape)
    if b.ndim == 0:
        raise ArgumentError("b needs an axis, but has shape ()")
    sides = stand_in_for(b, shape=(*b.shape, 1)) if b.ndim == 1 else b
    if sides.shape[-2] != side:
        raise ArgumentError(f"a has {side} rows, but b has {sides.shape[-2]}")
    shape = broadcast_shapes([a.shape[:-2], sides.shape[:-2]]) + sides.shape[-2:]
    plan = lapack_plan(
        ("solve",),
        _solve,
        [a, sides],
        [Output(shape, attributes.common_dtype([a, b]))],
        gradient(a, formulas.of_solve_for_a, a, RESULT),
        gradient(b, formulas.of_solve_for_vector if b.ndim == 1 else formulas.of_solve_for_b, a),
    )
    return with_output(plan, shape[:-1]) if b.ndim == 1 else plan


def _solve(xp: ModuleType, a: Any, b: Any) -> Any:
    """CuPy may divide by a zero pivot and report nothing. NaN makes the host repeat the call."""
    x = xp.linalg.solve(a, b)
    return x if xp is np else xp.where(xp.isfinite(x), x, np.nan)


@_declare(lambda: [call(_matrices((4, 2)), Data((4, 3), tame=True), None)], true_gradient=False)
def lstsq(a: Spec, b: Spec, rcond: float | None) -> Plan:
    """The solution, the residuals, the rank and the singular values.

    The residuals mean nothing unless `a` is tall and of full rank.
    """
    (rows, columns), (b_rows, count) = a.shape, b.shape
    if b_rows != rows:
        raise LinAlgError(f"a has {rows} rows, but b has {b_rows}")
    rcond = float(np.finfo(float64).eps * max(rows, columns) if rcond is None else rcond)

    def routine(xp: ModuleType, a: Any, b: Any) -> tuple[Any, ...]:
        x, residuals, rank, values = xp.linalg.lstsq(a, b, rcond=rcond)
        return x, residuals if residuals.size else xp.zeros(count), rank, values

    outputs = [
        Output((columns, count), attributes.common_dtype([a, b])),
        Output((count,), _real(a.dtype)),
        Output((), int32),
        Output((min(rows, columns),), _real(a.dtype)),
    ]
    return lapack_plan(("lstsq", rcond), routine, [a, b], outputs, *not_differentiable(a, b))


@_declare(lambda: [*_squares("L"), *_squares("U")], true_gradient=False)
def eigh(a: Spec, triangle: str) -> Plan:
    """The eigenvalues and eigenvectors of one triangle. The gradient is Hermitian."""
    square_side(a.shape)
    outputs = [Output(a.shape[:-1], _real(a.dtype)), Output(a.shape, a.dtype)]
    by_a = gradient(a, formulas.of_eigh, Result(0), Result(1))
    return lapack_plan(
        ("eigh", triangle), lambda xp, a: xp.linalg.eigh(a, UPLO=triangle), [a], outputs, by_a
    )


@_declare(lambda: _squares("U"), true_gradient=False)
def eigvalsh(a: Spec, triangle: str) -> Plan:
    """The eigenvalues of one triangle. The gradient is Hermitian."""
    square_side(a.shape)
    outputs = [Output(a.shape[:-1], _real(a.dtype))]
    by_a = gradient(a, formulas.of_eigvalsh, a, triangle)
    return lapack_plan(
        ("eigh", triangle), lambda xp, a: xp.linalg.eigvalsh(a, UPLO=triangle), [a], outputs, by_a
    )


@_declare(lambda: [*_squares(False), *_squares(True)], true_gradient=False)
def eig(a: Spec, has_vectors: bool) -> Plan:
    """The complex eigenvalues of each matrix, and its complex eigenvectors if they are wanted."""
    square_side(a.shape)
    dtype = dtype_of(np.promote_types(a.dtype, complex64))
    outputs = [Output(a.shape[:-1], dtype), *[Output(a.shape, dtype)] * has_vectors]

    def routine(xp: ModuleType, a: Any) -> Any:
        return (xp.linalg.eig if has_vectors else xp.linalg.eigvals)(a)

    plan = lapack_plan(("eig",), routine, [a], outputs, *not_differentiable(a))
    return plan._replace(reference_needs_host=True)


@_declare(lambda: [*_rectangles(False), *_rectangles(True)])
def svd(a: Spec, is_full: bool) -> Plan:
    """The singular value decomposition of each matrix."""
    (rows, columns), batch = matrix_shape(a.shape), a.shape[:-2]
    count = min(rows, columns)
    outputs = [
        Output((*batch, rows, rows if is_full else count), a.dtype),
        Output((*batch, count), _real(a.dtype)),
        Output((*batch, columns if is_full else count, columns), a.dtype),
    ]
    by_a = gradient(a, formulas.of_svd, *map(Result, range(3)))
    return lapack_plan(
        ("svd", is_full), lambda xp, a: xp.linalg.svd(a, full_matrices=is_full), [a], outputs, by_a
    )


@_declare(_rectangles)
def svdvals(a: Spec) -> Plan:
    """The singular values of each matrix."""
    outputs = [Output((*a.shape[:-2], min(matrix_shape(a.shape))), _real(a.dtype))]
    by_a = gradient(a, formulas.of_svdvals, a)
    return lapack_plan(
        ("svdvals",), lambda xp, a: xp.linalg.svd(a, compute_uv=False), [a], outputs, by_a
    )


@_declare(lambda: (each for mode in ("reduced", "complete", "r") for each in _rectangles(mode)))
def qr(a: Spec, mode: str) -> Plan:
    """The QR decomposition of each matrix, in one of NumPy's modes."""
    (rows, columns), batch = matrix_shape(a.shape), a.shape[:-2]
    count = rows if mode == "complete" else min(rows, columns)
    shapes: list[Shape] = [(rows, count), (count, columns)]
    gradients = [gradient(a, formulas.of_qr, Result(0), Result(1))]
    if mode == "r":
        shapes, gradients = shapes[1:], [gradient(a, formulas.of_r, a)]
    elif mode == "raw":
        shapes, gradients = [(columns, rows), (count,)], not_differentiable(a)
    outputs = [Output(batch + shape, a.dtype) for shape in shapes]
    return lapack_plan(
        ("qr", mode), lambda xp, a: xp.linalg.qr(a, mode=mode), [a], outputs, *gradients
    )


@_declare(
    lambda: (call(Data((3, 4), tame=True), 2, axis, False) for axis in (None, 0)),
    epsilons=SUM_EPSILONS,
    cancels=False,
)
def norm(a: Spec, order: int, axis: Any, keepdims: Any) -> Plan:
    """The 1-norm or 2-norm of real floats. Several axes count as one long vector."""
    axes, shape = reduced_axes_and_shape(a.shape, axis, keepdims)
    return reduction_plan(f"norm{order}", a, axes, shape, a.dtype)
