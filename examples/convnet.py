"""Trains a small convolutional network to tell bars apart by their direction. It never waits."""

import hashlib

import numpy as np

import plait as mx
from plait import autograd, nd

SIDE, BATCH, STEPS = 12, 32, 80
DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])


def make_batch(rng, size):
    """Noisy images, each with one bar of five pixels."""
    labels = rng.integers(len(DIRECTIONS), size=size)
    centres = rng.integers(2, SIDE - 2, (size, 2))
    images = rng.normal(0, 0.2, (size, 1, SIDE, SIDE))
    for along in range(-2, 3):
        rows, columns = (centres + along * DIRECTIONS[labels]).T
        images[np.arange(size), 0, rows, columns] += 1
    return nd.array(images), nd.array(labels)


def network(images, k1, b1, k2, b2, w, b):
    x = nd.relu(nd.Convolution(images, k1, b1, kernel=(3, 3), pad=(1, 1), num_filter=8))
    x = nd.Pooling(x, kernel=(2, 2), stride=(2, 2))
    x = nd.relu(nd.Convolution(x, k2, b2, kernel=(3, 3), num_filter=16))
    x = nd.Dropout(nd.Pooling(x, global_pool=True), p=0.1)
    return nd.FullyConnected(x, w, b, num_hidden=len(DIRECTIONS))


mx.random.seed(1)
rng = np.random.default_rng(1)
shapes = [(8, 1, 3, 3), (8,), (16, 8, 3, 3), (16,), (len(DIRECTIONS), 16), (len(DIRECTIONS),)]
parameters = [nd.random.normal(0, 0.2, shape) for shape in shapes]
momenta = [nd.zeros(shape) for shape in shapes]
for parameter in parameters:
    parameter.attach_grad()

losses = []
for _ in range(STEPS):
    images, labels = make_batch(rng, BATCH)
    with autograd.record():
        loss = -nd.pick(nd.log_softmax(network(images, *parameters)), labels).mean()
    loss.backward()
    for parameter, momentum in zip(parameters, momenta, strict=True):
        nd.sgd_mom_update(parameter, parameter.grad, momentum, lr=0.05, momentum=0.9, out=parameter)
    losses.append(loss)

images, labels = make_batch(rng, 500)
accuracy = (network(images, *parameters).argmax(axis=1) == labels).mean()
weights = b"".join(parameter.asnumpy().tobytes() for parameter in parameters)
print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, accuracy on new images {accuracy:.1%}")
print("weights", hashlib.sha256(weights).hexdigest()[:16], "(the same in every engine mode)")
assert accuracy > 0.95
