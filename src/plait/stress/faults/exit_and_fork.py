"""Exit and fork, with work queued or a failure unread (P8)."""

import atexit
import os
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from plait import engine
from plait.engine._errors import PlaitError
from plait.engine._settings import settings
from plait.stress.checks import require, require_equal, require_raises
from plait.stress.faults.gates import (
    QUEUED_SIZE,
    gate_unless_sync,
    wait_until,
)
from plait.stress.rounds import ExpectedExit, Round, nd


def exit_with_work(round_: Round) -> None:
    x, seen = nd.zeros(QUEUED_SIZE), list[float]()
    held = ExitStack()
    held.enter_context(gate_unless_sync(writes=[x]))
    atexit.register(held.close)  # runs just before Plait's own hook
    for _ in range(50):
        x = x + 1
    engine.push(lambda view: seen.append(float(view.min())), [x])
    round_.exit_checks.append(lambda: require(seen == [50], f"the last closure saw {seen}"))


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

    with gate_unless_sync(writes=[held]):
        for added in range(1, 101):
            x += 1
            if added % 25 == 0:
                _run_in_fork(partial(check, x, added))
    require_equal("the parent's work", x.sum().item() + held.item(), 100 * x.size)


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
