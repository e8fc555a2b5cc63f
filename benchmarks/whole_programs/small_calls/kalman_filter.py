"""Tracks position and velocity from noisy positions with a Kalman filter."""

import numpy as np

SIZE, TEST_SIZE = 2200, 15


def inputs(rng, n):
    return (np.cumsum(np.full(n, 0.1)) + rng.normal(0, 0.5, n),)


def main(measurements, dt=0.1, noise=0.25):
    F = np.array([[1, dt], [0, 1]])
    H = np.array([1.0, 0.0])
    Q = 0.01 * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
    x, P = np.zeros(2), np.eye(2)
    estimates = []
    log_likelihood = 0.0
    for z in measurements:
        x = F @ x
        P = F @ P @ F.T + Q
        residual = z - H @ x
        S = H @ P @ H + noise
        K = P @ H / S
        x = x + K * residual
        P = (np.eye(2) - np.outer(K, H)) @ P
        log_likelihood -= 0.5 * (np.log(2 * np.pi * S) + residual**2 / S)
        estimates.append(x)
    return np.array(estimates), log_likelihood
