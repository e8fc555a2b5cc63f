"""Escape times of the Mandelbrot set, updating only the points that remain."""

import numpy as np

SIZE, TEST_SIZE = 350, 16


def inputs(rng, n):
    return np.linspace(-2, 0.6, n), np.linspace(-1.2, 1.2, n)


def main(xs, ys):
    cx, cy = np.meshgrid(xs, ys)
    x, y = np.zeros_like(cx), np.zeros_like(cy)
    counts = np.zeros(cx.shape, dtype=int)
    active = np.ones(cx.shape, dtype=bool)
    for _ in range(50):
        a, b = x[active], y[active]
        x[active] = a * a - b * b + cx[active]
        y[active] = 2 * a * b + cy[active]
        active &= x * x + y * y <= 4
        counts += active
    return counts
