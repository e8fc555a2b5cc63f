"""A call on ready values skips its plan, and a small one runs no Python. Nothing can tell."""

import contextlib
import gc
import itertools
import operator
import warnings
import weakref

import numpy
import pytest
from against_numpy import REFUSALS, check
from checks import DTYPES, raises
from support import Gate, python_calls_when_warm

import plait
from plait import PlaitError, _core, autograd, engine, np
from plait.engine._trace import Trace

BINARY = "add sub mul truediv floordiv mod and_ or_ xor lshift rshift eq ne lt le gt ge".split()  # noqa: SIM905
NUMBERS = [True, 0, 3, -2, 200, 2**31, 2**53 + 2**29 + 1, 2**63, -(2**63), 0.1, -0.0, 1e300]


def values_of(dtype, rng):
    dtype = numpy.dtype(dtype)
    if dtype.kind == "b":
        return numpy.array([False, True])
    random = numpy.frombuffer(rng.bytes(2 * dtype.itemsize), dtype)
    if dtype.kind == "f":
        limits = numpy.finfo(dtype)
        edges = [-0.0, numpy.inf, numpy.nan, limits.max, limits.smallest_subnormal]
        edges += [*rng.normal(size=3)]
    else:
        limits = numpy.iinfo(dtype)
        edges = [0, 1, 7, 33, limits.min, limits.max, -3 if limits.min else 63]
    return numpy.concatenate([numpy.array(edges, dtype), random])


@contextlib.contextmanager
def queued():
    previous = _core.swap_inline_limit(-1)
    try:
        yield
    finally:
        _core.swap_inline_limit(previous)


def outcome(function, *operands):
    try:
        return function(*operands)
    except PlaitError as error:
        return type(error)


def described(result):
    if isinstance(result, type):
        return result
    return type(result), result.dtype, result.device, result.asnumpy().tobytes()


def assert_as_in_numpy(function, operands, found):
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = function(*operands)
    except REFUSALS:
        assert isinstance(found, type), (function, operands)
        return
    if isinstance(found, type):  # the one difference that docs/numpy.md lists for these
        assert expected.dtype == bool, (function, operands)
        assert int in map(type, operands), (function, operands)
        return
    value = found.asscalar()
    assert (np.isscalar(found), value.dtype) == (True, expected.dtype), (function, operands)
    assert repr(value) == repr(expected), (function, operands)


def compare_paths(cases):
    """Each case is a function and its operands, whose NumPy scalars are replaced with ours."""
    ours = [
        [np.array(x)[()] if isinstance(x, numpy.generic) else x for x in operands]
        for _, *operands in cases
    ]
    calls = [(case[0], *operands) for case, operands in zip(cases, ours, strict=True)]
    ready = [outcome(*call) for call in calls]
    scalars = [x for operands in ours for x in operands if isinstance(x, np.ndarray)]
    with Gate(writes=scalars):
        pending = [outcome(*call) for call in calls]
    for (function, *operands), one, other in zip(cases, ready, pending, strict=True):
        assert described(one) == described(other), (function, operands)
        assert_as_in_numpy(function, operands, one)


@pytest.mark.parametrize("name", BINARY)
def test_operators_on_ready_and_pending_scalars_agree_with_each_other_and_numpy(name, rng):
    function, values = getattr(operator, name), {each: values_of(each, rng) for each in DTYPES}
    for first in DTYPES:
        pairs = [*itertools.product(values[first], repeat=2)]
        pairs += [
            (rng.choice(values[first]), rng.choice(values[second]))
            for second in DTYPES
            for _ in range(4)
        ]
        for number in NUMBERS:
            pairs += [(rng.choice(values[first]), number), (number, rng.choice(values[first]))]
        compare_paths([(function, *pair) for pair in pairs])


@pytest.mark.parametrize("name", ["add", "truediv", "mod", "pow", "lt"])
def test_a_draw_promotes_as_a_python_float_whether_or_not_it_is_ready(name, rng):
    function, draw = getattr(operator, name), np.random.default_rng(0).uniform(1, 2)
    host = [numpy.dtype(dtype).type(rng.integers(1, 9)) for dtype in DTYPES]
    for other in [2, 0.1, draw, *host, *(np.array(each)[()] for each in host)]:
        plain = other.asscalar() if isinstance(other, np.ndarray) and other is not draw else other
        for order in (1, -1):
            ready = function(*(draw, other)[::order])
            with Gate(writes=[draw]):
                pending = function(*(draw, other)[::order])
            assert described(ready) == described(pending), other
            expected = function(*(float(draw), float(draw) if other is draw else plain)[::order])
            half = numpy.float16(1)
            assert (ready * half).dtype == (expected * half).dtype, other


@pytest.mark.parametrize("dtype", [numpy.int8, numpy.int64, numpy.uint64, numpy.float64])
def test_squares_and_powers_of_integers(dtype, rng):
    exponents = [2, 2.0] if dtype is numpy.float64 else [0, 1, 2, 5, 127, numpy.uint8(67)]
    values = values_of(dtype, rng)
    if dtype is numpy.float64:  # NumPy's scalar squares with `pow`, which may round otherwise
        values = rng.normal(size=20).astype(numpy.float32).astype(dtype)
    compare_paths([*itertools.product([operator.pow], values, exponents)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("exponent", [2, 0.5, -1])
def test_a_power_of_one_element_has_the_bits_that_it_has_among_many(dtype, exponent, rng):
    x = np.array(rng.uniform(1, 2, 300), dtype)
    expected = (x**exponent).tolist()
    for mode in contextlib.nullcontext, queued:
        with mode():
            assert [(each**exponent).item() for each in x] == expected
            assert [(each**exponent).item() for each in x[:, None]] == expected


@pytest.mark.parametrize("dtype", DTYPES)
def test_functions_of_one_scalar(dtype, rng):
    functions = [operator.neg, operator.pos, operator.invert, abs, numpy.sqrt]
    compare_paths([*itertools.product(functions, values_of(dtype, rng))])


@pytest.mark.parametrize(
    "name", ["add", "divide", "remainder", "power", "left_shift", "less", "maximum"]
)
def test_functions_of_plain_numbers(name):
    function, numbers = getattr(np, name), [*NUMBERS, numpy.float32(0.1), numpy.uint8(9)]
    for a, b in itertools.product(numbers, repeat=2):
        with queued():
            expected = outcome(lambda a, b: function(a, b, out=None), a, b)
        assert described(outcome(function, a, b)) == described(expected), (a, b)


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_element_is_assigned_alike_on_every_path(dtype, rng):
    def assign(index, value):
        target = np.zeros(2, dtype)
        target[index] = value
        return target

    host = [rng.choice(values_of(each, rng)) for each in DTYPES for _ in range(4)]
    index = np.arange(2)[1]
    for value in [*NUMBERS, *host, *(np.array(each)[()] for each in host)]:
        with queued():
            expected = described(outcome(assign, 1, value))
        with Gate(writes=[index]):
            scattered = outcome(assign, index, value)
        assert described(scattered) == expected, value
        assert described(outcome(assign, index, value)) == expected, value
        assert described(outcome(assign, 1, value)) == expected, value


@pytest.mark.parametrize(
    "key", ["k", "k, k", "k, 1:", "..., k", "k, None", "k, k, k", "k, ..., ..."]
)
@pytest.mark.parametrize("shape", [(), (1,), (3,), (1, 3), (1, 1, 1), (2,), (2, 3)])
def test_a_key_with_a_scalar_assigns_alike_whether_or_not_it_is_ready(key, shape):
    def assign(k, value):
        target = np.zeros((2, 3), "int16")
        exec(f"target[{key}] = value", {"target": target, "k": k, "value": value})
        return target

    k, host = np.arange(2)[1], numpy.arange(numpy.prod(shape)).reshape(shape) + 1.5
    for value in (host, host.tolist(), np.array(host)):
        with Gate(writes=[k]):
            pending = outcome(assign, k, value)
        assert described(pending) == described(outcome(assign, k, value))
        assert described(pending) == described(outcome(assign, 1, value))


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64", "complex128"])
@pytest.mark.parametrize(("shape", "axes"), [((200,), 1), ((70, 3), 1), ((70, 3), 2), ((0, 2), 1)])
def test_a_mask_reads_and_writes_alike_on_every_path(dtype, shape, axes, rng):
    def program(np, bools):
        x, mask = np.array(host), np.array(bools)
        y, z, picked = x.copy(), x.copy(), x[mask]
        y[mask] = picked[::-1].copy()
        z[mask] = 1
        return [numpy.asarray(each) for each in (picked, y, z)]

    host = rng.integers(3, size=shape).astype(dtype)
    flips = rng.random(shape[:axes])
    for bools in flips < 0.5, flips >= 0, (flips < 0.03).cumsum().reshape(flips.shape) % 2 == 0:
        with queued():
            slow = program(np, bools)
        for expected, *found in zip(program(numpy, bools), program(np, bools), slow, strict=True):
            for each in found:
                numpy.testing.assert_array_equal(each, expected, strict=True)


def test_a_ready_mask_is_ordered_among_queued_work():
    x, values, mask = np.zeros(3), np.ones(2), np.array([True, False, True])
    with Gate(reads=[x], writes=[values]):
        before = x + 0
        values += 1
        x[mask] = values
        after = x[mask]
    assert (before.tolist(), after.tolist()) == ([0, 0, 0], [2, 2])


def test_a_write_by_a_mask_reads_its_own_storage_first():
    x, flags = np.arange(4.0), np.array([True, True, False, True])
    x[x > 0] = x[:3]
    flags[1:][flags[:3]] = False
    assert (x.tolist(), flags.tolist()) == ([0, 0, 1, 2], [True, False, False, True])


def test_a_reused_scalar_in_a_cycle_is_collected():
    class Keeping(autograd.Function):
        def forward(self, x):
            return x * 2

    x = np.ones(1)
    x.attach_grad()
    _ = x[0] + 1  # which leaves a spare
    s, function = x[0], Keeping()
    with autograd.record():
        s[...] = function(x)[0]
    function.kept, reference = s, weakref.ref(s)
    del s, function
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("dtype", [None, *DTYPES])
def test_a_list_becomes_the_array_that_python_would_make(dtype, rng):
    items = [*NUMBERS, *(rng.choice(values_of(each, rng)) for each in DTYPES)]
    items += [np.array(each)[()] for each in items[len(NUMBERS) :]]
    for _ in range(150):
        source = [items[at] for at in rng.integers(len(items), size=rng.integers(1, 4))]
        with warnings.catch_warnings(action="ignore"):
            expected = outcome(lambda x: np.array(x, dtype, ndmin=0), source)
            assert described(outcome(np.array, source, dtype)) == described(expected), source


@pytest.mark.parametrize(
    "expression",
    [
        "np.array(((1, 2), [3, 4])), np.array([]), np.array([[], []]), np.array([[[True]]])",
        "np.array([1, 2], dtype=float), np.asarray([1, 2], 'int8')",
        "np.array(3), np.array([0.5] * 5000)",
        "x + host, host.T @ x, x * host[::-1, ::-1], x - host.astype('>f8'), x[0] + [1, 2, 3]",
        "x[[1, 0, -1]], x[[[0], [1]]], x[rows], x[rows.astype('uint8')], x[[True, False]], x[[]]",
        "x[0] = [7, 8, 9]; x[1, :2] = (1, 2); x[:, 2] = host[:, 0]; x",
    ],
)
def test_host_data_as_in_numpy(expression):
    prelude = "import numpy; host = numpy.arange(6.0).reshape(2, 3); rows = numpy.array([1, 1, 0])"
    assert check(f"{prelude}; {expression}", x=numpy.arange(6.0).reshape(2, 3))


def test_host_data_is_copied_at_the_call():
    x, host, rows = np.zeros(2), numpy.ones(2), [0, 1]
    with Gate(writes=[x]):
        total, picked = x + host, (x + rows)[rows]
        host[:] = rows[0] = 5
    assert (total.tolist(), picked.tolist()) == ([1, 1], [0, 1])


@pytest.mark.parametrize("source", [[1, [2]], [[1], 2], [[1], [2, 3]]])
def test_a_ragged_list_is_refused(source):
    with raises(ValueError, "not rectangular"):
        np.array(source)


def test_small_calls_run_no_bytecode():
    a, m, i, host = np.ones(8), np.ones((4, 4)), np.arange(8), numpy.ones(8)

    def calls():
        total = a[3] * a[4]
        total += max(a[3], a[4]) ** 2
        m[i[1], 2] = total
        m[i[2]] = [1, 2, 3, 4]
        _ = a[i[1] : i[5]], float(m[2, 3]), int(i[1]), bool(a[:1]), a.sum().item(), m[i[0]]
        _ = np.sqrt(2.0), np.exp(1), np.maximum(1, 2.5), np.array([1.0, 2, total]), np.asarray(a)
        _ = len(a), [*a], np.array(a), np.array([a, a]), np.asarray(a[0]), np.zeros((i[2], 1))
        mask = a > 0
        a[mask] = a[mask]
        a[mask] = a[i] = m[i[:2], [0, 1]] = 1
        _ = m[i[:2], i[:2]], m[:, i[:2]], m[mask[:4], 0]
        return a[[1, 2]], a[i], a + host, m * [1, 2, 3, 4], np.dot(host, a)

    assert python_calls_when_warm(calls) == ["calls"]


@pytest.mark.parametrize("mode", [engine.sync, engine.debug, autograd.record, queued])
def test_a_mode_changes_no_result(mode):
    def program():
        x, k = np.array([1.5, -2, 3], "float32"), np.arange(3)[2]
        x[0] += x[k] / 7
        return [x, x[0] * 0.1, x[k] < k, k // 2, np.sqrt(2.0), np.array([x[0], x[1]]), x[[k]]]

    with mode():
        found = program()
    assert [*map(described, found)] == [*map(described, program())]


def test_a_trace_and_the_check_for_nan_see_calls_on_ready_scalars():
    x, trace = np.zeros(2), Trace()
    trace.start()
    x[0] = x[1] + 1
    trace.stop()
    assert [task.name for task in trace.tasks()] == ["np.copy", "np.add", "np.assign"]
    with raises(Exception, "NaN"), engine.debug(check_nan=True):
        float(x[1] / x[1])


def test_an_element_is_ordered_among_queued_work():
    x = np.zeros(2)
    with Gate(reads=[x]):
        before = x + 1
        x[0] = 5
        after = x[0]
    assert (before.tolist(), after) == ([1, 1], 5)


def test_the_backward_pass_notices_a_write_to_an_element():
    x = np.ones(2)
    x.attach_grad()
    with autograd.record():
        y = x * x
    x[0] = 5
    with raises(RuntimeError, "np.assign", "has written"):
        y.backward()


def test_results_stay_on_their_context():
    x = np.ones(2, device=plait.cpu(1))
    results = [x[0], x[0] * 2, np.array([x[0], 1]), x + [1, 2], x[[0]]]  # noqa: RUF005
    results += [np.add([1], [x[0]]), np.isclose(1, 2, atol=x)]
    with plait.cpu(1):
        results += [np.sqrt(2.0), np.array([1]), np.array(numpy.ones(1))]
    assert {each.device for each in results} == {plait.cpu(1)}
    assert np.sqrt(2.0).device == np.ones(1)[0].device == plait.cpu()


@pytest.mark.parametrize(
    "shape", [1, 4096, 4097, (3, 5), (), 0, (2, 0), -1, (-2, -2), True, 2.0, 2**70, (1,) * 33]
)
def test_small_zeros_are_those_of_the_plan(shape):
    np.ones(4096)  # whose memory may be used again
    found = outcome(np.zeros, shape)
    with queued():
        expected = outcome(np.zeros, shape)
    assert described(found) == described(expected)
    assert getattr(found, "shape", None) == getattr(expected, "shape", None)
