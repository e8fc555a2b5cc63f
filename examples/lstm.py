"""Trains a character LSTM on sums such as "3+4=7 ", and has it finish some. It never waits."""

import hashlib

import numpy as np

import plait as mx
from plait import autograd, nd

ALPHABET = "0123456789+= "
SUMS = [f"{a}+{b}={a + b} " for a in range(5) for b in range(5)]
WIDTH, STEPS = 48, 200


def encode(lines):
    """One row for each position in the lines."""
    return nd.array([[ALPHABET.index(letter) for letter in line] for line in lines]).T


def predict(letters, table, w_in, w_back, bias, w_out, b_out):
    """Scores for the letter after each one."""
    hidden = cell = nd.zeros((letters.shape[1], WIDTH))
    states = []
    for x in nd.Embedding(letters, table, input_dim=len(ALPHABET), output_dim=WIDTH):
        gates = nd.dot(x, w_in) + nd.dot(hidden, w_back) + bias
        write, keep, show, new = nd.split(gates, num_outputs=4)
        cell = nd.sigmoid(keep + 1) * cell + nd.sigmoid(write) * nd.tanh(new)
        hidden = nd.sigmoid(show) * nd.tanh(cell)
        states.append(hidden)
    return nd.dot(nd.stack(*states), w_out) + b_out


mx.random.seed(1)
rng = np.random.default_rng(1)
gates, letters = 4 * WIDTH, len(ALPHABET)
shapes = [(letters, WIDTH), (WIDTH, gates), (WIDTH, gates), (gates,), (WIDTH, letters), (letters,)]
parameters = [nd.random.normal(0, 0.2, shape) for shape in shapes]
moments = [(nd.zeros(shape), nd.zeros(shape)) for shape in shapes]
for parameter in parameters:
    parameter.attach_grad()

losses = []
for _ in range(STEPS):
    text = encode(rng.choice(SUMS, 32))
    with autograd.record():
        loss = -nd.pick(nd.log_softmax(predict(text[:-1], *parameters)), text[1:]).mean()
    loss.backward()
    for parameter, (mean, variance) in zip(parameters, moments, strict=True):
        nd.adam_update(parameter, parameter.grad, mean, variance, lr=0.005, out=parameter)
    losses.append(loss)

questions = [line[:4] for line in SUMS]
answers = predict(encode(questions), *parameters)[-1].argmax(axis=1).tolist()
written = [f"{asked}{ALPHABET[int(at)]} " for asked, at in zip(questions, answers, strict=True)]
weights = b"".join(parameter.asnumpy().tobytes() for parameter in parameters)
print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, and it writes:", *written[::6])
print("weights", hashlib.sha256(weights).hexdigest()[:16], "(the same in every engine mode)")
assert written == SUMS
