"""Solves L L^T x = b by forward and back substitution, for several right-hand sides in turn."""

import numpy as np

SIZE, TEST_SIZE = 1500, 12


def inputs(rng, n):
    return np.tril(rng.random((n, n))) / n + np.eye(n), rng.random((6, n))


def solve(L, b):
    n = len(b)
    y = np.zeros(n)
    for i in range(n):
        y[i] = (b[i] - L[i, :i] @ y[:i]) / L[i, i]
    x = np.zeros(n)
    for i in reversed(range(n)):
        x[i] = (y[i] - L[i + 1 :, i] @ x[i + 1 :]) / L[i, i]
    return x


def main(L, loads):
    return np.array([solve(L, b) for b in loads])
