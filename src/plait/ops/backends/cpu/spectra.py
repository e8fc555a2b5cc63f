"""Eigenvectors and singular vectors of large square matrices, on several threads.

These are the stages of LAPACK's `syevd` and `gesdd`, so the signs are the same. One thread reduces
the matrix to a band. Another then forms the reduction's unitary matrix while the first solves the
band, and all multiply the two.
"""

from plait.ops.backends.cpu.lapack import Job, Work, block, transposed
from plait.ops.backends.cpu.panels import Run, column_blocks, column_major
from plait.ops.core.complex_numbers import parts_of
from plait.ops.core.dtypes import DType, float64, int32
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Steps

DIVERGES = "has a decomposition that does not converge"


def eigh(
    steps: Steps, run: Run, a: Spec, dtype: DType, triangle: str, values: Spec, vectors: Spec
) -> None:
    batch, side = a.shape[:-2], a.shape[-1]
    q, of_band = (column_major(steps, a.shape, each) for each in (dtype, float64))
    middle, beside, scales = (steps.scratch(values.shape, t) for t in (float64, float64, dtype))
    reducing, solving, forming = (Job(batch) for _ in range(3))

    reducing.copy(a, q)
    reducing.call("sytrd", triangle, side, q, middle, beside, scales, Work(dtype), reducing.info())
    run(reducing)

    work = Work(float64), Work(int32)
    solving.call("stedc", "I", side, middle, beside, of_band, *work, fault=DIVERGES)
    solving.copy(middle, values)
    forming.call("orgtr", triangle, side, q, scales, Work(dtype), forming.info())
    run(solving, forming)
    run(*_products(q, of_band, "N", vectors))


def svd(steps: Steps, run: Run, a: Spec, dtype: DType, u: Spec, values: Spec, vh: Spec) -> None:
    batch, side = a.shape[:-2], a.shape[-1]
    reduced, q, p = (column_major(steps, a.shape, dtype) for _ in range(3))
    left, right = (column_major(steps, a.shape, float64) for _ in range(2))
    band = [steps.scratch(values.shape, float64) for _ in range(2)]
    scales = [steps.scratch(values.shape, dtype) for _ in range(2)]
    reducing, solving, *forming = (Job(batch) for _ in range(4))

    reducing.copy(a, reduced)
    reducing.own("check_finite", reduced)
    reducing.call("gebrd", side, side, reduced, *band, *scales, Work(dtype), reducing.info())
    run(reducing)

    unused = solving.array(float64), solving.array(int32)
    work = solving.array(float64, (3 * side + 4) * side), solving.array(int32, 8 * side)
    solving.call("bdsdc", "U", "I", side, *band, left, right, *unused, *work, fault=DIVERGES)
    solving.copy(band[0], values)
    for job, which, scale, out in zip(forming, "QP", scales, (q, transposed(p)), strict=True):
        unitary = job.load(reduced, dtype)
        job.call("orgbr", which, side, side, side, unitary, scale, Work(dtype), job.info())
        job.copy(unitary, out)
    run(solving, *forming)
    run(*_products(q, left, "N", u), *_products(p, right, "T", transposed(vh)))


def _products(unitary: Spec, real: Spec, form: str, out: Spec) -> list[Job]:
    """The jobs for `unitary @ real`, or with the form "T" for `unitary @ real.T`."""
    side, jobs = out.shape[-1], []
    for start, count in column_blocks(0, side):
        jobs.append(job := Job(out.shape[:-2]))
        product = job.array(unitary.dtype, side, count)
        columns = block(real, start, 0) if form == "T" else block(real, 0, start)
        a, c = _as_real(unitary), _as_real(product)
        job.call("gemm", "N", form, a.shape[-2], count, side, 1.0, a, columns, 0.0, c)
        job.copy(product, block(out, 0, start, columns=count))
    return jobs


def _as_real(matrices: Spec) -> Spec:
    """A complex column-major matrix is a real one with twice the rows."""
    if not matrices.is_complex:
        return matrices
    real, (*batch, rows, columns) = parts_of(matrices)[0], matrices.shape
    strides = (*real.strides[:-2], real.dtype.itemsize, real.strides[-1])
    return real.view((*batch, 2 * rows, columns), strides)
