"""One short program for each kind of step. Each runs on the default context.

A program uses few kernels, because most of a first run's time goes on compiling them. Its arrays
are large enough for several blocks, and their sizes are not multiples of a block's.
"""

from collections.abc import Callable
from functools import partial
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


def _with_gradients(layer: Callable[..., Any], *arrays: Any) -> Any:
    for array in arrays:
        array.attach_grad()
    with plait.autograd.record():
        result = layer(*arrays)
    result.backward(values(*result.shape))
    return [result, *(array.grad for array in arrays)]


def _far_from_zero(arrays: list[Any]) -> Any:
    """The tolerance is relative, which a sum that cancels would not meet."""
    return [array + 100 for array in arrays]


def _depthwise() -> Any:
    window = {"kernel": (3, 3), "stride": (2, 1), "pad": (1, 1)}
    layer = partial(nd.Convolution, num_filter=5, num_group=5, no_bias=True, **window)
    return _with_gradients(layer, values(3, 5, 33, 21), values(5, 1, 3, 3))


def _pooling() -> Any:
    layer = partial(nd.Pooling, kernel=(3, 3), stride=(2, 2), pool_type="max")
    return _with_gradients(layer, values(3, 5, 33, 21))


def _normalisation() -> Any:
    return _far_from_zero(_with_gradients(nd.LayerNorm, values(33, 301), values(301), values(301)))


def _recurrence() -> Any:
    layer = partial(nd.RNN, state_size=9, num_layers=1, mode="gru")
    arrays = values(3, 33, 5), values(432) / 8, values(1, 33, 9)
    return _far_from_zero(_with_gradients(layer, *arrays))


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
    "complex": Case(lambda: abs(plait.np.array(values(5003)) * (1 + 2j)), ROUNDING),
    "depthwise": Case(_depthwise),
    "pooling": Case(_pooling),
    "normalisation": Case(_normalisation, ROUNDING),
    "product": Case(lambda: _product("float32"), library=probe.cublas_path),
    "half product": Case(lambda: _product("float16"), library=probe.cublas_path),
    "recurrence": Case(_recurrence, ROUNDING, library=probe.cublas_path),
    "closure": Case(_closure, library=libraries.cupy),
    "factorisation": Case(_cholesky, ROUNDING, library=libraries.cupy),
}
