"""The most likely states of a hidden Markov model with eight states."""

import numpy as np

SIZE, TEST_SIZE = 4000, 20


def inputs(rng, n):
    return rng.dirichlet(np.ones(8), 8), rng.dirichlet(np.ones(20), 8), rng.integers(20, size=n)


def main(transition, emission, observations):
    log_a, log_b = np.log(transition), np.log(emission)
    steps, states = len(observations), len(transition)
    back = np.zeros((steps, states), dtype=int)
    score = log_b[:, observations[0]] - np.log(states)
    for t in range(1, steps):
        candidates = score[:, None] + log_a
        back[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + log_b[:, observations[t]]
    path = np.zeros(steps, dtype=int)
    path[-1] = score.argmax()
    for t in range(steps - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path, score.max()
