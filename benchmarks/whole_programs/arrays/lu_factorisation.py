"""LU factorisation with partial pivoting, which updates all the remaining rows at each step."""

import numpy as np

SIZE, TEST_SIZE = 450, 10


def inputs(rng, n):
    return (rng.standard_normal((n, n)),)


def main(A):
    A = A.copy()
    n = len(A)
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(A[k:, k]))
        if pivot != k:
            A[[k, pivot]] = A[[pivot, k]]
            order[[k, pivot]] = order[[pivot, k]]
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])
    return np.tril(A, -1) + np.eye(n), np.triu(A), order
