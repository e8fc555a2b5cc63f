"""The forward pass of a decoder with four layers, in float32."""

import numpy as np

SIZE, TEST_SIZE = 256, 8
LAYERS, WIDTH, HEADS, VOCABULARY = 4, 128, 4, 1000


def inputs(rng, length):
    shapes = [
        (VOCABULARY, WIDTH),
        (length, WIDTH),
        (LAYERS, WIDTH, 3 * WIDTH),
        (LAYERS, WIDTH, WIDTH),
        (LAYERS, WIDTH, 4 * WIDTH),
        (LAYERS, 4 * WIDTH, WIDTH),
    ]
    weights = [rng.normal(0, 0.05, shape).astype(np.float32) for shape in shapes]
    return rng.integers(VOCABULARY, size=(4, length)), *weights


def layer_norm(x):
    return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(x, w_qkv, w_out):
    batch, length, _ = x.shape
    q, k, v = (
        part.reshape(batch, length, HEADS, -1).transpose(0, 2, 1, 3)
        for part in np.split(x @ w_qkv, 3, axis=-1)
    )
    scores = q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5
    scores = np.where(np.tri(length, dtype=bool), scores, -1e9)
    return (softmax(scores) @ v).transpose(0, 2, 1, 3).reshape(x.shape) @ w_out


def main(tokens, embedding, positions, w_qkv, w_out, w_up, w_down):
    x = embedding[tokens] + positions
    for layer in range(LAYERS):
        x = x + attention(layer_norm(x), w_qkv[layer], w_out[layer])
        x = x + np.maximum(layer_norm(x) @ w_up[layer], 0) @ w_down[layer]
    return softmax(layer_norm(x) @ embedding.T)
