"""Closures that raise or wait, and their Futures."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from plait import engine
from plait.engine._context import cpu
from plait.engine._errors import PlaitError
from plait.engine._settings import settings
from plait.stress.checks import require, require_equal, require_raises
from plait.stress.faults.gates import QUEUED_SIZE, Gate
from plait.stress.rounds import MB, Round, backlog_limit, nd

CHAIN_LENGTH = 2000
"""Twice Python's recursion limit."""


def raising_closure(round_: Round) -> None:
    failed, other = nd.zeros(QUEUED_SIZE), nd.zeros(QUEUED_SIZE)

    def fail_halfway(view: Any) -> None:
        view[: QUEUED_SIZE // 2] = 1
        raise LookupError("planted")

    with suppress(LookupError) if settings.sync else nullcontext():
        engine.push(fail_halfway, writes=[failed])
    other += 1
    for read in (lambda: (failed + other).asnumpy(), failed.asnumpy, failed.wait_to_read):
        error = require_raises(LookupError, "planted", read)
        require(__file__ in "".join(error.__notes__), "the error does not say who pushed the task")
    failed[:] = 2
    require_equal("work after the error", (failed + other).sum().item(), 3 * QUEUED_SIZE)


def wait_in_task(round_: Round) -> None:
    x = nd.ones(QUEUED_SIZE)
    calls = [x.asnumpy, x.wait_to_read, engine.waitall, lambda: x + 1, lambda: engine.push(int)]

    def call_in_task(call: Callable[[], object]) -> None:
        engine.push(lambda _: call(), writes=[x]).result()

    for call in calls:
        require_raises(PlaitError, "not allowed inside a task", partial(call_in_task, call))
        x[:] = 1
    require_equal("work after the refusals", x.sum().item(), QUEUED_SIZE)


def future_chains(round_: Round) -> None:
    """Each closure returns the Future of the one before, so one result must end them all."""
    first: Future[str] = Future()
    if settings.sync:  # there `push` itself waits for the Future that a closure returns
        first.set_result("done")
    last = first
    for _ in range(CHAIN_LENGTH):
        last = engine.push(partial(lambda earlier: earlier, last))
    if not settings.sync:
        engine.push(int, priority=-1).result()  # starts after all of those
        first.set_result("done")
    require_equal("the end of a chain of Futures", last.result(), "done")

    # Each callback waits for all later closures, so a thread for each would be needed at once.
    x, seen = nd.zeros(4), SimpleQueue[int]()

    def read(_: object) -> None:
        x.wait_to_read()
        seen.put(threading.active_count())

    count = 20 * max(16, 2 * settings.threads)
    with Gate(writes=[x], unless_sync=True):
        for _ in range(count):
            engine.push(lambda view: view.fill(1), writes=[x]).add_done_callback(read)
    threads = max(seen.get() for _ in range(count))
    require(threads < count // 2, f"{count} callbacks that wait took {threads} threads")


def asyncio_backlog(round_: Round) -> None:
    """Closures hand their arrays to coroutines, on the loop whose own calls fill the backlog."""
    batches = 32

    async def download(view: Any) -> None:
        await asyncio.sleep(0)
        view[:] = 1

    async def consume() -> float:
        loop, total = asyncio.get_running_loop(), nd.zeros(1)

        def load(view: Any) -> object:
            if settings.sync:  # there `push` would block the loop until the coroutine had ended
                return view.fill(1)
            return asyncio.run_coroutine_threadsafe(download(view), loop)

        for _ in range(batches):  # with no `await`, so that no download can end meanwhile
            batch = nd.empty(MB // 4, cpu())
            engine.push(load, writes=[batch])
            total += batch.as_in_context(total.context).mean()
        await total.ready()
        return float(total.item())

    with backlog_limit(batches // 4 * MB):
        require_equal("the total", asyncio.run(consume()), batches)
