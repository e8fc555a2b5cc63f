"""The scenario that detectors run: decode a heat map with topk and gather_nd, and never wait."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from plait import engine
from plait.engine._context import cpu
from plait.engine._context import seed as seed_generators
from plait.stress.checks import HostArray, require
from plait.stress.rounds import Round, inlining, nd, wait_without_helping

Check = Callable[..., str | None]


def peaks(heat: Any, k: int) -> tuple[Any, Any]:
    """The top `k` scores of each class, and the same again, looked up by their coordinates."""
    batch, classes, _, width = heat.shape
    scores, at = nd.topk(nd.reshape(heat, (0, 0, -1)), k=k, ret_typ="both")
    b = nd.repeat(nd.arange(batch), repeats=classes * k)
    c = nd.tile(nd.repeat(nd.arange(classes), repeats=k), reps=batch)
    coordinates = (b, c, nd.floor(at / width), at % width)
    parts = [part.as_in_context(heat.context).reshape((1, -1)) for part in coordinates]
    return scores, nd.gather_nd(heat, nd.concat(*parts, dim=0)).reshape((batch, classes, k))


def find_mismatch(heat: HostArray, scores: HostArray, found: HostArray) -> str | None:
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


@contextmanager
def checking() -> Iterator[Callable[[Check, Sequence[Any]], None]]:
    """Yields a function that queues a check of some arrays. Only the end of the block waits."""
    mismatches: list[str] = []
    pushed = checked = 0
    check_order = engine.Var()

    def record(number: int, check: Check, *views: HostArray) -> None:
        nonlocal checked
        if mismatch := "checked out of order" if number != checked else check(*views):
            mismatches.append(f"pass {number}: {mismatch}")
        checked = number + 1

    def push(check: Check, arrays: Sequence[Any]) -> None:
        nonlocal pushed
        reads = [array.as_in_context(cpu()) for array in arrays]
        engine.push(partial(record, pushed, check), reads, [check_order], name="check")
        pushed += 1

    yield push
    wait_without_helping(check_order)
    engine.waitall()
    require(not mismatches, "; ".join(mismatches[:3]))
    require(checked == pushed, f"only {checked} of {pushed} passes were checked")


def fixed_shape(
    shape: tuple[int, ...], k: int, passes: int, inlines: Sequence[bool], round_: Round
) -> None:
    """Each pass draws on one of the contexts, and decodes on the next.

    The passes cycle through `inlines`, which says whether cheap kernels may run on the caller.
    """
    seed_generators(round_.rng.integers(2**31).item())
    with round_.stalling(False), checking() as check:
        for number in round_.passes(passes, at_least=len(inlines)):
            with inlining(inlines[number % len(inlines)]):
                heat = nd.random.uniform(0, 10, shape, ctx=round_.context(number))
                heat = heat.as_in_context(round_.context(number + 1))
                check(find_mismatch, (heat, *peaks(heat, k)))


def random_shape(round_: Round) -> None:
    """Each buffer is overwritten or dropped as soon as its readers are queued."""
    rng = round_.rng
    side = rng.choice([4, 16, 64])
    shape = tuple(rng.integers((1, 1, 2, 2), (3, 6, side, side), endpoint=True).tolist())
    k = rng.integers(1, min(shape[2] * shape[3], 120), endpoint=True).item()
    buffers = [nd.empty(shape, round_.context(number)) for number in range(3)]

    with round_.noisy(), checking() as check:
        for number in round_.passes(40):
            heat = rng.random(shape, np.float32)
            target, staging = rng.choice(len(buffers), 2, replace=False)
            buffers[staging][:] = heat
            for image in range(shape[0]):
                buffers[target][image] = buffers[staging][image]
            buffers[staging][:] = -1
            results = peaks(buffers[target], k)
            if rng.random() < 0.5:
                buffers[target] *= -1
            else:  # dropped, and replaced by an array that would fit its memory
                buffers[target] = None
                buffers[target] = nd.full(shape, -1, round_.context(number))
            check(partial(find_mismatch, heat), results)
