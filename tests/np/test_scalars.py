"""Which results are scalars, and how those behave, against NumPy."""

import collections.abc
import copy
import fractions
import inspect
import itertools
import math
import numbers
import operator
import pickle
import warnings
import weakref
from multiprocessing.reduction import ForkingPickler

import numpy
import pytest
from against_numpy import REFUSALS, assert_same, assert_same_kind, check, check_line
from checks import DTYPES, raises
from support import Gate

from plait import autograd, engine, nd, np

EXPRESSIONS = """
t = 0.0; t += v[0]; a = t; t += v[1]; b = t; t += v[2]; a, b, t
t = u = v.sum(); t += 1; t *= 2; t **= 2; t -= 1; t //= 2; t %= 5; t /= 4; t, u
t = u = i.sum(); t <<= 2; t |= 1; t ^= 8; t &= 255; t >>= 1; t /= 2; t, u
t = u = v[0]; t += v; t, u
t = u = i[0]; t += 0.5; t, u
z = y = np.array(1.0); z += 1; z, y
z = np.array(1.0); s = z[()]; z += 1; s, z, z[...], z + 1, -z, z.copy(), z.T, z.real, z.imag
z = np.array(1.0); s = np.flip(z); z += 1; s, z.astype(int), z.reshape(()), z.squeeze()
s = v[1]; s.copy(), s.astype(int), s.T, s.real, s.imag, s.reshape(()), s.squeeze(), s.conj()
s = v[1]; s[()], s[...], s[None], s.reshape(1), s.ravel(), s.flatten(), s.sum(), s.round()
s = v[1]; x = np.asarray(s); x += 1; s, x, np.array(s), np.asanyarray(s), np.copy(s)
s = v[1]; x = np.atleast_1d(s); x += 1; y = s.reshape(1); y += 2; z = s[None]; z += 3; s, x, y, z
s = v[1]; x, y = np.atleast_2d(s, s); x += 1; z = np.expand_dims(s, 0); z += 1; s, x, z
s = v[1]; x = np.ascontiguousarray(s); x += 1; y = np.ravel(s); y += 1; s, x, y
m[0, 1], m[0, 1, ...], m[0][1], m[i[0], i[1]], m[i[0], i[1], ...], m[i[1], None, i[0]], v[i[2]]
m[np.array(1), np.array(2)], v[np.array(1)], m[i[1], [0, 2]], m[i[1], i], v[-i[1]], m[..., i[2]]
m[i[1]][0] = 9; m[:, i[2]][0] = 8; r = m[m[:, 0].argmax()]; r += 1; m
m[i[1]] += 1; m[i[0], i[2]] *= 3; m[i[1], :2] = [7, 8]; m[..., i[0]] = v[0]; m[i[0]] = m[i[1]]; m
r = m[np.array(1)]; r += 1; m
v[i[1] : i[2] + 1], v[:: i[2]], v[v[0] > 0], v[[i[0], i[2]]], v[i.astype('uint64')[1]]
! m[i[2]]
! v[v[0]]
! m[i[0], i[0], i[0]]
[10, 20, 30][i[1]], 'abc'[i[1] :], list(range(i[2])), [0] * i[2], i[2] * (1,), 'ab' * i[2]
np.zeros(i[2]), np.ones((i[1], i[2])), m.sum(i[1]), np.arange(i[2]), v.reshape(i[1], -1)
{v[0]: 1}[1.5], {1: 2}[i[1]], len({i[1], 1, 1.0, i[1] > 0}), i[1] in {1}, v[0] in [1.5]
max(v[0], v[1]), min(v), sorted(v), sum(v), abs(v[1]), divmod(v[0], 2), divmod(7, i[2]), round(v[0])
v[0] == None, v[0] != 'a', '%d %.2f %s' % (i[1], v[0], v[0]), f'{v[0]} {v[0]:.3f} {i[1]:03d}'
np.isscalar(v[0]), np.isscalar(v[0] > 0), np.isscalar(np.array(1)), np.isscalar(v), np.isscalar(2)
np.array([v[0], v[1]]), np.array([[i[0], 2], [v[0], True]]), np.array([i[1], i[2]], 'float32')
np.sqrt(2.0), np.sqrt(4), np.exp(1), np.add(1, 2), np.maximum(1, 2.5), np.less(1, 2), np.abs(-3)
np.add(True, True), np.divide(1, 2), np.power(2, 3), np.negative(2.0), np.sum([1, 2]), np.max(3)
f = v.astype('float32'); np.sqrt(2.0) * f, f[0] * 2.0, f[0] * v[0], f[0] * i[1], np.add(1, 2) * f
f = v.astype('float32'); (f * np.random.rand()).dtype, (np.random.normal() * 2 - f[0]).dtype
f = v.astype('float16'); r = np.random.default_rng(0); np.maximum(f, r.uniform(v[1], 2) ** 2).dtype
f = v.astype('float32'); u = np.random.rand(); np.where(v, f, u).dtype, np.clip(f, -u, u).dtype
f = v.astype('float32'); u = np.random.rand(); (f * np.sqrt(u)).dtype, (i * u).dtype
f = v.astype('float32'); u = np.random.rand(); (u * v[0] * f).dtype, (-u * f).dtype
u = np.random.rand(); np.result_type(u, 'float32'), np.full(2, u).dtype, np.array([u]).dtype
r = np.random.default_rng(0); [*map(np.isscalar, (r.random(), r.random(()), r.choice(v)))]
r = np.random; [*map(np.isscalar, (r.randn(), r.normal(v[0], 1, ()), r.randint(3)))]
np.random.permutation(i[2]).shape, np.random.choice(i[2], 5).shape
np.random.default_rng(i[1]).integers(i[1], i[2])
np.isclose(0.1, np.array([0.1], 'float32'), 0, 0), np.isclose(np.array([0.1], 'float32'), 0.1, 0, 0)
np.isclose(1, 1.0), np.isclose(1, i), np.isclose(1, 2, atol=v)
np.allclose(0.5, v.astype('float16')), np.isscalar(np.random.exponential()), np.clip(3, 1, 2)
np.clip(i.astype('int8'), 0.5, v.astype('float32')), np.clip(i.astype('int8'), 0.5, 1)
"""

ARRAYS = {
    "v": numpy.array([1.5, -2.0, 4.25]),
    "i": numpy.arange(3),
    "m": numpy.array([[3, -1, 2.5], [0, 4, 1]]),
}


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_as_in_numpy(expression, either_path):
    check_line(expression, **ARRAYS)


CALLS = ["x", "x, x", "x, x, x", "x, ()", "x, 0", "x, 1", "(), x", "x, float", "x, (), ()", "()"]
NOT_COMPARED = ("empty", "empty_like", "from_dlpack")


@pytest.mark.parametrize("operand", ["v[1]", "np.array(2.0)", "v", "i[1]", "2.0"])
def test_each_function_gives_a_scalar_just_if_numpys_does(operand):
    def run(module, name, arguments):
        names = {"np": module, **{key: module.array(each) for key, each in ARRAYS.items()}}
        names["x"] = eval(operand, names)
        return eval(f"np.{name}({arguments})", names)

    names = [n for n in np.__all__ if hasattr(numpy, n) and getattr(np, n) is not getattr(numpy, n)]
    wrong, compared = [], 0
    for name, arguments in itertools.product(names, CALLS):
        if name in NOT_COMPARED or inspect.isclass(getattr(np, name)):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                expected, found = run(numpy, name, arguments), run(np, name, arguments)
            nd.waitall()
        except (*REFUSALS, AttributeError, ZeroDivisionError):
            continue
        compared += 1
        try:
            assert_same_kind(found, expected)
        except AssertionError:
            wrong.append(f"{name}({arguments})")
    assert set(wrong) <= {"dot(x, x, x)", "imag(x)"}  # for `out` with no axes, and a Python number
    assert compared > 150


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_scalar_reads_hashes_and_prints_as_numpys_does(dtype):
    dtype = numpy.dtype(dtype)
    values = [0, 1]
    if dtype.kind == "f":
        values += [-0.0, 0.1, -2.5, numpy.finfo(dtype).max, numpy.finfo(dtype).smallest_subnormal]
    elif dtype.kind != "b":
        values += [numpy.iinfo(dtype).min, numpy.iinfo(dtype).max]
    uses = [hash, str, repr, bool, int, float, complex, format, "{:.3f}".format, numpy.ndim]
    uses += [operator.methodcaller(name) for name in ("item", "tolist")]
    uses += [operator.attrgetter(name) for name in ("dtype", "shape", "size", "itemsize")]
    uses += [
        lambda x, kind=kind: isinstance(x, kind)
        for kind in (numbers.Number, numbers.Real, numbers.Integral, *ABSTRACT_CLASSES)
    ]
    if dtype.kind != "b":
        uses += [round, operator.methodcaller("is_integer")]
    if dtype.kind == "f":
        uses += [math.floor, math.ceil, operator.methodcaller("as_integer_ratio")]
    if dtype.kind in "iu":
        uses += [operator.index, hex, operator.methodcaller("bit_count")]
    host = numpy.array(values, dtype)
    for ours, theirs in zip(np.array(host), host, strict=True):
        for use in uses:
            found, expected = use(ours), use(theirs)
            assert (type(found), found) == (type(expected), expected), (use, theirs)


ABSTRACT_CLASSES = (collections.abc.Hashable, collections.abc.Iterable)


def test_the_standard_library_takes_scalars():
    x, n = np.array([2.5])[0], np.arange(4)[3]
    assert (math.trunc(x), math.sqrt(x * x), math.factorial(n)) == (2, 2.5, 6)
    assert fractions.Fraction(n, 6) == 0.5
    assert_same(np.array(numpy.array([x, n])), numpy.array([2.5, 3]))
    host = numpy.zeros(4)
    host[n] = x
    assert host.tolist() == [0, 0, 0, 2.5]
    assert np.isscalar(numpy.float32(2) * x)
    assert np.isscalar(numpy.sqrt(x))


def test_pickles_of_arrays_with_no_axes_stay_arrays():
    assert type(pickle.loads(pickle.dumps(np.array(1.5)))) is np.ndarray
    assert pickle.loads(pickle.dumps(np.asarray)) is np.asarray


def test_a_nan_keeps_its_hash():
    nan = np.array([math.nan])[0]
    others = [float("nan") for _ in range(9)]
    assert {nan: others}[nan] is others


def test_a_scalar_is_still_an_array_that_can_be_written():
    s = same = np.ones(3).sum()
    assert isinstance(s, np.ndarray)
    s[...] = 1
    s[()] += 1
    s[...] *= 2
    assert np.add(s, 1, out=s) is np.add(s, 1, out=(s,)) is np.sum(s, out=s) is same
    s[s > 0] += 1
    s.as_nd_ndarray()[...] += 1
    np.asarray(s, copy=False)[...] += 1
    engine.push(lambda view: numpy.add(view, 1, out=view), writes=[s])
    assert (same.asnumpy().shape, same.asscalar(), same.device) == ((), 10, np.ones(1).device)
    s.fill(0)
    assert same == 0


def test_pickles_and_copies_are_scalars():
    s = np.arange(3, dtype="int8").max()
    sent = pickle.loads(ForkingPickler.dumps(s))
    for duplicate in (pickle.loads(pickle.dumps(s)), sent, copy.copy(s), copy.deepcopy(s)):
        assert type(duplicate) is type(s)
        duplicate[...] += 1
        assert (duplicate.dtype, duplicate, s) == (numpy.int8, 3, 2)
    assert type(s.detach()) is type(s.to_device(s.device)) is type(s)


def test_gradients_flow_through_scalars():
    x = np.array([1.0, 2.0, 3.0])
    x.attach_grad()
    with autograd.record():
        total = first = x[0] * x[1]
        for k in np.arange(3):
            total += x[k] ** 2
        total += np.array([x[2], 1.0]).sum() + x.reshape(3, 1)[x.argmax()][0]
    np.asarray(total).backward()
    assert (first, x.grad.tolist()) == (2, [4, 5, 8])


def test_a_scalar_that_is_a_variable_is_updated_in_place():
    w = same = np.zeros(2).sum()
    w.attach_grad()
    for _ in range(2):
        with autograd.record():
            loss = w
            loss -= 4
            loss *= loss
        loss.backward()
        step = w.grad
        step *= 0.25
        w -= w.grad
    assert w is same
    assert w == 3


def test_a_long_chain_of_recorded_scalars_is_freed():
    x = np.ones(1)
    x.attach_grad()
    with autograd.record():
        total = factor = x[0]
        for _ in range(30_000):
            total *= factor
    reference = weakref.ref(factor)
    del total, factor
    assert reference() is None


def test_only_a_view_waits_for_an_index():
    x, i = np.arange(6.0).reshape(2, 3), np.arange(2)
    with Gate(writes=[i]) as gate:
        k = i.max()
        k += 0
        picked = [x[k, k], x[0][k], x[k, [0]], np.array([k, 2]), np.asarray(k), k.reshape(1)]
        x[k] = 7
        x[k, 0] += x[0, k]
        assert not gate.future.done()
    assert [each.tolist() for each in picked] == [4, 1, [3], [1, 2], 1, [1]]
    assert x.tolist() == [[0, 1, 2], [8, 7, 7]]


@pytest.mark.parametrize("is_pending", [False, True])
def test_an_element_out_of_range_fails_late_even_if_its_index_was_ready(is_pending):
    x, k = np.zeros(2), np.arange(8)[7]
    with Gate(writes=[k] * is_pending):
        picked = x[k]
        x[k] = 1
    for failed in (picked, x):
        with raises(IndexError, "index 7 is out of range"):
            failed.tolist()


@pytest.mark.parametrize(
    "use",
    [float, int, bool, hash, repr, operator.index, pickle.dumps, lambda k: np.ones((2, 2))[k]],
)
def test_a_failed_scalar_raises_when_it_is_read(use):
    failed = np.arange(3)[[9]][0]
    failed += 1
    for each in (failed, np.array([failed, 1])[1], np.arange(3)[failed], -failed):
        assert np.isscalar(each)
        with raises(IndexError, "index 9 is out of range"):
            use(each)


def test_a_ready_value_cannot_be_read_inside_a_task():
    s = np.ones(1)[0]
    with raises(Exception, "not allowed inside a task"):
        engine.push(lambda: float(s)).result()


def test_a_dropped_scalar_leaves_nothing_to_the_next():
    x = np.arange(3.0)
    s = x[1]
    reference, shared, exported = weakref.ref(s), x[2].as_nd_ndarray(), numpy.from_dlpack(x[1])
    x[0].attach_grad()
    del s
    fresh = [x[0] for _ in range(99)]
    assert (reference(), shared.item(), exported.item()) == (None, 2, 1)
    assert all(each.grad is None and each == 0 for each in fresh)


@pytest.mark.parametrize("dtype", DTYPES)
def test_iterating_gives_scalars_of_the_arrays_dtype(dtype):
    assert check("[*x], [*x[::-1]]", x=numpy.arange(3).astype(dtype))
