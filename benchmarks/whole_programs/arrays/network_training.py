"""Trains a classifier with one hidden layer on mini-batches, with gradients written out."""

import numpy as np

SIZE, TEST_SIZE = 8192, 256


def inputs(rng, n):
    X = rng.standard_normal((n, 100))
    y = (X @ rng.standard_normal((100, 10))).argmax(axis=1)
    return X, y, rng.normal(0, 0.1, (100, 128)), rng.normal(0, 0.1, (128, 10))


def main(X, y, W1, W2, batch=128, rate=0.1):
    W1, W2 = W1.copy(), W2.copy()
    b1, b2 = np.zeros(W1.shape[1]), np.zeros(W2.shape[1])
    losses = []
    for _ in range(2):
        for start in range(0, len(X), batch):
            x, labels = X[start : start + batch], y[start : start + batch]
            hidden = np.maximum(0, x @ W1 + b1)
            logits = hidden @ W2 + b2
            p = np.exp(logits - logits.max(axis=1, keepdims=True))
            p /= p.sum(axis=1, keepdims=True)
            losses.append(-np.log(p[np.arange(batch), labels]).mean())
            p[np.arange(batch), labels] -= 1
            p /= batch
            d_hidden = p @ W2.T
            d_hidden[hidden <= 0] = 0
            W2 -= rate * hidden.T @ p
            b2 -= rate * p.sum(axis=0)
            W1 -= rate * x.T @ d_hidden
            b1 -= rate * d_hidden.sum(axis=0)
    return W1, W2, np.array(losses)
