"""The inputs for linalg_calls.py. Each call is made for one matrix or signal, and for a batch."""

from pathlib import Path

import numpy as np

SOURCE = Path(__file__).with_name("linalg_calls.py")
TOLERANCE = 1e-9


def matrices(rng, batch, side):
    """They are positive definite."""
    a = rng.standard_normal((*batch, side, side))
    return a @ a.mT / side + np.eye(side)


def vectors(rng, batch, side):
    return rng.standard_normal((*batch, side))


# Each call's inputs, the side of its one matrix or signal, and the length and side of its batch.
CALLS = {
    "solve": ([matrices, matrices], 400, 2000, 16),
    "inv": ([matrices], 400, 2000, 16),
    "slogdet": ([matrices], 600, 2000, 16),
    "cholesky": ([matrices], 600, 2000, 16),
    "eigh": ([matrices], 300, 500, 16),
    "svd": ([matrices], 200, 500, 16),
    "qr": ([matrices], 300, 1000, 16),
    "norm": ([matrices], 1000, 4000, 16),
    "einsum_product": ([matrices, matrices], 500, 1000, 32),
    "einsum_form": ([vectors, matrices], 1000, 4000, 16),
    "einsum_rows": ([vectors, vectors], 2**20, 2**14, 64),
    "fft": ([vectors], 2**18, 500, 1024),
    "rfft": ([vectors], 2**18, 500, 1024),
    "fft2": ([matrices], 512, 100, 64),
}
CASES = [f"{call}, {kind}" for kind in ("one", "batch") for call in CALLS]


def size_of(name):
    """The batch axes and the side."""
    call, kind = name.split(", ")
    _, side, count, batch_side = CALLS[call]
    return ((), side) if kind == "one" else ((count,), batch_side)


def inputs_of(name, small=False):
    rng, (batch, side) = np.random.default_rng(0), size_of(name)
    if small:
        batch, side = (3,) * len(batch), 4
    return [make(rng, batch, side) for make in CALLS[name.split(", ")[0]][0]]


def function_of(peer, name):
    return peer.port(SOURCE, name.split(", ")[0])
