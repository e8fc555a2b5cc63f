"""What a program must do: its values by serial NumPy, and its failures by the documented rules.

The model also says which statements must wait for each other when threads share a program. Those
that need not are submitted at the same time, and the outcome is still that of the serial order.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from plait.engine._context import Context
from plait.ops.library.random import philox
from plait.stress.checks import HostArray
from plait.stress.programs.language import DRAWN_BELOW, FORMS, Program, Rows, Statement


class Cause(NamedTuple):
    kind: type[Exception]
    words: str
    line: int


class Expectation(NamedTuple):
    """A statement, and the value or the failures that it must give."""

    statement: Statement
    line: int
    value: object
    """None if there is nothing to compare."""
    causes: tuple[Cause, ...]
    """The failure that it must raise, and then those that `waitall` adds as notes."""
    after: frozenset[int]
    """The lines that must have returned before it is called."""


def predict(program: Program, sync: bool) -> list[Expectation]:
    """Returns what each statement must do, and adds a final `waitall`.

    A statement that needs an unbound name is left out. That happens if shrinking has removed the
    statement that binds the name, or if that statement raises, as it may in sync mode.
    """
    model = _Model(program, sync)
    statements = (*program.statements, Statement("waitall"))
    return [model.expect(statement) for statement in statements if model.can_run(statement)]


@dataclass(eq=False)
class _Failure:
    cause: Cause
    age: int
    is_raised: bool = False


@dataclass(eq=False)
class _Row:
    invalidated_by: _Failure | None = None
    """If set, every read raises this failure, until the whole storage is overwritten."""
    skipped_writes: list[_Failure] = field(default_factory=list)
    """The failures of writes that did not happen. The row's data is intact."""


class _Array(NamedTuple):
    storage: tuple[_Row, ...]
    rows: tuple[_Row, ...]
    values: HostArray


class _Future(NamedTuple):
    value: object
    failure: _Failure | None


class _Order:
    """Makes a line wait for the earlier ones that use the same thing, if either line changes it."""

    def __init__(self) -> None:
        self.writers: dict[Hashable, set[int]] = defaultdict(set)
        self.readers: dict[Hashable, set[int]] = defaultdict(set)
        self.line, self.after = 0, set[int]()

    def begin(self, line: int) -> None:
        self.line, self.after = line, set()

    def use(self, thing: Hashable, changes: bool) -> None:
        self.after |= self.writers[thing]
        if changes:
            self.after |= self.readers.pop(thing, set())
            self.writers[thing] = {self.line}
        else:
            self.readers[thing].add(self.line)


class _Model:
    def __init__(self, program: Program, sync: bool) -> None:
        self.program, self.sync = program, sync
        self.names: dict[str, Any] = {}
        self.failures: list[_Failure] = []
        self.draws: Counter[Context] = Counter()
        self.order = _Order()
        self.line = len(program.preamble())

    def can_run(self, s: Statement) -> bool:
        needed = [rows.name for rows in (s.target, *s.operands) if rows]
        return all(name in self.names for name in needed + [s.name] * (s.form in ("del", "result")))

    def expect(self, s: Statement) -> Expectation:
        self.line += 1
        self.order.begin(self.line)
        if s.name:
            self.order.use(s.name, changes=True)
        value, raised = self.perform(s, [self.look_up(rows, changes=False) for rows in s.operands])
        # Failures are raised by age and only once, so all lines that meet one keep their order.
        if raised or s.form == "waitall":
            self.order.use("failures", changes=True)
        for failure in raised:
            failure.is_raised = True
        causes = tuple(failure.cause for failure in raised)
        return Expectation(s, self.line, value, causes, frozenset(self.order.after - {self.line}))

    def perform(self, s: Statement, operands: list[_Array]) -> tuple[object, list[_Failure]]:
        """Returns the statement's value, and the failures that it raises."""
        form = FORMS[s.form]
        if form.effect == "read":
            raised = _blocking_failures(operands)[:1]
            return None if raised else form.in_numpy(s, operands[0].values.copy()), raised
        if form.effect != "other":
            return None, self.submit(s, operands)
        if s.form == "waitall":
            return None, [failure for failure in self.failures if not failure.is_raised]
        if s.form == "result":
            value, failure = self.names[s.name]
            return value, [failure] if failure else []
        if s.form == "view":
            self.names[s.name] = operands[0]
        else:
            del self.names[s.name]
        return None, []

    def submit(self, s: Statement, operands: list[_Array]) -> list[_Failure]:
        form, value = FORMS[s.form], None
        out = self.look_up(s.target, changes=True) if s.target else None
        if form.effect == "create":
            rows = tuple(_Row() for _ in range(s.rows))
            out = _Array(rows, rows, np.zeros((s.rows, self.program.width), np.int32))
            self.order.use(out.storage, changes=True)
        elif out and s.form == "assign" and out.rows == operands[0].rows and not _has_row_index(s):
            return []  # assigning a view to itself is no task
        inputs = [operand.values.copy() for operand in operands]
        if out and form.draws:  # a draw is used up even if its task is skipped
            inputs.append(self.draw(s.context, out.values.shape))

        failures = self.fail(s, operands, out)
        if not failures:
            value = form.in_numpy(s, *([out.values] if out else []), *inputs)
            for row in out.rows if out else ():
                row.invalidated_by, row.skipped_writes = None, []
        elif self.sync:
            return failures[:1]
        if form.effect == "closure":
            self.names[s.name] = _Future(value, failures[0] if failures else None)
        elif form.effect == "create":
            self.names[s.name] = out
        return []

    def fail(self, s: Statement, operands: list[_Array], out: _Array | None) -> list[_Failure]:
        """Returns the failures that stop the task, oldest first, and records them on its output."""
        effect = FORMS[s.form].effect
        is_replaced = out and effect == "overwrite" and out.rows == out.storage
        failures = _blocking_failures([*operands, out] if out and not is_replaced else operands)
        invalidates = effect == "create" or bool(
            out and all(row.invalidated_by for row in out.rows)
        )
        if not failures:
            indexed = out if s.form == "put" else operands[0] if s.indices else None
            cause = self.own_cause(s, len(indexed.values) if indexed else 0)
            if cause is None:
                return []
            failures = [self.record(cause)]
            invalidates = invalidates or effect == "closure"
        elif all(failure.is_raised for failure in failures) and (
            effect == "closure" or not invalidates
        ):
            failures = [self.record(failures[0].cause)]  # so that the skip is reported

        for row in out.rows if out else ():
            if invalidates:
                row.invalidated_by, row.skipped_writes = failures[0], []
            else:
                row.skipped_writes += failures
        return failures

    def own_cause(self, s: Statement, size: int) -> Cause | None:
        if s.form == "raising closure":
            return Cause(ZeroDivisionError, "by zero", self.line)
        for index in s.indices:
            if not -size <= index < size:
                return Cause(IndexError, f"index {index} is out of range", self.line)
        return None

    def record(self, cause: Cause) -> _Failure:
        self.order.use("failures", changes=True)
        self.failures.append(_Failure(cause, len(self.failures)))
        return self.failures[-1]

    def look_up(self, rows: Rows, changes: bool) -> _Array:
        storage, every_row, values = self.names[rows.name]
        self.order.use(rows.name, changes=False)
        self.order.use(storage, changes)
        if any(row.invalidated_by or row.skipped_writes for row in storage):
            self.order.use("failures", changes=True)
        # A single row keeps its first axis here, which makes no difference to broadcasting.
        ends = (rows.key, rows.key + 1) if isinstance(rows.key, int) else rows.key or (None, None)
        return _Array(storage, every_row[slice(*ends)], values[slice(*ends)])

    def draw(self, context: Context, shape: tuple[int, ...]) -> Any:
        self.order.use(context, changes=True)
        seed = np.array([self.program.seed, self.draws[context]], np.uint64)
        self.draws[context] += 1
        low = np.zeros(shape, np.int64).reshape(-1)
        return philox.randint(np, seed, low, low + DRAWN_BELOW, np.dtype(np.int32)).reshape(shape)


def _has_row_index(s: Statement) -> bool:
    """Whether the target is `a[i]`, which has one axis fewer than the operand and so is not it."""
    return s.target is not None and isinstance(s.target.key, int)


def _blocking_failures(arrays: Iterable[_Array]) -> list[_Failure]:
    """The failures that a read of these arrays would meet, oldest first."""
    found = set()
    for row in (row for array in arrays for row in array.rows):
        found |= {failure for failure in row.skipped_writes if not failure.is_raised}
        found |= {row.invalidated_by} if row.invalidated_by else set()
    return sorted(found, key=lambda failure: failure.age)
