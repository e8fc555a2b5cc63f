"""The functions, ufunc methods and keywords that are composed of operators, against NumPy."""

import numpy
import pytest
from against_numpy import arrays, check, check_line, given, shapes
from checks import raises
from hypothesis import strategies as st
from support import Gate

import plait
from plait import autograd, np

VALUES = {
    "v": numpy.array([1, 1.5, 2.25]),
    "w": numpy.array([0.5, -2, 4, 1, 3.25, -1]),
    "m": numpy.array([[3, -1, 2.5], [0, 4, 1]]),
    "n": numpy.array([[3, numpy.nan, 2.5, 1], [numpy.nan] * 4, [-numpy.inf, 4, 1, numpy.nan]]),
    "c": numpy.arange(24).reshape(2, 3, 4) * 7 % 11,
    "i": numpy.array([2, 0, 2, 1]),
}

LINES = """
np.pad(m, 1), np.pad(v, (0, 2), constant_values=7), np.pad(c, [(1, 0), (0, 0), (2, 1)], 'edge')
np.pad(m, [[1], [2]], constant_values=[(1, 2), (3, 4)]), np.pad(m, 1, constant_values=m.mean())
[np.pad(x, (k, 2), o) for o in ('wrap', 'reflect', 'symmetric') for k in (1, 13) for x in (w, m)]
np.pad(np.arange(20), (3, 1), 'wrap'), np.pad([1], 2, 'reflect'), np.pad(i, i[:2], 'reflect')
np.pad(i, 1, constant_values=2.7), np.pad(i > 0, 1, constant_values=2), np.pad(m, 0)
np.pad(i.astype('uint8'), 1, constant_values=-1), np.pad(v, 1, constant_values=np.nan)
! np.pad(m, -1)
! np.pad(m, 1.5)
! np.pad(i.astype('int8'), 1, constant_values=300)
! np.pad(m, (1, 2, 3))
! np.pad(m, 1, constant_values=(1, 2, 3))
! np.pad(i, 1, constant_values=np.nan)
np.bincount(i), np.bincount(i, w[:4], 5), np.bincount([True]), np.bincount(i.astype('uint8'), i)
! np.bincount(i - 1)
! np.bincount(v)
! np.bincount(c)
! np.bincount(i, v)
! np.bincount(i, minlength=-1)
np.histogram(w), np.histogram(c, 4), np.histogram(w, 3, (0, 4), True), np.histogram(w, [-1, 1, 4])
np.histogram(m, 2, weights=m), np.histogram(c, i[1:3], weights=c), np.histogram(v * 0, 2)
np.histogram(n, 2, (v.min(), 3)), np.histogram(w.astype('float32'), 3), np.histogram(n, v)
! np.histogram(w, 0)
! np.histogram(w, 2.5)
! np.histogram(w, m)
! np.histogram(w, 2, (1, 0))
! np.histogram(w, weights=v)
! np.histogram(n)[0].tolist()
! np.histogram(w, w)[0].tolist()
np.digitize(w, v), np.digitize(m, v[::-1], True), np.digitize(1.5, v), np.digitize(n, [])
! np.digitize(v, w).tolist()
np.isin(c, i), np.isin(n, n), np.isin(m, [], invert=True), np.isin(2, i), np.isin(m, c, invert=True)
np.percentile(w, 30), np.percentile(c, [0, 45, 100], (0, 2), keepdims=True), np.quantile(c, 1)
np.quantile(m, v / 3, 1), np.quantile(w, [[0.1], [0.7]]), np.percentile(n, 50, 0), np.quantile(3, 0.5)
[np.quantile(c, [0, 0.3, 0.5], -1, method=x) for x in ('lower', 'higher', 'nearest', 'midpoint')]
np.nanpercentile(n, [20, 50], 0), np.nanquantile(n[:2], 0.4, 1), np.nanquantile(n, 0.5, method='lower')
np.nanmedian(n, 1), np.nanmedian(n), np.nanmedian(c, (0, 1), keepdims=True), np.median(m, 0, v)
np.percentile(m, 10, 0, v), np.nanmean(n, 0, 'float32'), np.nanmean(n, 1, out=v)
np.quantile(np.arange(11), np.float32(0.7), method='lower'), np.nanquantile(n, np.float32(0.5))
! np.percentile(w, 101)
! np.quantile(w, np.nan)
! np.quantile(w, 0.5, 1)
! np.quantile(m, 0.5, 0, w)
np.nanmax(n, 1), np.nanmin(n), np.nanmax(n, 1, initial=0), np.nanmin(n, 0, where=n > 1, initial=9)
np.nanargmax(n), np.nanargmin(n, 0, keepdims=True), np.nancumsum(n), np.nancumprod(n, 1)
np.nanvar(n, 0), np.nanstd(n, 0, ddof=1), np.nanstd(c), np.nanvar(n, where=n > 1), np.nanstd(n, 1, out=v)
! np.nanargmax(n, 1).tolist()
! np.nanmax(v[:0])
np.interp(w, v, [3, 1, 2]), np.interp(1.2, v, v * v), np.interp(n, v, v, -1, 9), np.interp(w, [1], [2])
np.interp([0, 1, 1.5, 2, 3], [1, 1, 2, 2], w[:4]), np.interp(np.arange(9) / 2, [0, 1, 2, 3], n[2])
! np.interp(w, v, w)
! np.interp(w, m, m)
np.gradient(w), np.gradient(c), np.gradient(m, 2), np.gradient(m, 0.5, v), np.gradient(n, axis=1)
np.gradient(v * v, v, edge_order=2), np.gradient(c, v[0], axis=(1, 2), edge_order=2)
np.gradient(n[0], np.arange(4)), np.gradient(w.astype('float32'), np.arange(6) ** 2)
np.gradient(w, np.uint8(2)), np.gradient(v, np.array([5, 3, 0], 'uint8'))
! np.gradient(v[:1])
! np.gradient(m, edge_order=2)
! np.gradient(m, v)
! np.gradient(w, v)
np.trapezoid(w), np.trapezoid(m, v), np.trapezoid(c, dx=0.5, axis=0), np.trapezoid(c, v, axis=1)
np.trapezoid(m, m), np.trapezoid(v[:0]), np.trapezoid([1, 2])
np.cov(m), np.cov(v), np.cov(v, m), np.cov(m, rowvar=False, bias=True), np.cov(c[0], ddof=2)
np.corrcoef(m), np.corrcoef(v, m[0]), np.corrcoef(v), np.corrcoef(c[0], rowvar=False), np.cov(n)
! np.cov(c)
! np.cov(v, w)
np.cross(v, m), np.cross([1, 0, 0], [0, 1, 0]), np.cross(c, c[::-1], axis=1), np.cross(m.T, v, 0, axisc=0)
! np.cross(v, w)
[f(a, b, o) for f in (np.convolve, np.correlate) for a, b in ((w, i), (i, w), (v, w), (i, i)) for o in ('full', 'same', 'valid')]
np.convolve(2, v), np.convolve(n[2], v), np.convolve(i > 0, i > 1), np.correlate(w, v)
! np.convolve(v, [])
! np.convolve(m, v)
! np.correlate(v, v, 'other')
np.kron(m, v), np.kron(c, m), np.kron(2, v), np.kron(2, 3), np.kron(m[:0], m)
np.polyval(v, m), np.polyval([1, 2], 3), np.polyval(i, v), np.polyval([], v), np.polyval(m, v)
np.select([w < 0, w < 2], [w, 7], -1), np.select([m > 1], [i[:3]]), np.select([True], [1.5])
! np.select([w], [w])
! np.select([w > 0], [])
! np.select([w > 0], [v])
np.copyto(m, v); np.copyto(w, 9, where=w > 1); np.copyto(i, w[:4], 'unsafe'); m, w, i
! np.copyto(i, 1.5)
! np.copyto(v, m)
! np.copyto([1], 2)
np.fill_diagonal(m, 7); np.fill_diagonal(n, [1, 2]); np.fill_diagonal(c[:, :2, :2], 2.5); m, n, c
! np.fill_diagonal(v, 0)
! np.fill_diagonal(c, 0)
np.unravel_index(c.argmax(), c.shape), np.unravel_index(c, (3, 4), 'F'), np.unravel_index(5, (2, 3))
np.unravel_index(i, 3), np.ravel_multi_index((i, 1), (3, 2)), np.ravel_multi_index((1, 2), (2, 3))
np.ravel_multi_index(c, (3, 4), ('clip', 'wrap'), 'F')
! np.unravel_index(6, (2, 3))
! np.unravel_index(c, (2, 3))[0].tolist()
! np.unravel_index(v, (2, 3))
! np.ravel_multi_index((i, i), (2, 3)).tolist()
! np.ravel_multi_index((i, i), (9,))
np.triu_indices(3, 1), np.tril_indices(2, 0, 4), np.diag_indices(2, 3), m[np.triu_indices(2)]
np.indices((2, 3)), np.indices((2, 1), float, True), np.indices(()), c[np.ix_([1], v > 1, i)], np.ix_([])
! np.ix_(m)
np.mgrid[:3], np.mgrid[0:1:3j, -1:2], np.ogrid[:2, 1:2:0.5], np.mgrid[: i.max(), v[0] : 3], np.ogrid[0:1:4j]
np.r_[v, 0, 1:4], np.r_[m, m], np.r_[0:1:3j, [5]], np.r_[i.astype('int8'), 1], np.r_[v[0]], np.r_[1, 2]
np.c_[v, v], np.c_[m, [1, 2]], np.c_[1, 2.5], np.c_[0:3, v], np.c_[c, c]
! np.r_[m, v]
np.add.reduce(c), np.multiply.reduce(m, None), np.maximum.reduce(c, (0, 2), keepdims=True), np.add.reduce(3)
np.logical_and.reduce([v > 1, v < 2]), np.bitwise_xor.reduce(c, 1), np.subtract.reduce(w, initial=2)
np.minimum.reduce(m, 1, where=v > 1, initial=3), np.hypot.reduce(m, where=v > 1), np.add.reduce(m, out=v)
! np.maximum.reduce(v[:0])
! np.subtract.reduce(m, None)
! np.sin.reduce(v)
! np.add.reduce(v, 1)
np.add.accumulate(c, 1), np.multiply.accumulate(v), np.maximum.accumulate(n, -1), np.minimum.accumulate(w, out=w)
! np.add.accumulate(1)
np.add.reduceat(w, [0, 4, 1]), np.maximum.reduceat(c, i, -1), np.add.reduceat(w, [])
! np.add.reduceat(v, [3]).tolist()
np.subtract.outer(m, v), np.less.outer(i, i), np.add.outer(1, 2), np.multiply.outer(i, v, dtype='float32')
! np.sin.outer(v, v)
np.add.at(v, i, 1); np.subtract.at(m, (slice(None), i), w[:4]); np.add.at(c, (1, i, i), i); v, m, c
np.maximum.at(v, i, w[:4]); np.multiply.at(c, (..., i), i); np.negative.at(w, [0, 0, 1]); v, c, w
np.add.at(i, [0, 0], -1.5); np.add.at(m, m > 1, 2); np.add.at(v, 1, 2); np.add.at(w, [], 1); i, m, v, w
np.minimum.at(c, ([0, 0], slice(None), [1, 1]), i[:3]); np.add.at(v, i[0], 2); c, v
! np.add.at(v, i, v)
! np.add.at(v, i)
! np.add.at(v, [3], 1); v.tolist()
np.add.nin, np.sin.nargs, np.divmod.nout, np.multiply.identity, np.maximum.identity
np.divide(1, m, out=np.zeros((2, 3)), where=m != 0), np.sqrt(v, m, where=[True, False, True])
np.add(v, 1, where=v > 1)[1:], np.add(1, 2, where=True), np.less(v, 2, out=i[:3], where=v > 1)
np.power(2, i - 1, out=i, where=i > 0), np.add(v, [1], out=v, where=False)
np.add(w[:4], 1, out=i, casting='unsafe'), np.multiply(v, 2.5, dtype=int, casting='unsafe')
np.add(v, v, casting='no'), np.add(m, 1, order='F').strides
! np.add(v, 1, out=v, where=v)
! np.add(v, 1, out=v, where=m > 0)
! np.add(v, 1, out=i[:3], where=v > 1)
! np.add(v, i[:3], casting='no')
! np.add(v, 1, casting='other')
! np.add(v, 1, where=True, other=1)
m.sum(where=v > 1), np.prod(c, 1, where=c > 3), m.max(0, where=m > 2, initial=1), np.nansum(n, where=n != 1)
np.any(m > 3, 1, where=v > 2), m.all(where=m != 0), m.sum(where=True), np.sum([1, 2], where=[True, False])
m.mean(0, where=m > 2), c.var(1, ddof=1, where=c > 1), np.std(m, where=v > 1), np.nanmean(n, where=n != 1)
! m.max(where=m > 0)
! v.sum(where=m > 0)
[(x, x.strides) for x in (np.zeros((2, 3), order='F'), np.ones((2, 3), int, 'F'), np.eye(2, 3, order='F'))]
[(x, x.strides) for x in (np.full((2, 3), v, order='F'), np.full_like(c, 2, order='F'), c.copy('F'))]
[(x, x.strides) for x in (np.asfortranarray(c), np.array([[1, 2], [3, 4]], order='F'), c.astype('f', order='F'))]
c.reshape(4, -1, order='F'), np.reshape(m, 6, 'F'), c.ravel('F'), m.flatten(order='F'), np.ravel([[1, 2], [3, 4]], 'F')
x = np.asfortranarray(c); y = np.array(x, order='F'); x.reshape(6, 4, order='F')[1] = 0; np.asfortranarray(x)[0] = 1; x, y
np.asfortranarray(1), np.asfortranarray(w[::2]).strides, np.zeros((), order='F'), c.T.astype(int, order='C').strides
! c.reshape(5, -1, order='F')
! np.asarray(c[:, ::2], order='F', copy=False)
! v.astype(int, casting='safe')
""".strip().splitlines()  # noqa: E501


@pytest.mark.parametrize("line", LINES)
def test_as_in_numpy(line):
    check_line(line, **VALUES)


def test_nothing_waits_unless_a_shape_needs_values():
    x, i = np.array(VALUES["w"]), np.array(VALUES["i"])
    with Gate(writes=[x, i]) as gate:
        (
            np.pad(x, 2, "reflect"),
            np.pad(x, 1, constant_values=x[0]),
            np.histogram(x, 3, density=True),
        )
        np.percentile(x, [5, 95]), np.nanmedian(x), np.nanstd(x), np.nanargmax(x), np.isin(x, i)
        np.interp(x, np.sort(x), x), np.corrcoef(x, x), np.convolve(x, i), np.gradient(x, x)
        np.unravel_index(i, (2, 2)), np.r_[x, x[0]], np.ix_(i), np.digitize(x, np.sort(x))
        np.add.at(x, i, 1), np.maximum.at(x, i, 1), np.maximum.accumulate(x), numpy.add.reduce(x)
        np.sqrt(x, out=x, where=x > 0), x.mean(where=x > 0), x.reshape(2, 3, order="F")
        assert not gate.future.done()


def test_host_data_and_results_follow_the_array():
    x = np.array(VALUES["v"], device=plait.cpu(1))
    results = [np.pad(x, 1, "wrap"), np.interp([1], [1, 2, 3], x), np.r_[1, x], np.quantile(x, 0.5)]
    results += [np.add([1, 2, 3], 1, where=x > 1), np.select([x > 1], [2]), np.histogram(x)[1]]
    assert {each.device for each in results} == {x.device}


@pytest.mark.parametrize(
    "expression",
    [
        "np.pad(a + (a.size == 0), 2, 'reflect') if a.size else 0",
        "np.nanmax(a, axis), np.nanmin(a, axis, keepdims=True)",
        "np.nanvar(a, axis), np.nanstd(a, axis, ddof=1), np.nancumsum(a, axis)",
        "a.size and np.nanmedian(a, axis)",
        "a.size and np.percentile(a, [25, 50], axis)",
        "a.size and np.nanquantile(a, 0.75, axis)",
        "np.add.reduce(a, axis), np.logical_or.reduce(a, axis), np.logical_xor.reduce(a, axis)",
        "np.maximum.accumulate(a, axis or 0), np.add.accumulate(a, axis or 0)",
        "a.sum(axis, where=a > 0), a.mean(axis, where=a > 0), a.min(axis, where=a > 0, initial=1)",
        "np.multiply(a, a, out=np.ones_like(a), where=a > 0), np.select([a > 1], [a])",
        "np.isin(a, a[:1]), np.kron(a, a), np.r_[a, a], a.ravel('F')",
        "np.convolve(a.ravel(), a.ravel()[:2], 'same')",
        "np.trapezoid(a, axis=axis or 0)",
        "np.gradient(a, axis=axis)",
        "np.add.at(a, [0] * 2 * bool(a.size), a[:1] if a.size else True); a",
    ],
)
@given(arrays(shapes(min_dims=1)), st.sampled_from([None, 0, -1]))
def test_any_array(expression, a, axis):
    check(expression, a=a, axis=axis)


@pytest.mark.parametrize(
    "expression",
    [
        "np.pad(m, 2, 'linear_ramp', end_values=3)",
        "np.pad(v, 2, 'reflect', reflect_type='odd')",
        "np.pad(m[:0], 1)",
        "np.quantile(w, 0.3, method='hazen')",
        "np.nanmedian(m[:0].T, 1)[:0]",
        "np.histogram(w, 'sturges')[0]",
        "np.bincount([], minlength=2)",
        "np.cov(m, aweights=v)",
        "np.interp(w, v, v, period=2)",
        "np.select([w > 0], ['up'], 'down')",
        "np.isin(['a', 'b'], ['a'])",
        "np.r_['0,2', v, v]",
        "np.add.reduce(m, out=numpy.zeros(3))",
    ],
)
@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_numpy_takes_the_rare_forms(expression):
    ours = {name: np.array(values) for name, values in VALUES.items()}
    found = eval(expression, {"np": np, "numpy": numpy, **ours})
    expected = eval(expression, {"np": numpy, "numpy": numpy, **VALUES})
    numpy.testing.assert_array_equal(numpy.asarray(found), expected, strict=True)


DIFFERENTIABLE = """
np.pad(x, (2, 7), 'reflect')
np.pad(x.reshape(2, 3), 1, constant_values=x[0])
np.pad(x.reshape(2, 3), 2, 'wrap')
np.bincount([0, 2, 2, 1, 0, 0], x)
np.histogram(np.arange(6), 2, weights=x, density=True)[0]
np.percentile(x, [10, 65])
np.nanmedian(np.r_[x, np.nan])
np.nanstd(np.r_[x, np.nan]) + np.nanmax(np.r_[x, np.nan])
np.interp(x, np.sort(x) * 0.9 + 0.13, x * x)
np.gradient(x * x, np.cumsum(x), edge_order=2)
np.trapezoid(x, x * x)
np.corrcoef(x.reshape(2, 3))
np.cross(x[:3], x[3:])
np.convolve(x, x[:3], 'same') + np.correlate(x[:2], x, 'same')
np.kron(x, x) + np.polyval(x, x[0])
np.add.at(y := x * x, [0, 0, 3], x[:3]) or y
np.fill_diagonal(y := np.outer(x, x), x) or y
np.divide(x, np.arange(6), out=x * x, where=np.arange(6) > 0)
x.var(where=np.arange(6) > 1) + np.multiply.reduce(x)
x.reshape(2, 3, order='F').copy('F')
""".strip().splitlines()


@pytest.mark.parametrize("expression", DIFFERENTIABLE)
def test_the_gradient_agrees_with_differences(expression, rng):
    host, direction = rng.permutation(6) / 4 + 0.5, rng.normal(size=6)
    x = np.array(host)
    x.attach_grad()
    with autograd.record():
        result = eval(expression, {"np": np, "x": x})
    head = rng.normal(size=result.shape)
    result.backward(np.array(head))
    below, at, above = (
        eval(expression, {"np": numpy, "x": host + step * direction}) for step in (-1e-6, 0, 1e-6)
    )
    numpy.testing.assert_allclose(result.asnumpy(), at, 1e-12, 1e-12)
    slope = numpy.sum((above - below) * head) / 2e-6
    assert x.grad.asnumpy() @ direction == pytest.approx(slope, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(
    "expression",
    ["np.maximum.accumulate(x)", "np.quantile(x, x)", "np.pad(x, 1, 'mean')", "np.r_[: x[0]]"],
)
def test_a_gradient_that_would_be_lost_is_refused(expression):
    x = np.array([0.25, 0.5])
    x.attach_grad()
    with autograd.record(), raises(RuntimeError, "gradient"):
        eval(expression)
