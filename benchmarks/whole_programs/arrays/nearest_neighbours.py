"""Classifies points by a vote of their five nearest neighbours."""

import numpy as np

SIZE, TEST_SIZE = 4000, 60


def inputs(rng, n):
    return rng.standard_normal((n, 32)), rng.integers(3, size=n), rng.standard_normal((n // 8, 32))


def main(train, labels, test, k=5):
    distances = (test**2).sum(axis=1)[:, None] - 2 * test @ train.T + (train**2).sum(axis=1)
    nearest = labels[np.argsort(distances, axis=1)[:, :k]]
    votes = (nearest[:, :, None] == np.unique(labels)).sum(axis=1)
    return votes.argmax(axis=1)
