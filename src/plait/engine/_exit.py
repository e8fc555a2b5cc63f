"""Finishing queued work at exit, or dropping it after Ctrl-C (P8).

Python ends in two stages: it closes executors and joins threads, and then runs `atexit` hooks,
newest first. Queued closures may need executors, and an `atexit` hook may be what lets a closure
end. So if work is queued and there is no thread to join, the first stage is postponed until after
our own `atexit` hook. Otherwise the work is finished before the first stage.
"""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from plait import _core
from plait.engine._failures import format_failure
from plait.engine._future import callback_queue
from plait.engine._trace import unfinished

NOTICE_SECONDS = 2.0
"""A wait at exit that takes longer than this is announced."""

after_shut_down: list[Callable[[], None]] = []
"""Exit hooks to run once queued work has been finished or dropped, last first."""


class _ExitState:
    def __init__(self) -> None:
        self.was_interrupted = self.has_shut_down = False
        self.postponed: list[Callable[[], None]] = []


_state = _ExitState()


def install_exit_hooks() -> None:
    join_threads = threading._shutdown  # type: ignore[attr-defined]
    threading._shutdown = lambda: _before_joining(join_threads)  # type: ignore[attr-defined]
    atexit.register(_shut_down)
    _hook_multiprocessing()


def reset_exit_in_child() -> None:
    global _state
    _state = _ExitState()
    _hook_multiprocessing()


def finish_work() -> None:
    """Waits for queued tasks and their callbacks, unless the program has been interrupted."""
    was_interrupted, _state.was_interrupted = _state.was_interrupted, True
    if was_interrupted or _has_ended_by_interrupt():
        return
    if not _core.wait_until_idle(NOTICE_SECONDS):
        _announce_wait()
        _core.wait_until_idle(None)
    _state.was_interrupted = False  # not reached if the wait is interrupted


def _has_ended_by_interrupt() -> bool:
    # At a prompt, `last_value` may be from any earlier command. A `multiprocessing` child does not
    # set it, but is still handling the exception.
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    return any(isinstance(error, KeyboardInterrupt) for error in (uncaught, sys.exception()))


def _announce_wait() -> None:
    count = _core.count_own_tasks()
    what = f"{count} queued {'task' if count == 1 else 'tasks'}" if count else "Future callbacks"
    oldest = "".join(f" The oldest is {task.name!r}, from {task.line}." for task in unfinished(1))
    with suppress(OSError):
        os.write(2, f"plait: waiting for {what} before exit.{oldest} Ctrl-C stops.\n".encode())


def _before_joining(join_threads: Callable[[], None]) -> None:
    if _state.has_shut_down or _has_ended_by_interrupt() or _core.wait_until_idle(0):
        join_threads()
    elif any(not t.daemon and t is not threading.main_thread() for t in threading.enumerate()):
        finish_work()
        join_threads()
    else:
        _state.postponed.append(join_threads)
        util = sys.modules.get("multiprocessing.util")
        if util is not None and util.process.parent_process() is None:  # it closes pools and queues
            atexit.unregister(util._exit_function)
            _state.postponed.append(util._exit_function)


def _shut_down() -> None:
    _state.has_shut_down = True
    _core.enter_sync_mode_for_exit()
    try:
        finish_work()
    finally:
        _core.record_exit(not _state.was_interrupted, callback_queue.count_unfinished())
        for failure in _core.unraised_failures():
            text = format_failure(failure)
            failure.set_exit_report(text.encode(errors="backslashreplace").decode())
        with ExitStack() as hooks:  # each runs, last first, even if another raises
            for hook in (*after_shut_down, *reversed(_state.postponed)):
                hooks.callback(hook)
            after_shut_down.clear()
            _state.postponed.clear()


def _hook_multiprocessing() -> None:
    """A forked `multiprocessing` child skips our exit hooks, but runs that package's finalisers."""
    util = sys.modules.get("multiprocessing.util")
    if util is None:
        return

    def set_status() -> None:
        # The child is about to call `os._exit`. Raising SystemExit here would replace a status of
        # its own, and from Python 3.13 it would be ignored.
        if _core.report_losses():
            leave = os._exit
            os._exit = lambda status: leave(status or 1)

    def register(_: object) -> None:
        if util.process.parent_process() is not None:
            util.Finalize(None, _shut_down, exitpriority=sys.maxsize)
            util.Finalize(None, set_status, exitpriority=-sys.maxsize)

    register(None)  # Plait is being imported in the child, or else
    util.register_after_fork(_core, register)  # the child is about to clear its finalisers
