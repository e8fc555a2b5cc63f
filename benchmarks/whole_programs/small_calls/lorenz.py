"""The Lorenz system, integrated by fourth-order Runge-Kutta on a vector of three elements."""

import numpy as np

SIZE, TEST_SIZE = 2500, 20


def inputs(rng, steps):
    return 1 + rng.random(3), steps


def derivative(state, sigma=10.0, rho=28.0, beta=8 / 3):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


def main(state, steps, dt=0.002):
    path = np.empty((steps, 3))
    for step in range(steps):
        k1 = derivative(state)
        k2 = derivative(state + 0.5 * dt * k1)
        k3 = derivative(state + 0.5 * dt * k2)
        k4 = derivative(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[step] = state
    return path
