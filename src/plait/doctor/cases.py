"""One short program for each kind of step. Each runs on the default context.

A program uses few kernels, because most of a first run's time goes on compiling them. Its arrays
are large enough for several blocks, and their sizes are not multiples of a block's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import plait
from plait.engine.gpu import libraries, probe

nd: Any = plait.nd

ROUNDING = 1e-5


class Case(NamedTuple):
    program: Callable[[], Any]
    """Returns an array, or a list of them."""
    tolerance: float = 0
    library: Callable[[], object] | None = None
    """Loads what the program needs besides the driver and NVRTC."""


def values(*shape: int, dtype: str = "float32") -> Any:
    """Multiples of 1/4 from -2 to 2, whose sums are exact in every order."""
    return nd.array(np.random.default_rng(shape).integers(-8, 9, shape) / 4, dtype=dtype)


def indices(size: int, *shape: int) -> Any:
    return nd.array(np.random.default_rng(shape).integers(0, size, shape), dtype="int64")


def _bad_index() -> Any:
    try:
        return nd.gather_nd(values(300), indices(301, 1, 5000)).asnumpy()
    except IndexError as error:
        return np.array(str(error))


def _scatter_add() -> Any:
    table = values(300, 7)
    table.attach_grad()
    with plait.autograd.record():
        rows = nd.take(table, indices(300, 1001))
    rows.backward(values(1001, 7))
    return table.grad


def _update() -> Any:
    weight, momentum = values(5003), values(5004)[1:]
    nd.sgd_mom_update(weight, values(5005)[2:], momentum, lr=0.5, momentum=0.5, out=weight)
    return [weight, momentum]


def _random() -> Any:
    plait.random.seed(1)
    return nd.random.uniform(0, 10, 5003)


def _streams() -> Any:
    """Eight readers of one array go to several streams, and a later write must wait for all."""
    shared = values(200_003) + values(200_003)
    forks = [shared + shared for _ in range(8)]
    for fork in forks:
        shared += fork
    return shared


def _closure() -> Any:
    data = values(5003)
    plait.engine.push(lambda view: view.fill(3), writes=[data[:1000]])
    return data + data


def _product(dtype: str) -> Any:
    return nd.dot(values(72, 40, dtype=dtype), values(56, 40, dtype=dtype), transpose_b=True)


def _cholesky() -> Any:
    root = np.tril(np.ones((9, 9))) + 3 * np.eye(9)
    return nd.linalg.potrf(nd.array(root @ root.T, dtype="float64"))


CASES = {
    "copies": Case(lambda: values(3_000_001).copy()),
    "arithmetic": Case(lambda: values(301, 67) * values(67) + 0.1),
    "streams": Case(_streams),
    "functions": Case(lambda: nd.exp(values(5003)), ROUNDING),
    "cast": Case(lambda: values(5003).astype("float16")),
    "transpose": Case(lambda: nd.transpose(values(301, 67))),
    "arange": Case(lambda: nd.arange(5003)),
    "random": Case(_random),
    "activation": Case(lambda: nd.sigmoid(values(5003)), ROUNDING),
    "update": Case(_update, ROUNDING),
    "sum": Case(lambda: [nd.sum(values(300_007)), nd.sum(values(4001, 33), axis=0)]),
    "argmax": Case(lambda: nd.argmax(values(33, 1001), axis=1)),
    "cumsum": Case(lambda: nd.cumsum(values(50_021), axis=0)),
    "softmax": Case(lambda: nd.softmax(values(33, 1001)), ROUNDING),
    "topk": Case(lambda: nd.topk(values(5, 16_001), k=100, ret_typ="both")),
    "gather": Case(lambda: nd.gather_nd(values(300), indices(300, 1, 5000))),
    "bad index": Case(_bad_index),
    "scatter": Case(lambda: nd.scatter_nd(values(5000), indices(300, 1, 5000), shape=(300,))),
    "scatter-add": Case(_scatter_add),
    "product": Case(lambda: _product("float32"), library=probe.cublas_path),
    "half product": Case(lambda: _product("float16"), library=probe.cublas_path),
    "closure": Case(_closure, library=libraries.cupy),
    "factorisation": Case(_cholesky, ROUNDING, library=libraries.cupy),
}
