"""Closures that raise or wait, and their Futures."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from plait import engine
from plait.engine._errors import PlaitError
from plait.engine._settings import settings
from plait.stress.checks import require, require_equal, require_raises
from plait.stress.faults.gates import QUEUED_SIZE
from plait.stress.rounds import Round, nd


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
