"""Train a Gluon convnet, save a checkpoint and resume: `plait run gluon_convnet.py`."""

import os
import tempfile

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd

random = np.random.RandomState(0)
labels = random.randint(2, size=64)
stripes = np.tile([[1], [-1]], (4, 8))
images = np.stack([stripes, stripes.T])[labels, None] + random.normal(0, 2, (64, 1, 8, 8))
dataset = gluon.data.ArrayDataset(images.astype("float32"), labels.astype("float32"))
batches = gluon.data.DataLoader(dataset, batch_size=16)
cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()


class SeededNormal(mx.init.Initializer):
    """Draws with NumPy, so that MXNet starts from the same weights."""

    def _init_weight(self, name, array):
        array[:] = nd.array(random.normal(0, 0.1, array.shape))


def build():
    net = gluon.nn.HybridSequential()
    with net.name_scope():
        net.add(
            gluon.nn.Conv2D(4, kernel_size=3, use_bias=False),
            gluon.nn.BatchNorm(),
            gluon.nn.Activation("relu"),
            gluon.nn.MaxPool2D(),
            gluon.nn.Dense(2),
        )
    net.hybridize()
    return net


def trainer_for(net):
    return gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05, "momentum": 0.9})


def train(net, trainer, epochs):
    for epoch in epochs:
        accuracy, total = mx.metric.Accuracy(), 0
        for data, label in batches:
            with autograd.record():
                output = net(data)
                loss = cross_entropy(output, label)
            loss.backward()
            trainer.step(data.shape[0])
            accuracy.update(label, output)
            total += loss.sum().asscalar()
        print(f"epoch {epoch}: loss {total / len(dataset):.4f}, accuracy {accuracy.get()[1]:.4f}")


with tempfile.TemporaryDirectory() as folder:
    checkpoint = os.path.join(folder, "net")

    net = build()
    net.initialize(SeededNormal(), ctx=mx.cpu())
    trainer = trainer_for(net)
    train(net, trainer, range(2))
    net.save_parameters(checkpoint + ".params")
    trainer.save_states(checkpoint + ".states")

    net = build()
    net.load_parameters(checkpoint + ".params", ctx=mx.cpu())
    trainer = trainer_for(net)
    trainer.load_states(checkpoint + ".states")
    train(net, trainer, range(2, 4))

    net.export(checkpoint)
    deployed = gluon.SymbolBlock.imports(
        checkpoint + "-symbol.json", ["data"], checkpoint + "-0000.params"
    )
    loss = cross_entropy(deployed(nd.array(images)), nd.array(labels))
    print(f"exported: loss {loss.mean().asscalar():.4f}")
