"""Principal components of standardised data: whitened scores, and the error of reconstruction."""

import numpy as np

SIZE, TEST_SIZE = 30_000, 200


def inputs(rng, n):
    factors = rng.standard_normal((n, 8)) * np.arange(8, 0, -1)
    return (factors @ rng.standard_normal((8, 100)) + rng.normal(5, 1, (n, 100)),)


def main(data, k=8):
    x = (data - data.mean(axis=0)) / data.std(axis=0)
    variances, axes = np.linalg.eigh(x.T @ x / (len(x) - 1))
    variances, axes = variances[::-1], axes[:, ::-1][:, :k]
    axes = axes * np.sign(axes[0])
    scores = x @ axes
    errors = np.linalg.norm(x - scores @ axes.T, axis=1)
    distances = np.einsum("nk,k,nk->n", scores, 1 / variances[:k], scores)
    return variances / variances.sum(), scores / np.sqrt(variances[:k]), errors, distances
