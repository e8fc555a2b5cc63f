"""The functions that are not element-wise, against NumPy."""

import numpy
import pytest
from against_numpy import arrays, check, check_line, given, shapes
from hypothesis import strategies as st


@st.composite
def array_and_axis(draw, several=False, awkward=True):
    a = draw(arrays(shapes(min_dims=1), awkward=awkward))
    axis = st.integers(-a.ndim, a.ndim)
    return a, draw(
        st.none() | axis | st.lists(axis, max_size=2).map(tuple) if several else st.none() | axis
    )


@pytest.mark.parametrize(
    "name",
    "sum nansum prod mean nanmean max min any all count_nonzero var std".split(),  # noqa: SIM905
)
@given(array_and_axis(several=True), st.booleans())
def test_a_reduction(name, case, keepdims):
    a, axis = case
    if name == "prod" and a.dtype.kind != "b":
        a = a.clip(0 if a.dtype.kind == "u" else -1, 2)
    check(f"np.{name}(a, axis=axis, keepdims=keepdims)", a=a, axis=axis, keepdims=keepdims)


@pytest.mark.parametrize(
    "expression",
    [
        "a.argmax(axis), np.argmin(a, axis, keepdims=True)",
        "a.cumsum(axis), np.cumprod(a[:2, ..., :2] > 0, axis)",
        "np.sort(a, axis), a.argsort(axis, kind='stable')",
        "a.sum(axis, initial=3), a.max(axis, initial=1), a.min(axis, initial=0)",
        "np.flip(a, axis), np.roll(a, 3, axis), np.repeat(a, 2, axis)",
        "a.squeeze(axis)",
        "np.concatenate([a, a > 0], axis)",
        "np.stack([a, a], axis or 0), np.expand_dims(a, axis or 0)",
        "np.array_split(a, 3, axis or 0), np.split(a, [1, -1], axis or 0)",
        "np.diff(a, 2, axis or 0), np.diff(a, axis=axis or 0, prepend=True)",
        "np.moveaxis(a, axis or 0, -1), a.swapaxes(0, axis or 0)",
        "np.take_along_axis(a, np.argsort(a, axis, stable=True), axis)",
    ],
)
@given(array_and_axis())
def test_along_an_axis(expression, case):
    check(expression, a=case[0], axis=case[1])


@pytest.mark.parametrize(
    "expression",
    [
        "a.T, a.ravel(), a.flatten(), a.T.reshape(a.shape), a.copy(), np.tile(a, (2, 1))",
        "a.astype(bool), np.astype(a, 'float32'), np.zeros_like(a), np.full_like(a, 2.5)",
        "np.atleast_1d(a), np.atleast_2d(a), np.atleast_3d(a), np.ascontiguousarray(a)",
        "np.hstack([a, a]), np.vstack([a, a]), np.dstack([a, a]), np.column_stack([a, a])",
        "np.unique(a, True, True, True), np.unique_counts(a), np.flatnonzero(a), np.argwhere(a)",
        "a.sum(), a.any(), a.size, a.ndim, a.nbytes, a.dtype, np.shape(a), np.size(a)",
        "np.broadcast_to(a, (2, *a.shape)).sum(0), np.broadcast_arrays(a, [1])",
    ],
)
@given(arrays())
def test_any_array(expression, a):
    assert check(expression, a=a)


@given(arrays(shapes(max_dims=3), awkward=False), st.data(), examples=40)
def test_products(a, data):
    rest = data.draw(shapes(max_dims=2))
    b = data.draw(arrays((*rest[:-1], *a.shape[-1:], *rest[-1:]), awkward=False))
    for expression in ("a @ b", "a.dot(b)", "np.outer(a, b)", "np.inner(a, a)", "np.vdot(a, a)"):
        check(expression, a=a, b=b)


EXPRESSIONS = """
np.array([1, 2]), np.array([1, 2.5]), np.array(True), np.array([]), np.array([[1]], ndmin=3)
np.array([v, v * 2]), np.array([[v[0], 1], [2.5, v[1]]]), np.asarray(m, int), np.array(range(3))
! np.array([300], 'int8')
! np.array([[1], [2, 3]])
np.zeros(3), np.ones((2, 0), int), np.full(2, 7), np.full((2, 3), v), np.full((), np.float32(1))
! np.zeros(-1)
! np.full(2, 300, 'int8')  # NumPy 2.1
np.zeros(v.argmax()), np.arange(v.argmax()), m.reshape(v.argmax(), -1), np.empty((0, 2))
np.ones_like(m, bool), np.zeros_like([1, 2], shape=(3,)), np.empty_like(m[:0])
np.arange(5), np.arange(1, 2, 0.25), np.arange(5, 0, -2, 'float32'), np.arange(3.0), np.arange(0)
np.linspace(0, 1, 7), np.linspace(-1, 5, 4, False, True), np.linspace(0, 9, 5, dtype=int)
np.linspace(0, 1, 1), np.linspace(0, 1, 0), np.linspace(v, 9, 3), np.logspace(0, 2, 3)
np.eye(3), np.eye(2, 4, 1, int), np.eye(2, 0), np.identity(2, bool), np.tri(2, 3, 1)
np.tril(m), np.triu(m, 1), np.tril(c > 3, -1), np.triu(v), np.diag(v, -1), np.diag(m, 1)
np.meshgrid(v, [1, 2]), np.meshgrid(v, [1], [1, 2], indexing='ij', sparse=True), np.meshgrid(v)
m.reshape(3, 2), m.reshape((-1,)), np.reshape(c, (4, -1)), c.transpose(1, 2, 0), c.mT
! m.reshape(4, -1)
np.permute_dims(c, (2, 0, 1)), c.diagonal(1, 1, 2), np.expand_dims(m, (0, -1)), m.trace()
! np.broadcast_to(m, (3,))
np.unstack(c, axis=1)  # NumPy 2.1
np.split(m, 3, 1), np.hsplit(v, 3), np.vsplit(m, 2), np.append(m, 9)
! np.split(m, 2, 1)
np.concatenate(c), np.concat([v, [7]], dtype='float32'), np.stack(m, 1), np.fliplr(m), np.flipud(m)
! np.concatenate([])
! np.concatenate([v, m])
! np.concatenate([v, v], dtype=int)
np.roll(c, (1, -1), (0, 2)), np.roll(m, 1, (0, 1)), np.roll(m, (1, 1), 1), np.roll(m, 0)
np.repeat(m, [2, 0], 0), v.repeat(np.array([1, 2, 0])), np.repeat(3, 2)
! np.repeat(v, [1, -1, 1])
np.take(m, [0, -1]), m.take(1, 1), np.take(v, 2), v.take([5, -7], mode='wrap'), v.take([])
! np.take(v, np.array([0.5]))
np.take_along_axis(m, np.array([[2, 0]]), 1)
m.sum(dtype=int), np.sum(c, (0, 2), 'float32', keepdims=True), np.sum([[1, 2]], ()), np.sum(2)
np.sum(m, 0, out=np.zeros(3, 'float32')), m.prod(1, initial=2), np.sum(c > 0, dtype=bool)
! np.sum(m, 0, out=np.zeros(2))
m.var(ddof=1), np.std(c, 1, correction=1), np.ptp(m, 0), c.mean(dtype='float32')
np.median(c), np.median(c, (0, 2), keepdims=True), np.median(m, 1), np.median([1, np.nan, 2])
np.average(m), np.average(m, 1, v), np.average(c, 0, c + 1), np.average(c, -1, [1, 2, 3, 4])
! np.average(m, weights=v)
np.cumulative_sum(m, axis=1, include_initial=True), np.cumulative_prod(v)  # NumPy 2.1
m.cumprod()
! np.cumulative_sum(m)  # NumPy 2.1
m.sort(0); m
np.searchsorted([1, 2, 2, 3], v), np.searchsorted(v, 1.5, 'right', v.argsort()), c.nonzero()
np.unique_all(c % 3), np.unique_inverse(c % 2), np.unique(c % 2, axis=1)
np.tensordot(c, c, 3), np.tensordot(m, c, ([1, 0], [1, 0])), np.tensordot(v, v, 0), np.vecdot(m, v)
np.tensordot(m.T, c, 1), [1, 2] @ m, np.dot(2, v), np.dot(m, c, np.zeros((2, 2, 4)))
! m @ m
! m @ 2
! pow(m, 2, m)
np.arange(start=1, stop=3), np.arange(stop=2), np.add(1, 2, out=np.zeros(2))
! 2 @ m
np.result_type(m, 'float32'), np.result_type('int8', 1)
np.can_cast(c.dtype, 'int8'), np.finfo(m.dtype).eps
len(m), list(m), 1.5 in v, 7 in v, int(v[0]), float(v[1]), bool(v[:1]), round(v[1]), f'{v[1]:.2f}'
! bool(v)
! len(np.array(1))
repr(m), str(c), repr(np.array([1], 'int8')), m.tolist(), v[1].item(), m.T.strides
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_as_in_numpy(expression):
    m, c = numpy.array([[3, -1, 2.5], [0, 4, 1]]), numpy.arange(24).reshape(2, 3, 4)
    check_line(expression, v=numpy.array([1, 1.5, 2.25]), m=m, c=c)
