"""Emits matrix products of operands with any strides, in bounded scratch.

An operand is copied if BLAS cannot read its strides or its dtype. If the copies would be large
beside the result, they are made one block at a time.
"""

import math

from plait.ops.core.dtypes import DType, accumulation_dtype
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Steps

LARGE_COPY = 2**22  # elements; blocks of this size keep BLAS at its full speed
MIN_DEPTH = 1024  # of a block, along the inner axis


def emit_matmul(steps: Steps, a: Spec, b: Spec, out: Spec) -> None:
    """(..., m, k) times (..., k, n), with no size 0, broadcast to contiguous (..., m, n).

    `out` has a dtype that `Steps.matmul` can give.
    """
    *batch, m, n = out.shape
    k, dtype = a.shape[-1], steps.matmul_input_dtype(a.dtype)
    max_copy = max(steps.tile_size(math.prod(batch) * (m + n) * k), LARGE_COPY, 2 * out.size)

    def broadcast(stack: Spec) -> Spec:
        if stack.size <= max_copy:  # so that it is converted once, however often it is used
            stack = _for_blas(steps, stack, dtype)
        return stack.broadcast_to((*batch, *stack.shape[-2:]))

    a, b = broadcast(a), broadcast(b)
    if sum(each.size for each in (a, b) if _needs_copy(steps, each, dtype)) <= max_copy:
        _multiply(steps, a, b, out)
        return

    depth = min(k, max(max_copy // (m + n), MIN_DEPTH))
    rows_axis, columns_axis = [len(batch)], [len(batch) + 1]
    for stacks in steps.tiles(tuple(batch), max_copy // ((m + n) * k)):
        for rows in steps.tiles((m,), max_copy // depth):
            for columns in steps.tiles((n,), max_copy // depth):
                left, right = (
                    rows.of(stacks.of(a), rows_axis),
                    columns.of(stacks.of(b), columns_axis),
                )
                target = columns.of(rows.of(stacks.of(out), rows_axis), columns_axis)
                _multiply_in_parts(steps, left, right, depth, target)


def _multiply_in_parts(steps: Steps, a: Spec, b: Spec, depth: int, out: Spec) -> None:
    """Adds up the products of parts of the inner axis. `out` may have any strides."""
    total, term = (steps.scratch(out.shape, accumulation_dtype(out.dtype)) for _ in range(2))
    for part in steps.tiles(a.shape[-1:], depth):
        left, right = part.of(a, [a.ndim - 1]), part.of(b, [b.ndim - 2])
        if part.start == (0,):
            _multiply(steps, left, right, total)
        else:
            _multiply(steps, left, right, term)
            steps.elementwise("add", (total, term), total)
    steps.copy(total, out)


def _multiply(steps: Steps, a: Spec, b: Spec, out: Spec) -> None:
    dtype = steps.matmul_input_dtype(a.dtype)
    a, b = (_flat(_for_blas(steps, each, dtype)) for each in (a, b))
    steps.matmul(a, b, _flat(out))


def _flat(stack: Spec) -> Spec:
    """A stack that BLAS can read, with one axis in place of all its batch axes."""
    if math.prod(stack.shape[:-2]) == 1 and not stack.is_contiguous:
        shape = stack.shape[-2:]
        return stack.view(
            (1, *shape), (math.prod(shape) * stack.dtype.itemsize, *stack.strides[-2:])
        )
    if not stack.is_contiguous:
        return transposed_matrices(_flat(transposed_matrices(stack)))
    return stack.reshape(math.prod(stack.shape[:-2]), *stack.shape[-2:])


def _needs_copy(steps: Steps, stack: Spec, dtype: DType) -> bool:
    return stack.dtype != dtype or not steps.matmul_can_read(stack)


def _for_blas(steps: Steps, stack: Spec, dtype: DType) -> Spec:
    """A copy keeps the order that the elements of each matrix have in memory."""
    if not _needs_copy(steps, stack, dtype):
        return stack
    if min(stack.shape[-2:]) > 1 and abs(stack.strides[-2]) < abs(stack.strides[-1]):
        return transposed_matrices(steps.copy_of(transposed_matrices(stack), dtype))
    return steps.copy_of(stack, dtype)


def transposed_matrices(stack: Spec) -> Spec:
    return stack.transpose(*range(stack.ndim - 2), stack.ndim - 1, stack.ndim - 2)
