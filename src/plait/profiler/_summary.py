"""A profile in figures and tables."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import accumulate
from typing import NamedTuple, TypeVar

from plait.engine._trace import Lane
from plait.profiler._schedule import Schedule, covered
from plait.profiler._text import Table, counted, duration, printable, short, source

K = TypeVar("K", bound=Hashable)

_LANES: dict[Lane, str] = {
    "inline": "inline",
    "kernel": "queued",
    "reference": "in Python",
    "gpu": "on GPUs",
    "closure": "pushed",
}


class Times(NamedTuple):
    """In seconds."""

    calls: int
    total: float
    mean: float
    shortest: float
    longest: float


def tally(nanoseconds: Iterable[tuple[K, int]]) -> dict[K, Times]:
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
    """

    def __init__(self, schedule: Schedule, rows: int | None) -> None:
        tasks = schedule.tasks
        times = [sum(s.end - s.start for s in schedule.work(place)) for place in range(len(tasks))]
        waits = [(wait, schedule.blocked(wait)) for wait in schedule.waits]
        self.tasks = len(tasks)
        self.dropped = schedule.dropped
        lives = [(task.queued, task.ended or schedule.now) for task in tasks]
        self.elapsed = covered(schedule.windows + lives) / 1e9
        self.operators = tally((task.name, time) for task, time in zip(tasks, times, strict=True))
        self.lines = tally((task.line, time) for task, time in zip(tasks, times, strict=True))
        self.blocked = tally(((w.line, w.reason), span.end - span.start) for w, span in waits)
        self._critical = tally(
            ((tasks[place].name, tasks[place].line), schedule.length(place))
            for place in schedule.critical_path
        )
        self._spans = tally(
            ((note.domain, note.name), note.end - note.start)
            for note in schedule.notes
            if note.kind == "span"
        )
        self._work = sum(times) / 1e9
        self.parallelism = _ratio(self._work, self.elapsed)
        self.critical_path = sum(times.total for times in self._critical.values())
        self._rows = rows
        self._figures = self._describe(schedule)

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

    def _describe(self, schedule: Schedule) -> list[tuple[str, str, str]]:
        """Each headline has a label, a value, and words that continue the value."""
        lanes = Counter(task.lane for task in schedule.tasks)
        outcomes = Counter(task.outcome for task in schedule.tasks if task.outcome != "done")
        kinds = [f"{lanes[lane]:,} {words}" for lane, words in _LANES.items() if lane in lanes]
        ends = "".join(f"; {count:,} {outcome}" for outcome, count in sorted(outcomes.items()))
        changes = sorted(edge for start, end in schedule.busy for edge in ((start, 1), (end, -1)))
        peak = max(accumulate(change for _, change in changes), default=0)
        while_busy = _ratio(self._work, covered(schedule.busy) / 1e9)
        waits = self.blocked.values()
        figures = [
            (
                "Tasks",
                f"{self.tasks:,}",
                f"in {duration(self.elapsed)}" + (f": {', '.join(kinds)}{ends}" if kinds else ""),
            ),
            (
                "Parallelism",
                f"{self.parallelism:.2f}",
                f"on average, {while_busy:.2f} while any task ran, {peak} at most",
            ),
            (
                "Critical path",
                duration(self.critical_path),
                f"through {counted(len(schedule.critical_path), 'task')}, "
                f"{_ratio(self.critical_path, self.elapsed):.0%} of the time",
            ),
            (
                "Blocked",
                duration(sum(times.total for times in waits)),
                f"in {counted(sum(times.calls for times in waits), 'wait')}",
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
                self.lines, ["Line", "Source"], lambda at: [short(at), source(at)], self._work
            ),
            self._table(
                self._critical,
                ["Critical path", "Line"],
                lambda key: [key[0], short(key[1])],
                self.critical_path,
            ),
            self._table(
                self.blocked,
                ["Blocked at", "Source"],
                lambda key: [f"{short(key[0])} ({key[1]})", source(key[0])],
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
        """The first of the descriptions goes before the figures, and the rest after them."""
        rows = []
        for key, times in list(groups.items())[: self._rows]:
            label, *rest = (printable(text, 60) for text in describe(key))
            total, mean, longest = map(duration, (times.total, times.mean, times.longest))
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
