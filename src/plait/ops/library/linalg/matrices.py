"""The diagonals and triangles of stacks of matrices, and products that use them."""

from collections.abc import Callable, Iterator
from itertools import product
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, Rule, declare
from plait.ops.core.dtypes import FLOATS, DType, float32, int32
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Composition, Plan
from plait.ops.core.samples import Call, Data, Samples, call
from plait.ops.core.specs import Operand, Output, Shape, Spec
from plait.ops.core.steps import Steps
from plait.ops.library.linalg.products import EPSILONS
from plait.ops.library.shape.slicing import diagonal


def declare_linalg(samples: Samples, **options: Any) -> Callable[[Rule], Operator]:
    """Declares a rule under both `linalg.name` and `linalg_name`."""

    def register(rule: Rule) -> Operator:
        spellings = f"linalg.{rule.__name__} linalg_{rule.__name__}"
        return declare(samples, spellings=spellings, **options)(rule)

    return register


def square_size(A: Spec) -> int:
    if A.ndim < 2 or A.shape[-1] != A.shape[-2]:
        raise ArgumentError(f"A must hold square matrices in its last two axes, not {A.shape}")
    return A.shape[-1]


def float_square_size(A: Spec) -> int:
    attributes.check_dtype("A", A.dtype, FLOATS)
    return square_size(A)


def diagonal_of(matrices: Spec, offset: int = 0) -> Spec:
    return diagonal(matrices, offset, matrices.ndim - 2, matrices.ndim - 1)


def _diagonal_samples(*shapes: Shape) -> Iterator[Call]:
    for shape, offset in product(shapes, (0, 1, -2)):
        yield call(Data(shape), offset)
    yield call(Data(shapes[0], int32))


@declare_linalg(lambda: _diagonal_samples((3, 3), (2, 4, 4), (2, 2), (0, 3, 3)))
def extractdiag(A: Spec, offset: Any = 0) -> Plan:
    """The diagonal of each square matrix, or the one `offset` places above it."""
    offset = attributes.integer("offset", offset)
    if abs(offset) > square_size(A):
        raise ArgumentError(f"offset {offset} is outside matrices of shape {A.shape[-2:]}")

    def reference(xp: ModuleType, A: Any) -> Any:
        return xp.diagonal(A, offset=offset, axis1=-2, axis2=-1)

    def kernel(steps: Steps, A: Spec, out: Spec) -> None:
        steps.copy(diagonal_of(A, offset), out)

    outputs = [Output(diagonal_of(A, offset).shape, A.dtype)]
    gradients = [Gradient(A, lambda F, head: F.makediag(head, offset))]
    return Plan([A], outputs, reference, kernel, gradients=gradients)


@declare_linalg(lambda: _diagonal_samples((3,), (2, 4), (0,)))
def makediag(A: Spec, offset: Any = 0) -> Plan:
    """Square matrices of zeros, with the last axis of `A` on the diagonal, or `offset` above it."""
    offset = attributes.integer("offset", offset)
    if A.ndim == 0:
        raise ArgumentError("A needs an axis, but has shape ()")
    length = A.shape[-1]
    shape = (*A.shape[:-1], *[length + abs(offset)] * 2)

    def reference(xp: ModuleType, A: Any) -> Any:
        result, positions = xp.zeros(shape, A.dtype), xp.arange(length)
        result[..., positions + max(-offset, 0), positions + max(offset, 0)] = A
        return result

    def kernel(steps: Steps, A: Spec, out: Spec) -> None:
        steps.clear(out)
        steps.copy(A, diagonal_of(out, offset))

    gradients = [Gradient(A, lambda F, head: F.extractdiag(head, offset))]
    return Plan([A], [Output(shape, A.dtype)], reference, kernel, gradients=gradients)


def _square_samples() -> Iterator[Call]:
    yield from (call(Data((2, 3, 3), dtype, tame=True)) for dtype in FLOATS)
    yield from (call(Data(shape, tame=True)) for shape in [(4, 4), (2, 0, 0)])


# The logarithms of the samples all have the same sign, so their sum does not cancel.
@declare_linalg(_square_samples, epsilons=8)
def sumlogdiag(A: Spec) -> Composition:
    """The sum of the logarithms of each square matrix's diagonal. One matrix gives shape (1,)."""
    float_square_size(A)
    outputs = [Output(A.shape[:-2] or (1,), A.dtype)]
    return Composition([A], outputs, lambda F, A: F.sum(F.log(F.extractdiag(A)), -1), widens=True)


@declare(lambda: (call(Data((2, 3, 3)), lower) for lower in (False, True)), spellings="")
def triangle(A: Spec, lower: bool) -> Plan:
    """The lower or upper triangle of each matrix, with its diagonal, and zeros elsewhere."""

    def reference(xp: ModuleType, A: Any) -> Any:
        return xp.tril(A) if lower else xp.triu(A)

    gradients = [Gradient(A, lambda F, head: F.triangle(head, lower))]
    return Plan([A], [Output(A.shape, A.dtype)], reference, gradients=gradients)


def triangular_options(
    A: Spec, B: Spec, transpose: Any, rightside: Any, lower: Any
) -> tuple[bool, bool, bool]:
    """Checks the shapes for `trmm` and `trsm`, and returns their three flags."""
    on_right, size = attributes.flag("rightside", rightside), float_square_size(A)
    attributes.common_dtype([A, B])
    if B.ndim != A.ndim or (*B.shape[:-2], B.shape[-1 if on_right else -2]) != A.shape[:-1]:
        raise ArgumentError(
            f"for A of shape {A.shape}, B must have the same leading axes and matrices of {size} "
            f"{'columns' if on_right else 'rows'}, but has shape {B.shape}"
        )
    return attributes.flag("transpose", transpose), on_right, attributes.flag("lower", lower)


def triangular_samples(prepare: Callable[[Any], Any] | None = None) -> Iterator[Call]:
    def pair(size: int, shape: Shape, dtype: DType = float32) -> tuple[Data, Data]:
        return Data((*shape[:-2], size, size), dtype, True, prepare), Data(shape, dtype, True)

    for transpose, on_right, lower in product((False, True), repeat=3):
        yield call(*pair(4 if on_right else 3, (2, 3, 4)), transpose, on_right, lower, 1.5)
    yield from (call(*pair(3, (3, 1), dtype)) for dtype in FLOATS)
    yield from (call(*pair(shape[-2], shape)) for shape in [(0, 2, 2), (2, 0), (0, 2)])


@declare_linalg(triangular_samples, epsilons=EPSILONS)
def trmm(
    A: Spec,
    B: Spec,
    transpose: Any = False,
    rightside: Any = False,
    lower: Any = True,
    alpha: Operand = 1,
) -> Composition:
    """`alpha * T @ B`, or with `rightside`, `alpha * B @ T`, for each pair of matrices.

    `T` is the `lower` triangle of `A`, or else the upper, and is transposed if `transpose`.
    """
    transposed, on_right, is_lower = triangular_options(A, B, transpose, rightside, lower)

    def compute(F: Any, A: Any, B: Any, alpha: float) -> Any:
        T = F.triangle(A, is_lower)
        return (
            F.gemm2(B, T, False, transposed, alpha)
            if on_right
            else F.gemm2(T, B, transposed, False, alpha)
        )

    inputs = [A, B, attributes.scalar("alpha", alpha, A.dtype).source]
    return Composition(inputs, [Output(B.shape, B.dtype)], compute)


def _syrk_samples() -> Iterator[Call]:
    for data in (Data((2, 3, 4), dtype, tame=True) for dtype in FLOATS):
        yield from (call(data), call(data, True, 0.5))


@declare_linalg(_syrk_samples, epsilons=EPSILONS)
def syrk(A: Spec, transpose: Any = False, alpha: Operand = 1) -> Composition:
    """`alpha * A @ A.T` for each matrix, or with `transpose`, `alpha * A.T @ A`."""
    transposed = attributes.flag("transpose", transpose)
    attributes.check_dtype("A", A.dtype, FLOATS)
    if A.ndim < 2:
        raise ArgumentError(f"A needs at least 2 axes, but has shape {A.shape}")
    size = A.shape[-1 if transposed else -2]
    return Composition(
        [A, attributes.scalar("alpha", alpha, A.dtype).source],
        [Output((*A.shape[:-2], size, size), A.dtype)],
        lambda F, A, alpha: F.gemm2(A, A, transposed, not transposed, alpha),
    )
