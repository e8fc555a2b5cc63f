"""Relaxes the temperature of a plate by Jacobi iteration, and watches the largest change."""

import numpy as np

SIZE, TEST_SIZE = 450, 12


def inputs(rng, n):
    return (rng.random((n, n)),)


def main(initial):
    u = initial.copy()
    u[0, :] = 100
    for _ in range(40):
        old = u.copy()
        u[1:-1, 1:-1] = 0.25 * (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2])
        change = np.abs(u - old).max()
        if change < 1e-6:
            break
    return u, change
