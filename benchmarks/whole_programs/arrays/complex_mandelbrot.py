"""Escape times of the Mandelbrot set, in complex numbers, updating every point."""

import numpy as np

SIZE, TEST_SIZE = 500, 16


def inputs(rng, n):
    return np.linspace(-2, 0.6, n), np.linspace(-1.2, 1.2, n)


def main(xs, ys):
    c = xs + 1j * ys[:, None]
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=int)
    for _ in range(50):
        inside = abs(z) <= 2
        z = np.where(inside, z * z + c, z)
        counts += inside
    return counts
