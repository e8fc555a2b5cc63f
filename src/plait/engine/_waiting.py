"""Waiting for work."""

import numbers

from plait import _core
from plait.engine._closures import Variable, variables
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError, WaitTimeoutError
from plait.engine._failures import add_note, exception_for, report


def wait(*arrays_or_vars: Variable, timeout: float | None = None) -> None:
    """Block until every task submitted so far that reads or writes these has finished.

    Raises the oldest failure that they carry, or `TimeoutError` after `timeout` seconds.
    """
    if timeout is not None:
        if not isinstance(timeout, numbers.Real):
            raise ArgumentTypeError(f"wait: timeout must be a number or None, not {timeout!r}")
        if not timeout >= 0:
            raise ArgumentError(f"wait: timeout must be at least 0, not {timeout}")
        timeout = float(timeout)
    if not _core.wait_for(variables(arrays_or_vars, "wait: the arguments"), True, timeout):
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
        add_note(error, f"A later task failed too:\n{report(other)}")
    if unlisted:
        add_note(error, f"... and {unlisted} more")
    try:
        raise error
    finally:  # its traceback has this frame, and that cycle would keep a closure's arrays
        failures.clear()
        del error
