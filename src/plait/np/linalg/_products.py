"""Products, powers and diagonals. Most are functions of `plait.np`, in the array API's form."""

from collections.abc import Iterable, Sequence
from typing import Any

from plait.engine._errors import ArgumentError, LinAlgError
from plait.np._array import Array, ArrayLike
from plait.np._conversion import to_python
from plait.np._operators import op
from plait.np.linalg._calling import as_operands, check
from plait.np.linalg._solving import inv
from plait.np.rules.linalg import square_side
from plait.ops.core import attributes


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 @ x2`."""
    return op.matmul(x1, x2)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view with the last two axes swapped."""
    return op.matrix_transpose(x)


def tensordot(x1: ArrayLike, x2: ArrayLike, /, *, axes: Any = 2) -> Array:
    """As `np.tensordot`."""
    return op.tensordot(x1, x2, axes)


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """As `np.vecdot`."""
    return op.vecdot(x1, x2, axis=axis)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A view of the diagonal of each matrix in the last two axes, or the one `offset` above it."""
    return op.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum along each diagonal that `diagonal` gives."""
    return op.trace(x, offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix of the products of each element of one vector with each of another."""
    x1, x2 = as_operands(x1, x2)
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ArgumentError(
            f"np.linalg.outer: it needs two vectors, not shapes {x1.shape} and {x2.shape}"
        )
    return op.outer(x1, x2)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors of 3 elements along `axis`. The other axes broadcast."""
    arrays = as_operands(x1, x2)
    lengths = [each.shape[check("cross", attributes.axis_of, each.shape, axis)] for each in arrays]
    if lengths != [3, 3]:
        raise ArgumentError(
            f"np.linalg.cross: the vectors need 3 elements, not {lengths[0]} and {lengths[1]}"
        )
    a, b = (op.unstack(each, axis=axis) for each in arrays)
    return op.stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], axis)


def matrix_power(a: ArrayLike, n: int) -> Array:
    """Each square matrix to the integer power `n`. A negative power is that of `inv(a)`."""
    (a,) = as_operands(a)
    side = check("matrix_power", square_side, a.shape)
    n = to_python(n)
    if not hasattr(n, "__index__"):
        raise attributes.wrong_type("np.linalg.matrix_power: n", "an integer", n)
    if n == 0:
        return op.copy(op.broadcast_to(op.eye(side, dtype=a.dtype, device=a.device), a.shape))
    result = a = a if n > 0 else inv(a)
    for digit in f"{abs(int(n)):b}"[1:]:
        result = result @ result if digit == "0" else result @ result @ a
    return result


def multi_dot(arrays: Iterable[ArrayLike], *, out: Array = None) -> Array:
    """The product of several matrices, in the cheapest order. The first and last may be vectors."""
    factors = as_operands(*arrays)
    if len(factors) < 2:
        raise ArgumentError(f"np.linalg.multi_dot: it needs at least 2 arrays, not {len(factors)}")
    if len(factors) == 2:
        return op.dot(*factors, out)
    first, *middle, last = factors
    if {first.ndim, last.ndim} - {1, 2} or any(each.ndim != 2 for each in middle):
        shapes = ", ".join(str(each.shape) for each in factors)
        raise LinAlgError(f"np.linalg.multi_dot: it needs matrices, but the shapes are {shapes}")
    ends = (1, *first.shape)[-2], (*last.shape, 1)[1]
    splits = _cheapest_splits([ends[0], *(len(each) for each in factors[1:]), ends[1]])

    def product(start: int, stop: int, out: Array = None) -> Array:
        if stop - start == 1:
            return factors[start]
        split = splits[start, stop]
        return op.matmul(product(start, split), product(split, stop), out)

    return product(0, len(factors), out)


def _cheapest_splits(sides: Sequence[int]) -> dict[tuple[int, int], int]:
    """Where to split each run of factors. Factor `i` has shape `(sides[i], sides[i + 1])`."""
    costs, splits = {(at, at + 1): 0 for at in range(len(sides) - 1)}, {}
    for length in range(2, len(sides)):
        for start in range(len(sides) - length):
            stop = start + length
            costs[start, stop], splits[start, stop] = min(
                (costs[start, at] + costs[at, stop] + sides[start] * sides[at] * sides[stop], at)
                for at in range(start + 1, stop)
            )
    return splits
