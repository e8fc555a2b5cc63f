"""Turns the core's record of a late failure into the exception that the user sees."""

import copy
import linecache
import traceback
from types import CodeType, TracebackType
from typing import Any, NoReturn

import numpy as np

from plait import _core
from plait.engine import _errors

Site = tuple[CodeType | None, int]


def locate(site: Site) -> tuple[str, int]:
    """The file and line of a call site."""
    code, instruction = site
    if code is None:
        return "<unknown>", 0
    lines = (line for start, end, line in code.co_lines() if start <= instruction < end)
    return code.co_filename, next(lines, None) or code.co_firstlineno


def quote(site: Site) -> str:
    """A call site as a traceback would show it."""
    file, line = locate(site)
    source = linecache.getline(file, line).strip()
    return f'  File "{file}", line {line}' + (f"\n    {source}" if source else "")


def exception_for(failure: _core.Failure, original: BaseException | None = None) -> BaseException:
    """A closure's own exception if it is at hand, and otherwise a new one."""
    if original is not None:
        return original
    if failure.replica is not None:
        return replicate(failure.replica)
    file, line = locate(failure.site)
    error: BaseException = getattr(_errors, failure.error_class)(
        f"{failure.task_name}: {failure.message} (called at {file}, line {line})"
    )
    error.add_note(f"The call that failed:\n{quote(failure.site)}")
    return error


def raise_failure(failure: _core.Failure) -> NoReturn:
    raise exception_for(failure, failure.claim())


def report(failure: _core.Failure) -> str:
    """The whole text of a failure, for one that is shown rather than raised."""
    return "".join(traceback.format_exception(exception_for(failure))).rstrip()


def replicate(error: BaseException, depth: int = 8) -> BaseException:
    """A copy that prints the same, but whose traceback keeps no variables alive.

    A failed array holds its exception for as long as it lives. Were that the original, its frames
    would hold the array in turn, in a cycle that the collector cannot see.
    """
    twin = _copy(error)
    frames: TracebackType | None = None
    entries = []
    entry = error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    for entry in reversed(entries):
        blank = _core.blank_frame(entry.tb_frame.f_code)
        frames = TracebackType(frames, blank, entry.tb_lasti, entry.tb_lineno)

    # Set on the base class, since an exception may forbid assignment, as a frozen dataclass does.
    assign = BaseException.__setattr__
    assign(twin, "args", tuple(map(_without_storage, error.args)))
    vars(twin).update({name: _without_storage(value) for name, value in vars(twin).items()})
    for link in ("__cause__", "__context__"):
        if depth > 0 and (linked := getattr(error, link)) is not None:
            assign(twin, link, replicate(linked, depth // 2))
    assign(twin, "__suppress_context__", error.__suppress_context__)
    if hasattr(error, "__notes__"):
        assign(twin, "__notes__", list(error.__notes__))
    return twin.with_traceback(frames)


def add_note(error: BaseException, note: str) -> None:
    """As `add_note`, also for an exception that forbids assignment."""
    BaseException.__setattr__(error, "__notes__", [*getattr(error, "__notes__", ()), note])


def _without_storage(value: object) -> object:
    if isinstance(value, _core.Array):
        return f"<array of shape {value.shape}>"
    return value.copy() if isinstance(value, np.ndarray) and value.base is not None else value


def _copy(error: BaseException) -> BaseException:
    kind = type(error)
    if isinstance(error, BaseExceptionGroup):
        members = [replicate(member) for member in error.exceptions]
        group = BaseExceptionGroup.__new__(type(error), error.message, members)
        vars(group).update(vars(error))
        return group
    try:
        twin = copy.copy(error)
    except Exception:  # its constructor does not take back its own `args`
        twin = None
    if twin is None or twin is error or type(twin) is not kind:
        builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        twin = builtin.__new__(kind)
        vars(twin).update(vars(error))
    return twin
