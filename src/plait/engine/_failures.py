"""Turns the core's record of a late failure into the exception that the user sees."""

import copy
import linecache
import traceback
from collections.abc import Callable
from types import CodeType, TracebackType
from typing import Any, NoReturn

import numpy as np

from plait import _core
from plait.engine import _errors

Site = tuple[CodeType | None, int]

_assign = (
    BaseException.__setattr__
)  # an exception class may forbid assignment, as a frozen one does


def file_and_line(site: Site) -> tuple[str, int]:
    """The file and line of a call site."""
    code, instruction = site
    if code is None:
        return "<unknown>", 0
    lines = (line for start, end, line in code.co_lines() if start <= instruction < end)
    return code.co_filename, next(lines, None) or code.co_firstlineno


def format_site(site: Site) -> str:
    """A call site as a traceback would show it."""
    file, line = file_and_line(site)
    source = linecache.getline(file, line).strip()
    return f'  File "{file}", line {line}' + (f"\n    {source}" if source else "")


def exception_for(failure: _core.Failure, original: BaseException | None = None) -> BaseException:
    """The closure's own exception if that is given, and otherwise a new one."""
    if original is not None:
        return original
    if failure.replica is not None:
        return copy_exception(failure.replica)
    file, line = file_and_line(failure.site)
    error: BaseException = getattr(_errors, failure.error_class)(
        f"{failure.task_name}: {failure.message} (called at {file}, line {line})"
    )
    error.add_note(f"The call that failed:\n{format_site(failure.site)}")
    return error


def raise_failure(failure: _core.Failure) -> NoReturn:
    raise exception_for(failure, failure.mark_raised())


def format_failure(failure: _core.Failure) -> str:
    """The whole text of a failure, for one that is shown rather than raised."""
    return "".join(traceback.format_exception(exception_for(failure))).rstrip()


def summarize(error: BaseException) -> str:
    """The exception's class and message, even if it cannot be printed."""
    lines = traceback.format_exception_only(error)
    return next(line for line in lines if not line.startswith(" ")).strip()


def copy_exception(error: BaseException, depth: int = 8) -> BaseException:
    """A copy that prints the same, but keeps no array alive.

    A failed array holds its exception for as long as it lives. The original gains frames when it is
    raised, which would hold the array in turn, in a cycle that the collector cannot see.
    """
    replica = _shallow_copy(error)
    _replace_values(replica, error.args, _without_storage)
    for link in ("__cause__", "__context__"):
        if depth > 0 and (linked := getattr(error, link)) is not None:
            _assign(replica, link, copy_exception(linked, depth // 2))
    _assign(replica, "__suppress_context__", error.__suppress_context__)
    if hasattr(error, "__notes__"):
        _assign(replica, "__notes__", list(error.__notes__))
    return replica.with_traceback(_without_variables(error.__traceback__))


def release_arrays(error: BaseException) -> None:
    """Makes a closure's exception drop its frames' variables and its views. It prints the same."""
    seen: set[int] = set()
    linked: list[BaseException | None] = [error]
    while linked:
        if (current := linked.pop()) is None or id(current) in seen:
            continue
        seen.add(id(current))
        current.with_traceback(_without_variables(current.__traceback__))
        _replace_values(current, current.args, _copy_if_view)
        if isinstance(current, AttributeError) and isinstance(current.obj, np.ndarray):
            current.obj = np.empty(0, current.obj.dtype)  # Python suggests names from it
        linked += [current.__cause__, current.__context__]
        if isinstance(current, BaseExceptionGroup):
            linked += current.exceptions


def add_note(error: BaseException, note: str) -> None:
    _assign(error, "__notes__", [*getattr(error, "__notes__", ()), note])


def _without_variables(entry: TracebackType | None) -> TracebackType | None:
    entries = []
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    blank = None
    for entry in reversed(entries):
        frame = _core.blank_frame(entry.tb_frame.f_code)
        blank = TracebackType(blank, frame, entry.tb_lasti, entry.tb_lineno)
    return blank


def _replace_values(
    error: BaseException, args: tuple[object, ...], replace: Callable[[object], object]
) -> None:
    _assign(error, "args", tuple(map(replace, args)))
    vars(error).update({name: replace(value) for name, value in vars(error).items()})


def _copy_if_view(value: object) -> object:
    return value.copy() if isinstance(value, np.ndarray) and value.base is not None else value


def _without_storage(value: object) -> object:
    if isinstance(value, _core.Array):
        return f"<array of shape {value.shape}>"
    return _copy_if_view(value)


def _shallow_copy(error: BaseException) -> BaseException:
    kind = type(error)
    if isinstance(error, BaseExceptionGroup):
        members = [copy_exception(member) for member in error.exceptions]
        group = BaseExceptionGroup.__new__(type(error), error.message, members)
        vars(group).update(vars(error))
        return group
    try:
        replica = copy.copy(error)
    except Exception:  # its constructor does not take back its own `args`
        replica = None
    if replica is None or replica is error or type(replica) is not kind:
        builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        replica = builtin.__new__(kind)
        vars(replica).update(vars(error))
    return replica
