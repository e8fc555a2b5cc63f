"""What is compared: each workload's inputs, and the speed-up over the fastest peer that we aim for.

A peer is a module in peers/ with a function for each workload that it has. That is given the inputs
as the peer's own arrays, and returns the results once they exist.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

ADDS = 20_000
PASSES, HEAT, PEAKS = 500, (2, 2, 5, 5), 3
CHAINS, LINKS = 8, 25
STEPS, RATE = 100, 0.05
BEST = 100
CLOSURES = 2_000
LARGE = (4096, 1024)


class Workload(NamedTuple):
    title: str
    target: float
    make_inputs: Callable
    units: int = 1
    """How many operators, passes, steps or tasks one call has."""


def uniform(*shapes, low=-3, high=3):
    return lambda random: [random.uniform(low, high, shape).astype("f4") for shape in shapes]


def network(random):
    batch, *weights = uniform((32, 64), (64, 128), (128,), (128, 10), (10,), low=-0.1, high=0.1)(
        random
    )
    return [10 * batch, np.eye(10, dtype="f4")[random.randint(10, size=32)], *weights]


def points(random):
    indices = np.stack([random.randint(size, size=2**20) for size in LARGE]).astype("i8")
    return [*uniform(LARGE)(random), indices]


WORKLOADS = {
    "adds": Workload("Chain of 16-element adds, per operator", 1.2, uniform(16, 16), ADDS),
    "pipeline": Workload("Small topk and gather_nd pipeline, per pass", 4, uniform(HEAT), PASSES),
    "chains": Workload(
        "8 chains of 25 tanh steps, 16,384 elements", 3, uniform(*[16_384] * CHAINS)
    ),
    "sgd": Workload("SGD step, 64-128-10 network, batch 32", 2, network, STEPS),
    "topk": Workload("Top 100 of 8 x 327,680", 3, uniform((8, 327_680))),
    "gather_nd": Workload("gather_nd, 2^20 points of 4096 x 1024", 1.5, points),
    "softmax": Workload("softmax, 4096 x 1024", 1.2, uniform(LARGE)),
    "softrelu": Workload("softrelu, 4096 x 1024", 1.5, uniform(LARGE)),
    "sigmoid": Workload("sigmoid, 4096 x 1024", 1, uniform(LARGE)),
    "tanh": Workload("tanh, 4096 x 1024", 1, uniform(LARGE)),
    "add": Workload("add, 4096 x 1024", 0.9, uniform(LARGE, LARGE)),
    "sum_columns": Workload("sum over axis 0, 4096 x 1024", 0.9, uniform(LARGE)),
    "sum_rows": Workload("sum over axis 1, 4096 x 1024", 0.9, uniform(LARGE)),
    "dot": Workload("dot, 1024 x 1024 x 1024", 0.85, uniform((1024, 1024), (1024, 1024))),
    "closures": Workload("Chain of empty closures, per task", 3, uniform(), CLOSURES),
}

OVER_SYNC_MODE = {"chains": 1.6}
"""The speed-up that we aim for over our own sync mode on one thread."""


def inputs_of(name):
    """From the generator whose numbers are the same in every NumPy."""
    return WORKLOADS[name].make_inputs(np.random.RandomState(0))


def function_of(peer, name):
    return getattr(peer, name, None)


def nothing(*_):
    pass
