"""Waiting for work, and not leaving any to wait for."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager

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


@contextmanager
def sync() -> Iterator[None]:
    """In this block, each of this thread's calls finishes, and fails, before it returns.

    Closures run on this thread too, so a debugger can step into them.
    """
    previous = _core.swap_sync(True)
    try:
        yield
    finally:
        _core.swap_sync(previous)


@contextmanager
def debug(*, check_nan: bool = False) -> Iterator[None]:
    """As `sync`, and this thread's operators and closures are checked closely, and slowly.

    New memory is poisoned, each kernel is compared with its reference, and a closure is reported
    if it writes outside its arrays, changes one that it only reads, or keeps a view. With
    `check_nan`, whatever first produces a NaN raises a `FloatingPointError`.
    """
    wants_nan = check_nan or _core.checks() == _core.Checks.nan
    previous = _core.swap_checks(_core.Checks.nan if wants_nan else _core.Checks.debug)
    try:
        with sync():
            yield
    finally:
        _core.swap_checks(previous)
