"""Solves a tridiagonal system by conjugate gradients, without forming the matrix."""

import numpy as np

SIZE, TEST_SIZE = 200_000, 200


def inputs(rng, n):
    return 2.02 + 0.1 * rng.random(n), rng.standard_normal(n)


def multiply(diagonal, x):
    y = diagonal * x
    y[1:] -= x[:-1]
    y[:-1] -= x[1:]
    return y


def main(diagonal, b):
    x = np.zeros_like(b)
    r, p = b.copy(), b.copy()
    rr = r @ r
    for _ in range(70):
        Ap = multiply(diagonal, p)
        alpha = rr / (p @ Ap)
        x += alpha * p
        r -= alpha * Ap
        rr, previous = r @ r, rr
        if np.sqrt(rr) < 1e-12:
            break
        p = r + rr / previous * p
    return x
