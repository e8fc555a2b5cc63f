"""Products that come down to `matmul` or `multiply`."""

import math
from typing import Any

from plait.engine._errors import ArgumentError, named
from plait.np._array import Array, ArrayLike
from plait.np._conversion import together
from plait.np._operators import op
from plait.ops.core import attributes

__all__ = ["dot", "inner", "outer", "tensordot", "trace", "vdot", "vecdot"]


def dot(a: ArrayLike, b: ArrayLike, out: Array = None) -> Array:
    """The sums of products over the last axis of `a` and the second last, or only, axis of `b`.

    If either has no axes, it is their product.
    """
    a, b = together(a, b)
    if a.ndim == 0 or b.ndim == 0:
        return op.multiply(a, b, out)
    if a.ndim == 1 or b.ndim <= 2:
        return op.matmul(a, b, out)
    result = tensordot(a, b, (-1, -2))
    return result if out is None else op.concatenate([result], out=out)


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    """The sums of products over the last `axes` axes of `a` and the first of `b`.

    `axes` may instead be a pair, of the axes of `a` and their partners in `b`.
    """
    a, b = together(a, b)
    with named("np.tensordot"):
        if not isinstance(axes, list | tuple):
            count = attributes.integer("axes", axes, lowest=0)
            axes = range(-count, 0), range(count)
        if len(axes) != 2:
            raise ArgumentError(f"axes must be a number or a pair, not {axes}")
        of_a, of_b = attributes.axes_of(a.shape, axes[0]), attributes.axes_of(b.shape, axes[1])
        sizes = [a.shape[at] for at in of_a]
        if sizes != [b.shape[at] for at in of_b]:
            raise ArgumentError(
                f"axes {of_a} of shape {a.shape} do not match axes {of_b} of shape {b.shape}"
            )
    a, b = (
        op.moveaxis(a, of_a, [*range(-len(sizes), 0)]),
        op.moveaxis(b, of_b, [*range(len(sizes))]),
    )
    rows, columns, k = a.shape[: a.ndim - len(sizes)], b.shape[len(sizes) :], math.prod(sizes)
    product = a.reshape(math.prod(rows), k) @ b.reshape(k, math.prod(columns))
    return product.reshape(rows + columns)


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sums of products over the last axes. If either has no axes, it is their product."""
    a, b = together(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def outer(a: ArrayLike, b: ArrayLike, out: Array = None) -> Array:
    """The matrix of the products of each element of `a` and each of `b`."""
    a, b = together(a, b)
    return op.multiply(a.reshape(a.size, 1), b.reshape(b.size), out)


def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The dot product of the flat arrays."""
    return op.matmul(*map(op.ravel, together(a, b)))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The dot products of the vectors along `axis`. The other axes broadcast."""
    a, b = (op.moveaxis(each, axis, -1) for each in together(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ArgumentError(f"np.vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    products = a * b
    return op.sum(products, -1, products.dtype)


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: Any = None,
    out: Array = None,
) -> Array:
    """The sum of what `diagonal` gives, along the diagonal."""
    return op.sum(op.diagonal(a, offset, axis1, axis2), -1, dtype, out)
