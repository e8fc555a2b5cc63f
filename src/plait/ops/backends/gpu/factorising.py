"""Factorisations and triangular solves on a GPU, as calls of cuSOLVER and cuBLAS.

A library call may be run again, so each begins by copying what the library will overwrite.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from plait import _core
from plait.engine._context import cpu
from plait.engine._errors import LinAlgError
from plait.ops.backends.cpu.steps import CpuSteps
from plait.ops.backends.gpu import solvers
from plait.ops.backends.gpu.commands import MAX_THREADS, CommandSteps, LibraryCall, blocks_for
from plait.ops.backends.gpu.sources import kernel
from plait.ops.core.dtypes import int32, uint8
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.specs import Spec


class FactorisingSteps(CommandSteps):
    def cholesky(self, matrices: Spec) -> None:
        count, side, _ = matrices.shape
        writes = [matrices, self.scratch((count,), int32)]
        self.emitted.append(LibraryCall(_cholesky, [self.copy_of(matrices)], writes, blocks=True))
        clear = kernel(f"factorising::clear_above_diagonal<{matrices.dtype}>")
        self.launch(clear, blocks_for(matrices.size), MAX_THREADS, matrices, side, matrices.size)

    def solve_triangular(
        self, triangles: Spec, transpose: bool, on_right: bool, lower: bool, sides: Spec
    ) -> None:
        def solve(cupy: Any, triangles: Any, given: Any, sides: Any) -> None:
            _copy(given, sides)
            solvers.solve_triangular(cupy, triangles, transpose, on_right, lower, sides)

        self.emitted.append(LibraryCall(solve, [triangles, self.copy_of(sides)], [sides]))

    def invert(self, matrices: Spec, out: Spec) -> None:
        writes = [*self._lu_scratch(matrices), out]
        self.emitted.append(LibraryCall(_invert, [matrices], writes, blocks=True))

    def determinant_factors(self, matrices: Spec, factors: Spec) -> None:
        count, side, _ = matrices.shape
        lu, largest = self._lu_scratch(matrices), self.scratch((count, 1, 1), matrices.dtype)
        self.emitted.append(LibraryCall(_factorise, [matrices], lu))
        self.reduce("max", matrices.reshape(count, side * side, 1), largest)
        sign, rows = kernel(f"factorising::signed_pivots<{matrices.dtype}>"), factors.size
        self.launch(sign, blocks_for(rows), MAX_THREADS, *lu, largest, side, rows, factors)

    def _lu_scratch(self, matrices: Spec) -> list[Spec]:
        """The factors, pivots and `info` of `solvers.factorise`."""
        shape = matrices.shape
        indices = [self.scratch(shape[:2], int32), self.scratch(shape[:1], int32)]
        return [self.scratch(shape, matrices.dtype), *indices]


def _cholesky(cupy: Any, given: Any, out: Any, info: Any) -> None:
    _copy(given, out)
    solvers.cholesky(cupy, out, info)
    if _stopped_at_nan(given, info, "not positive definite", np.tril):
        _redo_on_host(given, out, _emit_cholesky)


def _emit_cholesky(steps: CpuSteps, matrices: Spec, out: Spec) -> None:
    steps.copy(matrices, out)
    steps.cholesky(out)


def _factorise(cupy: Any, given: Any, factors: Any, pivots: Any, info: Any) -> None:
    _copy(given, factors)
    solvers.factorise(cupy, factors, pivots, info)


def _invert(cupy: Any, given: Any, factors: Any, pivots: Any, info: Any, out: Any) -> None:
    _factorise(cupy, given, factors, pivots, info)
    if _stopped_at_nan(given, info, "singular", np.asarray):
        _redo_on_host(given, out, CpuSteps.invert)
    else:
        solvers.invert(cupy, factors, pivots, out)


def _copy(source: Any, out: Any) -> None:
    out.data.copy_from_device_async(source.data, out.nbytes)


def _stopped_at_nan(given: Any, info: Any, fault: str, part_read: Callable[[Any], Any]) -> bool:
    """Whether the library gave up on a matrix that is not finite. The CPU would propagate NaN.

    Raises if the first matrix that it gave up on is finite, since that input is invalid.
    """
    failed = np.flatnonzero(info.get())
    if failed.size and np.isfinite(part_read(given[int(failed[0])].get())).all():
        raise LinAlgError(f"matrix {failed[0]} is {fault}")
    return failed.size > 0


def _redo_on_host(given: Any, out: Any, emit: Callable[[CpuSteps, Spec, Spec], None]) -> None:
    """Runs the CPU's step, so that the results or the failure are the same as there."""
    steps = CpuSteps(ScalarArguments(_core.Plan(), cpu()))
    specs = [steps.scratch(given.shape, given.dtype) for _ in range(2)]
    emit(steps, *specs)
    memory = np.empty(steps.scratch_bytes, uint8)
    source, result = (np.ndarray(each.shape, each.dtype, memory, each.offset) for each in specs)
    given.get(out=source)
    for step in steps.emitted:
        step.run([0, memory.ctypes.data])  # the scalars' slot, and the scratch slot
    out.set(result)
