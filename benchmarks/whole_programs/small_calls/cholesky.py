"""The Cholesky factor of a positive definite matrix, row by row."""

import numpy as np

SIZE, TEST_SIZE = 220, 10


def inputs(rng, n):
    M = rng.random((n, n))
    return (M @ M.T + n * np.eye(n),)


def main(A):
    L = np.zeros_like(A)
    for i in range(len(A)):
        for j in range(i):
            L[i, j] = (A[i, j] - np.dot(L[i, :j], L[j, :j])) / L[j, j]
        L[i, i] = np.sqrt(A[i, i] - np.sum(L[i, :i] ** 2))
    return L
