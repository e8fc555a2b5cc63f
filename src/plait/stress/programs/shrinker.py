"""Makes a failing program smaller, even if it fails only now and then."""

from collections.abc import Callable, Iterator
from itertools import combinations

from plait.stress.programs.generator import WIDTHS
from plait.stress.programs.language import FORMS, Program, Statement
from plait.stress.programs.model import predict

FIRST_TRIES, MAX_TRIES = 4, 256


def shrink(program: Program, fails: Callable[[Program, int], bool]) -> Program:
    """`fails(candidate, tries)` says whether any of that many runs went wrong.

    One failed run shows that a candidate has the bug, but a few good runs do not show that it
    lacks it. So whenever no candidate fails, all are tried again with more runs.
    """
    simplifications = (
        _on_one_thread,
        _without_some_statements,
        _with_literal_arrays,
        _with_fewer_layers,
        _narrower,
    )
    tries = FIRST_TRIES
    while tries <= MAX_TRIES:
        before = program
        for simplify in simplifications:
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
    """Removes the statements that use a name which is no longer bound."""
    expectations = predict(program._replace(width=1), sync=False)[:-1]
    return program._replace(statements=tuple(each.statement for each in expectations))


def _without_some_statements(program: Program) -> Iterator[Program]:
    """Tries large cuts first, and late statements first, since fewer others depend on those."""
    statements = program.statements
    size = len(statements)
    while size > 1:
        size = (size + 1) // 2
        for start in reversed(range(0, len(statements), size)):
            yield program._replace(statements=statements[:start] + statements[start + size :])


def _with_literal_arrays(program: Program) -> Iterator[Program]:
    """Replaces a computed array by a literal one, so that its sources can be removed."""
    for at, s in enumerate(program.statements):
        if s.form == "view" or FORMS[s.form].effect == "create":
            literal = s._replace(form="array", operands=(), indices=(), layers=())
            yield _with_statement(program, at, literal)


def _with_fewer_layers(program: Program) -> Iterator[Program]:
    for at, s in enumerate(program.statements):
        for layers in combinations(s.layers, len(s.layers) - 1) if s.layers else ():
            yield _with_statement(program, at, s._replace(layers=layers))


def _on_one_thread(program: Program) -> Iterator[Program]:
    yield program._replace(statements=tuple(s._replace(thread=0) for s in program.statements))


def _narrower(program: Program) -> Iterator[Program]:
    yield from (program._replace(width=width) for width in WIDTHS if width < program.width)


def _with_statement(program: Program, at: int, statement: Statement) -> Program:
    statements = program.statements
    return program._replace(statements=(*statements[:at], statement, *statements[at + 1 :]))
