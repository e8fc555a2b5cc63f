"""Ctrl-C, in calls that block (P8)."""

import os
import signal
import tempfile
import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from plait import autograd, engine
from plait.engine._settings import settings
from plait.stress.checks import require, require_equal, require_raises
from plait.stress.faults.gates import QUEUED_SIZE, Gate, a_thread_is_waiting, call_when
from plait.stress.rounds import MB, Round, backlog_limit, nd

INTERRUPTS_PER_CALL = 100


def interrupted_wait(round_: Round) -> None:
    x = nd.zeros(QUEUED_SIZE)
    for wait in (x.wait_to_read, x.asnumpy, partial(engine.wait, x, timeout=1e6), nd.waitall):
        with Gate(writes=[x]):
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

    with backlog_limit(MB // 4), Gate(writes=[x]):
        _interrupt_when_blocked(produce)
    # A slowed call has queued nothing. In sync mode a call waits only after it is queued.
    require_equal("the calls that took effect", x.item(), accepted + settings.sync)


def interrupted_calls(round_: Round) -> None:
    """Interrupts blocking calls at random moments. A task that is left stuck shows as a hang."""
    x, variables = nd.zeros(4), [nd.ones(4), nd.ones(4)]
    for variable in variables:
        variable.attach_grad("add")

    def differentiate() -> None:
        with autograd.record():
            loss = variables[0] * variables[1]
        loss.backward()

    def push_and_wait_for_all() -> None:
        engine.push(len, [x])
        engine.waitall()

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "saved")
        calls: dict[str, Callable[[], object]] = {
            "Future.result": lambda: engine.push(len, [x]).result(),
            "asnumpy": lambda: (nd.tile(x, QUEUED_SIZE // 4) + 1).asnumpy(),
            "waitall": push_and_wait_for_all,
            "nd.save": partial(nd.save, path, x),
            "backward": differentiate,
        }
        for name, call in calls.items():
            seconds = min(timeit.repeat(call, number=1, repeat=4))  # the first makes the plans
            for _ in range(INTERRUPTS_PER_CALL):
                _repeat_until_interrupted(call, round_.noise.uniform(0, 2 * seconds))
                require(not autograd.is_recording(), f"Ctrl-C in {name} left recording on")
                x += 1
                x.wait_to_read()
        engine.waitall()
        require_equal("the array", x.asnumpy(), [len(calls) * INTERRUPTS_PER_CALL] * 4)
        require_equal("two gradients of one pass", *(each.grad.asnumpy() for each in variables))
        require(os.listdir(folder) == [path.name], f"nd.save left {os.listdir(folder)}")
        require_equal("the shape that was saved", nd.load(path)[0].shape, x.shape)


def _repeat_until_interrupted(call: Callable[[], object], seconds: float) -> None:
    """A timer's signal raises KeyboardInterrupt as Ctrl-C does, but needs no thread to send it."""
    was_raised = False

    def interrupt(*_: object) -> None:
        nonlocal was_raised
        was_raised = True
        raise KeyboardInterrupt

    def repeat() -> None:
        signal.setitimer(signal.ITIMER_REAL, seconds + 1e-6)  # 0 would stop the timer
        while not was_raised:  # Python discards an exception that is raised in a finaliser
            call()

    signal.signal(signal.SIGALRM, interrupt)
    with suppress(KeyboardInterrupt):
        repeat()  # in Python 3.13, a loop's jump back can be outside the block that has the loop


def _interrupt_when_blocked(action: Callable[[], object]) -> None:
    """Sends Ctrl-C once `action` blocks. What it waits for never comes, so only that can end it."""

    def begin() -> None:
        call_when(a_thread_is_waiting, partial(os.kill, os.getpid(), signal.SIGINT))
        action()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has it ignored
    require_raises(KeyboardInterrupt, "", begin)
