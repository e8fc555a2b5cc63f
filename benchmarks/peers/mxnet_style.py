"""Plait and MXNet, which run the very same code."""

import importlib
import os

from workloads import ADDS, BEST, CLOSURES, HEAT, LINKS, PASSES, PEAKS, RATE, STEPS, nothing

library = importlib.import_module(os.environ["LIBRARY"])
nd, autograd = library.nd, library.autograd


def from_numpy(values):
    return nd.array(values, dtype=values.dtype)


def to_numpy(array):
    return array.asnumpy()


def finished(*arrays):
    for array in arrays:
        array.wait_to_read()
    return arrays


def adds(a, b):
    for _ in range(ADDS):
        a = a + b
    return finished(a)


def peaks(heat, k):
    batch, classes, _, width = heat.shape
    scores, at = nd.topk(nd.reshape(heat, (0, 0, -1)), k=k, ret_typ="both")
    b = nd.repeat(nd.arange(batch), repeats=classes * k)
    c = nd.tile(nd.repeat(nd.arange(classes), repeats=k), reps=batch)
    parts = [part.reshape((1, -1)) for part in (b, c, nd.floor(at / width), at % width)]
    return scores, nd.gather_nd(heat, nd.concat(*parts, dim=0)).reshape((batch, classes, k))


def pipeline(last):
    for _ in range(PASSES - 1):
        peaks(nd.random.uniform(0, 10, HEAT), PEAKS)
    results = peaks(last, PEAKS)
    nd.waitall()
    return results


def chains(*xs):
    ys = xs
    for _ in range(LINKS):
        ys = [nd.tanh(y * 0.9 + x) for x, y in zip(xs, ys, strict=True)]
    return finished(*ys)


def sgd(x, target, *initial):
    w1, b1, w2, b2 = weights = [each.copy() for each in initial]
    for weight in weights:
        weight.attach_grad()
    for _ in range(STEPS):
        with autograd.record():
            error = nd.dot(nd.tanh(nd.dot(x, w1) + b1), w2) + b2 - target
            loss = nd.square(error).mean()
        loss.backward()
        for weight in weights:
            nd.sgd_update(weight, weight.grad, lr=RATE, out=weight)
    return finished(*weights)


def topk(x):
    return finished(*nd.topk(x, k=BEST, ret_typ="both"))[:1]


def gather_nd(x, indices):
    return finished(nd.gather_nd(x, indices))


def softmax(x):
    return finished(nd.softmax(x))


def softrelu(x):
    return finished(nd.Activation(x, "softrelu"))


def sigmoid(x):
    return finished(nd.sigmoid(x))


def tanh(x):
    return finished(nd.tanh(x))


def add(a, b):
    return finished(a + b)


def sum_columns(x):
    return finished(x.sum(axis=0))


def sum_rows(x):
    return finished(x.sum(axis=1))


def dot(a, b):
    return finished(nd.dot(a, b))


if library.__name__ == "plait":

    def closures():
        engine = library.engine
        order = [engine.Var()]
        for _ in range(CLOSURES):
            last = engine.push(nothing, writes=order)
        last.result()
        return ()
