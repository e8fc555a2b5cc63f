"""The title and the inputs of each function in large_expressions.py."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

SOURCE = Path(__file__).with_name("large_expressions.py")
SIDE, TEST_SIDE = 2048, 48


class Expression(NamedTuple):
    title: str
    dtype: str
    inputs: list[tuple[Callable, float, float]]
    """For each input, its shape as a function of the side, and the bounds of its values."""


def flat(side):
    return side * side


def square(side):
    return side, side


def bordered(side):
    return side + 2, side + 2


def row(side):
    return side


EXPRESSIONS = {
    "option_pricing": Expression(
        "Black-Scholes calls and puts",
        "float64",
        [(flat, 50, 150), (flat, 50, 150), (flat, 0.1, 3)],
    ),
    "stencil": Expression("Five-point stencil", "float64", [(bordered, 0, 1)]),
    "layer_norm": Expression(
        "Layer normalisation", "float32", [(square, -3, 3), (row, 0.5, 2), (row, -1, 1)]
    ),
    "softmax": Expression("Softmax of rows", "float32", [(square, -3, 3)]),
    "gelu": Expression("GELU by tanh", "float32", [(square, -3, 3)]),
    "adam": Expression(
        "Adam update", "float32", [(flat, -0.1, 0.1), (flat, -1, 1), (flat, -1, 1), (flat, 0, 1)]
    ),
    "haversine": Expression(
        "Great-circle distances", "float64", [(flat, -0.5, 1.5), (flat, -3, 3)]
    ),
    "huber_loss": Expression("Mean Huber loss", "float64", [(flat, -2, 2), (flat, -2, 2)]),
}


def inputs_of(name, small=False):
    rng, side = np.random.default_rng(0), TEST_SIDE if small else SIDE
    _, dtype, inputs = EXPRESSIONS[name]
    return [rng.uniform(low, high, shape(side)).astype(dtype) for shape, low, high in inputs]


def function_of(peer, name):
    return peer.port(SOURCE, name)
