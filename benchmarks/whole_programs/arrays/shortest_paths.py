"""Distances between all pairs of a graph's nodes, by the Floyd-Warshall algorithm."""

import numpy as np

SIZE, TEST_SIZE = 350, 12


def inputs(rng, n):
    return (rng.uniform(1, 10, (n, n)) * (rng.random((n, n)) < 0.4),)


def main(weights):
    n = len(weights)
    distance = np.where(weights > 0, weights, np.inf)
    distance[np.arange(n), np.arange(n)] = 0
    for k in range(n):
        distance = np.minimum(distance, distance[:, k, None] + distance[k, :])
    return distance
