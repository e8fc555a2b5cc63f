"""Linear systems, inverses and determinants."""

import math
from typing import Any, NamedTuple

import numpy

from plait.engine._errors import ArgumentError, LinAlgError
from plait.np._array import Array, ArrayLike
from plait.np._conversion import asarray, to_python
from plait.np._operators import op
from plait.np.linalg._calling import as_inexact, call_and_wait, check, operators
from plait.np.linalg._decompositions import svd
from plait.np.rules.linalg import matrix_shape
from plait.np.rules.linalg_gradients import adjoint
from plait.ops.core import attributes

_NOT_GIVEN: Any = object()


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def det(a: ArrayLike) -> Array:
    """The determinant of each square matrix."""
    return operators.det(*as_inexact("det", a))


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its absolute value."""
    return SlogdetResult(*operators.slogdet(*as_inexact("slogdet", a)))


def inv(a: ArrayLike) -> Array:
    """The inverse of each square matrix. It waits, and raises LinAlgError if one is singular."""
    return call_and_wait(operators.inv, *as_inexact("inv", a))


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """The `x` for which `a @ x` is `b`. That is one vector, or a stack of matrices.

    It waits, and raises LinAlgError if a matrix of `a` is singular.
    """
    a, b = as_inexact("solve", a, b)
    if b.ndim > 2 == a.ndim and b.size:  # as columns, all the systems share one factorisation
        columns = op.moveaxis(b, -2, 0)
        x = call_and_wait(operators.solve, a, columns.reshape(len(columns), -1))
        return op.copy(op.moveaxis(x.reshape(columns.shape), 0, -2))
    return call_and_wait(operators.solve, a, b)


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Any = None) -> Array:
    """The `x` for which `tensordot(a, x, x.ndim)` is `b`, once `axes` of `a` are moved last."""
    a, b = as_inexact("tensorsolve", a, b)
    if axes is not None:
        moved = check("tensorsolve", attributes.axes_of, a.shape, tuple(axes))
        a = op.moveaxis(a, moved, [*range(-len(moved), 0)])
    shape = a.shape[b.ndim :]
    side = math.prod(shape)
    if a.size != side * side:
        raise LinAlgError(
            f"np.linalg.tensorsolve: in shape {a.shape}, the first {b.ndim} axes must have as "
            "many elements as the others"
        )
    return solve(a.reshape(side, side), b.ravel()).reshape(shape)


def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """The inverse of `a` for `tensordot`, with its first `ind` axes as rows."""
    (a,) = as_inexact("tensorinv", a)
    ind = check("tensorinv", attributes.integer, "ind", ind, 1)
    rows, columns = a.shape[:ind], a.shape[ind:]
    return inv(a.reshape(math.prod(rows), math.prod(columns))).reshape(columns + rows)


def lstsq(a: ArrayLike, b: ArrayLike, rcond: Any = None) -> tuple[Array, Array, Array, Array]:
    """The least-squares solution, the sums of squared residuals, the rank and the singular values.

    A singular value below `rcond` times the largest counts as zero. The residuals are empty unless
    `a` is tall and of full rank, so for a tall `a` it waits.
    """
    a, b = as_inexact("lstsq", a, b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise LinAlgError(
            "np.linalg.lstsq: a must be one matrix, and b one vector or matrix, "
            f"but the shapes are {a.shape} and {b.shape}"
        )
    if rcond is not None:
        rcond = check("lstsq", attributes.real, "rcond", to_python(rcond))
    x, residuals, rank, values = operators.lstsq(a, b if b.ndim == 2 else b[:, None], rcond)
    has_residuals = a.shape[0] > a.shape[1] and rank == a.shape[1]
    return (
        x if b.ndim == 2 else x[:, 0],
        residuals if has_residuals else residuals[:0],
        rank,
        values,
    )


def pinv(
    a: ArrayLike, rcond: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = _NOT_GIVEN
) -> Array:
    """The Moore-Penrose inverse of each matrix.

    A singular value up to `rcond` times the largest counts as zero. The default is 1e-15. `rtol`
    means the same, but if it is None it is the longer side times the dtype's epsilon.
    """
    (a,) = as_inexact("pinv", a)
    sides = check("pinv", matrix_shape, a.shape)
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ArgumentError("np.linalg.pinv: give rcond or rtol, not both")
    if rtol is None:
        rcond = max(sides) * numpy.finfo(a.dtype).eps
    elif rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else rtol
    u, values, vh = svd(a, False, hermitian=hermitian)
    is_kept = values > asarray(rcond, device=a.device)[..., None] * values[..., :1]
    weights = is_kept / op.where(is_kept, values, 1)
    return (adjoint(vh) * weights[..., None, :]) @ adjoint(u)
