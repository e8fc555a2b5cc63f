"""Bodies under gravity, with all pairs at once and leapfrog steps."""

import numpy as np

SIZE, TEST_SIZE = 300, 10


def inputs(rng, n):
    return rng.standard_normal((n, 3)), 0.1 * rng.standard_normal((n, 3)), rng.random(n) / n


def acceleration(position, mass, softening=0.1):
    offset = position[np.newaxis, :, :] - position[:, np.newaxis, :]
    inverse_cube = (np.sum(offset**2, axis=-1) + softening**2) ** -1.5
    return np.sum(offset * (mass * inverse_cube)[:, :, np.newaxis], axis=1)


def main(position, velocity, mass, dt=0.01):
    position, velocity = position.copy(), velocity.copy()
    a = acceleration(position, mass)
    for _ in range(12):
        velocity += 0.5 * dt * a
        position += dt * velocity
        a = acceleration(position, mass)
        velocity += 0.5 * dt * a
    return position, 0.5 * np.sum(mass[:, None] * velocity**2)
