"""A recording laid out on tracks, with its dependencies. The summary and each format read this."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from plait.engine._dependencies import dependencies
from plait.engine._trace import Task, Thread, Wait, clock
from plait.profiler._annotations import Note

Interval = tuple[int, int]

_KINDS = ("notes", "counter", "caller", "worker", "helper", "stream", "not run")
"""Of tracks, from top to bottom."""


class Track(NamedTuple):
    kind: Literal["notes", "counter", "caller", "worker", "helper", "stream", "not run"]
    number: int
    name: str


class Span(NamedTuple):
    start: int
    end: int
    track: Track


class Schedule:
    """Tasks are named by their place in `tasks`. Whatever is unfinished is cut off at `now`."""

    def __init__(
        self,
        tasks: list[Task],
        waits: list[Wait],
        notes: list[Note],
        windows: Sequence[tuple[int, int | None]],
        dropped: int,
    ) -> None:
        self.tasks, self.waits, self.dropped = tasks, waits, dropped
        self.now = clock()
        self.windows = [(start, end or self.now) for start, end in windows]
        self.origin = self.windows[0][0] if windows else self.now
        self.notes = [note._replace(start=max(note.start, self.origin)) for note in notes]

        places = {task.number: place for place, task in enumerate(tasks)}
        self.follows = [
            {places[number]: hazard for number, hazard in older.items()}
            for older in dependencies(tasks).values()
        ]
        self.thread_tracks = _name_threads(tasks, waits)
        self.on_threads = [self._on_threads(task) for task in tasks]
        self.on_streams = self._on_streams()

    def work(self, place: int) -> list[Span]:
        """Where a task's time went, in order. For a GPU task that leaves out the launch."""
        return self.on_streams.get(place) or self.on_threads[place]

    def spans(self, place: int) -> list[Span]:
        return self.on_threads[place] + self.on_streams.get(place, [])

    def blocked(self, wait: Wait) -> Span:
        return Span(wait.start, wait.end or self.now, self.thread_tracks[wait.thread.number])

    @cached_property
    def noted(self) -> list[tuple[Span, Note]]:
        """Spans of a domain that overlap go on rows of their own."""
        ends: defaultdict[str, list[int]] = defaultdict(list)
        placed = []
        for note in sorted(self.notes, key=lambda note: (note.start, -note.end)):
            if note.kind == "counter":
                track = Track("counter", 0, f"{note.domain}: {note.name}")
            else:
                rows = ends[note.domain]
                row = next((i for i, end in enumerate(rows) if end <= note.start), len(rows))
                rows[row : row + 1] = [note.end]
                track = Track("notes", row, note.domain)
            placed.append((Span(note.start, note.end, track), note))
        return placed

    @cached_property
    def tracks(self) -> dict[Track, int]:
        """Each with its place from the top."""
        tracks = {*self.thread_tracks.values(), *(span.track for span, _ in self.noted)}
        tracks.update(span.track for place in range(len(self.tasks)) for span in self.spans(place))

        def order(track: Track) -> tuple[int, str, int]:
            by_name = track.kind in ("notes", "counter", "stream")
            return _KINDS.index(track.kind), track.name if by_name else "", track.number

        return {track: place for place, track in enumerate(sorted(tracks, key=order))}

    @cached_property
    def busy(self) -> list[Interval]:
        spans = (span for place in range(len(self.tasks)) for span in self.work(place))
        return [(start, end) for start, end, _ in spans if start < end]

    def length(self, place: int) -> int:
        """How long a task held up those that follow it, once it had started."""
        task = self.tasks[place]
        if task.lane == "closure" and task.started and not task.launches:  # a Future counts too
            return (task.ended or self.now) - task.started
        return covered(span[:2] for span in self.work(place))

    @cached_property
    def critical_path(self) -> list[int]:
        """The chain of dependent tasks that took longest, which more threads would not shorten."""
        totals: list[int] = []
        previous: list[int | None] = []

        def rank(place: int) -> tuple[int, int]:
            """A GPU task has no length if it was seen to finish before the one that it follows."""
            return totals[place], place

        for place, older in enumerate(self.follows):
            longest = max(older, key=rank, default=None)
            previous.append(longest)
            totals.append(self.length(place) + (0 if longest is None else totals[longest]))
        path = []
        step = max(range(len(totals)), key=rank, default=None)
        while step is not None:
            path.append(step)
            step = previous[step]
        return path[::-1]

    def _on_threads(self, task: Task) -> list[Span]:
        if not task.runs:
            moment = task.ended or task.queued
            return [Span(moment, moment, Track("not run", 0, "not run"))]
        return sorted(
            Span(
                run.start, run.end or task.ended or self.now, self.thread_tracks[run.thread.number]
            )
            for run in task.runs
        )

    def _on_streams(self) -> dict[int, list[Span]]:
        """Only a launch and an observed finish are known. Between them, a span begins once the
        stream's earlier work and the task's dependencies have been seen to finish."""
        stays = sorted(
            (launched, left, stream, place)
            for place, task in enumerate(self.tasks)
            for launched, left, stream in _stays(task, self.now)
        )
        free: dict[str, int] = {}
        spans: dict[int, list[Span]] = {}
        for launched, left, stream, place in stays:
            ready = [self.tasks[older].ended or self.now for older in self.follows[place]]
            earliest = max(launched, free.get(stream, 0))
            end = free[stream] = max(left, earliest)
            start = min(max([earliest, *ready]), end)
            spans.setdefault(place, []).append(Span(start, end, Track("stream", 0, stream)))
        return spans


def covered(intervals: Iterable[Interval]) -> int:
    """The length of their union."""
    total = reached = 0
    for start, end in sorted(intervals):
        if end > reached:
            total += end - max(start, reached)
            reached = end
    return total


def _stays(task: Task, now: int) -> Iterator[tuple[int, int, str]]:
    """When the task came to each of its streams, and when it had left."""
    first = dict(reversed(task.launches))
    arrivals = sorted((time, stream) for stream, time in first.items())
    departures = [time for time, _ in arrivals[1:]] + [task.ended or now]
    for (time, stream), left in zip(arrivals, departures, strict=False):
        yield time, left, stream


def _name_threads(tasks: list[Task], waits: list[Wait]) -> dict[int, Track]:
    callers = {task.submitter for task in tasks} | {wait.thread for wait in waits}
    others = {run.thread for task in tasks for run in task.runs} - callers
    tracks = {t.number: Track("caller", t.number, str(t.name)) for t in callers}
    counts: defaultdict[str, int] = defaultdict(int)
    for thread in sorted(others, key=lambda thread: thread.number):
        name = _role(thread)
        counts[name] += 1
        kind: Literal["worker", "helper"] = "helper" if thread.name else "worker"
        tracks[thread.number] = Track(kind, thread.number, f"{name} {counts[name]}")
    return tracks


def _role(thread: Thread) -> str:
    return thread.name.removeprefix("plait-") if thread.name else "worker"
