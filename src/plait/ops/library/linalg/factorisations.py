"""Cholesky factors, triangular systems, inverses and determinants, for stacks of matrices.

The references avoid `numpy.linalg`, whose threads Plait cannot control (P5, P8).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import LinAlgError
from plait.ops.core import attributes
from plait.ops.core.dtypes import FLOATS, compute_dtype, float32, float64
from plait.ops.core.gradients import RESULT, Gradient, as_dtype
from plait.ops.core.plans import Composition, Input, Plan, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Operand, Output, Shape, Spec
from plait.ops.core.steps import Steps
from plait.ops.library.linalg.matrices import (
    declare_linalg,
    float_square_size,
    triangular_options,
    triangular_samples,
)
from plait.ops.library.linalg.products import LONGEST_BLAS_SIDE

# The samples are small and well conditioned, so a result is rounded a few dozen times.
TOLERANCE: dict[str, Any] = {"epsilons": 32, "cancels": True}


def _plan(
    inputs: Sequence[Input],
    outputs: Sequence[Output],
    reference: Callable[..., Any],
    kernel: Callable[..., None],
    *gradients: Gradient,
) -> Plan:
    arrays = [item for item in inputs if isinstance(item, Spec)]
    fits_blas = all(a.size and max(a.shape[-2:]) <= LONGEST_BLAS_SIDE for a in arrays)
    return Plan(
        inputs,
        outputs,
        reference,
        kernel if fits_blas else None,
        reference_needs_host=True,
        gradients=gradients,
    )


def _batched_shape(shape: Shape) -> Shape:
    return math.prod(shape[:-2]), *shape[-2:]


def _working_copy(steps: Steps, A: Spec) -> Spec:
    return steps.copy_of(A, compute_dtype(A.dtype)).reshape(*_batched_shape(A.shape))


def _float64_copy(A: Any) -> Any:
    return A.astype(float64).reshape(_batched_shape(A.shape))


def _raise_if_any(is_bad: Any, what: str) -> None:
    if is_bad.any():
        raise LinAlgError(f"matrix {is_bad.argmax()} is {what}")


def _transposed(F: Any, A: Any) -> Any:
    return F.swapaxes(A, -1, -2)


def _identity_like(F: Any, A: Any) -> Any:
    return F.makediag(F.ones(A.shape[:-1], A.context, A._dtype))


def _diagonally_dominant(values: Any) -> Any:
    """Adds a diagonal that makes either triangle positive definite and well conditioned."""
    return values + 3 * values.shape[-1] * np.eye(values.shape[-1])


def _needing_pivots(values: Any) -> Any:
    return _diagonally_dominant(values)[..., ::-1, :] / 4


def _samples(prepare: Callable[[Any], Any]) -> Iterator[Call]:
    yield from (call(Data((2, 3, 3), dtype, True, prepare)) for dtype in FLOATS)
    for shape in [(1, 1), (5, 5), (2, 1, 2, 2), (0, 2, 2), (2, 0, 0)]:
        yield call(Data(shape, float32, True, prepare))


def _triangle_samples() -> Iterator[Call]:
    yield from _samples(_diagonally_dominant)
    yield call(Data((2, 3, 3), float32, True, _diagonally_dominant), lower=False)


# The gradient is that for a symmetric matrix, although only one triangle is read.
@declare_linalg(_triangle_samples, true_gradient=False, **TOLERANCE)
def potrf(A: Spec, lower: Any = True) -> RuleResult:
    """The Cholesky factor `L` of each symmetric matrix, so that `A = L @ L.T`.

    Only the `lower` triangle is read. Otherwise the upper is, and the result is `L.T`. A matrix
    that is not positive definite fails when the result is read. The gradient is symmetric.
    """
    size, outputs = float_square_size(A), [Output(A.shape, A.dtype)]
    if not attributes.flag("lower", lower):
        return Composition([A], outputs, lambda F, A: _transposed(F, F.potrf(_transposed(F, A))))

    def reference(xp: ModuleType, A: Any) -> Any:
        L = xp.tril(_float64_copy(A))
        failed = xp.zeros(len(L), bool)
        for j in range(size):
            L[:, j:, j] -= xp.einsum("bik,bk->bi", L[:, j:, :j], L[:, j, :j])
            failed |= L[:, j, j] <= 0
            L[:, j:, j] /= xp.sqrt(L[:, j, j, None])
        _raise_if_any(failed, "not positive definite")
        return L.astype(A.dtype).reshape(A.shape)

    def kernel(steps: Steps, A: Spec, out: Spec) -> None:
        L = _working_copy(steps, A)
        steps.cholesky(L)
        steps.copy(L.reshape(*out.shape), out)

    def gradient(F: Any, head: Any, L: Any) -> Any:
        half = F.triangle(F.gemm2(L, head, True), True)
        symmetric = half + _transposed(F, half) - F.makediag(F.extractdiag(half))
        return F.trsm(L, F.trsm(L, symmetric, True), False, True, True, 0.5)

    return _plan([A], outputs, reference, kernel, Gradient(A, gradient, RESULT))


@declare_linalg(lambda: triangular_samples(_diagonally_dominant), **TOLERANCE)
def trsm(
    A: Spec,
    B: Spec,
    transpose: Any = False,
    rightside: Any = False,
    lower: Any = True,
    alpha: Operand = 1,
) -> Plan:
    """The `X` for which `T @ X`, or with `rightside` `X @ T`, is `alpha * B`, for each pair.

    `T` is the `lower` triangle of `A`, or else the upper, and is transposed if `transpose`. A zero
    on its diagonal gives infinities or NaN.
    """
    transposed, on_right, is_lower = triangular_options(A, B, transpose, rightside, lower)
    scale = attributes.scalar("alpha", alpha, compute_dtype(A.dtype))

    def reference(xp: ModuleType, A: Any, B: Any, scale: Any) -> Any:
        result = _float64_copy(B) * scale
        # Transpose and reverse the views until the system is lower triangular, on the left.
        T = _float64_copy(A).swapaxes(1, 2) if transposed != on_right else _float64_copy(A)
        X = result.swapaxes(1, 2) if on_right else result
        if is_lower == (transposed != on_right):
            T, X = T[:, ::-1, ::-1], X[:, ::-1]
        for i in range(T.shape[1]):
            X[:, i] -= xp.einsum("bk,bkj->bj", T[:, i, :i], X[:, :i])
            X[:, i] /= T[:, i, i, None]
        return result.astype(B.dtype).reshape(B.shape)

    def kernel(steps: Steps, A: Spec, B: Spec, scale: Spec, out: Spec) -> None:
        T = steps.contiguous(A, scale.dtype).reshape(*_batched_shape(A.shape))
        X = steps.scratch(out.shape, scale.dtype)  # so that a failed solve leaves `out` as it was
        steps.elementwise("multiply", (steps.contiguous(B, scale.dtype), scale), X)
        steps.solve_triangular(
            T, transposed, on_right, is_lower, X.reshape(*_batched_shape(X.shape))
        )
        steps.copy(X, out)

    def gradient_of_B(F: Any, head: Any, A: Any, alpha: float) -> Any:
        return F.trsm(A, head, not transposed, on_right, is_lower, alpha)

    def gradient_of_A(F: Any, head: Any, A: Any, X: Any) -> Any:
        Y = gradient_of_B(F, head, A, -1)
        pair = (Y, X) if transposed == on_right else (X, Y)
        return F.triangle(F.gemm2(*pair, on_right, not on_right), is_lower)

    gradients = Gradient(A, gradient_of_A, A, RESULT), Gradient(B, gradient_of_B, A, scale.source)
    return _plan([A, B, scale], [Output(B.shape, B.dtype)], reference, kernel, *gradients)


@declare_linalg(_triangle_samples, **TOLERANCE)
def potri(A: Spec, lower: Any = True) -> Composition:
    """The inverse of each matrix whose Cholesky factor, as `potrf` gives it, is in `A`."""
    float_square_size(A)
    is_lower = attributes.flag("lower", lower)

    def compute(F: Any, A: Any) -> Any:
        return F.syrk(F.trsm(A, _identity_like(F, A), lower=is_lower), is_lower)

    return Composition([A], [Output(A.shape, A.dtype)], compute, widens=True)


def _eliminate(xp: ModuleType, rows: Any) -> Any:
    """Gauss-Jordan elimination in place. Returns factors whose product is the determinant."""
    count, size, _ = rows.shape
    each, factors = xp.arange(count), xp.empty((count, size))
    for j in range(size):
        best = j + xp.abs(rows[:, j:, j]).argmax(axis=1)
        chosen = rows[each, best]
        rows[each, best] = rows[:, j]
        pivot = chosen[:, j, None]
        factors[:, j] = xp.where(best == j, pivot[:, 0], -pivot[:, 0])
        chosen = chosen / xp.where(pivot == 0, 1, pivot)
        rows[:, :, j:] -= rows[:, :, j, None] * chosen[:, None, j:]
        rows[:, j] = chosen
    return factors


@declare_linalg(lambda: _samples(_needing_pivots), **TOLERANCE)
def inverse(A: Spec) -> Plan:
    """The inverse of each square matrix. A singular one fails when the result is read."""
    size = float_square_size(A)

    def reference(xp: ModuleType, A: Any) -> Any:
        matrices = _float64_copy(A)
        rows = xp.concatenate([matrices, xp.broadcast_to(xp.eye(size), matrices.shape)], axis=2)
        _raise_if_any((_eliminate(xp, rows) == 0).any(axis=1), "singular")
        return rows[:, :, size:].astype(A.dtype).reshape(A.shape)

    def kernel(steps: Steps, A: Spec, out: Spec) -> None:
        matrices = _working_copy(steps, A)
        inverses = steps.scratch(matrices.shape, matrices.dtype)
        steps.invert(matrices, inverses)
        steps.copy(inverses.reshape(*out.shape), out)

    def gradient(F: Any, head: Any, inverse: Any) -> Any:
        return F.gemm2(F.gemm2(inverse, head, True), inverse, False, True, -1)

    outputs = [Output(A.shape, A.dtype)]
    return _plan([A], outputs, reference, kernel, Gradient(A, gradient, RESULT))


def _emit_factors(steps: Steps, A: Spec) -> Spec:
    """Returns a row of float64 for each matrix, whose product is its determinant."""
    matrices = _working_copy(steps, A)
    factors = steps.scratch(matrices.shape[:2], float64)
    steps.determinant_factors(matrices, factors)
    return factors


def _emit_reduction(steps: Steps, function: str, rows: Spec, out: Spec) -> None:
    totals = steps.scratch((out.size, 1, 1), float64)
    steps.reduce(function, rows.reshape(*rows.shape, 1), totals)
    steps.copy(totals.reshape(*out.shape), out)


def _sign_and_logarithm(xp: ModuleType, factors: Any) -> tuple[Any, Any]:
    return xp.sign(factors).prod(axis=1), xp.log(xp.abs(factors)).sum(axis=1)


def _emit_sign_and_logarithm(steps: Steps, factors: Spec, sign: Spec, logarithm: Spec) -> None:
    """Computes both for the product of each row of `factors`, which it overwrites."""
    signs = steps.scratch(factors.shape, float64)
    steps.elementwise("sign", (factors,), signs)
    _emit_reduction(steps, "prod", signs, sign)
    for function in ("absolute", "log"):
        steps.elementwise(function, (factors,), factors)
    _emit_reduction(steps, "sum", factors, logarithm)


def _per_matrix(F: Any, values: Any, A: Any) -> Any:
    """One value for each matrix of `A`, in a shape that broadcasts against it."""
    return F.view(values, (*A.shape[:-2], 1, 1))


def _inverse_or_identity(F: Any, A: Any, sign: Any) -> Any:
    """The inverse of each matrix, or the identity if the `sign` of its determinant is 0."""
    is_regular = F.broadcast(_per_matrix(F, sign != 0, A), A.shape)
    return F.inverse(F.where(is_regular, A, _identity_like(F, A)))


def _bordered(F: Any, A: Any, is_singular: Any) -> Any:
    """`[[A, u], [u.T, 0]]` with an arbitrary `u` if `is_singular`, and else `[[A, 0], [0, 1]]`."""
    counts = F.arange(1, A.shape[-1] + 1, ctx=A.context, dtype=A._dtype)
    u = is_singular * F.sin(counts * counts)
    last_row = F.concat(u, 1 - is_singular, dim=-1)
    return F.concat(F.concat(A, _transposed(F, u), dim=-1), last_row, dim=-2)


def _cofactors(F: Any, A: Any) -> Any:
    """The matrices of cofactors, which are `det(A) * inverse(A).T` where the inverse exists.

    To cover singular matrices too, each gets one more row and column, which make it `M`. If the
    inverse of `M` is `[[X, y], [z, t]]`, the cofactors are `det(M) * (t * X - y @ z).T`. `M` is
    singular only if the rank of `A` is 2 or more below its size, and then every cofactor is 0.
    """
    # Scale each row by a power of 2, which is exact, to give it the magnitude of the border.
    largest = F.stop_gradient(F.max(F.abs(A), -1, True))
    exponents = F.floor(F.log2(largest + (largest == 0)))
    A = A / 2**exponents

    # The test factorises the same matrix as the inverse will, so the two agree on zero pivots.
    regular = _bordered(F, F.stop_gradient(A), F.zeros((*A.shape[:-2], 1, 1), A.context, A._dtype))
    M = _bordered(F, A, _per_matrix(F, F.slogdet(regular)[0] == 0, A))
    sign, log_det = (_per_matrix(F, each, A) for each in F.slogdet(M))
    halves = F.split_v2(_inverse_or_identity(F, M, sign), A.shape[-1:], -2)
    (X, y), (z, t) = (F.split_v2(half, A.shape[-1:], -1) for half in halves)

    # det(M) may be out of range by itself, so its exponent joins those of the other rows.
    log2_det = F.where(sign, log_det, 0) / math.log(2)
    whole = F.round(log2_det)
    weights = sign * 2 ** (log2_det - whole) * 2 ** (whole + F.sum(exponents, -2, True) - exponents)
    return weights * _transposed(F, t * X - y * z)


@declare_linalg(lambda: _samples(_needing_pivots), **TOLERANCE)
def det(A: Spec) -> Plan:
    """The determinant of each square matrix, of shape (1,) for one."""
    float_square_size(A)
    shape = A.shape[:-2] or (1,)

    def reference(xp: ModuleType, A: Any) -> Any:
        factors = _eliminate(xp, _float64_copy(A))
        sign, logarithm = _sign_and_logarithm(xp, factors)
        product = factors.prod(axis=1)
        is_in_range = xp.isfinite(product) & (product != 0)
        result = xp.where(is_in_range, product, sign * xp.exp(logarithm))
        return result.astype(A.dtype).reshape(shape)

    def kernel(steps: Steps, A: Spec, out: Spec) -> None:
        # The product of the factors is the more accurate. But a partial product may overflow or
        # underflow when the whole does not, and the logarithms are used then.
        factors = _emit_factors(steps, A)
        product, sign, other, is_in_range = (steps.scratch(shape, float64) for _ in range(4))
        _emit_reduction(steps, "prod", factors, product)
        _emit_sign_and_logarithm(steps, factors, sign, other)
        steps.elementwise("exp", (other,), other)
        steps.elementwise("multiply", (sign, other), other)
        steps.elementwise("isfinite", (product,), is_in_range)
        steps.elementwise("logical_and", (is_in_range, product), is_in_range)
        steps.elementwise("where", (is_in_range, product, other), product)
        steps.copy(product, out)

    def gradient(F: Any, head: Any, A: Any) -> Any:
        if not A.size:
            return F.zeros_like(A)
        head = _per_matrix(F, as_dtype(F, head, float64), A)
        return head * _cofactors(F, as_dtype(F, A, float64))

    outputs = [Output(shape, A.dtype)]
    return _plan([A], outputs, reference, kernel, Gradient(A, gradient, A))


@declare_linalg(lambda: _samples(_needing_pivots), **TOLERANCE)
def slogdet(A: Spec) -> Plan:
    """A list of the sign of each determinant, and the logarithm of its absolute value."""
    float_square_size(A)
    shape = A.shape[:-2] or (1,)

    def reference(xp: ModuleType, A: Any) -> tuple[Any, ...]:
        results = _sign_and_logarithm(xp, _eliminate(xp, _float64_copy(A)))
        return tuple(result.astype(A.dtype).reshape(shape) for result in results)

    def kernel(steps: Steps, A: Spec, sign: Spec, logarithm: Spec) -> None:
        _emit_sign_and_logarithm(steps, _emit_factors(steps, A), sign, logarithm)

    def gradient(F: Any, heads: list[Any], A: Any, sign: Any) -> Any:
        weights = _per_matrix(F, heads[1] / F.abs(sign), A)  # infinite for a singular matrix
        return weights * _transposed(F, _inverse_or_identity(F, A, sign))

    outputs = [Output(shape, A.dtype)] * 2
    return _plan([A], outputs, reference, kernel, Gradient(A, gradient, A, RESULT))
