"""JAX on the CPU, with no `jit` of ours. Its own functions are compiled one by one, as always."""

import jax
import jax.numpy as jnp
import numpy as np
from workloads import ADDS, BEST, HEAT, LINKS, PASSES, PEAKS, RATE, STEPS

from_numpy, to_numpy = jnp.asarray, np.asarray


def finished(*arrays):
    return jax.block_until_ready(arrays)


def adds(a, b):
    for _ in range(ADDS):
        a = a + b
    return finished(a)


def peaks(heat, k):
    batch, classes, _, width = heat.shape
    scores, at = jax.lax.top_k(heat.reshape(batch, classes, -1), k)
    b = jnp.arange(batch).repeat(classes * k)
    c = jnp.tile(jnp.arange(classes).repeat(k), batch)
    index = jnp.concatenate([part.reshape(1, -1) for part in (b, c, at // width, at % width)])
    return scores, heat[tuple(index)].reshape(batch, classes, k)


def pipeline(last):
    for key in jax.random.split(jax.random.key(0), PASSES - 1):
        peaks(jax.random.uniform(key, HEAT, maxval=10), PEAKS)
    return finished(*peaks(last, PEAKS))


def chains(*xs):
    ys = xs
    for _ in range(LINKS):
        ys = [jnp.tanh(y * 0.9 + x) for x, y in zip(xs, ys, strict=True)]
    return finished(*ys)


def sgd(x, target, *weights):
    def loss(weights):
        w1, b1, w2, b2 = weights
        return jnp.square(jnp.tanh(x @ w1 + b1) @ w2 + b2 - target).mean()

    for _ in range(STEPS):
        weights = jax.tree.map(lambda w, g: w - RATE * g, weights, jax.grad(loss)(weights))
    return finished(*weights)


def topk(x):
    return finished(*jax.lax.top_k(x, BEST))[:1]


def gather_nd(x, indices):
    return finished(x[indices[0], indices[1]])


def softmax(x):
    return finished(jax.nn.softmax(x))


def softrelu(x):
    return finished(jax.nn.softplus(x))


def sigmoid(x):
    return finished(jax.nn.sigmoid(x))


def tanh(x):
    return finished(jnp.tanh(x))


def add(a, b):
    return finished(a + b)


def sum_columns(x):
    return finished(x.sum(0))


def sum_rows(x):
    return finished(x.sum(1))


def dot(a, b):
    return finished(a @ b)
