"""The calls that are made of each operator on a GPU, from the samples that it declares."""

import math

import numpy as np
from materialise import contiguous, mapped, with_values
from ops import test_conformance as conformance
from plait.nd import NDArray

import plait as mx
import plait.np
from plait import _core
from plait.ops.core.declaration import OPERATORS
from plait.ops.core.samples import Data, Indices
from plait.ops.dispatch.binding import bind

ALL = OPERATORS

LARGE = 50_000


def strided(values):
    """Backwards along every axis, with a gap after each element, and at an offset."""
    room = np.ones((*values.shape, 2), values.dtype)
    key = (*[slice(None, None, -1)] * values.ndim, 1)
    room[key] = values
    return _core.select(contiguous(room), key)


def is_large(sample):
    """Whether its arrays are, or a shape that it asks for."""
    shapes = [item for item in (*sample.args, *sample.kwargs.values()) if type(item) is tuple]
    sizes = [math.prod(shape) for shape in shapes if all(type(size) is int for size in shape)]
    mapped(sample, Data | Indices, lambda array: sizes.append(math.prod(array.shape)))
    return sum(sizes) > LARGE


# For each operator, the result whose columns have arbitrary signs, and the one whose rows do.
ARBITRARY_SIGNS = {"np.linalg.eigh": (1, None), "np.linalg.svd": (0, 2), "np.linalg.qr": (0, 1)}


def with_signs_of(name, found, expected):
    """The real results of a factorisation, with vectors negated to match the expected ones.

    A row is negated together with its column, so that the product stays the same.
    """
    if name not in ARBITRARY_SIGNS:
        return found
    columns, rows = ARBITRARY_SIGNS[name] if found[1:] else (None, 0)
    ours, theirs = ([each.asnumpy() for each in results] for results in (found, expected))

    def signs_of(at, axis):
        return np.where((ours[at] * theirs[at]).sum(axis) < 0, -1, 1).astype(ours[at].dtype)

    signs = None if columns is None else signs_of(columns, -2)
    if rows is not None:
        of_rows = signs_of(rows, -1)
        if signs is not None:
            shared = min(signs.shape[-1], of_rows.shape[-1])
            of_rows[..., :shared] = signs[..., :shared]
        ours[rows] *= of_rows[..., None]
    if signs is not None:
        ours[columns] *= signs[..., None, :]
    with mx.cpu():
        return [contiguous(each) for each in ours]


def check(operator, sample, rng, layouts=(contiguous, strided), use_reference=False):
    """Compares the sample on the default GPU with the operator's reference on the CPU, or oracle.

    If the operator takes `out`, the last layout is also that of the arrays given for it.
    """
    function = bind(operator, NDArray, use_reference=use_reference)
    values = with_values(sample, rng)
    expected, new_arrays, tolerant = conformance.expected_results(operator, values)

    def compare(found, where):
        for array, wanted in zip(found, expected, strict=True):
            moved = wanted.context != mx.cpu()
            assert array.context == (wanted.context if moved else mx.current_context())
        found = [a.as_in_context(e.context) for a, e in zip(found, expected, strict=True)]
        found = with_signs_of(operator.name, found, expected)
        conformance.assert_agree(tolerant, found, expected, f"{operator.name}, {where}, {sample}")

    for layout in layouts:
        out = {}
        if operator.takes_out and layout is layouts[-1] and layout is not contiguous:
            new = [layout(np.full(e.shape, 77).astype(e.dtype)) for e in expected[:new_arrays]]
            out = {"out": new if new[1:] else new[0]}
        compare(conformance.run(function, values, layout, **out), layout.__name__)
