"""Norms, condition numbers and ranks."""

import math
from numbers import Real
from typing import Any

import numpy

from plait import _core
from plait.engine._errors import ArgumentError, LinAlgError
from plait.np._array import Array, ArrayLike
from plait.np._conversion import asarray, to_python
from plait.np._operators import op
from plait.np.linalg._calling import as_inexact, as_operands, check, operators
from plait.np.linalg._decompositions import svd, svdvals
from plait.np.rules.linalg import matrix_shape, square_side
from plait.ops.core import attributes
from plait.ops.core.dtypes import bool_, float64, int64
from plait.ops.core.specs import Shape, collapse_axes


def norm(x: ArrayLike, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """The norm of the vectors along one axis, or of the matrices along two.

    `ord` is as for `vector_norm` or `matrix_norm`. With neither `ord` nor `axis`, it is the 2-norm
    of all the elements.
    """
    x = _as_floats(x)
    if ord is None and axis is None:
        return _of_vectors("norm", x, 2, None, keepdims)
    axes = _axes("norm", x, axis)
    if len(axes) == 1:
        return _of_vectors("norm", x, 2 if ord is None else ord, axes, keepdims)
    if len(axes) == 2:
        return _of_matrices("norm", x, ord, axes, keepdims)
    raise ArgumentError(f"np.linalg.norm: it is taken over one axis or two, not {len(axes)}")


def vector_norm(
    x: ArrayLike, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2
) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `axis`, one or several, or over everything.

    An infinite `ord` gives the largest or smallest magnitude, and 0 counts what is not zero.
    """
    x = _as_floats(x)
    axes = _axes("vector_norm", x, axis)
    return _of_vectors("vector_norm", x, 2 if ord is None else ord, axes, keepdims)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The norm of each matrix: "fro" is the 2-norm of its elements, and "nuc" the sum of its
    singular values.

    1 and inf give the largest sum of magnitudes in a column and in a row, and 2 the largest
    singular value. Their negatives give the smallest.
    """
    x = _as_floats(x)
    return _of_matrices("matrix_norm", x, ord, _axes("matrix_norm", x, (-2, -1)), keepdims)


def _as_floats(x: ArrayLike) -> Array:
    (x,) = as_operands(x)
    return x if x.dtype.kind in "fc" else op.astype(x, float64)


def _axes(name: str, x: Array, axis: Any) -> Shape:
    if axis is None:
        return tuple(range(x.ndim))
    return check(name, attributes.axes_of, x.shape, to_python(axis))


def _extreme(values: Array, is_largest: bool, axis: Any, keepdims: bool = False) -> Array:
    """Of values that are not negative. The largest of none is 0."""
    if is_largest and not values.size:
        return op.sum(values, axis, keepdims=keepdims)
    return (op.max if is_largest else op.min)(values, axis, keepdims=keepdims)


def _of_vectors(name: str, x: Array, order: Any, axes: Shape | None, keepdims: bool) -> Array:
    order, keepdims = to_python(order), bool(keepdims)
    if order in (1, 2):
        return operators.norm(abs(x) if x.dtype.kind == "c" else x, int(order), axes, keepdims)
    if not isinstance(order, Real):
        raise ArgumentError(f"np.linalg.{name}: for vectors, ord must be a number, not {order!r}")
    sizes, order = abs(x), float(order)
    if math.isinf(order):
        return _extreme(sizes, order > 0, axes, keepdims)
    if order == 0:
        return op.sum(sizes != 0, axes, sizes.dtype, keepdims=keepdims)
    total = op.sum(sizes**order, axes, keepdims=keepdims)
    if order > 0 and _core.is_recording():  # the root has no slope at 0, where the gradient is 0
        is_zero = total == 0
        return (total + is_zero) ** (1 / order) - is_zero
    return total ** (1 / order)


def _of_matrices(name: str, x: Array, order: Any, axes: Shape, keepdims: bool) -> Array:
    order = to_python(order)
    if order in (None, "fro", "f"):
        return _of_vectors(name, x, 2, axes, keepdims)
    matrices = op.moveaxis(x, axes, (-2, -1))
    if order == "nuc":
        result = op.sum(svdvals(matrices), -1)
    elif order in (2, -2):
        result = _extreme(svdvals(matrices), order > 0, -1)
    elif order in (1, -1, math.inf, -math.inf):
        sums = _of_vectors(name, matrices, 1, (-2 if abs(order) == 1 else -1,), False)
        result = _extreme(sums, order > 0, -1)
    else:
        raise ArgumentError(
            f"np.linalg.{name}: for matrices, ord must be 'fro', 'nuc', or 1, 2 or inf with either "
            f"sign, not {order!r}"
        )
    return result.reshape(collapse_axes(x.shape, axes)) if keepdims else result


def cond(x: ArrayLike, p: Any = None) -> Array:
    """The norm of each matrix times that of its inverse, which is infinite if it is singular.

    `p` is an order of `matrix_norm`. The default is 2.
    """
    (x,), p = as_inexact("cond", x), to_python(p)
    if 0 in check("cond", matrix_shape, x.shape):
        raise LinAlgError(f"np.linalg.cond: the matrices of shape {x.shape} are empty")
    if p in (None, 2, -2):
        values = svdvals(x)
        first, last = values[..., 0], values[..., -1]
        result = last / first if p == -2 else first / last
    else:
        identity = op.eye(check("cond", square_side, x.shape), dtype=bool_, device=x.device)
        is_singular = operators.slogdet(x.detach())[0] == 0
        inverse = operators.inv(op.where(is_singular[..., None, None], identity, x))
        norms = [_of_matrices("cond", each, p, (-2, -1), False) for each in (x, inverse)]
        result = op.where(is_singular, math.nan, norms[0] * norms[1])
    is_infinite = op.isnan(result) & ~op.any(op.isnan(x), (-2, -1))
    return op.where(is_infinite, math.inf, result)[()]


def matrix_rank(
    A: ArrayLike, tol: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None
) -> Array:
    """How many singular values of each matrix are above `tol`, or `rtol` times the largest.

    By default, `rtol` is the longer side times the dtype's epsilon.
    """
    if tol is not None and rtol is not None:
        raise ArgumentError("np.linalg.matrix_rank: give tol or rtol, not both")
    (A,) = as_operands(A)
    if A.ndim < 2:
        return op.astype(op.any(A), int64)
    values = svd(as_inexact("matrix_rank", A)[0], compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return op.count_nonzero(values > asarray(tol, device=A.device)[..., None], -1)
    rtol = max(A.shape[-2:]) * numpy.finfo(values.dtype).eps if rtol is None else rtol
    limit = asarray(rtol, device=A.device)[..., None] * values[..., :1]
    return op.count_nonzero(values > limit, -1)
