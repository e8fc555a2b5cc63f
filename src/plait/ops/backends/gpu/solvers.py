"""Calls of cuSOLVER and cuBLAS on stacks of matrices, through CuPy's bindings.

CuPy's own `linalg` is not used. By default it ignores a failure, and never says which matrix
failed. All arrays here are contiguous. The libraries are column-major, so they see each matrix
transposed. Each `info` has an int32 for a matrix, which is positive if it failed.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from plait.engine.gpu.libraries import how_to_install, unusable

MAX_BATCHED_SIDE = 512
"""The batched routines are written for small matrices. Larger ones are taken one at a time."""
MAX_BATCH = 2**16 - 1
"""The longest that a grid's second and third axes can be, where a routine may put the batch."""

NOT_TRANSPOSED, TRANSPOSED = 0, 1
LEFT, RIGHT = 0, 1
LOWER, UPPER = 0, 1
NON_UNIT = 0


class Routines:
    """A library's routines for one dtype, on this thread's handle and the current stream."""

    def __init__(self, cupy: Any, title: str, dtype: np.dtype[Any]) -> None:
        name = title.lower()
        try:
            self._module = getattr(cupy.cuda, name)
        except (ImportError, OSError, RuntimeError) as error:
            cause = f"{title}, which factorises matrices on a GPU, cannot be loaded ({error})"
            raise unusable(f"no_{name}", cause, how_to_install()) from None
        self._handle = getattr(cupy.cuda.Device(), f"{name}_handle")
        self._prefix = "s" if dtype == np.float32 else "d"

    def call(self, routine: str, *arguments: Any) -> Any:
        """A CuPy array is passed as its address."""
        plain = [each if isinstance(each, int) else each.data.ptr for each in arguments]
        return getattr(self._module, self._prefix + routine)(self._handle, *plain)


def cholesky(cupy: Any, matrices: Any, info: Any) -> None:
    """Leaves each factor in the lower triangle, and undefined values above it."""
    solver, side = Routines(cupy, "cuSOLVER", matrices.dtype), matrices.shape[1]
    if _is_batched(matrices):
        for count, a, a_info in _batches(matrices, info):
            solver.call("potrfBatched", UPPER, side, _addresses(cupy, a), side, a_info, count)
        return
    size = solver.call("potrf_bufferSize", UPPER, side, matrices, side)
    work = cupy.empty(size, matrices.dtype)
    for i in range(len(matrices)):
        solver.call("potrf", UPPER, side, matrices[i], side, work, size, info[i:])


def solve_triangular(
    cupy: Any, triangles: Any, transpose: bool, on_right: bool, lower: bool, sides: Any
) -> None:
    """As `Steps.solve_triangular`. Transposing the equation swaps its sides and its triangles."""
    blas, (_, rows, columns) = Routines(cupy, "cuBLAS", sides.dtype), sides.shape
    one, side = np.ones(1, sides.dtype), triangles.shape[1]
    problem = (
        LEFT if on_right else RIGHT,
        UPPER if lower else LOWER,
        TRANSPOSED if transpose else NOT_TRANSPOSED,
        NON_UNIT,
        columns,
        rows,
        one.ctypes.data,
    )
    if _is_batched(sides):
        for count, a, b in _batches(triangles, sides):
            operands = _addresses(cupy, a), side, _addresses(cupy, b), columns
            blas.call("trsmBatched", *problem, *operands, count)
        return
    for i in range(len(sides)):
        blas.call("trsm", *problem, triangles[i], side, sides[i], columns)


def factorise(cupy: Any, matrices: Any, pivots: Any, info: Any) -> None:
    """LU factors, in place. `pivots` has the row that each was swapped with, counted from 1."""
    side = matrices.shape[1]
    if _is_batched(matrices):
        blas = Routines(cupy, "cuBLAS", matrices.dtype)
        for count, a, a_pivots, a_info in _batches(matrices, pivots, info):
            blas.call("getrfBatched", side, _addresses(cupy, a), side, a_pivots, a_info, count)
        return
    solver = Routines(cupy, "cuSOLVER", matrices.dtype)
    work = cupy.empty(solver.call("getrf_bufferSize", side, side, matrices, side), matrices.dtype)
    for i in range(len(matrices)):
        solver.call("getrf", side, side, matrices[i], side, work, pivots[i], info[i:])


def invert(cupy: Any, factors: Any, pivots: Any, out: Any) -> None:
    """Inverts non-singular matrices, given the results of `factorise`."""
    side, info = out.shape[1], cupy.empty(len(out), np.int32)
    if _is_batched(out):
        blas = Routines(cupy, "cuBLAS", out.dtype)
        for count, a, a_pivots, b, b_info in _batches(factors, pivots, out, info):
            operands = _addresses(cupy, a), side, a_pivots, _addresses(cupy, b), side
            blas.call("getriBatched", side, *operands, b_info, count)
        return
    solver = Routines(cupy, "cuSOLVER", out.dtype)
    out.fill(0)
    out.diagonal(axis1=1, axis2=2).fill(1)
    for i in range(len(out)):
        solver.call(
            "getrs", NOT_TRANSPOSED, side, side, factors[i], side, pivots[i], out[i], side, info
        )


def _is_batched(matrices: Any) -> bool:
    return len(matrices) > 1 and max(matrices.shape[1:]) <= MAX_BATCHED_SIDE


def _batches(*stacks: Any) -> Iterator[tuple[Any, ...]]:
    """The length of each batch, and then its part of each stack."""
    for start in range(0, len(stacks[0]), MAX_BATCH):
        parts = [stack[start : start + MAX_BATCH] for stack in stacks]
        yield len(parts[0]), *parts


def _addresses(cupy: Any, matrices: Any) -> Any:
    first = matrices.data.ptr
    return cupy.arange(first, first + matrices.nbytes, matrices[0].nbytes, np.uint64)
