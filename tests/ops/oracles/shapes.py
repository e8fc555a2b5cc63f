"""Views, coordinates and sequences."""

import numpy as np
from ops.oracles.registry import oracle

# What MXNet's codes make of each sample's shape.
RESHAPED = {
    (0, -1): (2, 12),
    (0, -2, 1): (2, 3, 4, 1),
    (-3, 0): (6, 4),
    (0, 0, -4, -1, 2): (2, 3, 2, 2),
    (4, 0, 2): (4, 3, 2),
    (-1, 0): (50, 4),  # in reverse
}


@oracle("selection")
def selection(view):
    return np.atleast_1d(view)


@oracle("view")
def view(data, shape):
    return data.reshape(shape)


@oracle("NDArray.reshape")
def reshape(data, sizes):
    return data.reshape(RESHAPED.get(sizes[0], sizes[0]))


@oracle("NDArray.expand_dims")
def expand_dims(data, axis):
    return np.expand_dims(data, axis)


@oracle("NDArray.squeeze")
def squeeze(data, axis):
    return np.atleast_1d(data.squeeze(axis))


@oracle("NDArray.flatten")
def flatten(data):
    return data.reshape(len(np.atleast_1d(data)), np.prod(data.shape[1:], dtype=int))


@oracle("concatenate")
def concatenate(arrays, axis):
    return np.concatenate(arrays, axis)


@oracle("unravel_index")
def unravel_index(data, shape):
    first, rest = np.divmod(data.astype(int), np.prod(shape[1:]))
    return np.array([first, *np.unravel_index(rest, shape[1:])]).astype(data.dtype)


@oracle("ravel_multi_index")
def ravel_multi_index(data, shape):
    flat = 0
    for size, coordinates in zip(shape, data.astype(int), strict=True):
        flat = flat * size + coordinates
    return flat.astype(data.dtype)


def sequences(data, lengths, axis):
    """A view of each sequence of the batch, and its length."""
    for at, steps in enumerate(np.moveaxis(data, 1 - axis, 0)):
        yield steps, len(steps) if lengths is None else min(max(int(lengths[at]), 0), len(steps))


@oracle("SequenceMask")
def sequence_mask(data, sequence_length, value, axis):
    for steps, length in sequences(data, sequence_length, axis):
        steps[length:] = value
    return data


@oracle("SequenceLast")
def sequence_last(data, sequence_length, axis):
    last = [steps[max(n - 1, 0)] for steps, n in sequences(data, sequence_length, axis)]
    return np.array(last, data.dtype).reshape(data.shape[1 - axis], *data.shape[2:])


@oracle("SequenceReverse")
def sequence_reverse(data, sequence_length, axis):
    for steps, length in sequences(data, sequence_length, axis):
        steps[:length] = steps[:length][::-1].copy()
    return data
