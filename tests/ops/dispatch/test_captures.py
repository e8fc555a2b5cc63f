"""From its third run, a composition or a gradient is replayed, and nothing but speed shows it."""

import math

import numpy
import pytest
from materialise import contiguous, with_values
from ops.dispatch.test_dispatch import python_calls
from ops.dispatch.test_templates import outcome, small_samples, with_gradients
from ops.test_conformance import each
from plait.nd import NDArray
from support import all_queued

from plait import _core, autograd, engine, nd, np
from plait.ops.core.declaration import OPERATORS, Operator
from plait.ops.core.plans import Composition
from plait.ops.core.specs import Operand, Spec
from plait.ops.dispatch import binding
from plait.ops.dispatch.binding import bind

RUNS = 4


@each(OPERATORS.values())
def test_a_replay_gives_what_the_first_run_would(operator, rng):
    function = bind(operator, NDArray)
    for warm, count in (function, 2), (with_gradients(function), 1):
        for sample in small_samples(operator, rng, count):
            for _ in range(2):
                outcome(warm, with_values(sample, rng), contiguous)
            values = with_values(sample, rng)
            replayed = outcome(warm, values, contiguous)
            _core.forget_plans()
            assert replayed == outcome(warm, values, contiguous), sample


def composed(compute):
    """Only Plait's own code is captured, so `compute` passes for that."""
    compute.__code__ = compute.__code__.replace(co_filename=binding.__file__)

    def rule(a: Spec, b: Operand):
        return Composition([a, b], None, compute)

    return bind(Operator("composed", rule, list, ""), NDArray)


@pytest.mark.parametrize(
    ("face", "call"),
    [
        (np, lambda x: np.outer(x, x)),
        (np, lambda x: np.clip(x, 0, 1)),
        (np, lambda x: np.vstack([x, x[::-1]])),
        (np, lambda x: x.std()),
        (np, lambda x: np.divmod(x, 2)),
        (nd, lambda x: nd.LayerNorm(x, x, x)),
    ],
)
def test_a_replay_runs_no_python(face, call):
    _core.forget_plans()
    x = face.arange(5.0)
    for _ in range(RUNS):
        call(x)
    assert python_calls(call, x) == []


def test_other_numbers_are_not_replayed():
    function = composed(lambda F, a, b: a * (1 / b if b else math.copysign(7, b)))
    x = nd.ones(1)
    numbers = [0.0] * RUNS + [-0.0, 2.0, 0.0, 4.0]
    assert [function(x, number).item() for number in numbers] == [7] * RUNS + [-7, 0.5, 7, 0.25]


@pytest.mark.parametrize("order", [1, -1])
def test_one_array_as_two_arguments_is_told_from_two_arrays(order):
    function, x, y = composed(lambda F, a, b: a - 2 * b), nd.ones(1), nd.full(1, 3)
    for other, expected in [(x, -1), (y, -5)][::order]:
        assert [function(x, other).item() for _ in range(RUNS)] == [expected] * RUNS


def test_an_array_from_elsewhere_is_not_captured():
    def compute(F, a, b):
        a + 1  # dropped, so that the next array may get its address
        return _core.alias(b) * 2

    function, x = composed(compute), nd.ones(1)
    assert [function(x, nd.full(1, i)).item() for i in range(RUNS)] == [0, 2, 4, 6]


def test_a_finaliser_during_the_capture_is_not_replayed():
    x, doomed = nd.ones(1), []

    class Counter:
        def __del__(self):
            x.__iadd__(1)

    function = composed(lambda F, a, b: (doomed.clear(), a * b)[1])
    function(x, 2)
    doomed.append(Counter())
    assert [function(x, 2).item() for _ in range(RUNS)] == [4] * RUNS


def test_a_block_inside_a_composition_still_applies():
    def compute(F, a, b):
        with autograd.pause():
            constant = a * b
        return constant * a

    function, x = composed(compute), nd.full(1, 3)
    x.attach_grad()
    for _ in range(RUNS):
        with autograd.record():
            y = function(x, 2)
        y.backward()
        assert x.grad.item() == 6


def test_a_replay_is_recorded_and_draws_anew():
    x, masks = nd.ones(200), set()
    x.attach_grad()
    for _ in range(RUNS):
        with autograd.record():
            y = nd.Dropout(x, p=0.5)
        y.backward()
        numpy.testing.assert_array_equal(x.grad.asnumpy(), y.asnumpy())
        masks.add(y.asnumpy().tobytes())
    assert len(masks) == RUNS


def test_a_replay_drops_its_temporaries():
    function, x = composed(lambda F, a, b: ((a * b + 1) * a).sum()), nd.ones(10_000)
    for _ in range(RUNS):
        nd.waitall()
        before = engine.stats()["fused"]
        with all_queued(x):
            total = function(x, 2)
        assert total.item() == 30_000
        nd.waitall()
        assert engine.stats()["fused"] == before + 3  # the sum joins only if its input is dropped


def test_a_warm_backward_pass_calls_no_gradient_function():
    tokens, table, weight = nd.arange(3), nd.ones((5, 4)), nd.ones((4, 6))
    table.attach_grad(), weight.attach_grad()
    _core.forget_plans()
    for _ in range(RUNS):
        with autograd.record():
            y = nd.dot(nd.Embedding(tokens, table), weight).reshape((3, 6))
            a, b = nd.split(nd.tanh(y[:, :4]), 2)
            loss = (2 * a + 3 * b * nd.slice_axis(nd.softmax(y), 1, 4, 6)).mean()
        ran = python_calls(lambda head: head.backward(), loss)
    assert ran == ["backward_from"]


def test_a_gradient_follows_its_numbers_and_the_layout_of_its_head():
    x, rows = nd.array([[1, 2], [4, 8]]), numpy.array([[1, 2], [3, 4]], "float32")
    x.attach_grad()
    heads = [nd.array(rows), _core.select(nd.array(rows[::-1]), (slice(None, None, -1),))]
    for step, exponent in enumerate([2, 2, 2, 2, 0, 3, 1, 4, 5, 2, 0, 3, 6]):
        with autograd.record():
            y = x**exponent
        y.backward(heads[step % 3 == 0])
        expected = rows * exponent * x.asnumpy() ** (exponent - 1)
        numpy.testing.assert_array_equal(x.grad.asnumpy(), expected)


def test_a_captured_gradient_can_still_be_differentiated():
    x = nd.array([1, 2])
    x.attach_grad()
    for create_graph in [False] * RUNS + [True] * RUNS:
        with autograd.record():
            (slope,) = autograd.grad(x * x * x, x, create_graph=create_graph)
        assert slope.tolist() == [3, 12]
        if create_graph:
            slope.backward()
            assert x.grad.tolist() == [6, 12]
