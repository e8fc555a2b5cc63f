"""A pulse in a three-dimensional medium, in float32, recorded at one point."""

import numpy as np

SIZE, TEST_SIZE = 64, 10


def inputs(rng, n):
    return (rng.uniform(1500, 2500, (n, n, n)).astype(np.float32),)


def main(velocity, dt=0.001, h=10.0, steps=30):
    middle = len(velocity) // 2
    factor = (velocity[1:-1, 1:-1, 1:-1] * dt / h) ** 2
    previous, p = np.zeros_like(velocity), np.zeros_like(velocity)
    trace = np.zeros(steps)
    for step in range(steps):
        p[middle, middle, middle] += np.exp(-(((step - 10) / 4) ** 2))
        centre = p[1:-1, 1:-1, 1:-1]
        laplacian = (
            p[2:, 1:-1, 1:-1]
            + p[:-2, 1:-1, 1:-1]
            + p[1:-1, 2:, 1:-1]
            + p[1:-1, :-2, 1:-1]
            + p[1:-1, 1:-1, 2:]
            + p[1:-1, 1:-1, :-2]
            - 6 * centre
        )
        previous[1:-1, 1:-1, 1:-1] = 2 * centre - previous[1:-1, 1:-1, 1:-1] + factor * laplacian
        previous, p = p, previous
        trace[step] = p[middle + 2, middle, middle]
    return p, trace.astype(np.float32)
