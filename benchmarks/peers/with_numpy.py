"""NumPy. It has no autograd, and so no SGD step."""

import numpy as np
from porting import ported
from workloads import ADDS, BEST, HEAT, LINKS, PASSES, PEAKS

from_numpy = to_numpy = np.asarray
generator = np.random.default_rng(0)


def port(path, name):
    return ported(path, name, "numpy")


def adds(a, b):
    for _ in range(ADDS):
        a = a + b
    return [a]


def peaks(heat, k):
    """On rows this short, `argsort` is quicker than `argpartition` and a sort."""
    batch, classes, _, width = heat.shape
    rows = heat.reshape(batch, classes, -1)
    at = rows.argsort(axis=-1)[..., : -k - 1 : -1]
    scores = np.take_along_axis(rows, at, axis=-1)
    b = np.arange(batch).repeat(classes * k)
    c = np.tile(np.arange(classes).repeat(k), batch)
    index = np.concatenate([part.reshape(1, -1) for part in (b, c, at // width, at % width)])
    return scores, heat[tuple(index)].reshape(batch, classes, k)


def pipeline(last):
    for _ in range(PASSES - 1):
        peaks(generator.random(HEAT, np.float32) * 10, PEAKS)
    return peaks(last, PEAKS)


def chains(*xs):
    results = []
    for x in xs:
        y = x
        for _ in range(LINKS):
            y = np.tanh(y * 0.9 + x)
        results.append(y)
    return results


def topk(x):
    values = np.take_along_axis(x, np.argpartition(x, -BEST)[:, -BEST:], 1)
    return [np.take_along_axis(values, np.argsort(-values), 1)]


def gather_nd(x, indices):
    return [x[indices[0], indices[1]]]


def softmax(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return [powers]


def softrelu(x):
    return [np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))]


def sigmoid(x):
    return [1 / (1 + np.exp(-x))]


def tanh(x):
    return [np.tanh(x)]


def add(a, b):
    return [a + b]


def sum_columns(x):
    return [x.sum(axis=0)]


def sum_rows(x):
    return [x.sum(axis=1)]


def dot(a, b):
    return [a @ b]
