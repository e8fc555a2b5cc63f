"""Training steps with no waits: activations, softmax and reductions, and their gradients."""

from collections.abc import Callable
from functools import partial

import numpy as np

from plait import autograd
from plait.stress.checks import HostArray
from plait.stress.pipeline import checking
from plait.stress.rounds import Round, nd

RATE = 0.125
TOLERANCE = 1e-4
"""For float32 against float64, at values near 1. Using stale weights gives a far larger error."""

Function = Callable[[HostArray], HostArray]

# Each with its derivative. They are smooth, so rounding cannot put the two sides on other branches.
ACTIVATIONS: dict[str, tuple[Function, Function]] = {
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 0.25 / np.cosh(x / 2) ** 2),
    "softrelu": (lambda x: np.logaddexp(0, x), lambda x: 1 / (1 + np.exp(-x))),
}


def training(round_: Round) -> None:
    """A network of one hidden layer. Its batch is refilled while the last step may still run."""
    rng = round_.rng
    batch, features, hidden, classes = rng.integers(2, (96, 64, 160, 12)).tolist()
    activation = rng.choice(list(ACTIVATIONS)).item()
    context = round_.context(rng.integers(len(round_.contexts)).item())
    shapes = (features, hidden), (hidden, classes)
    start = [rng.normal(0, rows**-0.5, (rows, n)).astype(np.float32) for rows, n in shapes]
    weights = [nd.array(values, context) for values in start]
    for weight in weights:
        weight.attach_grad()
    inputs, labels = nd.empty((batch, features), context), nd.empty((batch, classes), context)
    oracle = _NumpyNetwork(activation, start)

    with round_.noisy(), checking() as check:
        for _ in round_.passes(30):
            x = rng.uniform(-1, 1, inputs.shape).astype(np.float32)
            y = np.eye(classes, dtype=np.float32)[rng.integers(classes, size=batch)]
            inputs[:], labels[:] = x, y
            with autograd.record():
                layer = nd.Activation(nd.dot(inputs, weights[0]), act_type=activation)
                logits = nd.dot(layer, weights[1])
                loss = -(nd.log_softmax(logits) * labels).sum(axis=1).mean()
            loss.backward()
            for weight in weights:
                weight -= RATE * weight.grad
            results = [nd.softmax(logits), loss, *(weight.grad for weight in weights), *weights]
            check(partial(oracle.step, x, y), results)


class _NumpyNetwork:
    """The network in NumPy. Each step starts from Plait's weights, so rounding never adds up."""

    def __init__(self, activation: str, weights: list[HostArray]) -> None:
        self.function, self.derivative = ACTIVATIONS[activation]
        self.weights = weights

    def step(self, x: HostArray, y: HostArray, *found: HostArray) -> str | None:
        first, second = (weight.astype(np.float64) for weight in self.weights)
        self.weights = [weight.copy() for weight in found[-2:]]
        # Not `@`: a threaded BLAS would spin on the cores that the workers need.
        product = partial(np.einsum, "ij,jk")
        before = product(x, first)
        features = self.function(before)
        logits = product(features, second)
        logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        head = (np.exp(logs) - y) / len(x)
        first_gradient = product(x.T, product(head, second.T) * self.derivative(before))
        second_gradient = product(features.T, head)
        expected = {
            "the softmax": np.exp(logs),
            "the loss": -(logs * y).sum(axis=1).mean(),
            "the first gradient": first_gradient,
            "the second gradient": second_gradient,
            "the first weight": first - RATE * first_gradient,
            "the second weight": second - RATE * second_gradient,
        }
        for (name, theirs), ours in zip(expected.items(), found, strict=True):
            if not np.allclose(ours, theirs, TOLERANCE, TOLERANCE):
                return f"{name} differs from NumPy by {np.abs(ours - theirs).max():.2g}"
        return None
