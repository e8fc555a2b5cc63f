"""The factorisations on the CPU. They use the methods that NumPy does, and so get its signs."""

from plait.ops.backends.cpu import panels, spectra
from plait.ops.backends.cpu.lapack import Job, Work, block, diagonal, transposed
from plait.ops.backends.cpu.spectra import DIVERGES
from plait.ops.core.complex_numbers import pairs_of, parts_of
from plait.ops.core.dtypes import DType, complex128, float64, int32
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Steps

_SINGULAR = "is singular"


class Factorising:
    """Emits the steps of one factorisation of the matrices `a`, computed in `dtype`."""

    def __init__(self, steps: Steps, run: panels.Run, a: Spec, dtype: DType) -> None:
        self.steps, self.run, self.a, self.dtype = steps, run, a, dtype
        self.batch, (self.rows, self.columns) = a.shape[:-2], a.shape[-2:]
        self.is_complex, self.is_shared = dtype.kind == "c", panels.is_worth_sharing(a)

    def solve(self, b: Spec | None, out: Spec) -> None:
        """Without `b`, it inverts."""
        side, count = out.shape[-2:]
        lu = panels.LU(self.steps, self.run, self.a, self.dtype) if self.is_shared else None
        jobs = []
        for start, width in self._blocks_of_sides(count):
            jobs.append(job := Job(self.batch))
            if b is None:
                sides = self._identity(job, start, width)
            else:
                sides = job.load(block(b, 0, start, columns=width), self.dtype)
            if lu:
                job.own("check", lu.infos, _SINGULAR.encode())
                lu.solve(job, sides)
            else:
                a, pivots = job.load(self.a, self.dtype), job.array(int32, side)
                job.call("gesv", side, width, a, pivots, sides, fault=_SINGULAR)
            job.copy(sides, block(out, 0, start, columns=width))
        self.run(*jobs)

    def inv(self, out: Spec) -> None:
        self.solve(None, out)

    def determinant_factors(self, out: Spec) -> None:
        job = Job(self.batch)
        job.copy(self._signed_diagonal(job), out)
        self.run(job)

    def det(self, out: Spec) -> None:
        self._determinant(out, None, None)

    def slogdet(self, sign: Spec, logarithm: Spec) -> None:
        self._determinant(None, sign, logarithm)

    def cholesky(self, out: Spec) -> None:
        """`out` is contiguous, and may be `a`. LAPACK sees it transposed, as an upper triangle."""
        job, side, target = Job(self.batch), self.rows, transposed(out)
        factor = target if out.dtype == self.dtype else job.array(self.dtype, side, side)
        if out is not self.a:
            job.copy(transposed(self.a), factor)
        job.call("potrf", "U", side, factor, fault="is not positive definite")
        job.clear(block(factor, 1, 0), "lower")
        if factor is not target:
            job.copy(factor, target)
        self.run(job)

    def solve_triangular(self, transpose: bool, on_right: bool, lower: bool, sides: Spec) -> None:
        """Both are contiguous, so LAPACK solves the transposed system."""
        job, sides = Job(self.batch), transposed(sides)
        flags = "RL"[on_right], "LU"[lower], "NT"[transpose], "N"
        job.call("trsm", *flags, *sides.shape[-2:], 1.0, transposed(self.a), sides)
        self.run(job)

    def qr(self, mode: str, *outputs: Spec) -> None:
        if self.is_shared:
            self._shared_qr(mode, *outputs)
            return
        job, rows, rank = Job(self.batch), self.rows, min(self.rows, self.columns)
        width = max(self.columns, rows if mode == "complete" else 0)
        whole, scales = job.array(self.dtype, rows, width), job.array(self.dtype, rank)
        a = block(whole, 0, 0, columns=self.columns)
        job.copy(self.a, a)
        job.call("geqrf", rows, self.columns, a, scales, Work(self.dtype), job.info())
        if mode == "raw":
            job.copy(transposed(a), outputs[0])
            job.copy(scales, outputs[1])
        else:
            _store_r(job, a, outputs[-1])
        if mode in ("reduced", "complete"):
            q = block(whole, 0, 0, columns=outputs[0].shape[-1])
            job.call("orgqr", *q.shape[-2:], rank, q, scales, Work(self.dtype), job.info())
            job.copy(q, outputs[0])
        self.run(job)

    def eigh(self, triangle: str, values: Spec, vectors: Spec | None = None) -> None:
        if vectors and self.is_shared:
            spectra.eigh(self.steps, self.run, self.a, self.dtype, triangle, values, vectors)
            return
        job, side = Job(self.batch), self.rows
        a, found = job.load(self.a, self.dtype), job.array(float64, side)
        work = [Work(self.dtype), *[Work(float64)] * self.is_complex, Work(int32)]
        job.call("syevd", "V" if vectors else "N", triangle, side, a, found, *work, fault=DIVERGES)
        _store(job, (found, values), (a, vectors))
        self.run(job)

    def eig(self, values: Spec, vectors: Spec | None = None) -> None:
        """The results are complex, whatever the matrices are."""
        job, side = Job(self.batch), self.rows
        a, size = job.load(self.a, self.dtype), side if vectors else 1
        job.own("check_finite", a)
        found = [job.array(self.dtype, side) for _ in range(1 if self.is_complex else 2)]
        left, right = job.array(self.dtype, 1, 1), job.array(self.dtype, size, size)
        work: list[Work | Spec] = [Work(self.dtype)]
        if self.is_complex:
            work.append(job.array(float64, 2 * side))
        wanted = "V" if vectors else "N"
        job.call("geev", "N", wanted, side, a, *found, left, right, *work, fault=DIVERGES)
        if vectors and not self.is_complex:
            packed, right = right, job.array(complex128, side, side)
            job.own("pair_vectors", found[1], packed, right)
        targets = [values] if self.is_complex else parts_of(values)
        _store(job, *zip(found, targets, strict=True), (right, vectors))
        self.run(job)

    def svdvals(self, values: Spec) -> None:
        self.svd(False, None, values, None)

    def svd(self, is_full: bool, u: Spec | None, values: Spec, vh: Spec | None) -> None:
        if self.is_shared and self.rows >= 2 * self.columns:
            self._tall_svd(u, values, vh)
            return
        if self.is_shared and self.rows == self.columns and u and vh:
            spectra.svd(self.steps, self.run, self.a, self.dtype, u, values, vh)
            return
        job, sides = Job(self.batch), (self.rows, self.columns)
        a, found = job.load(self.a, self.dtype), job.array(float64, min(sides))
        left, right = (job.array(self.dtype, *(v.shape[-2:] if v else (1, 1))) for v in (u, vh))
        work: list[Work | Spec] = [Work(self.dtype)]
        if self.is_complex:  # the routine cannot be asked for this length
            short, long = sorted(sides)
            for_vectors = max(5 * short + 5, 2 * long + 2 * short + 1)
            work.append(job.array(float64, short * (for_vectors if u else 7)))
        work.append(job.array(int32, 8 * min(sides)))
        wanted = "N" if u is None else "A" if is_full else "S"
        job.call("gesdd", wanted, *sides, a, found, left, right, *work, fault=DIVERGES)
        _store(job, (left, u), (found, values), (right, vh))
        self.run(job)

    def lstsq(
        self, rcond: float, b: Spec, x: Spec, residuals: Spec, rank: Spec, values: Spec
    ) -> None:
        """For one matrix. LAPACK leaves the residuals' terms below the solution."""
        job, rows, columns, count = Job(()), self.rows, self.columns, b.shape[-1]
        a, found = job.load(self.a, self.dtype), job.array(float64, min(rows, columns))
        job.own("check_finite", a)
        sides = job.array(self.dtype, max(rows, columns), count)
        job.copy(b, block(sides, 0, 0, rows))
        job.clear(block(sides, rows, 0))
        work = [Work(self.dtype), *[Work(float64, False)] * self.is_complex, Work(int32, False)]
        sizes = rows, columns, count
        # For complex matrices the routine reads only the real part of `rcond`.
        job.call("gelsd", *sizes, a, sides, found, rcond, rank, *work, fault=DIVERGES)
        _store(job, (block(sides, 0, 0, columns), x), (found, values))
        if rows <= columns:
            self.run(job)
            self.steps.clear(residuals)
            return
        terms = self.steps.scratch((count, rows - columns), self.dtype)
        job.copy(transposed(block(sides, columns, 0)), terms)
        self.run(job)
        terms = pairs_of(terms) if self.is_complex else terms
        with self.steps.staged(residuals.reshape(count, 1, 1), float64) as totals:
            self.steps.reduce(
                "sum_of_squares", terms.reshape(count, terms.size // count, 1), totals
            )

    def _blocks_of_sides(self, count: int) -> list[tuple[int, int]]:
        """Unless the factorisation is shared, each block repeats it, which many columns repay."""
        if self.is_shared or count >= max(panels.MAX_JOBS * 16 * self.rows, 2**14):
            return panels.column_blocks(0, count)
        return [(0, count)]

    def _identity(self, job: Job, start: int, count: int) -> Spec:
        """Some of its columns."""
        columns = job.array(self.dtype, self.rows, count)
        job.clear(block(columns, 0, 0, start))
        job.call("laset", "A", self.rows - start, count, 0.0, 1.0, block(columns, start, 0))
        return columns

    def _signed_diagonal(self, job: Job) -> Spec:
        """Numbers whose product is the determinant."""
        if self.is_shared:
            return panels.LU(self.steps, self.run, self.a, self.dtype).signed_diagonal(job)
        a, pivots = job.load(self.a, self.dtype), job.array(int32, self.rows)
        job.call("getrf", self.rows, self.rows, a, pivots, job.info())
        job.own("sign_diagonal", diagonal(a), pivots)
        return diagonal(a)

    def _determinant(self, value: Spec | None, sign: Spec | None, logarithm: Spec | None) -> None:
        job = Job(self.batch)
        found = [job.array(dtype) for dtype in (self.dtype, self.dtype, float64)]
        job.own("multiply_out", self._signed_diagonal(job), *found)
        _store(job, *zip(found, (value, sign, logarithm), strict=True))
        self.run(job)

    def _shared_qr(self, mode: str, *outputs: Spec) -> None:
        qr, jobs = panels.QR(self.steps, self.run, self.a, self.dtype), [Job(self.batch)]
        if mode == "raw":
            jobs[0].copy(transposed(qr.factors), outputs[0])
            qr.store_scales(jobs[0], outputs[1])
        else:
            _store_r(jobs[0], qr.factors, outputs[-1])
        if mode in ("reduced", "complete"):
            jobs += self._columns_of_q(qr, 0, outputs[0])
        self.run(*jobs)

    def _columns_of_q(self, qr: panels.QR, first: int, out: Spec) -> list[Job]:
        jobs = []
        for start, count in panels.column_blocks(first, out.shape[-1]):
            jobs.append(job := Job(self.batch))
            columns = self._identity(job, start, count)
            qr.multiply(job, columns, start)
            job.copy(columns, block(out, 0, start, columns=count))
        return jobs

    def _tall_svd(self, u: Spec | None, values: Spec, vh: Spec | None) -> None:
        """As `gesdd` would, it decomposes the R of a QR factorisation."""
        qr, side = panels.QR(self.steps, self.run, self.a, self.dtype), self.columns
        r, u_of_r = (self.steps.scratch((*self.batch, side, side), self.dtype) for _ in range(2))
        _store_r(job := Job(self.batch), qr.factors, r)
        self.run(job)
        Factorising(self.steps, self.run, r, self.dtype).svd(False, u and u_of_r, values, vh)
        if u is None:
            return
        jobs = self._columns_of_q(qr, side, u)
        for start, count in panels.column_blocks(0, side):
            jobs.append(job := Job(self.batch))
            columns = job.array(self.dtype, self.rows, count)
            job.copy(block(u_of_r, 0, start, columns=count), block(columns, 0, 0, side))
            job.clear(block(columns, side, 0))
            qr.multiply(job, columns, side)
            job.copy(columns, block(u, 0, start, columns=count))
        self.run(*jobs)


def _store(job: Job, *pairs: tuple[Spec, Spec | None]) -> None:
    """Copies each result that is wanted to its output."""
    for result, out in pairs:
        if out:
            job.copy(result, out)


def _store_r(job: Job, factors: Spec, out: Spec) -> None:
    job.copy(block(factors, 0, 0, out.shape[-2]), out)
    job.clear(block(transposed(out), 0, 1), "upper")
