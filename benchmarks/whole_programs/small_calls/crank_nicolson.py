"""Implicit diffusion along a rod, with the Thomas algorithm on single elements at each step."""

import numpy as np

SIZE, TEST_SIZE = 150, 8


def inputs(rng, n):
    return rng.random(n), n


def thomas(lower, diagonal, upper, rhs):
    n = len(rhs)
    b, d = diagonal.copy(), rhs.copy()
    for i in range(1, n):
        w = lower[i - 1] / b[i - 1]
        b[i] -= w * upper[i - 1]
        d[i] -= w * d[i - 1]
    x = np.empty(n)
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - upper[i] * x[i + 1]) / b[i]
    return x


def main(initial, steps, r=0.4):
    u = initial.copy()
    u[0] = u[-1] = 0
    diagonal = np.full(len(u) - 2, 1 + 2 * r)
    beside = np.full(len(u) - 3, -r)
    for _ in range(steps):
        rhs = r * u[:-2] + (1 - 2 * r) * u[1:-1] + r * u[2:]
        u[1:-1] = thomas(beside, diagonal, beside, rhs)
    return u
