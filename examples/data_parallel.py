"""Train a small network on several ranks: `mpiexec -n 2 python examples/data_parallel.py`.

Each rank takes a share of every batch. The result is that of one process, which is what you get
without `mpiexec`.
"""

import numpy as np

from plait import autograd, dist, nd

SAMPLES, FEATURES, HIDDEN = 240, 8, 16

rng = np.random.default_rng(0)
inputs = rng.normal(size=(SAMPLES, FEATURES))
targets = np.tanh(inputs @ rng.normal(size=(FEATURES, 1)))
x, y = (nd.array(data[dist.rank() :: dist.size()], dtype="float64") for data in (inputs, targets))

# Each rank draws its own weights, and then all take those of rank 0.
rng = np.random.default_rng(dist.rank())
shapes = (FEATURES, HIDDEN), (HIDDEN, 1)
weights = [nd.array(rng.normal(0, 0.3, shape), dtype="float64") for shape in shapes]
for weight in weights:
    dist.broadcast(weight)
    weight.attach_grad()

for step in range(61):
    with autograd.record():
        predicted = nd.dot(nd.tanh(nd.dot(x, weights[0])), weights[1])
        loss = ((predicted - y) ** 2).sum() / SAMPLES
    loss.backward()

    # The last layer's gradient is ready first, and travels while the others are computed.
    for weight in reversed(weights):
        dist.allreduce(weight.grad)
        weight -= 0.2 * weight.grad

    if step % 20 == 0:
        dist.allreduce(loss)
        if dist.rank() == 0:
            print(f"step {step:2}: loss {loss:.8f}")
