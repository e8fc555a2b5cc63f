"""Long runs of small in-place operators on rows: the most tasks for the least arithmetic."""

import operator
from typing import Any

import numpy as np

from plait.stress.checks import require_equal
from plait.stress.rounds import Round, nd, wait_without_helping

ARRAYS, ROWS, UPDATES = 3, 8, 64


def row_chains(passes: int, round_: Round, stalls: bool = True) -> None:
    """In wrapping arithmetic each update is invertible, so no later one can hide a wrong order."""
    rng = round_.rng
    host = rng.integers(2**31, size=(ARRAYS, ROWS, rng.choice([3, 16, 200])), dtype=np.int32)
    context = round_.context(rng.integers(len(round_.contexts)).item())
    arrays = [nd.array(values, context, "int32") for values in host]

    updates = []
    for count in rng.integers(1, 4, UPDATES).tolist():
        starts = rng.choice(ARRAYS * (ROWS - count + 1), 2, replace=False).tolist()
        operands = [(at % ARRAYS, slice(at // ARRAYS, at // ARRAYS + count)) for at in starts]
        updates.append((operator.iadd if rng.random() < 0.5 else operator.isub, operands))

    def updates_on(arrays: Any) -> list[tuple[Any, ...]]:
        return [
            (update, *(arrays[which][rows] for which, rows in operands))
            for update, operands in updates
        ]

    ours, theirs = updates_on(arrays), updates_on(host)
    with round_.noisy(stalls):
        for _ in round_.passes(passes):
            for update, out, operand in ours + theirs:
                update(out, operand)
        wait_without_helping(*arrays)
    require_equal("the arrays", [array.asnumpy() for array in arrays], host)
