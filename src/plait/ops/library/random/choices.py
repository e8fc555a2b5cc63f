"""Random choices among the elements of an array."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.axes import check_index_dtype
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import DTYPES, FLOATS, NUMERIC, float64, int32, int64
from plait.ops.core.plans import Composition, Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Spec

FEW_DRAWS = 4  # up to this many per row, a linear scan is quicker than a binary search


@declare(
    lambda: [
        call(
            Data((rows, 7), tame=True), Data((rows, draws), float64, True, lambda u: abs(u) * 9 % 1)
        )
        for rows, draws in ((1, 9), (3, 2), (3, 9))
    ],
    spellings="",
)
def quantile_positions(weights: Spec, fractions: Spec) -> Plan:
    """Where the running sum of each row passes each of that row's `fractions` of its total.

    Positions count through the flattened `weights`. Negative weights and NaN count as 0.
    """
    rows, length = weights.shape

    def reference(xp: ModuleType, weights: Any, fractions: Any) -> Any:
        sums = xp.cumsum(xp.fmax(weights, 0), axis=1, dtype=float64)
        targets, starts = fractions * sums[:, -1:], xp.arange(rows)[:, None] * length
        if rows == 1:
            return xp.searchsorted(sums[0, :-1], targets, side="right")
        if fractions.shape[1] <= FEW_DRAWS:
            return starts + (sums[:, None, :-1] <= targets[..., None]).sum(axis=2)
        found, span = starts + xp.zeros(targets.shape, int64), length
        while span > 1:
            half = span // 2
            found += half * (sums.reshape(-1)[found + (half - 1)] <= targets)
            span -= half
        return found

    return Plan([weights, fractions], [Output(fractions.shape, int64)], reference)


def _multinomial_samples() -> Iterator[Call]:
    for dtype in FLOATS:
        yield call(Data((2, 3, 5), dtype, True, abs), (2, 3), True)
    yield call(Data((5,), tame=True))
    yield call(Data((3, 5)), 9, dtype=float64)
    yield call(Data((0, 5)), 2, True)


@declare(_multinomial_samples, spellings="random.multinomial sample_multinomial", epsilons=4)
def multinomial(
    data: Spec, shape: Any = None, get_prob: Any = False, dtype: Any = "int32"
) -> Composition:
    """`shape` draws of an index into the last axis of `data`, for each row of probabilities.

    They are scaled to sum to 1, and negative ones and NaN count as 0. A row with nothing above 0
    gives its last index. With `get_prob` there is a second result, which has a gradient: the
    logarithm of `data` at each draw.
    """
    attributes.check_dtype("data", data.dtype, FLOATS)
    if not data.shape or data.shape[-1] == 0:
        raise ArgumentError(
            f"data needs a last axis with some outcomes, but has shape {data.shape}"
        )
    *batch, length = data.shape
    draw_shape = attributes.optional_integers("shape", shape, lowest=0)
    dtype = attributes.dtype_of(dtype, int32, NUMERIC)
    check_index_dtype(dtype, length)
    dtypes = [dtype, data.dtype] if attributes.flag("get_prob", get_prob) else [dtype]
    rows = math.prod(batch)

    def compute(F: Any, data: Any) -> list[Any]:
        fractions = F.uniform(0, 1, (rows, math.prod(draw_shape)), float64, data.context)
        positions = F.quantile_positions(F.view(data, (rows, length)), fractions)
        results = [positions % length if rows > 1 else positions]
        if len(dtypes) > 1:
            results.append(F.log(F.take(F.view(data, (data.size,)), positions)))
        return results

    return Composition([data], [Output((*batch, *draw_shape) or (1,), d) for d in dtypes], compute)


@declare(
    lambda: (
        [call(Data((5, 3), dtype)) for dtype in DTYPES]
        + [call(Data(s)) for s in ((0, 2), (1,), (67,))]
    ),
    spellings="random.shuffle shuffle",
)
def shuffle(data: Spec) -> Composition:
    """A copy in which the first axis is in a random order. `out=data` shuffles in place."""
    if not data.shape:
        raise ArgumentError("an array with no axes cannot be shuffled")

    def compute(F: Any, data: Any) -> Any:
        keys = F.randint(-(2**63), 2**63 - 1, len(data), int64, data.context)
        return F.take(data, F.topk(keys, k=0, dtype=int64))

    return Composition([data], [Output(data.shape, data.dtype)], compute)
