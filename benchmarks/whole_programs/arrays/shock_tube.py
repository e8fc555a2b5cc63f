"""The Euler equations of a gas in one dimension, by finite volumes with Rusanov's flux."""

import numpy as np

SIZE, TEST_SIZE = 8000, 40
GAMMA = 1.4


def inputs(rng, n):
    return n, n // 40 + 5


def main(n, steps):
    x = np.linspace(0, 1, n)
    dx = x[1] - x[0]
    U = np.zeros((3, n))
    U[0] = np.where(x < 0.5, 1.0, 0.125)
    U[2] = np.where(x < 0.5, 1.0, 0.1) / (GAMMA - 1)
    t = 0.0
    for _ in range(steps):
        rho, momentum, energy = U
        u = momentum / rho
        p = (GAMMA - 1) * (energy - 0.5 * rho * u**2)
        speed = np.abs(u) + np.sqrt(GAMMA * p / rho)
        dt = 0.5 * dx / speed.max()
        F = np.array([momentum, momentum * u + p, (energy + p) * u])
        fastest = np.maximum(speed[:-1], speed[1:])
        flux = 0.5 * (F[:, :-1] + F[:, 1:]) - 0.5 * fastest * np.diff(U, axis=1)
        U[:, 1:-1] -= dt / dx * np.diff(flux, axis=1)
        t += dt
    return U, t
