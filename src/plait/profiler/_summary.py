"""A profile in figures and tables."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import accumulate
from typing import NamedTuple, TypeVar

from plait.engine._trace import Lane
from plait.profiler._annotations import FALLBACK
from plait.profiler._schedule import Schedule, union_length
from plait.profiler._text import (
    Table,
    format_duration,
    printable,
    short_location,
    source_text,
    with_noun,
)

K = TypeVar("K", bound=Hashable)

_LANES: dict[Lane, str] = {
    "inline": "inline",
    "kernel": "queued",
    "reference": "in Python",
    "gpu": "on GPUs",
    "closure": "pushed",
}


class Times(NamedTuple):
    """How often something happened, and how many seconds it took."""

    calls: int
    total: float
    mean: float
    shortest: float
    longest: float


def times_by_key(nanoseconds: Iterable[tuple[K, int]]) -> dict[K, Times]:
    """Groups by key, with the largest total first."""
    groups: defaultdict[K, list[float]] = defaultdict(list)
    for key, time in nanoseconds:
        groups[key].append(time / 1e9)
    times = {k: Times(len(g), sum(g), sum(g) / len(g), min(g), max(g)) for k, g in groups.items()}
    return dict(sorted(times.items(), key=lambda item: -item[1].total))


class Summary:
    """Prints as a report. Its figures are attributes too, with times in seconds.

    `tasks` were recorded in `elapsed`, and `dropped` events did not fit. `parallelism` is the time
    in tasks, added over threads and streams, divided by `elapsed`. `critical_path` is the length of
    the longest chain of dependent tasks.

    `operators`, `lines` and `blocked` map a name, a `(file, line)` and a `((file, line), reason)`
    to their `calls`, `total`, `mean`, `shortest` and `longest`, with the largest total first.
    `fused` is like `lines`, for the tasks that shared a pass over memory with others.
    `fallbacks` is like `operators`, for the calls in which `plait.np` ran NumPy's own code.
    """

    def __init__(self, schedule: Schedule, rows: int | None) -> None:
        tasks = schedule.tasks
        times = [
            sum(s.end - s.start for s in schedule.work_spans(index)) for index in range(len(tasks))
        ]
        waits = [(wait, schedule.wait_span(wait)) for wait in schedule.waits]
        self.tasks = len(tasks)
        self.dropped = schedule.dropped
        lives = [(task.queued, task.ended or schedule.now) for task in tasks]
        self.elapsed = union_length(schedule.windows + lives) / 1e9
        self.operators = times_by_key(
            (task.name, time) for task, time in zip(tasks, times, strict=True)
        )
        self.lines = times_by_key(
            (task.line, time) for task, time in zip(tasks, times, strict=True)
        )
        self.blocked = times_by_key(
            ((w.line, w.reason), span.end - span.start) for w, span in waits
        )
        self._critical = times_by_key(
            ((tasks[index].name, tasks[index].line), schedule.latency(index))
            for index in schedule.critical_path
        )
        self._spans = times_by_key(
            ((annotation.domain, annotation.name), annotation.end - annotation.start)
            for annotation in schedule.annotations
            if annotation.kind == "span" and annotation.domain != FALLBACK.name
        )
        self.fallbacks = times_by_key(
            (annotation.name, annotation.end - annotation.start)
            for annotation in schedule.annotations
            if annotation.kind == "span" and annotation.domain == FALLBACK.name
        )
        self._work = sum(times) / 1e9
        self.parallelism = _ratio(self._work, self.elapsed)
        self.critical_path = sum(times.total for times in self._critical.values())
        fused = {*schedule.leaders, *schedule.leaders.values()}
        self.fused = times_by_key((tasks[index].line, times[index]) for index in sorted(fused))
        self._rows = rows
        self._figures = self._headlines(schedule)

    def __repr__(self) -> str:
        width = max(len(label) for label, _, _ in self._figures)
        figures = [f"{label:{width}}  {value} {detail}" for label, value, detail in self._figures]
        return "\n\n".join(["\n".join(figures), *map(str, self._tables())])

    def _sort(self, field: str, ascending: bool) -> None:
        def ordered(groups: dict[K, Times]) -> dict[K, Times]:
            items = sorted(groups.items(), key=lambda item: getattr(item[1], field))
            return dict(items if ascending else reversed(items))

        self.operators, self.lines = ordered(self.operators), ordered(self.lines)
        self.blocked, self._spans = ordered(self.blocked), ordered(self._spans)
        self.fallbacks = ordered(self.fallbacks)

    def _headlines(self, schedule: Schedule) -> list[tuple[str, str, str]]:
        """The lines above the tables: each has a label, a value, and the rest of its sentence."""
        lanes = Counter(task.lane for task in schedule.tasks)
        outcomes = Counter(task.outcome for task in schedule.tasks if task.outcome != "done")
        kinds = [f"{lanes[lane]:,} {words}" for lane, words in _LANES.items() if lane in lanes]
        ends = "".join(f"; {count:,} {outcome}" for outcome, count in sorted(outcomes.items()))
        changes = sorted(edge for start, end in schedule.busy for edge in ((start, 1), (end, -1)))
        peak = max(accumulate(change for _, change in changes), default=0)
        while_busy = _ratio(self._work, union_length(schedule.busy) / 1e9)
        waits = self.blocked.values()
        figures = [
            (
                "Tasks",
                f"{self.tasks:,}",
                f"in {format_duration(self.elapsed)}"
                + (f": {', '.join(kinds)}{ends}" if kinds else ""),
            ),
            (
                "Parallelism",
                f"{self.parallelism:.2f}",
                f"on average, {while_busy:.2f} while any task ran, {peak} at most",
            ),
            (
                "Critical path",
                format_duration(self.critical_path),
                f"through {with_noun(len(schedule.critical_path), 'task')}, "
                f"{_ratio(self.critical_path, self.elapsed):.0%} of the time",
            ),
            (
                "Blocked",
                format_duration(sum(times.total for times in waits)),
                f"in {with_noun(sum(times.calls for times in waits), 'wait')}",
            ),
        ]
        if self.dropped:
            remedy = "later events, left out of all this: raise profile(limit=...)"
            figures.append(("Dropped", f"{self.dropped:,}", remedy))
        return figures

    def _tables(self) -> list[Table]:
        tables = [
            self._table(self.operators, ["Operator"], lambda name: [name], self._work),
            self._table(
                self.lines,
                ["Line", "Source"],
                lambda at: [short_location(at), source_text(at)],
                self._work,
            ),
            self._table(
                self.fused,
                ["Fused at", "Source"],
                lambda at: [short_location(at), source_text(at)],
                self._work,
            ),
            self._table(self.fallbacks, [FALLBACK.name], lambda name: [name], self.elapsed),
            self._table(
                self._critical,
                ["Critical path", "Line"],
                lambda key: [key[0], short_location(key[1])],
                self.critical_path,
            ),
            self._table(
                self.blocked,
                ["Blocked at", "Source"],
                lambda key: [f"{short_location(key[0])} ({key[1]})", source_text(key[0])],
                self.elapsed,
            ),
            self._table(
                self._spans, ["Span", "Domain"], lambda key: [key[1], key[0]], self.elapsed
            ),
        ]
        return [table for table in tables if table.rows]

    def _table(
        self,
        groups: dict[K, Times],
        headings: list[str],
        describe: Callable[[K], list[str]],
        whole: float,
    ) -> Table:
        """`describe` gives a row's text: one cell before the figures, and any others after them."""
        rows = []
        for key, times in list(groups.items())[: self._rows]:
            label, *rest = (printable(text, 60) for text in describe(key))
            total, mean, longest = map(format_duration, (times.total, times.mean, times.longest))
            share = f"{_ratio(times.total, whole):.0%}"
            rows.append([label, f"{times.calls:,}", total, share, mean, longest, *rest])
        return Table(
            [headings[0], "Calls", "Total", "Share", "Mean", "Longest", *headings[1:]],
            "<>>>>>".ljust(5 + len(headings), "<"),
            rows,
            len(groups) - len(rows),
        )


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
