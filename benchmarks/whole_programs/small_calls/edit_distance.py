"""The Levenshtein distance of two sequences, by filling a table one element at a time."""

import numpy as np

SIZE, TEST_SIZE = 190, 12


def inputs(rng, n):
    return rng.integers(4, size=n), rng.integers(4, size=n + 5)


def main(a, b):
    m, n = len(a), len(b)
    table = np.zeros((m + 1, n + 1), dtype=int)
    table[:, 0] = np.arange(m + 1)
    table[0, :] = np.arange(n + 1)
    for i in range(1, m + 1):
        for j in range(1, n + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[m, n], table
