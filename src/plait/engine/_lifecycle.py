"""Starting the engine, and seeing it through fork and exit (P8)."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from plait import _core
from plait.engine import _errors
from plait.engine._closures import settle_closures_in_child
from plait.engine._failures import raise_failure, report
from plait.engine._instances import has_instance
from plait.engine._settings import settings
from plait.engine.gpu.device import disown_devices, refuse_inherited

INLINE_LIMIT_NS = 4000.0
"""Queuing a task costs 2 to 6 µs, so it pays only for longer tasks. By benchmarks/inline_limit.py,
on two cores, a `tanh` of 1,024 elements takes 1.8 µs inline and 3.8 µs queued. They are level at
16,384 elements. At 65,536, eight chains take 36 µs for each operator inline and 20 µs queued."""
"""A ready task that is estimated to cost no more than this runs on the thread that submits it.
`benchmarks/inline_limit.py` measures the choice."""

SMALLEST_CACHE_BYTES = 64 * 2**20
"""The pool keeps as much freed memory as the backlog may hold, and at least this."""

INTERNAL_FOLDERS = ("engine", "ops", "arrays", "autograd", "serialization", "ndarray", "np", "dist")
"""A late error names the innermost line outside these."""

after_shut_down: list[Callable[[], None]] = []
"""Exit hooks that need queued work to have finished. Newer `atexit` hooks run before that."""


def start() -> None:
    package = Path(__file__).parent.parent
    _core.lend(
        raise_failure=raise_failure,
        late_class_of=_errors.late_class_of,
        start_thread=_start_thread,
        threads=threading._active,  # type: ignore[attr-defined]
        refuse_inherited_gpu=refuse_inherited,
        internal_paths=tuple(f"{package / name}{os.sep}" for name in INTERNAL_FOLDERS),
        error_classes=vars(_errors),
    )
    configure()
    _core.set_cache_limit(max(settings.backlog_bytes, SMALLEST_CACHE_BYTES))
    _core.set_least_checks(settings.checks)
    _core.swap_inline_limit(INLINE_LIMIT_NS)
    atexit.register(_shut_down)
    _hook_thread_pools()
    os.register_at_fork(after_in_child=_after_fork)
    _hook_multiprocessing()


def configure(backlog_bytes: int = settings.backlog_bytes) -> None:
    _core.configure(settings.threads, backlog_bytes, settings.sync)


def _start_thread(lane: _core.Lane) -> bool:
    thread = threading.Thread(target=_core.serve, args=(lane,), name=f"plait-{lane.name}")
    thread.daemon = True  # the exit hook waits for their work instead
    try:
        thread.start()
    except RuntimeError:  # the system has none to give, or Python is shutting down
        return False
    return True


def _shut_down() -> None:
    try:
        _core.shut_down()
    finally:
        for failure in _core.unraised_failures():
            failure.set_exit_report(report(failure).encode(errors="backslashreplace").decode())
        while after_shut_down:
            after_shut_down.pop()()


def _after_fork() -> None:
    settle_closures_in_child()
    disown_devices()
    _hook_multiprocessing()


def _hook_thread_pools() -> None:
    """Python closes thread pools before `atexit`, so closures that may use one must finish sooner.

    Without a pool we do not wait so early, since an `atexit` hook may be what lets a closure end.
    """
    with suppress(RuntimeError):  # Python is shutting down already
        # This registers the pools' own hook, and the hooks run in reverse order.
        from concurrent.futures import ThreadPoolExecutor

        def drain() -> None:
            if _core.stats()["pending"] and has_instance(ThreadPoolExecutor):
                _core.drain()

        threading._register_atexit(drain)  # type: ignore[attr-defined]


def _hook_multiprocessing() -> None:
    """A forked `multiprocessing` child skips our exit hooks, but runs that package's finalisers."""
    util = sys.modules.get("multiprocessing.util")
    if util is None:
        return

    def set_status() -> None:
        # The child is about to call `os._exit`. Raising SystemExit here would replace a status of
        # its own, and from Python 3.13 it would be ignored.
        if _core.report_unraised_failures():
            leave = os._exit
            os._exit = lambda status: leave(status or 1)

    def register(_: object) -> None:
        if util.process.parent_process() is not None:
            util.Finalize(None, _shut_down, exitpriority=sys.maxsize)
            util.Finalize(None, set_status, exitpriority=-sys.maxsize)

    register(None)  # Plait is being imported in the child, or else
    util.register_after_fork(_core, register)  # the child is about to clear its finalisers
