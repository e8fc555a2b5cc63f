"""Runs a program and compares it with the model. The script that a report shows is what ran."""

import re
import threading
from collections.abc import Sequence
from itertools import islice
from types import CodeType
from typing import Any

from plait import engine
from plait.engine._settings import settings
from plait.engine._trace import tracing
from plait.stress.checks import Mismatch, describe, first_difference
from plait.stress.programs.generator import generate
from plait.stress.programs.language import FILE, FORMS, Program
from plait.stress.programs.model import Expectation, predict
from plait.stress.rounds import Round, set_inlining
from plait.stress.traces import count_overtakings, count_parallel_row_writes, unordered_conflicts

RUNS_PER_PROGRAM = 3

_LINE = re.compile(rf'{FILE}"?, line (\d+)')


def random_program(dtypes: Sequence[str], round_: Round) -> None:
    script = Script(generate(round_.rng, round_.contexts, dtypes))
    for _ in round_.passes(RUNS_PER_PROGRAM):
        if mismatch := script.find_mismatch(round_):
            raise Mismatch(mismatch)


class Script:
    def __init__(self, program: Program) -> None:
        self.program = program
        # For floats the model gives only the order, so it need not compute whole rows.
        modelled = program._replace(width=1) if program.has_floats else program
        self.expectations = predict(modelled, settings.sync)
        self._code = {each.line: self._compile(each) for each in self.expectations}
        self._threads = sorted({each.statement.thread for each in self.expectations})
        self._sync_values: dict[int, object] | None = None

    def __str__(self) -> str:
        lines = self.program.preamble()
        for expected in self.expectations:
            source = self.program.source_of(expected.statement)
            remarks = [f"line {expected.line}"]
            if len(self._threads) > 1:
                remarks.append(f"thread {expected.statement.thread}")
            if expected.causes:  # caught, so that the script runs to its end
                source = f"with suppress({expected.causes[0].kind.__name__}): {source}"
                remarks.append(f"must raise the failure of line {expected.causes[0].line}")
            lines.append(f"{source}  # {', '.join(remarks)}")
        return "\n".join(lines)

    def find_mismatch(self, round_: Round) -> str | None:
        """Runs the program once, under new noise, and says what went wrong, if anything."""
        if self.program.has_floats and self._sync_values is None:
            try:
                self._sync_values = self.run_in_sync_mode()
            except Exception as error:
                return f"in sync mode it raised {describe(error)}"
        names = self._start()
        returned = {line: threading.Event() for line in self._code}
        mismatches: dict[int, str] = {}
        # Some runs queue half of the lines, so that the other half, which try to run inline, often
        # find a conflicting task in their way.
        is_mixed = round_.noise.random() < 1 / 3
        inlines = {line: round_.noise.random() < 1 / 2 for line in self._code}

        def run_lines_of(thread: int) -> None:
            for expected in self.expectations:
                if expected.statement.thread == thread:
                    for line in expected.after:
                        returned[line].wait()
                    if is_mixed:
                        set_inlining(inlines[expected.line])
                    if mismatch := self._check_line(expected, names):
                        mismatches[expected.line] = mismatch
                    returned[expected.line].set()

        first, *rest = self._threads
        others = [threading.Thread(target=run_lines_of, args=(n,), daemon=True) for n in rest]
        with round_.noisy(), tracing() as trace:
            for other in others:
                other.start()
            run_lines_of(first)
            for other in others:
                other.join()

        tasks = trace.tasks()
        round_.counts["overtook"] += count_overtakings(tasks)
        round_.counts["parallel_row_writes"] += count_parallel_row_writes(tasks)
        found = [f"line {line}: {text}" for line, text in sorted(mismatches.items())[:1]]
        found += islice(unordered_conflicts(tasks), 1)
        return "; ".join(found) or None

    def run_in_sync_mode(self) -> dict[int, object]:
        """Runs the lines in order on this thread, and returns the value of each."""
        names = self._start()
        with engine.sync():
            return {line: eval(code, names) for line, code in self._code.items()}

    def _start(self) -> dict[str, Any]:
        names: dict[str, Any] = {}
        exec(compile("\n".join(self.program.preamble()), FILE, "exec"), names)
        return names

    def _compile(self, expected: Expectation) -> CodeType:
        statement = expected.statement
        has_value = FORMS[statement.form].effect == "read" or statement.form == "result"
        source = "\n" * (expected.line - 1) + self.program.source_of(statement)
        return compile(source, FILE, "eval" if has_value else "exec")

    def _check_line(self, expected: Expectation, names: dict[str, Any]) -> str | None:
        try:
            value = eval(self._code[expected.line], names)
        except Exception as error:
            return _check_error(error, expected) if expected.causes else f"raised {describe(error)}"
        if expected.causes:
            return f"did not raise the failure of line {expected.causes[0].line}"
        if self._sync_values is not None:
            return first_difference(value, self._sync_values[expected.line], "sync mode")
        return None if expected.value is None else first_difference(value, expected.value)


def _check_error(error: Exception, expected: Expectation) -> str | None:
    """Checks that an error names the right cause and line, and that `waitall` lists the others."""
    (kind, words, line), *others = expected.causes
    notes = getattr(error, "__notes__", [])
    if not (isinstance(error, kind) and words in str(error) and _line_numbers(notes[:1]) == [line]):
        return f"raised {describe(error)}, and not the failure of line {line}"
    listed, wanted = _line_numbers(notes[1:]), [other.line for other in others]
    if expected.statement.form == "waitall" and listed != wanted:
        return f"listed the failures of lines {listed}, and not {wanted}"
    return None


def _line_numbers(notes: Sequence[str]) -> list[int]:
    return [int(found[1]) for note in notes if (found := _LINE.search(note))]
