"""Ctrl-C, in calls that block (P8)."""

import os
import signal
from collections.abc import Callable
from functools import partial

from plait import engine
from plait.engine._settings import settings
from plait.stress.checks import require_equal, require_raises
from plait.stress.faults.gates import QUEUED_SIZE, a_thread_is_waiting, call_when, gate
from plait.stress.rounds import MB, Round, backlog_limit, nd


def interrupted_wait(round_: Round) -> None:
    x = nd.zeros(QUEUED_SIZE)
    for wait in (x.wait_to_read, x.asnumpy, partial(engine.wait, x, timeout=1e6), nd.waitall):
        with gate(writes=[x]):
            _interrupt_when_blocked(wait)
        x += 1
        engine.waitall()
    require_equal("work after Ctrl-C", x.sum().item(), 4 * QUEUED_SIZE)


def interrupted_submit(round_: Round) -> None:
    x, accepted = nd.zeros(1), 0

    def produce() -> None:
        nonlocal x, accepted
        for _ in range(100_000):
            x += 1
            accepted += 1

    with backlog_limit(MB // 4), gate(writes=[x]):
        _interrupt_when_blocked(produce)
    # A slowed call has queued nothing. In sync mode a call waits only after it is queued.
    require_equal("the calls that took effect", x.item(), accepted + settings.sync)


def _interrupt_when_blocked(action: Callable[[], object]) -> None:
    """Sends Ctrl-C once `action` blocks. What it waits for never comes, so only that can end it."""

    def begin() -> None:
        call_when(a_thread_is_waiting, partial(os.kill, os.getpid(), signal.SIGINT))
        action()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has it ignored
    require_raises(KeyboardInterrupt, "", begin)
