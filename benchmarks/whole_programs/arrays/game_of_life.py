"""Conway's cellular automaton on a grid of bytes with a dead border."""

import numpy as np

SIZE, TEST_SIZE = 1000, 16


def inputs(rng, n):
    return ((rng.random((n, n)) < 0.3).astype(np.uint8),)


def main(cells):
    grid = np.zeros((cells.shape[0] + 2, cells.shape[1] + 2), dtype=np.uint8)
    grid[1:-1, 1:-1] = cells
    population = []
    for _ in range(50):
        count = (
            grid[:-2, :-2]
            + grid[:-2, 1:-1]
            + grid[:-2, 2:]
            + grid[1:-1, :-2]
            + grid[1:-1, 2:]
            + grid[2:, :-2]
            + grid[2:, 1:-1]
            + grid[2:, 2:]
        )
        grid[1:-1, 1:-1] = (count == 3) | ((grid[1:-1, 1:-1] == 1) & (count == 2))
        population.append(grid.sum())
    return grid, np.array(population)
