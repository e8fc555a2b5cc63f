"""Flow past a cylinder on a lattice with nine velocities."""

import numpy as np

SIZE, TEST_SIZE = 80, 10
VELOCITIES = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def inputs(rng, n):
    return (0.08 + 0.001 * rng.standard_normal((n, 4 * n)),)


def equilibrium(rho, ux, uy):
    f = np.empty((9, *rho.shape))
    speed = ux**2 + uy**2
    for i, (cx, cy) in enumerate(VELOCITIES):
        cu = cx * ux + cy * uy
        f[i] = WEIGHTS[i] * rho * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * speed)
    return f


def main(ux, tau=0.7):
    ny, nx = ux.shape
    x, y = np.meshgrid(np.arange(nx), np.arange(ny))
    solid = (x - nx / 4) ** 2 + (y - ny / 2) ** 2 < (ny / 6) ** 2
    c = np.array(VELOCITIES)
    f = equilibrium(np.ones_like(ux), ux, np.zeros_like(ux))
    for _ in range(25):
        for i, (cx, cy) in enumerate(VELOCITIES):
            f[i] = np.roll(f[i], (cy, cx), axis=(0, 1))
        bounced = f[:, solid][OPPOSITE]
        rho = f.sum(axis=0)
        ux = np.sum(f * c[:, 0, None, None], axis=0) / rho
        uy = np.sum(f * c[:, 1, None, None], axis=0) / rho
        f += (equilibrium(rho, ux, uy) - f) / tau
        f[:, solid] = bounced
    return rho, ux, uy
