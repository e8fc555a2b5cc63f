"""The networks of training.py: their sizes and batches, and the weights that they start from."""

from typing import NamedTuple

import numpy as np

STEPS = 3  # in each timed call, so that the losses that are compared depend on the updates

VOCABULARY, EMBEDDING, LSTM_LAYERS = 2000, 200, 2
WIDTH, HEADS, CLASSES = 256, 4, 10


class Case(NamedTuple):
    title: str
    data: tuple
    label: tuple


CASES = {
    "lenet": Case("LeNet, 64 images", (64, 1, 28, 28), (64,)),
    "language_model": Case("LSTM language model, 32 sequences of 35", (35, 32), (35 * 32,)),
    "transformer": Case("Transformer block, 16 sequences of 64", (16, 64, WIDTH), (16,)),
}


def inputs_of(name):
    random, case = np.random.RandomState(0), CASES[name]
    has_words = name == "language_model"
    data = random.randint(0, VOCABULARY, case.data) if has_words else random.randn(*case.data)
    label = random.randint(0, VOCABULARY if has_words else CLASSES, case.label)
    return [data.astype("float32"), label.astype("float32")]


def function_of(peer, name):
    return peer.trainer_of(name)


def initial_values(shapes):
    """The weights, for the parameters in the layers' order."""
    random = np.random.RandomState(1)
    for shape in shapes:
        bound = np.sqrt(3 / np.prod(shape[1:])) if len(shape) > 1 else 0.5
        yield random.uniform(-bound, bound, shape).astype("float32")
