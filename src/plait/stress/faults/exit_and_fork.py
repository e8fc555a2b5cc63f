"""Exit and fork, with work queued or a failure unread (P8)."""

import atexit
import mmap
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from plait import engine
from plait.engine._context import cpu
from plait.engine._errors import PlaitError
from plait.engine._settings import settings
from plait.stress.checks import require, require_equal, require_raises
from plait.stress.faults.gates import (
    QUEUED_SIZE,
    Gate,
    a_thread_is_waiting,
    call_when,
    wait_until,
)
from plait.stress.rounds import ExpectedExit, Round, nd


def exit_with_work(round_: Round) -> None:
    x, seen = nd.zeros(QUEUED_SIZE), list[float]()
    atexit.register(Gate(writes=[x], unless_sync=True).open)  # runs just before Plait's own hook
    for _ in range(50):
        x = x + 1
    engine.push(lambda view: seen.append(float(view.min())), [x])
    round_.exit_checks.append(lambda: require(seen == [50], f"the last closure saw {seen}"))


def exit_with_executor(round_: Round) -> None:
    """The closure starts after the script has ended, and only then makes its executor."""
    x, seen = nd.ones(3), list[float]()

    def save(view: Any) -> None:
        with ThreadPoolExecutor(2) as pool:
            seen.extend(pool.map(float, view))

    gate = Gate(writes=[x], unless_sync=True)
    engine.push(save, [x.copyto(cpu())])
    call_when(a_thread_is_waiting, gate.open)  # the next wait is that of the exit
    round_.exit_checks.append(lambda: require(seen == [1, 1, 1], f"the closure saw {seen}"))


def exit_by_interrupt(round_: Round) -> None:
    """The queued work can never finish, so an exit that waits for it shows as a hang."""
    Gate(writes=[nd.ones(3)])
    round_.expected_exit = ExpectedExit(-signal.SIGINT, "dropped")
    raise KeyboardInterrupt


def exit_with_failure(round_: Round) -> None:
    if settings.sync:
        require_raises(IndexError, "index 9", _failing_array)
    else:
        _failing_array()
        round_.expected_exit = ExpectedExit(1, "index 9 is out of range")


def late_exit_hook(round_: Round) -> None:
    x = nd.ones(QUEUED_SIZE) * 2

    def hook() -> None:
        require_equal("an operator", (x * x).sum().item(), 4 * QUEUED_SIZE)
        require_equal("a closure", engine.push(_sum, [x]).result(), 2 * QUEUED_SIZE)
        require_raises(IndexError, "index 9", _failing_array)

    round_.exit_checks.append(hook)


def fork_with_work(round_: Round) -> None:
    x, held = nd.zeros(4 * QUEUED_SIZE), nd.zeros(1)

    def check(x: Any, added: int) -> None:
        require_equal("inherited work", engine.push(_sum, [x * 2]).result(), 2 * added * x.size)
        if not settings.sync:
            require_raises(PlaitError, "forked before this closure finished", held.asnumpy)

    with Gate(writes=[held], unless_sync=True):
        for added in range(1, 101):
            x += 1
            if added % 25 == 0:
                _run_in_fork(partial(check, x, added))
    require_equal("the parent's work", x.sum().item() + held.item(), 100 * x.size)


def fork_without_reads(round_: Round) -> None:
    """A child computes only what it reads. The parent sees its writes, in shared memory."""
    shared = np.frombuffer(mmap.mmap(-1, 4 * QUEUED_SIZE), np.float32)
    unread, read = nd.from_dlpack(shared), nd.zeros(QUEUED_SIZE)

    def check() -> None:
        require_equal("the result that the child reads", read.sum().item(), 20 * QUEUED_SIZE)

    with Gate(reads=[unread, read], unless_sync=True):
        for _ in range(20):
            unread += 1
            read += 1
        before = shared.copy()
        _run_in_fork(lambda: None)
        _run_in_fork(check)
        require((shared == before).all(), "a child has run tasks whose results it never read")
    require_equal("the parent's work", (unread + read).sum().item(), 40 * QUEUED_SIZE)


def fork_with_failure(round_: Round) -> None:
    if settings.sync:
        require_raises(IndexError, "index 9", _failing_array)
        _run_in_fork(engine.waitall)
        return
    bad = _failing_array()
    wait_until(lambda: engine.stats()["failed"])
    _run_in_fork(lambda: None)  # which exits with status 0, as the failure is not its own
    _run_in_fork(lambda: require_raises(IndexError, "index 9", bad.asnumpy))
    require_raises(IndexError, "index 9", engine.waitall)


def _failing_array() -> Any:
    return nd.gather_nd(nd.arange(3), nd.array([[9]]))


def _sum(view: Any) -> float:
    return float(view.sum(dtype="float64"))


def _run_in_fork(check: Callable[[], object]) -> None:
    """Runs `check` in a fork, which then exits normally and runs the exit hooks."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's, for a fork with threads
        pid = os.fork()
    if pid == 0:
        try:
            check()
        except Exception:
            sys.exit(traceback.format_exc())
        sys.exit()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    require(status == 0, f"the forked child ended with status {status}")
