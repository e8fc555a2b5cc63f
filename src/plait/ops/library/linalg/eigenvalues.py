"""The eigenvectors and eigenvalues of symmetric matrices."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, float16, float32, float64, int64
from plait.ops.core.gradients import Gradient, Result
from plait.ops.core.lapack import lapack_plan
from plait.ops.core.plans import Composition, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Spec
from plait.ops.core.steps import Steps
from plait.ops.library.linalg.kernels import transposed_matrices
from plait.ops.library.linalg.matrices import float_square_size


def _decompose(xp: ModuleType, A: Any) -> tuple[Any, Any]:
    values, columns = xp.linalg.eigh(A)
    rows = xp.swapaxes(columns, -1, -2)
    if rows.size:
        rows = rows * xp.sign(xp.take_along_axis(rows, xp.abs(rows).argmax(-1)[..., None], -1))
    return rows, values


def _kernel(steps: Steps, A: Spec, U: Spec, L: Spec) -> None:
    rows, values = steps.scratch(U.shape, float64), steps.scratch(L.shape, float64)
    steps.factorise("eigh", A, "L", values, transposed_matrices(rows))

    side, each_row = L.shape[-1], (L.size, 1, 1)
    rows = rows.reshape(L.size, side, 1)
    sizes, signs = steps.scratch(rows.shape, float64), steps.scratch(each_row, float64)
    places, offsets = steps.scratch(each_row, int64), steps.scratch(each_row, int64)
    steps.elementwise("absolute", (rows,), sizes)
    steps.arg_extreme(sizes, True, places)
    steps.clamped_offsets(places, False, side, float64.itemsize, offsets)
    steps.gather(rows.narrow(1, 0, 1), offsets, signs)
    steps.elementwise("sign", (signs,), signs)
    steps.elementwise("multiply", (rows, signs), rows)
    steps.copy(rows.reshape(*U.shape), U)
    steps.copy(values, L)


def _gradient(F: Any, heads: Any, U: Any, L: Any) -> Any:
    turns = F.gemm2(heads[0], U, False, True)
    gaps = F.expand_dims(L, -1) - F.expand_dims(L, -2)
    mixing = (turns - F.swapaxes(turns, -1, -2)) * (gaps != 0) / (2 * gaps + (gaps == 0))
    return F.gemm2(U, F.gemm2(mixing + F.makediag(heads[1]), U), True)


def _samples() -> Iterator[Call]:
    def separated(values: Any) -> Any:
        return values + np.diag(8 * np.arange(values.shape[-1]))

    yield from (call(Data((2, 3, 3), dtype, True, separated)) for dtype in FLOATS)
    yield from (call(Data(shape, float32, True)) for shape in [(1, 1), (0, 2, 2)])


# The gradient is that for a symmetric matrix, although only one triangle is read.
@declare(_samples, spellings="linalg.syevd", true_gradient=False, epsilons=32, cancels=True)
def syevd(A: Spec) -> RuleResult:
    """The eigenvectors `U`, as rows, and the rising eigenvalues `L` of each symmetric matrix.

    Only the lower triangle is read. Each row's element of largest magnitude is positive. The
    gradient is symmetric, and leaves out rotations among eigenvectors of one eigenvalue.
    """
    float_square_size(A)
    outputs = [Output(A.shape, A.dtype), Output(A.shape[:-1], A.dtype)]
    if A.dtype == float16:
        return Composition([A], outputs, lambda F, A: F.syevd(A), widens=True)
    by_A = Gradient(A, _gradient, Result(0), Result(1))
    plan = lapack_plan(("eigh", "L"), _decompose, [A], outputs, by_A)
    return plan._replace(kernel=plan.kernel and _kernel)
