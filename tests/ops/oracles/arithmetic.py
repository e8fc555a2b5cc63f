"""Integer arithmetic, linear algebra and random choices."""

import itertools

import numpy as np
from ops.oracles.registry import oracle, shaped_as_mxnet, wide

from plait import nd


def integer_power(base, exponent, dtype):
    """In Python's integers. The result wraps around, and a fraction is truncated."""

    def power(a, b):
        return pow(a, b, 2**64) if b >= 0 or abs(a) == 1 else 0

    pairs = np.broadcast(base, exponent)
    values = [power(int(a), int(b)) for a, b in pairs]
    return np.array(values, np.uint64).astype(dtype).reshape(pairs.shape)


@oracle("broadcast_power")
def broadcast_power(lhs, rhs):
    return integer_power(lhs, rhs, np.result_type(lhs, rhs))


@oracle("power")
def power(base, exp):
    return broadcast_power(base, exp)


@oracle("clip")
def clip(data, a_min, a_max):
    values = [min(max(int(value), int(a_min)), int(a_max)) for value in data.flat]
    return np.array(values, data.dtype).reshape(data.shape)


@oracle("running_product")
def running_product(data, axis):
    terms = np.moveaxis(wide(data) if data.dtype.kind == "f" else data, axis, 0)
    return np.stack(list(itertools.accumulate(terms, np.multiply)), axis).astype(data.dtype)


@oracle("dot")
def dot(lhs, rhs, transpose_a, transpose_b):
    return np.tensordot(lhs, rhs, (0 if transpose_a else -1, -1 if transpose_b else 0))


@oracle("matmul")
def matmul(lhs, rhs):
    return np.einsum("...ik,...kj->...ij", lhs, rhs)


def matrices(values, transposed=False):
    return wide(values).mT if transposed else wide(values)


def product(A, B, transpose_a, transpose_b, axis):
    A, B = (np.moveaxis(each, axis, -2) for each in (A, B))
    return np.moveaxis(matrices(A, transpose_a) @ matrices(B, transpose_b), -2, axis)


@oracle("gemm2")
def gemm2(A, B, transpose_a, transpose_b, alpha, axis):
    return (alpha * product(A, B, transpose_a, transpose_b, axis)).astype(A.dtype)


@oracle("gemm")
def gemm(A, B, C, transpose_a, transpose_b, alpha, beta, axis):
    return (alpha * product(A, B, transpose_a, transpose_b, axis) + beta * wide(C)).astype(A.dtype)


@oracle("syrk")
def syrk(A, transpose, alpha):
    return gemm2(A, A, transpose, not transpose, alpha, -2)


@oracle("triangle")
def triangle(A, lower):
    rows, columns = np.indices(A.shape[-2:])
    return np.where(rows >= columns if lower else rows <= columns, A, 0)


@oracle("trmm")
def trmm(A, B, transpose, rightside, lower, alpha):
    T = matrices(triangle(A, lower), transpose)
    return (alpha * (B @ T if rightside else T @ B)).astype(B.dtype)


@oracle("trsm")
def trsm(A, B, transpose, rightside, lower, alpha):
    T = np.linalg.inv(matrices(triangle(A, lower), transpose))
    return (alpha * (B @ T if rightside else T @ B)).astype(B.dtype)


@oracle("sumlogdiag")
def sumlogdiag(A):
    return shaped_as_mxnet(np.log(wide(A).diagonal(0, -2, -1)).sum(-1), A.dtype)


@oracle("potrf")
def potrf(A, lower):
    return matrices(np.linalg.cholesky(matrices(A, not lower)), not lower).astype(A.dtype)


@oracle("potri")
def potri(A, lower):
    L = matrices(triangle(A, lower), not lower)
    return np.linalg.inv(L @ L.mT).astype(A.dtype)


@oracle("inverse")
def inverse(A):
    return np.linalg.inv(wide(A)).astype(A.dtype)


@oracle("det")
def det(A):
    return shaped_as_mxnet(np.linalg.det(wide(A)), A.dtype)


@oracle("slogdet")
def slogdet(A):
    return [shaped_as_mxnet(each, A.dtype) for each in np.linalg.slogdet(wide(A))]


# The generator has the seed that the operator had, so these get the same uniform numbers.


def choose(weights, fraction):
    """The first position at which the running sum passes `fraction` of the total."""
    sums = list(itertools.accumulate(float(w) if w > 0 else 0.0 for w in weights))
    return next((at for at, sum in enumerate(sums) if sum > fraction * sums[-1]), len(sums) - 1)


@oracle("quantile_positions")
def quantile_positions(weights, fractions):
    rows = zip(itertools.count(0, weights.shape[1]), weights, fractions, strict=False)
    return np.array([[start + choose(row, u) for u in draws] for start, row, draws in rows])


@oracle("multinomial")
def multinomial(data, shape, get_prob, dtype):
    each = np.empty(shape or ()).shape
    rows, shape = data.reshape(-1, data.shape[-1]), data.shape[:-1] + each or (1,)
    fractions = nd.random.uniform(0, 1, (len(rows), np.prod(each, dtype=int)), "float64").asnumpy()
    draws = [[choose(row, u) for u in us] for row, us in zip(rows, fractions, strict=True)]
    logs = [np.log(wide(row[chosen])) for row, chosen in zip(rows, draws, strict=True)]
    results = np.array(draws, dtype).reshape(shape), np.array(logs, data.dtype).reshape(shape)
    return results[: 1 + get_prob]


@oracle("shuffle")
def shuffle(data):
    keys = nd.random.randint(-(2**63), 2**63 - 1, len(data), "int64").asnumpy()
    return data[np.argsort(keys)[::-1]]


@oracle("syevd")
def syevd(A):
    """By the general solver, on the symmetric matrix that the lower triangle stands for."""
    U, L = np.empty_like(A), np.empty_like(A[..., 0])
    for at in np.ndindex(A.shape[:-2]):
        values, columns = np.linalg.eig(wide(np.tril(A[at]) + np.tril(A[at], -1).T))
        rows = columns.T[values.argsort()]
        U[at], L[at] = [row * np.sign(max(row, key=abs)) for row in rows], np.sort(values)
    return U, L
