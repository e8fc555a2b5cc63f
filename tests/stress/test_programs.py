"""The parts of the random programs: generator, model, checker and shrinker."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import plait as mx
from plait import autograd
from plait.engine._trace import Access, Line, Task
from plait.stress.checks import first_difference
from plait.stress.programs.formulas import LAYERS
from plait.stress.programs.generator import FORMULA_WEIGHTS, generate
from plait.stress.programs.language import FORMS, Program, Rows, Statement
from plait.stress.programs.model import predict
from plait.stress.programs.runner import Script
from plait.stress.programs.shrinker import shrink
from plait.stress.rounds import Round
from plait.stress.traces import count_overtakings, unordered_conflicts

CONTEXTS = mx.cpu(0), mx.cpu(1)
A, B = Rows("a"), Rows("b")


def program_of(*statements):
    arrays = [Statement("array", name, rows=4, number=n) for n, name in enumerate("ab")]
    return Program((*arrays, *statements), 2, CONTEXTS, 0)


def test_programs_use_every_form_thread_count_and_meeting_of_ranges(rng):
    programs = [generate(rng, CONTEXTS, ["int32", "float32"]) for _ in range(300)]
    uses = {(program.face, s.form) for program in programs for s in program.statements}
    assert uses == {(face, form) for face in ("nd", "np") for form in FORMS}
    assert {name for p in programs for s in p.statements for name in s.layers} == set(LAYERS)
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
    script, round_ = Script(REFUSED_WRITE), Round(rng, CONTEXTS, random.Random(0))
    assert script.find_mismatch(round_) is None
    script.expectations[at] = script.expectations[at]._replace(**change(script.expectations[at]))
    assert message in script.find_mismatch(round_)


def float_script(face, dtype, form, *layers):
    """Applies one formula to rows of `a` and `b`, and reads the result."""
    operands = Rows("a", (0, 2)), Rows("b", (1, 3))
    creates = FORMS[form].effect == "create"
    result = {"name": "c", "rows": 2} if creates else {"target": Rows("a", (1, 3))}
    statement = Statement(form, operands=operands, layers=layers, **result)
    read = Statement("asnumpy", operands=(Rows("c") if creates else result["target"],))
    return Script(program_of(statement, read)._replace(width=5, dtype=dtype, face=face))


def result_of(script):
    return script.run_in_sync_mode()[script.expectations[-2].line]


@pytest.mark.parametrize("face", ["nd", "np"])
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_every_layer_has_finite_values_and_gradients_of_the_programs_dtype(face, dtype):
    for layer in LAYERS:
        for form in ("formula", "gradient"):
            result = result_of(float_script(face, dtype, form, layer))
            assert (result.shape, result.dtype) == ((2, 5), dtype), layer
            assert np.isfinite(result).all(), layer
            assert np.ptp(result) > 0, layer


@pytest.mark.parametrize("face", ["nd", "np"])
@pytest.mark.parametrize("form", FORMULA_WEIGHTS)
def test_the_formula_forms_compute_what_they_say(face, form):
    a, b = (np.sin(np.arange(first, first + 20)).reshape(4, 5) for first in (0, 1))
    h, y = np.tanh(a[0:2]), b[1:3]
    of_x, of_y = np.cos(h + y / 2) * (1 - h**2), np.cos(h + y / 2) / 2
    expected = {
        "formula": np.sin(h + y / 2),
        "gradient": of_x + of_y,
        "backward": of_x,
        "accumulate": a[1:3] + of_x,
    }
    result = result_of(float_script(face, "float64", form, "tanh"))
    np.testing.assert_allclose(result, expected[form], atol=1e-12)


def test_a_gradient_that_differs_from_sync_mode_in_its_last_bits_is_noticed(rng, monkeypatch):
    script = float_script("np", "float32", "gradient", "matmul")
    round_ = Round(rng, CONTEXTS, random.Random(0))
    assert script.find_mismatch(round_) is None
    grad = autograd.grad
    monkeypatch.setattr(autograd, "grad", lambda *args: [g * (1 + 2e-7) for g in grad(*args)])
    assert "where sync mode has" in script.find_mismatch(round_)


def test_a_formula_is_shrunk_to_the_layer_that_fails_and_printed_as_a_script():
    program = float_script("nd", "float32", "backward", "tanh", "sort", "cast").program
    smallest = shrink(program, lambda p, _: any("sort" in s.layers for s in p.statements))
    assert [s.layers for s in smallest.statements if s.layers] == [("sort",)]
    exec(str(Script(smallest)), {})


def test_floats_are_compared_bit_for_bit():
    values = np.array([np.nan, 0, 1], "float32")
    assert first_difference(values, values.copy()) is None
    assert "element [1]" in first_difference(values, np.array([np.nan, -0.0, 1], "float32"))
    assert "element [2]" in first_difference(values, np.nextafter(values, values * 2))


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
        assert count_overtakings(tasks) == (is_early and first != "read")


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
