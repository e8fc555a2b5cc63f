"""Runs a program, and holds it to the model. The text that it prints is what runs."""

import re
import threading
from collections.abc import Sequence
from typing import Any

from plait.engine._settings import settings
from plait.engine._trace import tracing
from plait.stress.checker import overtakings, parallel_row_writes, unordered_conflicts
from plait.stress.programs.generator import generate
from plait.stress.programs.language import FILE, FORMS, Program
from plait.stress.programs.model import Step, predict
from plait.stress.trial import Mismatch, Trial, describe, difference, set_inlining

RUNS_OF_EACH = 3

_LINE = re.compile(rf'{FILE}"?, line (\d+)')


def random_program(trial: Trial) -> None:
    script = Script(generate(trial.rng, trial.contexts))
    for _ in trial.passes(RUNS_OF_EACH):
        if fault := script.find_fault(trial):
            raise Mismatch(fault)


class Script:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.steps = predict(program, settings.sync)
        self._code = {step.line: self._compile(step) for step in self.steps}
        self._threads = sorted({step.statement.thread for step in self.steps})

    def __str__(self) -> str:
        lines = self.program.preamble()
        for step in self.steps:
            source = step.statement.source(self.program.width)
            remarks = [f"line {step.line}"]
            remarks += [f"thread {step.statement.thread}"] * (len(self._threads) > 1)
            if step.causes:  # caught, so that the text runs to its end
                source = f"with suppress({step.causes[0].kind.__name__}): {source}"
                remarks.append(f"must raise the failure of line {step.causes[0].line}")
            lines.append(f"{source}  # {', '.join(remarks)}")
        return "\n".join(lines)

    def find_fault(self, trial: Trial) -> str | None:
        """Runs once, under new noise."""
        names: dict[str, Any] = {}
        exec("\n".join(self.program.preamble()), names)
        returned = {step.line: threading.Event() for step in self.steps}
        faults: dict[int, str] = {}
        # Some runs queue half of the lines, so that the other half, which try to run inline, often
        # find a conflicting task in their way.
        is_mixed = trial.noise.random() < 1 / 3
        inlines = {step.line: trial.noise.random() < 1 / 2 for step in self.steps}

        def work(thread: int) -> None:
            for step in self.steps:
                if step.statement.thread == thread:
                    for line in step.after:
                        returned[line].wait()
                    if is_mixed:
                        set_inlining(inlines[step.line])
                    if fault := self._perform(step, names):
                        faults[step.line] = fault
                    returned[step.line].set()

        others = [threading.Thread(target=work, args=(n,), daemon=True) for n in self._threads[1:]]
        with trial.noisy(), tracing() as trace:
            for other in others:
                other.start()
            work(self._threads[0])
            for other in others:
                other.join()

        tasks = trace.tasks()
        trial.counts["overtook"] += overtakings(tasks)
        trial.counts["parallel_row_writes"] += parallel_row_writes(tasks)
        conflict = next(unordered_conflicts(tasks), None)
        found = [f"line {min(faults)}: {faults[min(faults)]}" if faults else None, conflict]
        return "; ".join(filter(None, found)) or None

    def _compile(self, step: Step) -> Any:
        statement = step.statement
        has_value = FORMS[statement.form].effect == "read" or statement.form == "result"
        source = "\n" * (step.line - 1) + statement.source(self.program.width)
        return compile(source, FILE, "eval" if has_value else "exec")

    def _perform(self, step: Step, names: dict[str, Any]) -> str | None:
        try:
            value = eval(self._code[step.line], names)
        except Exception as error:
            if not step.causes:
                return f"raised {describe(error)}"
            return _misreport(error, step)
        if step.causes:
            return f"did not raise the failure of line {step.causes[0].line}"
        return None if step.value is None else difference(value, step.value)


def _misreport(error: Exception, step: Step) -> str | None:
    """Checks that an error names the right cause and line, and that `waitall` lists the others."""
    (kind, words, line), *others = step.causes
    notes = getattr(error, "__notes__", [])
    if not (isinstance(error, kind) and words in str(error) and _lines(notes[:1]) == [line]):
        return f"raised {describe(error)}, and not the failure of line {line}"
    listed, wanted = _lines(notes[1:]), [other.line for other in others]
    if step.statement.form == "waitall" and listed != wanted:
        return f"listed the failures of lines {listed}, and not {wanted}"
    return None


def _lines(notes: Sequence[str]) -> list[int]:
    return [int(found[1]) for note in notes if (found := _LINE.search(note))]
