"""Starting the engine and its Python threads, and starting afresh in a forked child."""

import _thread
import os
import threading
from pathlib import Path
from queue import SimpleQueue

from plait import _core
from plait.engine import _errors
from plait.engine._closures import take_over_closure
from plait.engine._exit import install_exit_hooks, reset_exit_in_child
from plait.engine._failures import raise_failure
from plait.engine._future import callback_queue, running_event_loop
from plait.engine._settings import settings
from plait.engine.gpu.device import disown_devices, refuse_inherited

INLINE_LIMIT_NS = 4000.0
"""A ready task that is estimated to cost no more than this runs on the thread that submits it.

Queuing a task costs a few µs, so it pays only for longer tasks. By benchmarks/inline_limit.py,
on two cores, a `tanh` of 1,024 elements takes 1.8 µs inline and 3.8 µs queued. They are level at
16,384 elements. At 65,536, eight chains take 36 µs for each operator inline and 20 µs queued."""

SMALLEST_CACHE_BYTES = 64 * 2**20
"""The pool keeps as much freed memory as the backlog may hold, and at least this."""

INTERNAL_FOLDERS = "engine ops arrays autograd serialization ndarray np dist _upper".split()  # noqa: SIM905
"""A late error names the innermost line outside these."""


def start() -> None:
    package = Path(__file__).parent.parent
    _core.lend(
        raise_failure=raise_failure,
        late_error_class=_errors.late_error_class,
        start_thread=_start_thread,
        threads=threading._active,  # type: ignore[attr-defined]
        running_event_loop=running_event_loop,
        take_over_closure=take_over_closure,
        refuse_inherited_gpu=refuse_inherited,
        internal_paths=tuple(f"{package / name}{os.sep}" for name in INTERNAL_FOLDERS),
        error_classes=vars(_errors),
    )
    configure()
    _core.set_cache_limit(max(settings.backlog_bytes, SMALLEST_CACHE_BYTES))
    _core.set_least_checks(settings.checks)
    _core.swap_inline_limit(INLINE_LIMIT_NS)
    install_exit_hooks()
    os.register_at_fork(after_in_child=_after_fork)


def configure(backlog_bytes: int = settings.backlog_bytes) -> None:
    _core.configure(settings.threads, backlog_bytes, settings.sync)


def _start_thread(lane: _core.Lane) -> bool:
    """Returns False if the system has no thread to give, or Python is shutting down."""
    name = f"plait-{lane.name}"
    thread = threading.Thread(target=_core.serve, args=(lane,), name=name, daemon=True)
    has_started: SimpleQueue[bool] = SimpleQueue()

    def start() -> None:
        try:
            thread.start()
        except (RuntimeError, MemoryError):
            has_started.put(False)
        else:
            has_started.put(True)

    # Ctrl-C in `Thread.start` can leave a lock held that the new thread needs. It reaches only the
    # main thread, which therefore has a bare thread make that call.
    if threading.get_ident() != threading.main_thread().ident:
        start()
        return has_started.get()
    try:
        _thread.start_new_thread(start, ())
    except RuntimeError:
        return False
    return has_started.get()


def _after_fork() -> None:
    callback_queue.clear()
    _core.inherit_jobs()
    disown_devices()
    reset_exit_in_child()
