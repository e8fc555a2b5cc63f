"""The parts of the random programs: generator, model, checker and shrinker."""

import random
from collections import Counter
from itertools import pairwise

import pytest

import plait as mx
from plait.engine._trace import Access, Line, Task
from plait.stress.checker import overtakings, unordered_conflicts
from plait.stress.programs.generator import generate
from plait.stress.programs.language import FORMS, Program, Rows, Statement
from plait.stress.programs.model import predict
from plait.stress.programs.runner import Script
from plait.stress.programs.shrinker import shrink
from plait.stress.trial import Trial

CONTEXTS = mx.cpu(0), mx.cpu(1)
A, B = Rows("a"), Rows("b")


def program_of(*statements):
    arrays = [Statement("array", name, rows=4, number=n) for n, name in enumerate("ab")]
    return Program((*arrays, *statements), 2, CONTEXTS, 0)


def test_programs_use_every_form_thread_count_and_meeting_of_ranges(rng):
    programs = [generate(rng, CONTEXTS) for _ in range(200)]
    assert {s.form for program in programs for s in program.statements} == set(FORMS)
    assert {len({s.thread for s in program.statements}) for program in programs} == {*range(1, 9)}
    meetings = Counter()
    for program in programs:
        written = [s.target for s in program.statements if s.target]
        for one, other in pairwise(rows for rows in written if isinstance(rows.key, tuple)):
            (_, stop), (start, end) = sorted([one.key, other.key])
            if one.name == other.name and stop < end:
                meetings["apart" if stop < start else "touch" if stop == start else "overlap"] += 1
    assert min(meetings[kind] for kind in ("apart", "touch", "overlap")) > 10, meetings


def test_only_statements_that_share_something_wait_for_each_other():
    program = program_of(
        Statement("scale", target=A),
        Statement("scale", target=B),
        Statement("asnumpy", operands=(A,)),
        Statement("asnumpy", operands=(A,)),
        Statement("subtract", target=A, operands=(B,)),
    )
    make_a, make_b, scale_a, scale_b, read, reread, both, _ = predict(program, sync=False)
    assert (scale_a.after, scale_b.after) == ({make_a.line}, {make_b.line})
    assert read.after == reread.after == {make_a.line, scale_a.line}
    assert both.after >= {scale_b.line, read.line, reread.line}


REFUSED_WRITE = program_of(
    Statement("put", target=A, operands=(Rows("b", (0, 1)),), indices=(4,)),
    Statement("scale", target=A),
    Statement("asnumpy", operands=(A,)),
    Statement("asnumpy", operands=(A,)),
)


@pytest.mark.parametrize(("sync", "raising", "factor"), [(False, 4, 1), (True, 2, 3)])
def test_the_model_of_a_refused_write(sync, raising, factor):
    steps = predict(REFUSED_WRITE, sync)
    assert [at for at, step in enumerate(steps) if step.causes] == [raising]
    assert steps[raising].causes[0].line == steps[2].line
    assert steps[5].value.ravel().tolist() == [factor * n for n in range(8)]


@pytest.mark.parametrize(
    ("at", "change", "message"),
    [
        (5, lambda step: {"value": step.value + 1}, "element [0, 0] is 0, where NumPy has 1"),
        (4, lambda step: {"causes": ()}, "raised BoundsError"),
        (
            4,
            lambda step: {"causes": (step.causes[0]._replace(line=1),)},
            "not the failure of line 1",
        ),
    ],
)
def test_the_runner_notices_a_departure_from_the_model(rng, at, change, message):
    script, trial = Script(REFUSED_WRITE), Trial(rng, CONTEXTS, random.Random(0))
    assert script.find_fault(trial) is None
    script.steps[at] = script.steps[at]._replace(**change(script.steps[at]))
    assert message in script.find_fault(trial)


def task(number, mode, span, times, outcome="done"):
    known = {
        "number": number,
        "name": f"task {number}",
        "line": Line("", number),
        "accesses": (Access(1, *span, mode, None, None, None),),
        "started": times[0],
        "released": times[1],
        "outcome": outcome,
    }
    return Task(**dict.fromkeys(Task._fields) | known)


@pytest.mark.parametrize(
    ("first", "second", "hazard"),
    [
        ("update", "read", "read after write"),
        ("read", "overwrite", "write after read"),
        ("update", "overwrite", "write after write"),
        ("read", "read", None),
    ],
)
@pytest.mark.parametrize(("span", "meets"), [((7, 12), True), ((8, 12), False), ((9, 12), False)])
def test_the_checker_judges_by_mode_bytes_and_time(first, second, hazard, span, meets):
    older = task(0, first, (0, 8), (10, 20))
    for times, is_early in [((20, 30), False), ((19, 30), True), ((1, 2), True)]:
        tasks = [older, task(1, second, span, times)]
        found = [text.split(":")[0] for text in unordered_conflicts(tasks)]
        assert found == ([hazard] if hazard and meets and is_early else [])
        assert overtakings(tasks) == (is_early and first != "read")


def test_a_skipped_task_hides_no_conflict():
    times = [(10, 20), (None, 12), (13, 14)]
    outcomes = ["done", "skipped", "done"]
    tasks = [task(n, "update", (0, 8), times[n], outcomes[n]) for n in range(3)]
    assert len(list(unordered_conflicts(tasks))) == 1


def test_a_failure_that_shows_in_one_run_of_eight_is_shrunk_all_the_way(rng):
    def has_bug(program):
        return {"scale", "subtract"} <= {s.form for s in program.statements}

    def fails(program, tries):
        return has_bug(program) and (rng.random(tries) < 1 / 8).any()

    programs = iter(lambda: generate(rng, CONTEXTS), None)
    smallest = shrink(next(filter(has_bug, programs)), fails)
    forms = Counter(s.form for s in smallest.statements)
    assert forms - Counter(array=3) == Counter(scale=1, subtract=1)
    assert (smallest.width, {s.thread for s in smallest.statements}) == (3, {0})
