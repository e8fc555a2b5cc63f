"""Fits a logistic model to standardised features by gradient descent."""

import numpy as np

SIZE, TEST_SIZE = 30_000, 100


def inputs(rng, n):
    X = rng.normal(1, 2, (n, 20))
    return X, (X @ rng.standard_normal(20) + rng.logistic(0, 5, n) > 0).astype(float)


def main(X, y, rate=0.5, penalty=0.001):
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    w, b = np.zeros(X.shape[1]), 0.0
    losses = []
    for _ in range(50):
        p = 1 / (1 + np.exp(-(X @ w + b)))
        losses.append(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
        w -= rate * (X.T @ (p - y) / len(y) + penalty * w)
        b -= rate * np.mean(p - y)
    return w, b, np.array(losses)
