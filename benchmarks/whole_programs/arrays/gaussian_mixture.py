"""Fits a mixture of four normal distributions by expectation and maximisation."""

import numpy as np

SIZE, TEST_SIZE = 30_000, 100


def inputs(rng, n):
    return (rng.normal(3 * rng.integers(4, size=n), 1),)


def main(x, k=4):
    means = np.linspace(x.min(), x.max(), k)
    variances, weights = np.full(k, x.var()), np.ones(k) / k
    for _ in range(15):
        density = np.exp(-((x[:, None] - means) ** 2) / (2 * variances))
        density *= weights / np.sqrt(2 * np.pi * variances)
        total = density.sum(axis=1, keepdims=True)
        responsibility = density / total
        counts = responsibility.sum(axis=0)
        means = responsibility.T @ x / counts
        variances = (responsibility * (x[:, None] - means) ** 2).sum(axis=0) / counts
        weights = counts / len(x)
    return means, variances, weights, np.log(total).sum()
