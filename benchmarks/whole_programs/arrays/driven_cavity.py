"""Flow in a box with a moving lid, as vorticity and a stream function."""

import numpy as np

SIZE, TEST_SIZE = 128, 10


def inputs(rng, n):
    return (n,)


def neighbours(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def main(n, viscosity=0.05, lid=1.0):
    h = 1 / (n - 1)
    dt = min(0.2 * h**2 / viscosity, 0.01)
    psi, omega = np.zeros((n, n)), np.zeros((n, n))
    for _ in range(40):
        for _ in range(20):
            psi[1:-1, 1:-1] = 0.25 * (neighbours(psi) + h**2 * omega[1:-1, 1:-1])
        omega[0, :] = -2 * psi[1, :] / h**2
        omega[-1, :] = -2 * psi[-2, :] / h**2 - 2 * lid / h
        omega[:, 0] = -2 * psi[:, 1] / h**2
        omega[:, -1] = -2 * psi[:, -2] / h**2
        u = (psi[2:, 1:-1] - psi[:-2, 1:-1]) / (2 * h)
        v = -(psi[1:-1, 2:] - psi[1:-1, :-2]) / (2 * h)
        along_x = (omega[1:-1, 2:] - omega[1:-1, :-2]) / (2 * h)
        along_y = (omega[2:, 1:-1] - omega[:-2, 1:-1]) / (2 * h)
        laplacian = (neighbours(omega) - 4 * omega[1:-1, 1:-1]) / h**2
        omega[1:-1, 1:-1] += dt * (viscosity * laplacian - u * along_x - v * along_y)
    return psi, omega
