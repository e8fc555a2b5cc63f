"""A plan that a template makes for new sizes is the plan that the rule would have made."""

import ast
import gc
import inspect
import math
import operator as python_operator
import warnings
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from types import MethodType

import numpy
import pytest
from materialise import contiguous, mapped, strided, transposed, with_values
from ops.test_conformance import as_list, each, run
from plait.nd import NDArray

import plait
from plait import _core, autograd, nd, np
from plait.ops.core.declaration import OPERATORS, Operator
from plait.ops.core.dtypes import int64
from plait.ops.core.plans import Composition, Scalar
from plait.ops.core.samples import Call, Data, Indices
from plait.ops.core.sizes import Trace, computed
from plait.ops.core.specs import Spec, Target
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
PUBLIC = [operator for operator in OPERATORS.values() if operator.spellings or operator.methods]


def small_samples(operator, rng, count):
    samples = [s for s in operator.samples() if sum(map(math.prod, shapes_in(s))) < 5000]
    return [samples[at] for at in rng.permutation(len(samples))[:count]]


def cases_of(operator, rng, count, layouts=(contiguous, contiguous, strided, transposed)):
    """Some of its samples, each followed by the same call at other sizes."""
    cases = []
    for sample in small_samples(operator, rng, count):
        layout = layouts[rng.integers(len(layouts))]
        variants = [resized(sample, rng, mistakes) for mistakes in (0, 0, 0, 0.3)]
        cases += [(each, with_values(each, rng), layout) for each in (sample, *variants)]
    return cases


def check_against_the_rule(function, cases):
    _core.forget_plans()
    with first_traced(NEVER):
        expected = [outcome(function, values, layout) for _, values, layout in cases]
    _core.forget_plans()
    with first_traced(1):
        for (sample, values, layout), wanted in zip(cases, expected, strict=True):
            assert outcome(function, values, layout) == wanted, sample


def with_gradients(function):
    """Records the call. Returns its results, and then the gradient of each array of floats."""

    def run(*args, **kwargs):
        variables = []

        def track(array):
            if array._dtype.kind not in "fc":
                return array
            variables.append(array.detach())
            variables[-1].attach_grad()
            with autograd.record():  # a variable itself cannot be written
                return variables[-1].copy() if writes else variables[-1]

        args, kwargs = mapped(Call(args, kwargs), NDArray, track)
        with autograd.record():
            results = as_list(function(*args, **kwargs))
        heads = [result for result in results if result._origin]
        if heads:
            weights = [numpy.arange(1, each.size + 1).reshape(each.shape) % 7 for each in heads]
            pairs = zip(weights, heads, strict=True)
            autograd.backward(heads, [contiguous(numpy.array(w, h._dtype)) for w, h in pairs])
        return [*results, *(variable.grad for variable in variables)]

    parameters = inspect.signature(function._operator.rule).parameters.values()
    writes = any(parameter.annotation is Target for parameter in parameters)
    return run


@each(PUBLIC)
def test_templates_agree_with_the_rule(operator, rng):
    check_against_the_rule(bind(operator, NDArray), cases_of(operator, rng, 4))


@each(PUBLIC)
def test_templates_give_the_rules_gradients(operator, rng):
    check_against_the_rule(with_gradients(bind(operator, NDArray)), cases_of(operator, rng, 2))


SIZED_CALLS = [
    "xp.arange(a), xp.arange(a, b), xp.arange(a, b, -3), xp.arange(a, b, 2.5)",
    "xp.arange(a, 9 * b, dtype='int8')",
    "xp.arange(a, b, dtype='uint64'), xp.arange(0.5, a), xp.arange(a, b, dtype='float32')",
    "xp.linspace(-1, 2, a), xp.linspace(9, 0, b, False, dtype='int32')",
    "xp.eye(7, 9, a), xp.eye(a), xp.eye(a, b, c)",
    "xp.diag(A, a), xp.diag(A[0], a), xp.tile(A, (a, b)), xp.repeat(A, a, 1)",
    "np.tril(A, a), np.triu(A, b), np.roll(A, a), np.roll(A, (a, b), (0, 1)), np.tri(a, b, c)",
    "*np.split(A, (a, b)), *np.array_split(A, a)",
    "nd.slice(A, (a, None), (b, c), (1, -2)), nd.slice(A, a, b, -1), nd.slice_axis(A, 1, a, b)",
    "nd.topk(A, 0, a, 'value'), nd.one_hot(A[0], a), *nd.split_v2(A, (a, b))",
]


@pytest.mark.parametrize("calls", SIZED_CALLS)
def test_an_argument_that_is_a_size_may_have_any_value(calls, rng):
    values = Call((rng.integers(0, 9, (11, 13)).astype("float32"),), {})
    triples = rng.integers(-16, 17, (60, 3)).tolist() + rng.integers(2, 12, (20, 3)).tolist()
    for call in ast.parse(f"{calls},").body[0].value.elts:
        source = f"lambda a, b, c, A: {ast.unparse(getattr(call, 'value', call))}"
        for xp in (np, nd) if "xp" in source else (None,):
            function = eval(source, {"xp": xp, "np": np, "nd": nd})
            found = []
            for runs in NEVER, 1:
                _core.forget_plans()
                with first_traced(runs):
                    found.append(
                        [outcome(partial(function, *t), values, contiguous) for t in triples]
                    )
            assert found[0] == found[1], source


def test_a_slice_of_a_spec_is_that_of_a_range():
    bounds = None, *range(-7, 8)
    for size, start, stop, step in product((0, 1, 5), bounds, bounds, (None, 2, -1, -3)):
        spec, part = Spec((size,), (8,), int64, plait.cpu(), 0), slice(start, stop, step)
        a, b = spec.sliced(0, part), spec.along(0, range(size)[part])
        assert (a.shape, a.strides, a.offset) == (b.shape, b.strides, b.offset)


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
    "sorts": lambda xp, x, A: xp.sort(A, 0)[:, xp.argsort(x, stable=True)],
    "ranges": lambda xp, x, A: xp.arange(len(x)) + xp.eye(len(x)) + xp.arange(2.0, len(x) + 2),
    "repeats": lambda xp, x, A: xp.tile(x, len(x)) + xp.repeat(x, len(x)),
    "closures": lambda xp, x, A: xp.tril(A) + xp.roll(x, len(x) // 2),
    "references": lambda xp, x, A: xp.searchsorted(xp.sort(x), A),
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


def test_training_at_new_sizes_runs_no_rule(rng):
    table, weight = (nd.array(rng.random(shape), dtype="float64") for shape in [(9, 4), (4, 3)])
    table.attach_grad(), weight.attach_grad()

    def check(size):
        tokens = rng.integers(0, 9, size)
        with autograd.record():
            rows = nd.Embedding(nd.array(tokens), table)
            loss = nd.dot(nd.concat(rows, rows[1:], dim=0), weight).reshape((-1,)).mean()
        loss.backward()
        counts = numpy.bincount([*tokens, *tokens[1:]], minlength=9) / (6 * size - 3)
        expected = numpy.outer(counts, weight.asnumpy().sum(1)), (counts @ table.asnumpy())[:, None]
        numpy.testing.assert_allclose(table.grad.asnumpy(), expected[0], rtol=1e-13)
        numpy.testing.assert_allclose(weight.grad.asnumpy(), expected[1].repeat(3, 1), rtol=1e-13)

    _core.forget_plans()
    for size in range(5, 40):
        check(size)
    made = _core.plans_made()
    for size in range(40, 60):
        check(size)
    assert _core.plans_made() == made


@pytest.mark.parametrize("pool_type", ["max", "avg"])
@pytest.mark.parametrize("groups", [1, 4])
def test_gradients_of_windows_come_from_templates(pool_type, groups, instruction_set, rng):
    def network(data, weight):
        features = nd.Convolution(
            data, weight, kernel=(3, 3), pad=(2, 1), num_filter=4, num_group=groups, no_bias=True
        )
        return nd.Pooling(features, (3, 2), pool_type, stride=(2, 2))

    network._operator = nd.Pooling._operator
    function, weight = with_gradients(network), rng.random((4, 4 // groups, 3, 3), "float32")
    calls = [Call((rng.random((2, 4, 5, n), "float32"), weight), {}) for n in range(8, 24)]
    check_against_the_rule(function, [(call, call, contiguous) for call in calls])
    made = _core.plans_made()
    run(function, Call((rng.random((2, 4, 5, 25), "float32"), weight), {}), contiguous)
    assert _core.plans_made() == made


def test_a_size_that_comes_again_is_cached():
    _core.forget_plans()
    for size in range(2, 40):
        np.zeros(size)
    np.zeros(1234), np.zeros(1234)
    before = _core.plans_resized(), _core.plans_made()
    np.zeros(1234)
    assert (_core.plans_resized(), _core.plans_made()) == before


def test_a_template_that_its_own_plans_evict_soon_comes_back():
    before = _core.plans_made()
    for size in range(2, 12 * _core.PLAN_CACHE_CAPACITY):
        np.empty((0, size)), np.empty((0, size))
    assert 8 < _core.plans_made() - before < 500  # eight for each of about twelve evictions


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


class Box:
    """Not Plait's, so no recipe can rebuild it."""

    def __init__(self, content):
        self.content = content


def in_a_cycle(size):
    def count(steps):
        return count(steps - 1) if steps else size

    return lambda: count(2)


HIDING_PLACES = {
    "closure": (True, lambda size: lambda: size),
    "default": (True, lambda size: lambda held=size: held),
    "containers": (True, lambda size: partial(lambda c: c["at"][0].stop, {"at": [slice(size)]})),
    "named tuple": (True, lambda size: partial(lambda s: s.source, Scalar(size, int64))),
    "method": (
        True,
        lambda size: MethodType(lambda s: s.size, Spec((size,), (8,), int64, None, 0)),
    ),
    "foreign object": (False, lambda size: partial(lambda box: box.content, Box(size))),
    "keyword": (False, lambda size: lambda *, held=size: held),
    "cycle": (False, in_a_cycle),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_size_is_replaced_wherever_it_is_kept_or_else_the_trace_is_freed(place):
    is_rebuilt, hide = HIDING_PLACES[place]

    def rule(data: Spec):
        find = hide(data.size)
        return Composition([], None, lambda F: find())

    function = bind(Operator("hiding", rule, list, ""), NDArray)
    arrays = [_core.select(nd.empty(9), (slice(size),)) for size in range(2, 9)]
    before = _core.plans_made()
    with first_traced(1):
        found = list(map(function, arrays))
    assert [(type(size), size) for size in found] == [(int, size) for size in range(2, 9)]
    assert _core.plans_made() - before == (1 if is_rebuilt else len(arrays))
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
    lambda m, n: (1 << m) + (m * n).bit_length() + computed(math.gcd, m, n) + isinstance(m, int),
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
