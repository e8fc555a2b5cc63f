"""Lloyd's algorithm for eight clusters of points in ten dimensions."""

import numpy as np

SIZE, TEST_SIZE = 10_000, 120


def inputs(rng, n):
    centres = rng.normal(0, 2, (8, 10))
    return (centres[rng.integers(8, size=n)] + rng.standard_normal((n, 10)),)


def main(points, k=8):
    centres = points[:k]
    for _ in range(12):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        centres = np.array([points[labels == j].mean(axis=0) for j in range(k)])
    return centres, labels, distances.min(axis=1).sum()
