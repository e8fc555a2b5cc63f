"""The networks of gluon_training.py in PyTorch, with their parameters in the same order."""

import torch
from peers.with_torch import from_numpy, to_numpy
from torch import nn, optim
from torch.nn import functional
from training_cases import (
    CLASSES,
    EMBEDDING,
    HEADS,
    LSTM_LAYERS,
    STEPS,
    VOCABULARY,
    WIDTH,
    initial_values,
)

__all__ = ["from_numpy", "to_numpy", "trainer_of"]


def lenet():
    return nn.Sequential(
        *[nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)],
        *[nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)],
        *[nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, CLASSES)],
    )


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, EMBEDDING)
        self.lstm = nn.LSTM(EMBEDDING, EMBEDDING, LSTM_LAYERS)
        self.decoder = nn.Linear(EMBEDDING, VOCABULARY)

    def forward(self, words):
        return self.decoder(self.lstm(self.embedding(words.long()))[0].reshape(-1, EMBEDDING))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.projection = nn.Linear(WIDTH, 3 * WIDTH)
        self.mix, self.first_norm = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)
        self.expand = nn.Linear(WIDTH, 4 * WIDTH)
        self.contract, self.second_norm = nn.Linear(4 * WIDTH, WIDTH), nn.LayerNorm(WIDTH)
        self.classifier = nn.Linear(WIDTH, CLASSES)

    def forward(self, x):
        parts = self.projection(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(*parts)
        x = self.first_norm(x + self.mix(heads.transpose(1, 2).flatten(2)))
        x = self.second_norm(x + self.contract(self.expand(x).relu()))
        return self.classifier(x.mean(1))


NETWORKS = {
    "lenet": (lenet, optim.SGD, {"lr": 0.01, "momentum": 0.9}),
    "language_model": (LanguageModel, optim.SGD, {"lr": 1.0}),
    "transformer": (Transformer, optim.Adam, {"lr": 1e-4, "eps": 1e-12}),
}


def trainer_of(name):
    make, make_optimizer, settings = NETWORKS[name]
    net = make()
    values = initial_values(each.shape for each in net.parameters())
    for parameter, value in zip(net.parameters(), values, strict=True):
        parameter.data = torch.tensor(value)
    optimizer = make_optimizer(net.parameters(), **settings, fused=True)

    def step(data, label):
        optimizer.zero_grad()
        losses = functional.cross_entropy(net(data), label.long(), reduction="none")
        losses.mean().backward()
        optimizer.step()
        return losses

    return lambda data, label: [step(data, label) for _ in range(STEPS)]
