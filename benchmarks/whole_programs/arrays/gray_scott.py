"""Reaction and diffusion of two chemicals on a periodic grid."""

import numpy as np

SIZE, TEST_SIZE = 256, 12


def inputs(rng, n):
    return 1 - 0.1 * rng.random((n, n)), 0.3 * rng.random((n, n))


def laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


def main(u, v, feed=0.035, kill=0.06):
    u, v = u.copy(), v.copy()
    for _ in range(80):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + feed * (1 - u)
        v += 0.08 * laplacian(v) + reaction - (feed + kill) * v
    return u, v
