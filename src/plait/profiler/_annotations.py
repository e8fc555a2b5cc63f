"""The user's own spans, counters and markers, which appear beside the tasks in every profile."""

import math
import numbers
import weakref
from typing import Literal, NamedTuple, Self

from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError
from plait.engine._trace import clock


class Annotation(NamedTuple):
    """A span that has ended, a new value of a counter, or a marker."""

    kind: Literal["span", "counter", "marker"]
    domain: str
    name: str
    start: int
    end: int
    value: float = 0


class AnnotationLog:
    """The annotations of one profile. It keeps the first `limit` and counts the rest."""

    def __init__(self, limit: int) -> None:
        self.kept: list[Annotation] = []
        self.dropped = 0
        self._limit = limit

    def start(self) -> None:
        _active_logs.add(weakref.ref(self, _active_logs.discard))

    def stop(self) -> None:
        _active_logs.discard(weakref.ref(self))

    def add(self, annotation: Annotation) -> None:
        if len(self.kept) < self._limit:
            self.kept.append(annotation)
        else:
            self.dropped += 1


_active_logs: set[weakref.ref[AnnotationLog]] = set()
"""The logs that are recording. A WeakSet could not be iterated while another thread changes it."""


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


class _InDomain(_Named):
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
        annotation = Annotation(kind, self.domain.name, self.name, start or now, now, value)
        for reference in _active_logs.copy():
            if (log := reference()) is not None:
                log.add(annotation)


class Task(_InDomain):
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
    """The same as `Task`. MXNet uses this name for a span that repeats."""


class Event(Task):
    """A `Task` that needs no domain."""

    def __init__(self, name: str) -> None:
        super().__init__(Domain("events"), name)


FALLBACK = Domain("NumPy fallback")


def is_profiling() -> bool:
    return bool(_active_logs)


def fallback_span(name: str) -> Task:
    """For a call in which `plait.np` runs NumPy's own code."""
    return Task(FALLBACK, name)


class Counter(_InDomain):
    """A number that is plotted over time."""

    def __init__(self, domain: Domain, name: str, value: float | None = None) -> None:
        super().__init__(domain, name)
        self._value: float = 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: float) -> None:
        self._value = _as_finite(value)
        self._record("counter", value=self._value)

    def increment(self, delta: float = 1) -> None:
        self.set_value(_as_finite(delta) + self._value)

    def decrement(self, delta: float = 1) -> None:
        self.increment(-_as_finite(delta))

    def __iadd__(self, delta: float) -> Self:
        self.increment(delta)
        return self

    def __isub__(self, delta: float) -> Self:
        self.decrement(delta)
        return self


class Marker(_InDomain):
    """A point in time."""

    def mark(self, scope: str = "process") -> None:
        """Records the present moment on the domain's row. MXNet's `scope` is ignored."""
        self._record("marker")


def _as_finite(value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"Counter: the value must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ArgumentError(f"Counter: the value must be finite, not {value}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)
