"""The plan cache: a repeated call runs no Python, and loses none of its checks."""

import gc
import inspect
import pickle
import sys
import warnings
import weakref
from typing import Annotated

import numpy as np
import pytest
from plait.nd import NDArray

import plait
from plait import PlaitError, _core, nd
from plait.ops.core.declaration import Operator
from plait.ops.core.plans import View
from plait.ops.core.specs import DISJOINT, IDENTICAL, OVERLAPPING
from plait.ops.dispatch.binding import bind
from plait.ops.library.elementwise import arithmetic, functions
from plait.ops.library.shape import reshaping


@pytest.fixture(autouse=True)
def empty_cache():
    """Other tests' plans and templates would serve these calls, and a full cache may evict any."""
    _core.forget_plans()


def grid():
    return nd.arange(12).reshape(3, 4)


def python_calls(function, *args):
    """The names of the Python functions that run under `function`."""
    names = []

    def record(frame, event, _):
        if event == "call" and frame.f_code is not function.__code__:
            names.append(frame.f_code.co_name)

    gc.disable()  # a collection could run anyone's finalizers
    sys.setprofile(record)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
        gc.enable()
    return names


def assign_a_row(x):
    x[1] = 1


def add_in_place(x):
    x[:, 1] += 2


CALLS = {
    "operator": lambda x: x + x,
    "reflected": lambda x: 2.5 * x,
    "comparison": lambda x: x > 1,
    "keywords": lambda x: nd.topk(x, k=2, ret_typ="both", dtype=np.int32),
    "out": lambda x: nd.exp(x, out=x),
    "variadic": lambda x: nd.concat(x, x, x, dim=0),
    "method": lambda x: x.sum(axis=[0, 1]),
    "view": lambda x: x.reshape((0, -1)),
    "context": lambda x: x.as_in_context(x.context),
    "creation": lambda x: nd.zeros(x.shape, x.context, "int8"),
    "random": lambda x: nd.random.uniform(0, 10, (2, 2)),
    "row": lambda x: x[1],
    "column": lambda x: x[:, 1],
    "assignment": assign_a_row,
    "augmented assignment": add_in_place,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_repeated_call_runs_no_python(name, either_path):
    CALLS[name](grid())
    assert python_calls(CALLS[name], grid()) == []


def test_a_first_call_runs_the_rule():
    add = bind(arithmetic.add, nd.NDArray)
    assert "rule" in python_calls(lambda x: add(x, x), grid())


def test_numbers_and_indices_are_not_part_of_the_plan():
    x = nd.zeros((50, 2))

    def step(i):
        x[i] = i
        assert (x[i] * (i + 0.5)).tolist() == [i * (i + 0.5)] * 2
        assert nd.full(2, i).tolist() == [i, i]
        assert nd.random.randint(i, i + 1).tolist() == [i]

    step(0)
    before = _core.plans_made()
    for i in range(1, 50):
        step(i)
    assert _core.plans_made() == before


@pytest.mark.parametrize(
    ("function", "good", "bad", "error", "message"),
    [
        (lambda i: grid()[i], 1, 99, IndexError, "99 .* size 3"),
        (lambda i: grid().__setitem__(i, 0), 1, -4, IndexError, "-4 .* size 3"),
        (lambda n: nd.ones(2, dtype="uint8") + n, 255, 256, OverflowError, "add: 256 .* uint8"),
        (lambda n: nd.ones(2, dtype="int32") * n, 2.0, np.nan, OverflowError, "nan .* int32"),
        (lambda n: nd.random.uniform(1, n), 2, 0, ValueError, "low=1 and high=0"),
        (lambda n: nd.random.uniform(1, n), 2.0, np.nan, ValueError, "high=nan"),
        (lambda n: nd.random.normal(0, n), 1, -1, ValueError, "scale .* -1"),
        (lambda n: nd.random.randint(3, n), 4, 3, ValueError, "low=3 and high=3"),
        (lambda n: nd.random.randint(0, n, dtype="int8"), 128, 129, ValueError, "129 .* int8"),
        (lambda k: nd.topk(grid(), k=k), 1, 1.0, TypeError, "k must be an integer"),
        (lambda k: nd.topk(grid(), k=k), True, 1.0, TypeError, "k must be an integer"),
        (lambda f: grid().sum(keepdims=f), True, 1.0, TypeError, "True or False"),
        (lambda s: nd.zeros(s), (1, 2), (1.0, 2), TypeError, "tuple of integers"),
    ],
)
def test_a_warm_cache_still_refuses(function, good, bad, error, message):
    for _ in range(2):
        function(good)
        with pytest.raises(error, match=message) as caught:
            function(bad)
        assert isinstance(caught.value, PlaitError)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * 2.5, "multiply: 2.5 becomes 2"),
        (lambda x: x.__setitem__([0], 2.5), "2.5 becomes 2"),
        (lambda x: nd.zeros_like(x, dtype="int8"), "'dtype' is ignored"),
    ],
)
def test_every_call_warns_at_the_users_line(function, message):
    x = nd.ones(2, dtype="int32")
    for _ in range(3):
        with pytest.warns(UserWarning, match=message) as caught:
            function(x)
        assert [(w.filename, w.lineno) for w in caught] == [
            (__file__, function.__code__.co_firstlineno)
        ]


def test_a_warning_made_an_error_changes_nothing():
    x = nd.ones(2, dtype="int32")
    x *= 2.0
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="becomes"):
        x *= 2.5
    assert x.tolist() == [2, 2]


def test_overlap_is_part_of_the_key():
    x, y = nd.arange(100), nd.arange(100)
    nd.add(y[:-1], 1, out=x[1:])
    nd.add(y[:-1], 1, out=y[1:])
    assert x.tolist() == y.tolist() == list(range(100))


def test_overlapping_outputs_are_refused_with_a_warm_cache():
    x, a, b = nd.arange(5), nd.zeros(3), nd.zeros(3)
    nd.topk(x, k=2, ret_typ="both", out=[a[:2], b[1:]])
    with pytest.raises(ValueError, match="overlap"):
        nd.topk(x, k=2, ret_typ="both", out=[a[:2], a[1:]])


def test_equal_attributes_of_different_types_have_their_own_plans():
    seen = []

    def rule(data, tag):
        seen.append(repr(tag))
        return functions.negative.rule(data)

    function, x = bind(functions.negative._replace(rule=rule), nd.NDArray), grid()
    tags = [1, 1.0, True, "1", (1,), ((1,),), 0, 0.0, -0.0, False, None]
    for tag in tags * 2:
        function(x, tag)
    assert seen == list(map(repr, tags))


def test_a_list_is_keyed_by_its_contents():
    shape = [2, 6]
    assert grid().reshape(shape).shape == (2, 6)
    shape.reverse()
    assert grid().reshape(shape).shape == (6, 2)


@pytest.mark.parametrize("create", [nd.zeros, nd.arange, nd.empty, nd.random.normal])
def test_the_default_context_is_part_of_the_key(create):
    assert create(3).context == plait.cpu(0)
    with plait.cpu(1):
        assert create(3).context == plait.cpu(1)
    assert create(3).context == plait.cpu(0)


@pytest.mark.parametrize(
    "call", [lambda x: nd.concat(*[x] * len(x), dim=1), lambda x: x.split(len(x), 0)]
)
def test_large_plans_are_bounded_in_bytes(call):
    """Each call has one plan, since inserting a large one may evict any other."""
    columns = [nd.ones((count, 1), dtype="int8") for count in range(4000, 4024)]
    _core.forget_plans()
    for x in columns:
        call(x)
    made = _core.plans_made()
    call(columns[-1])
    assert _core.plans_made() == made
    for x in columns[:12]:
        call(x)
    assert _core.plans_made() > made


def test_calls_that_differ_in_their_names_share_a_plan():
    x = grid()
    nd.relu(x, name="t0")
    before = _core.plans_made(), _core.plans_resized()
    y = nd.relu(x, name="t1_of_a_longer_name")
    assert (_core.plans_made(), _core.plans_resized()) == before
    assert y.tolist() == x.tolist()


def test_the_cache_is_bounded():
    before, count = _core.plans_made(), 2 * _core.PLAN_CACHE_CAPACITY
    for step in range(1, count + 1):  # which is no size, so no template serves it
        assert nd.arange(0, 1, step).shape == (1,)
    assert _core.plans_made() - before == count
    assert _core.PLAN_CACHE_CAPACITY // 2 < _core.plans_cached() <= _core.PLAN_CACHE_CAPACITY
    assert (grid() + 1).sum().item() == 78


@pytest.mark.parametrize(
    ("operator", "argument"), [(arithmetic.add, 1), (reshaping.reshape_view, -1)]
)
def test_two_array_classes_share_the_dispatcher(operator, argument):
    class Other(_core.Array):
        pass

    ours, theirs = bind(operator, nd.NDArray), bind(operator, Other)
    for _ in range(2):
        other = theirs(grid(), argument)
        assert type(other) is Other
        assert ours(other, argument).tolist() == ours(ours(grid(), argument), argument).tolist()


def test_foreign_storage_lives_as_long_as_its_views(either_path):
    host = np.arange(6, dtype="float32")
    owner = weakref.ref(host)
    view = nd.from_dlpack(host)[2:]
    del host
    view += 1
    view.wait_to_read()
    assert owner().tolist() == [0, 1, 3, 4, 5, 6]
    del view
    nd.waitall()
    assert owner() is None


def test_an_operator_looks_like_a_function():
    assert str(inspect.signature(nd.repeat)) == "(data, repeats, axis=None, *, out=None, name=None)"
    assert next(iter(inspect.signature(grid().sum).parameters)) == "axis"
    assert (nd.topk.__name__, nd.topk.__module__) == ("topk", "plait.ndarray")
    assert nd.topk.__doc__.startswith("The `k` largest")
    for function in (nd.topk, nd.abs, nd.random.uniform, nd.NDArray.sum):
        assert pickle.loads(pickle.dumps(function)) is function


def test_overlaps_among_many_targets_are_those_of_each_pair(rng):
    seen = []

    def rule(inputs, targets: Annotated[tuple, _core.Role.target]):
        seen[:] = [spec.overlap for spec in (*inputs, *targets)]
        return View(inputs[0])

    storages = nd.zeros(12), nd.zeros(12)
    for _ in range(300):
        starts = rng.integers(0, 4, rng.integers(2, 7)) * 3
        places = [(rng.integers(2), start, start + rng.choice([0, 3, 3, 4])) for start in starts]
        places = [(storage, start, min(stop, 12)) for storage, start, stop in places]
        views = [storages[storage][start:stop] for storage, start, stop in places]
        first_target = rng.integers(1, len(views))
        bind(Operator("overlaps", rule, list, ""), NDArray)(
            views[:first_target], views[first_target:]
        )

        def overlap(a, b):
            meet = a[0] == b[0] and max(a[1], b[1]) < min(a[2], b[2])
            return DISJOINT if not meet else IDENTICAL if a == b else OVERLAPPING

        targets = range(first_target, len(views))
        assert seen == [
            max([overlap(place, places[t]) for t in targets if t != at], default=DISJOINT)
            for at, place in enumerate(places)
        ], places
