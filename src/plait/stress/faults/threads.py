"""Several threads or coroutines that use Plait at once."""

import asyncio
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from plait import autograd, engine
from plait.engine._context import Context, cpu
from plait.engine._trace import tracing
from plait.stress.checks import describe, require, require_equal
from plait.stress.rounds import Round, nd

THREADS = 3

Modes = dict[str, object]
ModeChange = tuple[Callable[[], Any], Modes]
"""A function that makes a block, and the modes that the block sets."""


def crossed_updates(round_: Round) -> None:
    """Nothing orders the two threads, so the trace says in which order NumPy must follow them."""
    host = round_.rng.integers(2**31, size=(2, 1000), dtype=np.int32)
    arrays = [nd.array(values, dtype="int32") for values in host]
    both_ready = threading.Barrier(2)

    def update(which: int) -> str:
        both_ready.wait()
        for _ in range(1000):
            arrays[which] += arrays[1 - which]
            time.sleep(0)  # hands over the GIL
        return threading.current_thread().name

    with round_.noisy(), tracing() as trace, ThreadPoolExecutor(2) as pool:
        threads = list(pool.map(update, range(2)))
    order = [threads.index(task.submitter.name or "") for task in trace.tasks()]
    require_equal("the number of tasks", len(order), 2000)
    for which in order:
        host[which] += host[1 - which]
    require_equal("the arrays", [array.asnumpy() for array in arrays], host)


def interleaved_modes(round_: Round) -> None:
    """Coroutines on several threads enter random modes, and take turns inside them.

    Each also keeps a generator suspended inside a block. All must see just their own modes.
    """
    choices, all_threads = random.Random(round_.rng.random()), threading.Barrier(THREADS)
    changes: list[ModeChange] = [
        (autograd.record, {"recording": True, "training": True}),
        (autograd.pause, {"recording": False, "training": False}),
        (autograd.train_mode, {"training": True}),
        (autograd.predict_mode, {"training": False}),
        (engine.sync, {"sync": True}),
    ]
    for context in (*round_.contexts, cpu(2)):
        changes.append((partial(Context, context), {"context": context}))
    wrong: list[str] = []

    def check(where: str, expected: Modes) -> None:
        if (found := _observe_modes()) != expected:
            wrong.append(f"{where}, the modes are {found} and not {expected}")

    def suspended(change: ModeChange, outside: Modes) -> Iterator[None]:
        block, changed = change
        with block():
            yield
            check("in a resumed generator", outside | changed)

    async def nest(remaining: list[ModeChange], expected: Modes) -> None:
        generator = suspended(remaining[-1], expected)
        next(generator)
        all_threads.wait()
        await asyncio.sleep(0)
        check("in a coroutine", expected)
        next(generator, None)
        if len(remaining) > 1:
            block, changed = remaining[0]
            if len(remaining) % 2:
                await block()(nest)(remaining[1:], expected | changed)
            else:
                with block():
                    await nest(remaining[1:], expected | changed)
            check("after a block", expected)

    async def run_together(nestings: list[list[ModeChange]]) -> None:
        outside = _observe_modes()
        try:
            await asyncio.gather(*(nest(each, outside) for each in nestings))
        except Exception as error:
            wrong.append(describe(error))
            all_threads.abort()
        check("after all blocks", outside)

    nestings = [[choices.choices(changes, k=6) for _ in range(4)] for _ in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(asyncio.run, map(run_together, nestings)))
    require(not wrong, "; ".join(wrong[:3]))


def _observe_modes() -> Modes:
    """Sync mode shows in whether a bad index raises at the call, or only at the read."""
    x, is_sync = nd.ones(1), True
    with suppress(IndexError):
        failed, is_sync = nd.gather_nd(x, nd.array([[9]])), False
        failed.wait_to_read()
    return {
        "recording": autograd.is_recording(),
        "training": autograd.is_training(),
        "context": x.context,
        "sync": is_sync,
    }
