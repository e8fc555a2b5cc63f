"""The user's own spans, counters and markers, which appear beside the tasks in every profile."""

import math
import numbers
import weakref
from typing import Literal, NamedTuple, Self

from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError
from plait.engine._trace import clock


class Note(NamedTuple):
    kind: Literal["span", "counter", "marker"]
    domain: str
    name: str
    start: int
    end: int
    value: float = 0


class Notes:
    """One profile's share. Like a trace, it keeps the first `limit` and counts the rest."""

    def __init__(self, limit: int) -> None:
        self.kept: list[Note] = []
        self.dropped = 0
        self._limit = limit

    def start(self) -> None:
        _listening.add(weakref.ref(self, _listening.discard))

    def stop(self) -> None:
        _listening.discard(weakref.ref(self))

    def add(self, note: Note) -> None:
        if len(self.kept) < self._limit:
            self.kept.append(note)
        else:
            self.dropped += 1


_listening: set[weakref.ref[Notes]] = set()
"""Not a WeakSet, which one thread cannot go through while another changes it."""


class _Named:
    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ArgumentTypeError(f"{type(self).__name__}: name must be a string, not {name!r}")
        self.name = name

    def __str__(self) -> str:
        return self.name


class Domain(_Named):
    """A group of annotations, which share a row of the timeline."""

    def new_task(self, name: str) -> "Task":
        return Task(self, name)

    def new_frame(self, name: str) -> "Frame":
        return Frame(self, name)

    def new_counter(self, name: str, value: float | None = None) -> "Counter":
        return Counter(self, name, value)

    def new_marker(self, name: str) -> "Marker":
        return Marker(self, name)


class _Annotation(_Named):
    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(name)
        if not isinstance(domain, Domain):
            kind = type(self).__name__
            raise ArgumentTypeError(f"{kind}: domain must be a profiler.Domain, not {domain!r}")
        self.domain = domain

    def _record(
        self,
        kind: Literal["span", "counter", "marker"],
        start: int | None = None,
        value: float = 0,
    ) -> None:
        now = clock()
        note = Note(kind, self.domain.name, self.name, start or now, now, value)
        for listener in _listening.copy():
            if (notes := listener()) is not None:
                notes.add(note)


class Task(_Annotation):
    """A span of the caller's time, from `start` to `stop` or over a `with` block.

    It does not wait for the work that is submitted in it.
    """

    _start: int | None = None

    def start(self) -> None:
        self._start = clock()

    def stop(self) -> None:
        start, self._start = self._start, None
        if start is None:
            raise PlaitError(f"{type(self).__name__}.stop: {self.name!r} has not been started")
        self._record("span", start)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


class Frame(Task):
    """A `Task`, by the name that suits a span that repeats."""


class Event(Task):
    """A `Task` that needs no domain."""

    def __init__(self, name: str) -> None:
        super().__init__(Domain("events"), name)


class Counter(_Annotation):
    """A number that is plotted over time."""

    def __init__(self, domain: Domain, name: str, value: float | None = None) -> None:
        super().__init__(domain, name)
        self._value: float = 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: float) -> None:
        self._value = _finite(value)
        self._record("counter", value=self._value)

    def increment(self, delta: float = 1) -> None:
        self.set_value(_finite(delta) + self._value)

    def decrement(self, delta: float = 1) -> None:
        self.increment(-_finite(delta))

    def __iadd__(self, delta: float) -> Self:
        self.increment(delta)
        return self

    def __isub__(self, delta: float) -> Self:
        self.decrement(delta)
        return self


class Marker(_Annotation):
    """An instant."""

    def mark(self, scope: str = "process") -> None:
        """`scope` is accepted for MXNet's sake. A marker always goes on its domain's row."""
        self._record("marker")


def _finite(value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"Counter: the value must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ArgumentError(f"Counter: the value must be finite, not {value}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)
