"""Long runs of small in-place operators on rows: the most tasks for the least arithmetic."""

import operator
from typing import Any

import numpy as np

from plait.stress.trial import Trial, nd, require_equal, wait_without_helping

ARRAYS, ROWS, LINKS = 3, 8, 64


def row_chains(passes: int, trial: Trial, stalls: bool = True) -> None:
    """Each step can be undone in wrapping arithmetic, so no later one can hide a wrong order."""
    rng = trial.rng
    host = rng.integers(2**31, size=(ARRAYS, ROWS, rng.choice([3, 16, 200])), dtype=np.int32)
    context = trial.context(rng.integers(len(trial.contexts)).item())
    arrays = [nd.array(values, context, "int32") for values in host]

    links = []
    for count in rng.integers(1, 4, LINKS).tolist():
        places = rng.choice(ARRAYS * (ROWS - count + 1), 2, replace=False).tolist()
        ends = [(at % ARRAYS, slice(at // ARRAYS, at // ARRAYS + count)) for at in places]
        links.append((operator.iadd if rng.random() < 0.5 else operator.isub, ends))

    def steps_on(arrays: Any) -> list[tuple[Any, ...]]:
        return [(step, *(arrays[which][rows] for which, rows in ends)) for step, ends in links]

    ours, theirs = steps_on(arrays), steps_on(host)
    with trial.noisy(stalls):
        for _ in trial.passes(passes):
            for step, out, operand in ours + theirs:
                step(out, operand)
        wait_without_helping(*arrays)
    require_equal("the arrays", [array.asnumpy() for array in arrays], host)
