"""Power iteration on a matrix in compressed sparse rows, with one index slice for each row."""

import numpy as np

SIZE, TEST_SIZE = 3000, 30


def inputs(rng, n):
    indptr = np.concatenate([[0], np.cumsum(rng.integers(1, 40, size=n))])
    return rng.random(indptr[-1]), rng.integers(n, size=indptr[-1]), indptr


def multiply(data, indices, indptr, x):
    y = np.empty(len(indptr) - 1)
    for row in range(len(y)):
        start, end = indptr[row], indptr[row + 1]
        y[row] = data[start:end] @ x[indices[start:end]]
    return y


def main(data, indices, indptr):
    x = np.ones(len(indptr) - 1)
    for _ in range(5):
        x = multiply(data, indices, indptr, x)
        eigenvalue = np.abs(x).max()
        x /= eigenvalue
    return eigenvalue, x
