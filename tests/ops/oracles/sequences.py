"""Recurrent layers, one sequence at a time, and CTC by listing every alignment."""

import math
from itertools import groupby, product

import numpy as np
from ops.oracles.layers import dropout
from ops.oracles.registry import oracle, wide


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cell_step(mode, fed, own, h, c, limits):
    if mode == "lstm":
        i, f, g, o = np.split(fed + own, 4)
        c = np.clip(sigmoid(f) * c + sigmoid(i) * np.tanh(g), *limits)
        return sigmoid(o) * np.tanh(c), c
    if mode == "gru":
        (r, z, _), new = np.split(sigmoid(fed + own), 3), slice(-len(h), None)
        return (1 - z) * np.tanh(fed[new] + r * own[new]) + z * h, c
    return np.tanh(fed + own) if mode == "rnn_tanh" else np.maximum(fed + own, 0), c


@oracle("RNN")
def rnn(
    data, parameters, state, state_cell, sequence_length, state_size, num_layers, bidirectional,
    mode, p, state_outputs, projection_size, lstm_state_clip_min, lstm_state_clip_max,
):  # fmt: skip
    rows, width = {"lstm": 4, "gru": 3}.get(mode, 1) * state_size, state.shape[2]
    numbers, limits = (
        iter(wide(parameters)),
        (lstm_state_clip_min or -99, lstm_state_clip_max or 99),
    )
    biases = wide(parameters[-2 * rows * len(state) :]).reshape(-1, 2, rows)
    x, H, C = wide(data), wide(state), wide(state if state_cell is None else state_cell)
    lengths = [len(x)] * x.shape[1] if sequence_length is None else sequence_length

    def matrix(*shape):
        return np.fromiter(numbers, float, math.prod(shape)).reshape(shape)

    for layer in range(num_layers):
        x = wide(dropout(x.astype(data.dtype), p, ())) if layer and p else x
        y = np.zeros((*x.shape[:2], 1 + bidirectional, width))
        for back in range(1 + bidirectional):
            at = layer * (1 + bidirectional) + back
            Wx, Wh = matrix(rows, x.shape[2]), matrix(rows, width)
            Wr = matrix(width, state_size) if projection_size else np.eye(width)
            for n, length in enumerate(lengths):
                for t in sorted(range(min(int(length), len(x))), reverse=back):
                    fed, own = Wx @ x[t, n] + biases[at, 0], Wh @ H[at, n] + biases[at, 1]
                    h, C[at, n] = cell_step(mode, fed, own, H[at, n], C[at, n], limits)
                    y[t, n, back] = H[at, n] = Wr @ h
        x = y.reshape(*x.shape[:2], -1)
    results = [x, H, C][: 1 + state_outputs * (1 + (mode == "lstm"))]
    return [each.astype(data.dtype) for each in results]


@oracle("ctc_checked")
def ctc_checked(data):
    return data.astype(np.int64)


@oracle("CTCLoss")
def ctc_loss(data, label, data_lengths, label_lengths, blank_label):
    odds, classes, losses = np.exp(wide(data)), data.shape[2], []
    blank, padding = (0, 0) if blank_label == "first" else (classes - 1, -1)
    for n, row in enumerate(label.tolist()):
        end = [*row, padding].index(padding) if label_lengths is None else label_lengths[n]
        chances = (odds / odds.sum(2, keepdims=True))[:, n]
        chances = chances if data_lengths is None else chances[: data_lengths[n]]
        total = sum(
            math.prod(chances[t, c] for t, c in enumerate(path))
            for path in product(range(classes), repeat=len(chances))
            if [c for c, _ in groupby(path) if c != blank] == row[:end]
        )
        losses.append(-math.log(total) if total else 0)
    return np.array(losses, data.dtype)
