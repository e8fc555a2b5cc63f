"""Waiting for tasks, on a thread or in a coroutine."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from plait import _core
from plait.engine._closures import ArrayOrVar, as_variables
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError, WaitTimeoutError
from plait.engine._failures import add_note, exception_for, format_failure, raise_failure
from plait.engine._future import event_loop_signal

A = TypeVar("A", bound=_core.Array)


def wait(*arrays_or_vars: ArrayOrVar, timeout: float | None = None) -> None:
    """Block until every task submitted so far that reads or writes these has finished.

    Raises the oldest failure that they carry, or `TimeoutError` after `timeout` seconds.
    """
    if timeout is not None:
        if not isinstance(timeout, numbers.Real):
            raise ArgumentTypeError(f"wait: timeout must be a number or None, not {timeout!r}")
        if not timeout >= 0:
            raise ArgumentError(f"wait: timeout must be at least 0, not {timeout}")
        timeout = float(timeout)
    if not _core.wait_for(as_variables(arrays_or_vars, "wait: the arguments"), True, timeout):
        raise WaitTimeoutError(f"wait: still unfinished after {timeout:g} seconds")


def waitall() -> None:
    """Block until every task submitted so far has finished.

    Raises the oldest failure that has not been raised, with the others as its notes.
    """
    failures, unlisted = _core.wait_for_all()
    if not failures:
        if unlisted:
            raise PlaitError(f"waitall: {unlisted} more tasks failed, too many to keep details of")
        return
    error = exception_for(*failures[0])
    for other, _ in failures[1:]:
        add_note(error, f"A later task failed too:\n{format_failure(other)}")
    if unlisted:
        add_note(error, f"... and {unlisted} more")
    try:
        raise error
    finally:  # its traceback has this frame, and that cycle would keep a closure's arrays
        failures.clear()
        del error


async def ready(array: A) -> A:
    """Wait, without blocking the event loop, until the writes submitted so far have finished.

    Returns the array, or raises the error if its values could not be computed.
    """
    if _core.wait_for((array,), False, 0.0):
        return array
    # A failure is sent as a result, so it does not count as raised if the coroutine is cancelled.
    outcome, send = event_loop_signal()
    on_gpu = array.context.device_type == "gpu"
    _core.push_without_blocking(partial(_send_outcome, on_gpu, send), (array,), "ready")
    if (failure := await outcome) is not None:
        raise_failure(failure)
    return array


def _send_outcome(
    on_gpu: bool, send: Callable[[_core.Failure | None], None], job: _core.Job
) -> None:
    """Runs once the array's writers have finished or, on a GPU, have been launched."""
    failure = job.failure
    if failure is not None and job.is_failure_own:
        failure.mark_raised()  # it only repeats a failure that has been raised already
    if failure is not None or not on_gpu:
        job.finish()
        send(failure)
        return
    _core.gpu.when_written(job, send)
    job.finish()
