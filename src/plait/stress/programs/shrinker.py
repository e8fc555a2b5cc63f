"""Cuts a failing program down, though it may fail only now and then."""

from collections.abc import Callable, Iterator

from plait.stress.programs.generator import WIDTHS
from plait.stress.programs.language import FORMS, Program, Statement
from plait.stress.programs.model import predict

FIRST_TRIES, MOST_TRIES = 4, 256


def shrink(program: Program, fails: Callable[[Program, int], bool]) -> Program:
    """`fails(candidate, tries)` says whether any of that many runs went wrong.

    One failure proves a candidate, but passes prove little. So whenever nothing simpler fails,
    everything is tried again, more often.
    """
    tries = FIRST_TRIES
    while tries <= MOST_TRIES:
        before = program
        for simplify in (_on_one_thread, _without_some, _with_plain_arrays, _narrower):
            while True:
                candidates = (c for c in map(_runnable, simplify(program)) if c != program)
                found = next((c for c in candidates if fails(c, tries)), None)
                if found is None:
                    break
                program = found
        if program == before:
            tries *= 4
    return program


def _runnable(program: Program) -> Program:
    """Without the statements whose names are gone."""
    steps = predict(program._replace(width=1), sync=False)[:-1]
    return program._replace(statements=tuple(step.statement for step in steps))


def _without_some(program: Program) -> Iterator[Program]:
    """Large cuts come first, and the end before the beginning, on which more depends."""
    statements = program.statements
    size = len(statements)
    while size > 1:
        size = (size + 1) // 2
        for start in reversed(range(0, len(statements), size)):
            yield program._replace(statements=statements[:start] + statements[start + size :])


def _with_plain_arrays(program: Program) -> Iterator[Program]:
    """A derived array keeps its sources in the program, unless a literal one takes its place."""
    for at, s in enumerate(program.statements):
        if s.form == "view" or FORMS[s.form].effect == "create":
            plain = s._replace(form="array", operands=(), indices=())
            yield _with(program, at, plain)


def _on_one_thread(program: Program) -> Iterator[Program]:
    yield program._replace(statements=tuple(s._replace(thread=0) for s in program.statements))


def _narrower(program: Program) -> Iterator[Program]:
    yield from (program._replace(width=width) for width in WIDTHS if width < program.width)


def _with(program: Program, at: int, statement: Statement) -> Program:
    statements = program.statements
    return program._replace(statements=(*statements[:at], statement, *statements[at + 1 :]))
