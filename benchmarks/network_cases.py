"""The networks and batch sizes of networks.py, and the values that every library gives them."""

from typing import NamedTuple

import numpy as np

NETWORKS = {
    "resnet18_v1": "ResNet-18",
    "mobilenetv2_1.0": "MobileNetV2",
    "squeezenet1.1": "SqueezeNet 1.1",
}
IMAGE = (3, 224, 224)


class Case(NamedTuple):
    title: str
    network: str
    batch: int


CASES = {
    f"{network}:{batch}": Case(f"{title}, batch {batch}", network, batch)
    for network, title in NETWORKS.items()
    for batch in (1, 16)
}


def inputs_of(name):
    return [np.random.RandomState(0).randn(CASES[name].batch, *IMAGE).astype("float32")]


def function_of(peer, name):
    return peer.network(CASES[name].network, (CASES[name].batch, *IMAGE))


def parameter_values(parameters):
    """Values for (name, shape) pairs in the layers' order, which keep the activations near 1."""
    random = np.random.RandomState(1)
    for name, shape in parameters:
        if len(shape) > 1:
            values = random.uniform(-1, 1, shape) * np.sqrt(4 / np.prod(shape[1:]))
        elif name.endswith(("gamma", "weight", "var")):
            values = random.uniform(0.8, 1.2, shape)
        else:
            values = random.uniform(-0.1, 0.1, shape)
        yield values.astype("float32")
