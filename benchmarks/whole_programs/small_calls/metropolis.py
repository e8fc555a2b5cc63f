"""The posterior mean and spread of normal data, by random-walk Metropolis sampling."""

import numpy as np

SIZE, TEST_SIZE = 4000, 500
TOLERANCE = 0.05  # The libraries draw different random numbers.


def inputs(rng, steps):
    return rng.normal(5, 1, size=100), steps


def log_posterior(theta, data):
    mu, sigma = theta
    if sigma <= 0:
        return -np.inf
    return -(len(data) + 1) * np.log(sigma) - np.sum((data - mu) ** 2) / (2 * sigma**2)


def main(data, steps):
    rng = np.random.default_rng(1)
    theta = np.array([4.5, 1.5])
    current = log_posterior(theta, data)
    samples = []
    for _ in range(steps):
        proposal = theta + rng.normal(0, 0.15, size=2)
        proposed = log_posterior(proposal, data)
        if np.log(rng.random()) < proposed - current:
            theta, current = proposal, proposed
        samples.append(theta)
    return np.array(samples)[steps // 5 :].mean(axis=0)
