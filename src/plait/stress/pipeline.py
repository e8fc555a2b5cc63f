"""The scenario that detectors run: decode a heat map with topk and gather_nd, and never wait."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from plait import engine, ndarray
from plait.engine._context import Context, cpu
from plait.engine._context import seed as seed_generators

nd: Any = ndarray  # its operators are made at import, so a type checker does not see them

HostArray = np.ndarray[Any, Any]


def peaks(heat: Any, k: int) -> tuple[Any, Any]:
    """The top `k` scores of each class, and the same again, looked up by their coordinates."""
    batch, classes, _, width = heat.shape
    scores, at = nd.topk(nd.reshape(heat, (0, 0, -1)), k=k, ret_typ="both")
    b = nd.repeat(nd.arange(batch), repeats=classes * k)
    c = nd.tile(nd.repeat(nd.arange(classes), repeats=k), reps=batch)
    coordinates = (b, c, nd.floor(at / width), at % width)
    parts = [part.as_in_context(heat.context).reshape((1, -1)) for part in coordinates]
    return scores, nd.gather_nd(heat, nd.concat(*parts, dim=0)).reshape((batch, classes, k))


def find_fault(heat: HostArray, scores: HostArray, found: HostArray) -> str | None:
    """Compares one pass with NumPy."""
    rows = heat.reshape(*scores.shape[:2], -1)
    k = scores.shape[2]
    expected = np.sort(np.partition(rows, -k)[..., -k:])[..., ::-1]
    # A heat map that was never written would otherwise agree with itself.
    if not 0 <= rows.min() < expected.max() < 10:
        return "the heat map is not a draw from [0, 10)"
    if not np.array_equal(scores, expected):
        return "topk differs from NumPy"
    if not np.array_equal(found, expected):
        return "gather_nd differs from NumPy"
    return None


@dataclass(frozen=True)
class Pipeline:
    name: str
    shape: tuple[int, int, int, int]
    k: int

    def run(self, seconds: float, seed: int, contexts: Sequence[Context]) -> tuple[int, list[str]]:
        """Loops for `seconds`. Returns the number of passes, and what went wrong.

        Each pass draws on one of the contexts, and decodes on the next.
        """
        faults: list[str] = []
        checked = 0
        tally = engine.Var()

        def record(number: int, *views: HostArray) -> None:
            nonlocal checked
            if number != checked:
                faults.append(f"pass {number} was checked out of order")
            if fault := find_fault(*views):
                faults.append(f"pass {number}: {fault}")
            checked = number + 1

        seed_generators(seed)
        passes, deadline = 0, time.monotonic() + seconds
        try:
            while passes == 0 or time.monotonic() < deadline:
                here, there = (contexts[(passes + i) % len(contexts)] for i in range(2))
                heat = nd.random.uniform(0, 10, self.shape, ctx=here).as_in_context(there)
                reads = [x.as_in_context(cpu()) for x in (heat, *peaks(heat, self.k))]
                engine.push(partial(record, passes), reads, writes=[tally], name="check")
                passes += 1
            engine.waitall()
        except Exception as error:
            faults.append(f"{type(error).__name__}: {error}")
        if checked != passes:
            faults.append(f"only {checked} of {passes} passes were checked")
        return passes, faults


SCENARIOS = (
    Pipeline("pipeline-small", (2, 2, 5, 5), 3),
    Pipeline("pipeline-real", (2, 80, 128, 128), 100),
)
