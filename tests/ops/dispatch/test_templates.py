"""A plan that a template makes for new sizes is the plan that the rule would have made."""

import gc
import math
import operator as python_operator
import warnings
from contextlib import contextmanager, suppress
from itertools import product

import numpy
import pytest
from materialise import contiguous, mapped, strided, transposed, with_values
from ops.test_conformance import each, run
from plait.nd import NDArray

import plait
from plait import _core, autograd, nd, np
from plait.ops.core.declaration import OPERATORS, Operator
from plait.ops.core.dtypes import int64
from plait.ops.core.plans import Composition, Scalar
from plait.ops.core.samples import Data, Indices
from plait.ops.core.sizes import Trace
from plait.ops.core.specs import Spec
from plait.ops.dispatch.binding import bind
from plait.ops.library.shape.copies import copy_plan

NEVER = 2**63


@contextmanager
def first_traced(runs):
    previous = _core.swap_first_traced(runs)
    try:
        yield
    finally:
        _core.swap_first_traced(previous)


def outcome(function, values, layout):
    """All that a caller can see of a call, which may be an error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            results = run(function, values, layout)
        return [(a.shape, a._strides, a._offset, a._dtype, a.asnumpy().tobytes()) for a in results]
    except plait.PlaitError as error:
        with suppress(plait.PlaitError):
            nd.waitall()
        return type(error), str(error).splitlines()[0]


def shapes_in(sample):
    shapes = []
    mapped(sample, Data | Indices, lambda array: shapes.append(array.shape))
    return shapes


def resized(sample, rng, mistakes):
    """Equal sizes stay equal, also in tuples of integers, except for a share of `mistakes`."""
    new_sizes = {}

    def new_size(size):
        if type(size) is not int or size < 2:
            return size
        drawn = int(rng.integers(2, 8))
        return drawn if rng.random() < mistakes else new_sizes.setdefault(size, drawn)

    def visit(item):
        if isinstance(item, Data) and item.prepare:
            return item
        if isinstance(item, Indices):
            item = item._replace(limit=new_size(item.limit))
        if isinstance(item, Data | Indices):
            return item._replace(shape=visit(item.shape))
        return tuple(visit(new_size(each)) for each in item) if type(item) is tuple else item

    return mapped(sample, tuple, visit)


# Internal operators trust their arguments. They are reached through the public ones.
@each([operator for operator in OPERATORS.values() if operator.spellings or operator.methods])
def test_templates_agree_with_the_rule(operator, rng):
    function, cases = bind(operator, NDArray), []
    samples = [s for s in operator.samples() if sum(map(math.prod, shapes_in(s))) < 5000]
    for at in rng.permutation(len(samples))[:4]:
        layout = (contiguous, contiguous, strided, transposed)[rng.integers(4)]
        variants = [resized(samples[at], rng, mistakes) for mistakes in (0, 0, 0, 0.3)]
        cases += [(each, with_values(each, rng), layout) for each in (samples[at], *variants)]

    _core.forget_plans()
    with first_traced(NEVER):
        expected = [outcome(function, values, layout) for _, values, layout in cases]
    _core.forget_plans()
    with first_traced(1):
        for (sample, values, layout), wanted in zip(cases, expected, strict=True):
            assert outcome(function, values, layout) == wanted, sample


def assign_to_part(xp, x, A):
    x = x.copy()
    x[1:] += x[:-1]
    A = A.copy()
    A[:, 0] = 2
    return x * A[:, 0]


EVERYDAY_CALLS = {
    "arithmetic": lambda xp, x, A: 2 * x - xp.sqrt(A) / x[:, None],
    "promotion": lambda xp, x, A: (x > 3) * x.astype("int32"),
    "where": lambda xp, x, A: xp.where(A > 3, A, x),
    "products": lambda xp, x, A: (x @ x) * (A @ x) + x @ (A @ A.T),
    "reductions": lambda xp, x, A: x.max() + A.sum(0) + A.min(1) + A.mean() + x.argmax(),
    "creators": lambda xp, x, A: xp.zeros(len(x)) + xp.full(A.shape, 2.0) + xp.ones_like(x),
    "views": lambda xp, x, A: A.T.reshape(-1)[: len(x)] + A.reshape(len(x), 1, -1).squeeze(1),
    "assignments": assign_to_part,
    "joining": lambda xp, x, A: xp.concatenate([x, x[1:]]),
    "compositions": lambda xp, x, A: xp.outer(x, x).clip(2, 20),
    "indices": lambda xp, x, A: xp.arange(10.0)[x.astype("int64")],
}


@pytest.mark.parametrize("name", EVERYDAY_CALLS)
def test_everyday_calls_at_new_sizes_run_no_rule(name, rng):
    def check(size):
        x, A = (rng.integers(1, 9, shape).astype(float) for shape in (size, (size, size)))
        found = EVERYDAY_CALLS[name](np, np.asarray(x), np.asarray(A))
        numpy.testing.assert_array_equal(found, EVERYDAY_CALLS[name](numpy, x, A))

    _core.forget_plans()
    for size in range(5, 40):
        check(size)
    made, before = _core.plans_made(), _core.plans_resized()
    for size in range(40, 60):
        check(size)
    assert _core.plans_made() == made
    assert _core.plans_resized() >= before + 20


def test_a_size_past_a_threshold_of_the_rule_gets_the_rules_bits(rng):
    """Long sums and products are split into blocks, which decides the order of their roundings."""
    values = rng.random(300_000, "float32")
    x = np.asarray(values)

    def totals(sizes):
        return [(float(x[:n].sum()), float(x[:n] @ x[:n]), float(x[:n].mean())) for n in sizes]

    sizes = [*range(10, 30), *rng.integers(2, len(values), 200).tolist()]
    _core.forget_plans()
    before = _core.plans_resized()
    found = totals(sizes)
    assert _core.plans_resized() > before + 300
    _core.forget_plans()
    with first_traced(NEVER):
        assert found == totals(sizes)


def test_errors_stay_with_the_rule():
    for size in range(2, 40):
        np.zeros(size) + np.zeros(size)
        np.zeros((size, size))
    with pytest.raises(ValueError, match=r"\(41,\) and \(42,\) cannot be broadcast"):
        np.zeros(41) + np.zeros(42)
    for shape in (2**61, (2**40, 2**40)):
        with pytest.raises(plait.PlaitError, match="is too large"):
            np.zeros(shape)


def test_recorded_calls_have_their_gradients_at_every_size():
    for size in range(2, 40):
        x = np.ones(size)
        (x * x).mean()
        x.attach_grad()
        with autograd.record():
            loss = (x * x).mean()
        loss.backward()
        numpy.testing.assert_allclose(x.grad, numpy.full(size, 2 / size), rtol=1e-15)


def test_a_size_that_comes_again_is_cached():
    _core.forget_plans()
    for size in range(2, 40):
        np.zeros(size)
    np.zeros(1234), np.zeros(1234)
    before = _core.plans_resized(), _core.plans_made()
    np.zeros(1234)
    assert (_core.plans_resized(), _core.plans_made()) == before


def test_the_collector_may_use_a_template_that_is_in_use():
    vectors = [np.full(size, 1.0) for size in range(2, 400)]
    inner = iter(vectors[:150])
    sums = []

    def add_another(phase, _):
        if phase == "start" and (x := next(inner, None)) is not None:
            sums.append((x, x + x))

    for x in vectors[150:170]:
        x + x
    thresholds = gc.get_threshold()
    gc.callbacks.append(add_another)
    gc.set_threshold(1)
    try:
        sums += [(x, x + x) for x in vectors[170:]]
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(add_another)
    assert len(sums) > len(vectors[170:])
    for x, total in sums:
        assert total.tolist() == [2.0] * len(x)


def test_a_trace_that_gives_no_template_is_freed():
    with first_traced(1):
        _core.forget_plans()
        nd.LayerNorm(nd.ones((3, 5)), nd.ones(5), nd.ones(5))
    gc.collect()
    assert not any(type(each) is Trace for each in gc.get_objects())


def function_of_sizes(formula, composed=False):
    """An operator whose result is `formula` of the two sizes, as its rule computed it."""

    def rule(data: Spec):
        value = formula(*data.shape)
        if composed:
            return Composition([data], None, lambda F, data: F.full((), int(value), dtype=int64))
        return copy_plan(Scalar(value, int64), (), int64, data.context)

    return bind(Operator("formula", rule, list, ""), NDArray)


FORMULAS = [
    *(getattr(python_operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "pow")),
    *(getattr(python_operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")),
    lambda m, n: (3 - m) // n + 10 * ((3 - m) % n) + 100 * (m // -n),
    lambda m, n: 20 // m + 20 % n + sum(divmod(m, n)) + sum(divmod(9, n)),
    lambda m, n: abs(m - n) + min(m, n) * max(m, 4) + (m - 3 or 50),
    lambda m, n: int(10 * m / n) + int(m * 0.5) + int(7 / n) + (m < 3.5),
    lambda m, n: len([0] * m) + len(range(n)) + math.isqrt(m) + len(f"{m * n}"),
    lambda m, n: {2: 7}.get(m, 0) + n,
    lambda m, n: (m * 2**62 * n) // 2**63,
    lambda m, n: int(numpy.int64(3) * m) + (n in (3, 5)) + (m == "m"),
]


@pytest.mark.parametrize("composed", [False, True])
def test_a_rule_may_do_anything_with_a_size(composed, rng):
    shapes = list(product(range(2, 7), repeat=2))
    with first_traced(1):
        for at, formula in enumerate(FORMULAS):
            function = function_of_sizes(formula, composed)
            for m, n in rng.permutation(shapes).tolist():
                assert function(nd.empty((m, n))).item() == formula(m, n), (at, m, n)
