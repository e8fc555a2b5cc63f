"""The two products of self-attention, on projections that are interleaved as in GluonNLP's BERT.

`queries_keys_values` has the axes time, batch and feature. The features are, for each head in turn,
its query, its key and its value.
"""

import math
from collections.abc import Iterator
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS
from plait.ops.core.plans import Composition
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Spec
from plait.ops.library.nn.layer_checks import check_shape, float_dtype

_QUERY, _KEY, _VALUE = range(3)
_TOLERANCE: dict[str, Any] = {"epsilons": 8, "cancels": True}


def _split_shape(projections: Spec, heads: Any) -> tuple[int, int, int]:
    """The length, the number of heads in the whole batch, and the width of a head."""
    heads = attributes.integer("heads", heads, 1)
    if projections.ndim != 3 or not projections.shape[2] or projections.shape[2] % (3 * heads):
        raise ArgumentError(
            f"queries_keys_values must have three axes, the last a multiple of 3 * {heads} heads, "
            f"but has shape {projections.shape}"
        )
    length, batch, features = projections.shape
    return length, batch * heads, features // (3 * heads)


def _projection(F: Any, projections: Any, which: int, shape: tuple[int, int, int]) -> Any:
    """A matrix for each head of each sequence, with a row for each time."""
    length, count, width = shape
    return F.transpose(F.view(projections, (length, count, 3, width))[:, :, which], (1, 0, 2))


def _samples(*shapes: tuple[int, ...]) -> Iterator[Call]:
    for dtype in FLOATS:
        yield call(*(Data(shape, dtype, tame=True) for shape in ((3, 2, 12), *shapes)), heads=2)


@declare(_samples, spellings="contrib.interleaved_matmul_selfatt_qk", **_TOLERANCE)
def interleaved_matmul_selfatt_qk(queries_keys_values: Spec, heads: Any) -> Composition:
    """Each query times each key, over the root of their width: a matrix for each head."""
    shape = length, count, width = _split_shape(queries_keys_values, heads)
    scale = 1 / math.sqrt(width)

    def compute(F: Any, projections: Any) -> Any:
        queries, keys = (_projection(F, projections, which, shape) for which in (_QUERY, _KEY))
        return F.batch_dot(queries * scale, keys, transpose_b=True)

    outputs = [Output((count, length, length), float_dtype(queries_keys_values))]
    return Composition([queries_keys_values], outputs, compute, widens=True)


@declare(
    lambda: _samples((4, 3, 3)), spellings="contrib.interleaved_matmul_selfatt_valatt", **_TOLERANCE
)
def interleaved_matmul_selfatt_valatt(
    queries_keys_values: Spec, attention: Spec, heads: Any
) -> Composition:
    """The values weighted by each head's `attention`, with the axes time, batch and feature."""
    shape = length, count, _ = _split_shape(queries_keys_values, heads)
    check_shape("attention", attention, (count, length, length), queries_keys_values)
    _, batch, features = queries_keys_values.shape
    output = Output((length, batch, features // 3), float_dtype(queries_keys_values, attention))

    def compute(F: Any, projections: Any, attention: Any) -> Any:
        weighted = F.batch_dot(attention, _projection(F, projections, _VALUE, shape))
        return F.view(F.transpose(weighted, (1, 0, 2)), output.shape)

    return Composition([queries_keys_values, attention], [output], compute, widens=True)
