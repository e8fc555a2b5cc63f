"""Score batches while the next ones load. `plait run --profile t.html` shows the overlap."""

import time

import numpy as np

import plait as mx
from plait import engine, nd

source = np.random.default_rng(0)


def load(batch):
    time.sleep(0.003)  # stands in for a disk
    source.random(out=batch, dtype="float32")


mx.random.seed(0)
weights = nd.random.normal(0, 0.05, (512, 512))
buffers, disk = [nd.empty((256, 512)), nd.empty((256, 512))], engine.Var()
total = nd.zeros(1)

for step in range(8):
    batch = buffers[step % 2]  # a load waits for the step that last read its buffer
    engine.push(load, writes=[batch, disk])
    scores = nd.tanh(nd.dot(batch, weights))
    total += nd.topk(scores, k=32, ret_typ="value").sum()

print(f"The best scores add up to {total.item():.0f}")
