"""Run by `test_ranks_train_as_one_process_does`, under mpiexec."""

import os
import threading

import numpy as np
from cases import adam, network, train, values

import plait as mx
from plait import autograd, engine, nd

store = mx.kv.create("dist_sync")
assert store.num_workers == 2

value = nd.empty(1)
store.broadcast("key", nd.full(1, 5 + store.rank), out=value)
assert value.item() == 5
store.pushpull("key", nd.full(1, 1 + store.rank), out=value)
assert value.item() == 3

alone, net = network(mx, mx.cpu()), network(mx, [mx.cpu(0), mx.cpu(1)])
if store.rank:  # rank 0's weights replace these
    net[1].bias.set_data(net[1].bias.data(mx.cpu()) + 1)
trainer = adam(mx, net, kvstore=store)
trainer.allreduce_grads()
trainer = adam(mx, net, kvstore="dist_device_sync")
found = train(mx, net, trainer, range(4), rows=slice(store.rank, None, 2))
for copies, [wanted] in zip(found, train(mx, alone, adam(mx, alone), range(4)), strict=True):
    for each in copies:
        np.testing.assert_allclose(each.asnumpy(), wanted.asnumpy(), rtol=0, atol=1e-5)


def fit(rows, kvstore, start):
    graph = mx.sym.LinearRegressionOutput(mx.sym.FullyConnected(num_hidden=1, name="a"), name="b")
    data, labels = values(0, 4, 3)[rows], values(1, 4)[rows]
    batches = mx.io.NDArrayIter({"a_data": data}, {"b_label": labels}, len(data))
    module = mx.mod.Module(graph, ["a_data"], ["b_label"])
    module.fit(
        batches, None, "mse", kvstore=kvstore, initializer=mx.init.Constant(start), num_epoch=3
    )
    return module.get_params()[0]["a_weight"].asnumpy()


shared = fit(slice(store.rank, None, 2), "dist_sync", start=1 + store.rank)
np.testing.assert_allclose(shared, fit(slice(None), "local", start=1), rtol=1e-6)


class Held(autograd.Function):
    """Its gradient is not ready until the gate opens."""

    def forward(self, x):
        return x.copy()

    def backward(self, head):
        late = head.copy()
        engine.push(lambda _: gate.wait(60), writes=[late])
        return late


# The last layer is summed and updated while the backward pass has yet to reach the first.
gate = threading.Event()
with autograd.record():
    losses = [net[1](Held()(net[0](nd.ones((1, 2), ctx)))) for ctx in net[0].weight.list_ctx()]
autograd.backward(losses)
trainer.step(4)
engine.wait(*net[1].bias.list_data(), timeout=30)
assert [grad.item() for grad in net[1].bias.list_grad()] == [1, 1]
gate.set()
nd.waitall()
os.write(1, b"done ")
