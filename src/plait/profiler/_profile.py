"""A recording of the engine, and the ways to read it."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Self

from plait import _core
from plait._atomic import write_atomically
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError
from plait.engine._trace import DEFAULT_LIMIT, Trace, clock
from plait.profiler._annotations import AnnotationLog
from plait.profiler._chrome import chrome_trace
from plait.profiler._dot import dot_graph
from plait.profiler._page import framed_page, page
from plait.profiler._schedule import Schedule
from plait.profiler._summary import Summary

Format = Callable[[Schedule], Iterator[str]]

_FORMATS: dict[str, Format] = {".html": page, ".json": chrome_trace, ".dot": dot_graph}


def profile(*, limit: int = DEFAULT_LIMIT) -> "Profile":
    """Record the tasks that any thread submits during a `with` block, and where callers block.

    Leaving the block waits for those tasks, and leaves their failures to be raised where they would
    have been. The first `limit` tasks are kept, and as many waits. The rest are counted.
    """
    return Profile(limit=limit)


class Profile:
    """What `profile` returns. It may be read at any time, and entered again to record more."""

    def __init__(self, *, limit: int = DEFAULT_LIMIT) -> None:
        limit = _positive_int("profile: limit", limit)
        self._trace, self._annotations = Trace(limit), AnnotationLog(limit)
        self._windows: list[tuple[int, int | None]] = []
        self._is_on = False

    def __enter__(self) -> Self:
        _core.check_may_wait("profile")
        if self._is_on:
            raise PlaitError("profile: this one is recording already; make another to nest them")
        self._start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self._stop()
        if kind is None or issubclass(kind, Exception):  # Ctrl-C and sys.exit do not wait
            self._trace.wait()

    def summary(self, *, rows: int | None = 10) -> Summary:
        """Time by operator and by line, parallelism, the critical path, and where callers blocked.

        Each table prints its largest `rows`, or all of them for None.
        """
        return self._summary(None if rows is None else _positive_int("summary: rows", rows))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a timeline (`.html`), a Chrome or Perfetto trace (`.json`) or a graph (`.dot`)."""
        path = as_path(path, "save: path")
        self._write(path, format_of(path))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        with _gc_paused():
            return framed_page(self._schedule())

    def _start(self) -> None:
        if not self._is_on:
            self._windows.append((clock(), None))
            self._is_on = True
            self._annotations.start()
            self._trace.start()

    def _stop(self) -> None:
        if self._is_on:
            self._trace.stop()
            self._annotations.stop()
            self._is_on = False
            self._windows[-1] = self._windows[-1][0], clock()

    def _schedule(self, since: int = 0) -> Schedule:
        return Schedule(
            [task for task in self._trace.tasks() if task.queued >= since],
            [wait for wait in self._trace.waits() if wait.start >= since],
            [annotation for annotation in self._annotations.kept if annotation.end >= since],
            [(max(start, since), end) for start, end in self._windows if not end or end >= since],
            self._trace.dropped + self._annotations.dropped,
        )

    def _summary(self, rows: int | None, since: int = 0) -> Summary:
        with _gc_paused():
            return Summary(self._schedule(since), rows)

    def _write(self, path: Path, render: Format) -> None:
        with _gc_paused():
            text = render(self._schedule())
            write_atomically(path, lambda file: file.writelines(map(str.encode, text)))

    def _write_at_exit(self, path: Path, render: Format) -> None:
        self._stop()
        try:
            self._write(path, render)
        except OSError as error:
            print(f"plait: the profile was not written: {error}", file=sys.stderr)


def as_path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"{what} must be a string or a path, not {path!r}")
    return Path(os.fsdecode(path))


def format_of(path: Path, default: Format | None = None) -> Format:
    if (found := _FORMATS.get(path.suffix.lower(), default)) is None:
        raise ArgumentError(
            f"a profile's file name must end in .html, .json or .dot, but is {str(path)!r}"
        )
    return found


@contextmanager
def _gc_paused() -> Iterator[None]:
    """A large schedule has millions of tuples and no cycle. Scanning them would double the time."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


def _positive_int(what: str, value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise ArgumentTypeError(f"{what} must be an integer, not {value!r}")
    if int(value) < 1:
        raise ArgumentError(f"{what} must be at least 1, not {value}")
    return min(int(value), 2**63 - 1)
