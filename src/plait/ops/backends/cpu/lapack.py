"""Writes lists of LAPACK calls, which `native/lapack.cpp` runs for each matrix of a stack.

Every array in a call starts with the stack's batch axes. After them it has two axes for a matrix,
one for a vector, or none for a number. A matrix that LAPACK sees must be column-major.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait.engine._context import cpu
from plait.ops.core.dtypes import DType, complex64, complex128, float32, float64, int32
from plait.ops.core.specs import Shape, Spec, contiguous_strides
from plait.ops.core.steps import SCRATCH_ALIGNMENT

_LETTERS = {float32: "s", float64: "d", complex64: "c", complex128: "z", int32: "i"}
_COMPLEX_NAMES = {"syevd": "heevd", "sytrd": "hetrd"}
_COMPLEX_NAMES |= {"orgqr": "ungqr", "orgtr": "ungtr", "orgbr": "ungbr"}

# Nanoseconds for each element of the largest matrix, while it is small. The others take about 1.
_COSTS = {"getrf": 3, "gesv": 4, "geqrf": 6, "orgqr": 6, "syevd": 30, "gelsd": 60, "gesdd": 60}
_COSTS |= {"geev": 100, "sytrd": 6, "gebrd": 12, "stedc": 10, "bdsdc": 20}
_CALL_COST = 30
_SMALL_SIDE = 100  # from here on, the cost of an element grows with the side


class Work(NamedTuple):
    """A work array whose length the routine is asked for. The call gets the length after it."""

    dtype: DType
    has_length: bool = True


class Job:
    """Calls that one thread makes in order, with a workspace that it reuses for the next matrix."""

    def __init__(self, batch: Shape) -> None:
        self.batch = batch
        self.tokens: list[Any] = [None]
        self.workspace_bytes = self._in_use = self.cost = 0

    def array(self, dtype: DType, *shape: int) -> Spec:
        """A column-major array in the workspace."""
        strides = (0,) * len(self.batch) + contiguous_strides(shape[::-1], dtype)[::-1]
        offset, size = self._in_use, shape[-1] * strides[-1] if shape else dtype.itemsize
        self._in_use += (size // SCRATCH_ALIGNMENT + 1) * SCRATCH_ALIGNMENT
        self.workspace_bytes = max(self.workspace_bytes, self._in_use)
        return Spec(self.batch + shape, strides, dtype, cpu(), _core.WORKSPACE_SLOT, offset)

    @contextmanager
    def reusing_workspace(self) -> Iterator[None]:
        """The arrays that are made inside the block last only until its end."""
        in_use = self._in_use
        yield
        self._in_use = in_use

    def load(self, source: Spec, dtype: DType) -> Spec:
        copy = self.array(dtype, *source.shape[len(self.batch) :])
        self.copy(source, copy)
        return copy

    def copy(self, source: Spec, out: Spec) -> None:
        """Both are real or both are complex. Any strides are allowed."""
        self.tokens += [f"{_LETTERS[source.dtype]}{_LETTERS[out.dtype]}_copy", source, out]
        rows, columns = (1, 1, *out.shape[len(self.batch) :])[-2:]
        self.cost += _CALL_COST + rows * columns // 2

    def own(self, name: str, first: Spec, *others: Spec | bytes) -> None:
        """Calls one of the routines that `native/lapack.cpp` adds. They allow any strides."""
        self.tokens += [f"{_LETTERS[first.dtype]}_{name}", first, *others]
        self.cost += _CALL_COST

    def call(self, name: str, *args: Spec | Work | int | float | str, fault: str = "") -> None:
        """Calls a routine, for the dtype of its first array.

        Each matrix is passed with its leading dimension, and each float in that dtype. With
        `fault`, it adds the last argument, `info`, and fails with those words unless that is 0.
        """
        dtype = next(each.dtype for each in args if isinstance(each, Spec))
        routine = _LETTERS[dtype] + (_COMPLEX_NAMES.get(name, name) if dtype.kind == "c" else name)
        info = [self.array(int32)] if fault else []
        tokens: list[Any] = []
        costs = [0]
        for each in (*args, *info):
            if isinstance(each, Spec) and each.ndim == len(self.batch) + 2:
                tokens += [each, each.strides[-1] // each.dtype.itemsize]
                rows, columns = each.shape[-2:]
                costs.append(rows * columns * (_SMALL_SIDE + min(rows, columns)) // _SMALL_SIDE)
            elif isinstance(each, float):
                tokens.append(dtype.type(each).tobytes())
            else:
                tokens.append(each.encode() if isinstance(each, str) else each)
        if any(isinstance(each, Work) for each in tokens):
            tokens = self._with_work_arrays(routine, tokens)
        self.tokens += [routine, *tokens]
        self.cost += _CALL_COST + _COSTS.get(name, 1) * max(costs)
        if fault:
            self.own("check", *info, fault.encode())

    def info(self) -> Spec:
        """For a routine that fails only if its arguments are invalid."""
        return self.array(int32)

    def clear(self, matrix: Spec, part: str = "all") -> None:
        """Zeroes a column-major matrix, or its "upper" or "lower" triangle with the diagonal."""
        if matrix.size:
            self.call("laset", part[0], *matrix.shape[-2:], 0.0, 0.0, matrix)

    def _with_work_arrays(self, routine: str, tokens: list[Any]) -> list[Any]:
        """Given a length of -1, a routine only writes the best one to each work array."""
        answers = np.zeros((len(tokens), complex128.itemsize), np.uint8)
        query: list[Any] = []
        for at, each in enumerate(tokens):
            if isinstance(each, Spec | Work):
                query.append(Spec((), (), each.dtype, cpu(), 0, at * answers.strides[0]))
                query += [-1] * (isinstance(each, Work) and each.has_length)
            else:
                query.append(each if isinstance(each, bytes) else int(each))
        _core.lapack_step(0, 1, 0, None, routine, *query).run([answers.ctypes.data])

        filled = []
        for each, answer in zip(tokens, answers, strict=True):
            if isinstance(each, Work):
                length = max(int(answer.view(each.dtype)[0].real), 1)
                filled += [self.array(each.dtype, length), *[length] * each.has_length]
            else:
                filled.append(each)
        return filled


def block(matrices: Spec, row: int, column: int, rows: int = -1, columns: int = -1) -> Spec:
    """The part of each matrix that starts there. By default it reaches the last row and column."""
    *batch, height, width = matrices.shape
    shape = height - row if rows < 0 else rows, width - column if columns < 0 else columns
    down, across = matrices.strides[-2:]
    return matrices.view((*batch, *shape), matrices.strides, row * down + column * across)


def part(vectors: Spec, start: int, length: int) -> Spec:
    return vectors.narrow(vectors.ndim - 1, start, length)


def diagonal(matrices: Spec) -> Spec:
    *batch, down, across = matrices.strides
    return matrices.view((*matrices.shape[:-2], min(matrices.shape[-2:])), (*batch, down + across))


def transposed(matrices: Spec) -> Spec:
    return matrices.transpose(*range(matrices.ndim - 2), matrices.ndim - 1, matrices.ndim - 2)
