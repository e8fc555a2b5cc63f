"""LU and QR factorisations of large matrices, which several threads share by columns.

A panel of columns is factorised, and then applied to the columns on its right. The job that updates
the next panel goes on to factorise it, while other jobs update the rest. The division depends only
on shapes (P5).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

from plait.ops.backends.cpu.lapack import Job, block, diagonal, part, transposed
from plait.ops.core.dtypes import DType, int32
from plait.ops.core.specs import Shape, Spec
from plait.ops.core.steps import Steps

Run = Callable[..., None]
"""`run(*jobs)` emits a step."""

MIN_SIDE = 160  # a smaller matrix is quicker on one thread
MAX_MATRICES = 4  # more keep the threads busy with a matrix each
MAX_JOBS = 16  # in one step
MIN_COLUMNS = 96  # in one job, since each packs the whole panel again


def is_worth_sharing(a: Spec) -> bool:
    return min(a.shape[-2:]) >= MIN_SIDE and math.prod(a.shape[:-2]) <= MAX_MATRICES


def column_blocks(start: int, stop: int) -> list[tuple[int, int]]:
    """Divides columns among jobs. Gives the first column and the number of columns for each."""
    count = min(max((stop - start) // MIN_COLUMNS, 1), MAX_JOBS)
    width = max(-(-(stop - start) // (8 * count)) * 8, 1)
    return [(at, min(width, stop - at)) for at in range(start, stop, width)]


def column_major(steps: Steps, shape: Shape, dtype: DType) -> Spec:
    """Matrices in scratch, which all jobs can see."""
    return transposed(steps.scratch((*shape[:-2], shape[-1], shape[-2]), dtype))


class Panels(ABC):
    """A factorisation in scratch. A panel is named by its first column."""

    def __init__(self, steps: Steps, a: Spec, dtype: DType) -> None:
        self.batch, (self.rows, self.columns) = a.shape[:-2], a.shape[-2:]
        self.factors = column_major(steps, a.shape, dtype)
        self.rank = min(self.rows, self.columns)
        self.width = 32 if self.rank < 768 else 64 if self.rank < 2048 else 128
        self.panels = range(0, self.rank, self.width)

    def factorise(self, run: Run, a: Spec) -> None:
        for done, following in zip([None, *self.panels], [*self.panels, self.rank], strict=True):
            width, jobs = self.width_of(following), []
            ahead = [(following, width)] if width else []
            for start, count in ahead + column_blocks(following + width, self.columns):
                jobs.append(job := Job(self.batch))
                columns = block(self.factors, 0, start, columns=count)
                if done is None:
                    job.copy(block(a, 0, start, columns=count), columns)
                else:
                    self.apply(job, done, columns)
            if ahead:
                self.factorise_panel(jobs[0], following)
            if jobs:
                run(*jobs)

    def width_of(self, panel: int) -> int:
        return min(self.width, self.rank - panel)

    def panel(self, at: int) -> Spec:
        return block(self.factors, at, at, columns=self.width_of(at))

    @abstractmethod
    def factorise_panel(self, job: Job, at: int) -> None: ...

    @abstractmethod
    def apply(self, job: Job, at: int, columns: Spec) -> None:
        """Does to other columns what factorising a panel did to its own."""


class LU(Panels):
    """A panel's pivots count from its own first row, and are not applied to earlier panels."""

    def __init__(self, steps: Steps, run: Run, a: Spec, dtype: DType) -> None:
        super().__init__(steps, a, dtype)
        self.pivots = steps.scratch((*self.batch, self.rank), int32)
        self.infos = steps.scratch((*self.batch, len(self.panels)), int32)
        self.factorise(run, a)

    def factorise_panel(self, job: Job, at: int) -> None:
        panel, info = self.panel(at), part(self.infos, at // self.width, 1)
        job.call("getrf", *panel.shape[-2:], panel, self._pivots_of(at), info)

    def apply(self, job: Job, at: int, columns: Spec) -> None:
        width, lower = self.width_of(at), block(columns, at, 0)
        job.call("laswp", columns.shape[-1], lower, 1, width, self._pivots_of(at), 1)
        self._substitute(job, at, columns, "L", at + width, self.rows)

    def solve(self, job: Job, sides: Spec) -> None:
        for at in self.panels:
            self.apply(job, at, sides)
        for at in reversed(self.panels):
            self._substitute(job, at, sides, "U", 0, at)

    def signed_diagonal(self, job: Job) -> Spec:
        for at in self.panels:
            job.own("sign_diagonal", diagonal(self.panel(at)), self._pivots_of(at))
        return diagonal(self.factors)

    def _pivots_of(self, at: int) -> Spec:
        return part(self.pivots, at, self.width_of(at))

    def _substitute(
        self, job: Job, at: int, sides: Spec, triangle: str, start: int, stop: int
    ) -> None:
        """Solves for a panel's rows of `sides`, and eliminates them from rows `start` to `stop`."""
        width, count = self.width_of(at), sides.shape[-1]
        solved, unit = block(sides, at, 0, width), "U" if triangle == "L" else "N"
        job.call("trsm", "L", triangle, "N", unit, width, count, 1.0, self.panel(at), solved)
        if rows := stop - start:
            factor, rest = block(self.factors, start, at, rows, width), block(sides, start, 0, rows)
            job.call("gemm", "N", "N", rows, count, width, -1.0, factor, solved, 1.0, rest)


class QR(Panels):
    """Householder reflectors as `geqrf` leaves them, with each panel's triangle for `larfb`."""

    def __init__(self, steps: Steps, run: Run, a: Spec, dtype: DType) -> None:
        super().__init__(steps, a, dtype)
        self.triangles = column_major(steps, (*self.batch, self.width, self.rank), dtype)
        self.factorise(run, a)

    def factorise_panel(self, job: Job, at: int) -> None:
        panel = self.panel(at)
        job.call("geqrt3", *panel.shape[-2:], panel, self._triangle(at), job.info())

    def apply(self, job: Job, at: int, columns: Spec) -> None:
        self._reflect(job, at, columns, "C" if columns.is_complex else "T")

    def multiply(self, job: Job, columns: Spec, start: int) -> None:
        """Multiplies columns by Q, on their left. Column `j` has zeros below row `start + j`."""
        for at in reversed(self.panels):
            if at < start + columns.shape[-1]:
                self._reflect(job, at, block(columns, 0, max(at - start, 0)), "N")

    def store_scales(self, job: Job, out: Spec) -> None:
        for at in self.panels:
            job.copy(diagonal(self._triangle(at)), part(out, at, self.width_of(at)))

    def _triangle(self, at: int) -> Spec:
        return block(self.triangles, 0, at, self.width_of(at), self.width_of(at))

    def _reflect(self, job: Job, at: int, columns: Spec, form: str) -> None:
        target, width = block(columns, at, 0), self.width_of(at)
        with job.reusing_workspace():
            work = job.array(columns.dtype, columns.shape[-1], width)
            operands = self.panel(at), self._triangle(at), target, work
            job.call("larfb", "L", form, "F", "C", *target.shape[-2:], width, *operands)
