"""A recording laid out on tracks, with its dependencies. The summary and all formats use it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from plait.engine._dependencies import dependencies
from plait.engine._trace import Task, Thread, Wait, clock
from plait.profiler._annotations import Annotation

Interval = tuple[int, int]

_TRACK_KINDS = ("annotations", "counter", "caller", "worker", "helper", "stream", "not run")
"""The kinds of track, from top to bottom."""


class Track(NamedTuple):
    kind: Literal["annotations", "counter", "caller", "worker", "helper", "stream", "not run"]
    number: int
    name: str


class Span(NamedTuple):
    start: int
    end: int
    track: Track


class Schedule:
    """A task is identified by its index in `tasks`. Whatever is unfinished is cut off at `now`."""

    def __init__(
        self,
        tasks: list[Task],
        waits: list[Wait],
        annotations: list[Annotation],
        windows: Sequence[tuple[int, int | None]],
        dropped: int,
    ) -> None:
        self.tasks, self.waits, self.dropped = tasks, waits, dropped
        self.now = clock()
        self.windows = [(start, end or self.now) for start, end in windows]
        self.origin = self.windows[0][0] if windows else self.now
        self.annotations = [
            annotation._replace(start=max(annotation.start, self.origin))
            for annotation in annotations
        ]

        indices = {task.number: index for index, task in enumerate(tasks)}
        self.predecessors = [
            {indices[number]: hazard for number, hazard in older.items()}
            for older in dependencies(tasks).values()
        ]
        self.thread_tracks = _thread_tracks(tasks, waits)
        self.on_threads = [self._on_threads(task) for task in tasks]
        self.leaders = {
            index: indices[task.fused_into]
            for index, task in enumerate(tasks)
            if task.fused_into is not None and task.fused_into in indices
        }
        """For each task that was fused into another's pass, the index of that task."""
        self.on_streams = self._on_streams()
        self._share_passes()

    def work_spans(self, index: int) -> list[Span]:
        """The spans in which a task ran, in order. For a GPU task, those on streams only."""
        return self.on_streams.get(index) or self.on_threads[index]

    def spans(self, index: int) -> list[Span]:
        return self.on_threads[index] + self.on_streams.get(index, [])

    def wait_span(self, wait: Wait) -> Span:
        return Span(wait.start, wait.end or self.now, self.thread_tracks[wait.thread.number])

    @cached_property
    def annotation_spans(self) -> list[tuple[Span, Annotation]]:
        """Each annotation with its span. Those of one domain that overlap go on separate rows."""
        ends: defaultdict[str, list[int]] = defaultdict(list)
        placed = []
        for annotation in sorted(
            self.annotations, key=lambda annotation: (annotation.start, -annotation.end)
        ):
            if annotation.kind == "counter":
                track = Track("counter", 0, f"{annotation.domain}: {annotation.name}")
            else:
                rows = ends[annotation.domain]
                row = next((i for i, end in enumerate(rows) if end <= annotation.start), len(rows))
                rows[row : row + 1] = [annotation.end]
                track = Track("annotations", row, annotation.domain)
            placed.append((Span(annotation.start, annotation.end, track), annotation))
        return placed

    @cached_property
    def tracks(self) -> dict[Track, int]:
        """Each track with its row number, counted from the top."""
        tracks = {*self.thread_tracks.values(), *(span.track for span, _ in self.annotation_spans)}
        tracks.update(span.track for index in range(len(self.tasks)) for span in self.spans(index))

        def order(track: Track) -> tuple[int, str, int]:
            by_name = track.kind in ("annotations", "counter", "stream")
            return _TRACK_KINDS.index(track.kind), track.name if by_name else "", track.number

        return {track: index for index, track in enumerate(sorted(tracks, key=order))}

    @cached_property
    def busy(self) -> list[Interval]:
        spans = (span for index in range(len(self.tasks)) for span in self.work_spans(index))
        return [(start, end) for start, end, _ in spans if start < end]

    def latency(self, index: int) -> int:
        """How long a task kept its successors waiting, counted from its start."""
        task = self.tasks[index]
        if task.lane == "closure" and task.started and not task.launches:  # with its Future
            return (task.ended or self.now) - task.started
        return union_length(span[:2] for span in self.work_spans(index))

    @cached_property
    def critical_path(self) -> list[int]:
        """The chain of dependent tasks that took longest, which more threads would not shorten."""
        totals: list[int] = []
        previous: list[int | None] = []

        def rank(index: int) -> tuple[int, int]:
            """Ties go to the later task, since a GPU task's observed latency can be zero."""
            return totals[index], index

        for index, older in enumerate(self.predecessors):
            longest = max(older, key=rank, default=None)
            previous.append(longest)
            totals.append(self.latency(index) + (0 if longest is None else totals[longest]))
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

    def _share_passes(self) -> None:
        """Divides the spans of each fused pass among its tasks, by their estimated costs.

        A GPU's tasks have no estimates, and get equal shares.
        """
        passes: dict[int, list[int]] = {}
        for member, leader in self.leaders.items():
            passes.setdefault(leader, [leader]).append(member)
        for leader, indices in passes.items():
            spans, on_streams = self.on_threads[leader], self.on_streams.get(leader)
            costs = [0, *accumulate(self.tasks[index].cost or 1 for index in indices)]
            bounds = [cost / costs[-1] for cost in costs]
            for index, shares in zip(indices, pairwise(bounds), strict=True):
                self.on_threads[index] = [_part_of(span, *shares) for span in spans]
                if on_streams:
                    self.on_streams[index] = [_part_of(span, *shares) for span in on_streams]

    def _on_streams(self) -> dict[int, list[Span]]:
        """Estimates when each GPU task ran, since only its launch and its observed end are known.

        A span begins once the stream's earlier work and the task's dependencies were seen to end.
        """
        intervals = sorted(
            (launched, left, stream, index)
            for index, task in enumerate(self.tasks)
            for launched, left, stream in _stream_intervals(task, self.now)
        )
        free: dict[str, int] = {}
        spans: dict[int, list[Span]] = {}
        for launched, left, stream, index in intervals:
            ready = [self.tasks[older].ended or self.now for older in self.predecessors[index]]
            earliest = max(launched, free.get(stream, 0))
            end = free[stream] = max(left, earliest)
            start = min(max([earliest, *ready]), end)
            spans.setdefault(index, []).append(Span(start, end, Track("stream", 0, stream)))
        return spans


def _part_of(span: Span, begin: float, end: float) -> Span:
    length = span.end - span.start
    return Span(span.start + round(begin * length), span.start + round(end * length), span.track)


def union_length(intervals: Iterable[Interval]) -> int:
    """How much time at least one of the intervals covers."""
    total = reached = 0
    for start, end in sorted(intervals):
        if end > reached:
            total += end - max(start, reached)
            reached = end
    return total


def _stream_intervals(task: Task, now: int) -> Iterator[tuple[int, int, str]]:
    """For each stream that the task used: its first launch there, and when it had moved on."""
    first_launches = dict(reversed(task.launches))
    arrivals = sorted((time, stream) for stream, time in first_launches.items())
    departures = [time for time, _ in arrivals[1:]] + [task.ended or now]
    for (time, stream), left in zip(arrivals, departures, strict=False):
        yield time, left, stream


def _thread_tracks(tasks: list[Task], waits: list[Wait]) -> dict[int, Track]:
    callers = {task.submitter for task in tasks} | {wait.thread for wait in waits}
    others = {run.thread for task in tasks for run in task.runs} - callers
    tracks = {t.number: Track("caller", t.number, str(t.name)) for t in callers}
    counts: defaultdict[str, int] = defaultdict(int)
    for thread in sorted(others, key=lambda thread: thread.number):
        name = _thread_role(thread)
        counts[name] += 1
        kind: Literal["worker", "helper"] = "helper" if thread.name else "worker"
        tracks[thread.number] = Track(kind, thread.number, f"{name} {counts[name]}")
    return tracks


def _thread_role(thread: Thread) -> str:
    return thread.name.removeprefix("plait-") if thread.name else "worker"
