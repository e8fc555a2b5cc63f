"""Turns the placeholders of an operator's samples into values, and values into arrays."""

import numpy as np

from plait import nd
from plait.ops.core.samples import Call, Data, Indices


def awkward_values(dtype):
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        edges = [limits.max, limits.min, limits.smallest_subnormal, 2.0**31, -(2.0**63), 255.5]
        with np.errstate(over="ignore"):
            return np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, *edges]).astype(dtype)
    limits = np.iinfo(dtype)
    odd_one = limits.max // 2 + 1 if dtype.kind == "u" else -1
    return np.array([limits.min, limits.min + 1, limits.max, 0, 1, odd_one], dtype)


def data_values(data, rng):
    """Tame floats are positive, so no sum of them cancels and relative errors mean something."""
    shape, dtype, tame, prepare = data
    if prepare:
        return np.asarray(prepare(data_values(Data(shape, dtype, tame), rng)), dtype)
    if dtype.kind == "c":
        values = np.empty(shape, dtype)
        values.real, values.imag = (
            data_values(Data(shape, values.real.dtype, tame), rng) for _ in "ri"
        )
        return values
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind != "f":
        values = rng.integers(0 if dtype.kind == "u" else -9, 10, shape, dtype)
    elif tame:
        # Small enough that a million of them sum to a finite float16.
        values = rng.uniform(0.01, 0.1, shape)
    else:
        values = rng.uniform(-9, 9, shape)
        values = np.where(rng.random(shape) < 0.4, np.round(values), values)  # for ties
    values = np.asarray(values, dtype)
    if tame:
        return values
    return np.where(rng.random(shape) < 0.25, rng.choice(awkward_values(dtype), shape), values)


def index_values(indices, rng):
    shape, limit, dtype = indices
    values = rng.integers(0 if dtype.kind == "u" else -limit, limit, shape)
    if dtype.kind == "f":
        values = values + np.sign(values) * rng.choice([0, 0.5], shape)
    return np.asarray(values, dtype)


def with_values(sample, rng):
    """The call with a NumPy array for each placeholder."""

    def fill(item):
        return data_values(item, rng) if isinstance(item, Data) else index_values(item, rng)

    return mapped(sample, Data | Indices, fill)


def mapped(call, kind, function):
    """The call with `function` applied to each argument of that kind, also inside tuples."""

    def visit(item):
        if isinstance(item, kind):
            return function(item)
        return tuple(map(visit, item)) if type(item) is tuple else item

    return Call(visit(call.args), {name: visit(item) for name, item in call.kwargs.items()})


def contiguous(values):
    return nd.array(values, dtype=values.dtype)


def at_an_offset(values):
    """A view of the middle of a larger array, out of step with vector alignment."""
    flat = np.ones(values.size + 4, values.dtype)
    flat[3:-1] = values.reshape(-1)
    middle = contiguous(flat)[3:-1]
    return middle.reshape(values.shape) if values.size else contiguous(values)


def strided(values):
    """Backwards along every axis, and with a gap after each element."""
    room = np.ones((*values.shape, 2), values.dtype)
    return _adopted(room[(*[slice(None, None, -1)] * values.ndim, 0, ...)], values)


def transposed(values):
    return _adopted(np.empty(values.shape[::-1], values.dtype).T, values)


def _adopted(view, values):
    view[...] = values
    return nd.from_dlpack(view, copy=False)


LAYOUTS = (contiguous, at_an_offset, strided, transposed)
