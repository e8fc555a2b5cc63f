"""Training in hybridized Gluon. Plait and MXNet run the very same code."""

from peers.mxnet_style import autograd, from_numpy, library, nd, to_numpy
from training_cases import (
    CLASSES,
    EMBEDDING,
    HEADS,
    LSTM_LAYERS,
    STEPS,
    VOCABULARY,
    WIDTH,
    initial_values,
    inputs_of,
)

__all__ = ["from_numpy", "to_numpy", "trainer_of"]

gluon, nn = library.gluon, library.gluon.nn


def lenet():
    net = nn.HybridSequential()
    for channels in 20, 50:
        net.add(nn.Conv2D(channels, 5, activation="relu"), nn.MaxPool2D(2, 2))
    net.add(nn.Dense(500, activation="relu"), nn.Dense(CLASSES))
    return net


class LanguageModel(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, EMBEDDING)
        self.lstm = gluon.rnn.LSTM(EMBEDDING, LSTM_LAYERS, input_size=EMBEDDING)
        self.decoder = nn.Dense(VOCABULARY)

    def hybrid_forward(self, F, words):
        return self.decoder(self.lstm(self.embedding(words)).reshape((-1, EMBEDDING)))


class Transformer(gluon.HybridBlock):
    """One encoder block, and a classifier of the mean of its outputs."""

    def __init__(self):
        super().__init__()
        self.projection = nn.Dense(3 * WIDTH, flatten=False)
        self.mix, self.first_norm = nn.Dense(WIDTH, flatten=False), nn.LayerNorm()
        self.expand = nn.Dense(4 * WIDTH, activation="relu", flatten=False)
        self.contract, self.second_norm = nn.Dense(WIDTH, flatten=False), nn.LayerNorm()
        self.classifier = nn.Dense(CLASSES)

    def hybrid_forward(self, F, x):
        query, key, value = (
            part.reshape((0, 0, HEADS, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))
            for part in F.split(self.projection(x), 3, axis=2)
        )
        weights = F.softmax(F.batch_dot(F.contrib.div_sqrt_dim(query), key, transpose_b=True))
        heads = F.batch_dot(weights, value).reshape((-4, -1, HEADS, 0, 0))
        x = self.first_norm(x + self.mix(heads.transpose((0, 2, 1, 3)).reshape((0, 0, -1))))
        x = self.second_norm(x + self.contract(self.expand(x)))
        return self.classifier(x.mean(axis=1))


NETWORKS = {
    "lenet": (lenet, "sgd", {"learning_rate": 0.01, "momentum": 0.9}),
    "language_model": (LanguageModel, "sgd", {"learning_rate": 1.0}),
    "transformer": (Transformer, "adam", {"learning_rate": 1e-4, "epsilon": 1e-12}),
}


def step_of(net, optimizer, settings):
    """A function that takes a training step without waiting for it, and returns the losses."""
    loss_function = gluon.loss.SoftmaxCrossEntropyLoss()
    net.hybridize(static_alloc=True, static_shape=True)
    loss_function.hybridize()
    trainer = gluon.Trainer(net.collect_params(), optimizer, settings)

    def step(data, label):
        with autograd.record():
            loss = loss_function(net(data), label)
        loss.backward()
        trainer.step(len(label))
        return loss

    return step


def trainer_of(name):
    make, optimizer, settings = NETWORKS[name]
    net = make()
    net.initialize("zeros")
    net(from_numpy(inputs_of(name)[0])).wait_to_read()  # which decides the parameters' shapes
    parameters = net.collect_params().values()
    values = initial_values(each.shape for each in parameters)
    for parameter, value in zip(parameters, values, strict=True):
        parameter.set_data(from_numpy(value))
    step = step_of(net, optimizer, settings)

    def train(data, label):
        losses = [step(data, label) for _ in range(STEPS)]
        nd.waitall()
        return losses

    return train
