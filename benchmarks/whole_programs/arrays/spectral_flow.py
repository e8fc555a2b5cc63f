"""The vorticity of a two-dimensional flow on a periodic grid, by a pseudo-spectral method."""

import numpy as np

SIZE, TEST_SIZE = 384, 12


def inputs(rng, n):
    return (rng.standard_normal((n, n)),)


def main(vorticity, viscosity=1e-3, dt=1e-3):
    n = len(vorticity)
    kx, ky = np.fft.fftfreq(n, 1 / n)[:, None], np.fft.rfftfreq(n, 1 / n)
    squares = kx**2 + ky**2
    inverse = 1 / np.where(squares == 0, 1, squares)
    damping = np.exp(-viscosity * dt * squares) * (squares < (n / 3) ** 2)
    w = np.fft.rfft2(vorticity)
    for _ in range(12):
        stream = w * inverse
        u, v = np.fft.irfft2(1j * ky * stream), np.fft.irfft2(-1j * kx * stream)
        advection = u * np.fft.irfft2(1j * kx * w) + v * np.fft.irfft2(1j * ky * w)
        w = damping * (w - dt * np.fft.rfft2(advection))
    return np.fft.irfft2(w)
