"""Indexing and views, against NumPy."""

import numpy
import pytest
from against_numpy import arrays, check, check_line, given, shapes
from checks import raises
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from plait import nd, np


@given(arrays(), st.data(), examples=60)
def test_basic_keys(a, data):
    key = data.draw(hnp.basic_indices(a.shape, allow_newaxis=True))
    assert check("a[key]", a=a, key=key)
    assert check("a[key] = 1; a", a=a, key=key)
    if numpy.ndim(a[key]):
        assert check("a[key][...] = 0; a", a=a, key=key)


@given(arrays(shapes(min_dims=1, min_side=1)), st.data(), examples=60)
def test_keys_with_arrays(a, data):
    def part(size):
        index = st.integers(-size, size - 1)
        lists = st.lists(index, min_size=1, max_size=2)
        return st.one_of(
            index,
            st.slices(size),
            lists,
            lists.map(numpy.array),
            hnp.arrays(bool, size),
            index.map(numpy.array),
        )

    parts = {name: data.draw(part(size)) for name, size in zip("ijk", a.shape, strict=False)}
    key = ", ".join(parts)
    if check(f"a[{key}]", a=a, **parts):
        check(f"a[{key}] = 1; a", a=a, **parts)
        check(f"a[{key}] = a[{key}] == 0; a", a=a, **parts)


@given(arrays(shapes(min_dims=1, max_dims=4, min_side=1)), st.data(), examples=60)
def test_reshape_is_a_view_just_when_numpys_is(a, data):
    key = data.draw(st.tuples(*map(st.slices, a.shape)))
    order = data.draw(st.permutations(range(a.ndim)))
    sizes = [*a[key].transpose(order).shape, 1]
    cut = data.draw(st.integers(0, a.ndim - 1))
    shape = (*sizes[:cut], sizes[cut] * sizes[cut + 1], *sizes[cut + 2 :])
    steps = "a = np.array(a.tolist()); b = a[key].transpose(order).reshape(shape)"
    assert check(f"{steps}; c = b.copy(); b[...] = 1; a, c", a=a, key=key, order=order, shape=shape)


EXPRESSIONS = """
m[m > 1], m[m[:, 0] > 0], m[:, [True, False, True]], m[[]], m[True], m[..., False], m[0, True]
s = np.array(2.0); s[s > 1], s[s > 3], s[()], s[None]
s = np.array(2.0); s[s > 1] = 5; s[s > 9] = 7; s
m[m > 1] = -1; m[m[:, 0] < 0] = [7, 8, 9]; m
m[m > 1] = [5, 6, 7]; m[m > 5] *= 2; m
! m[m > 1] = [5, 6]; m
! m[np.array([True, False, True])]
! m[np.array([0.0])]
! m[1.0]
! m['a']
! m[2]
! m[m[:, 0] > 0] = [1, 2]; m
[np.shares_memory(m[:, ::2], x) for x in (m.T, m[:, 1], m[1, ::-1], m.copy(), m[:0], [1])]
[np.may_share_memory(m[0, ::2], x) for x in (m[0, 1:2], m[1], m + 1)]
! m[0, 0, 0]
i = m.astype(int); i[0, 0] = 2.9; i[1] = [0.5, -1.5, 2]; i[[0], [1]] = -7.5; i[i == 2] = 3.5; i
! i = m.astype('int8'); i[0, 0] = 300; i
! i = m.astype(int); i[0, 0] = np.nan; i
b = m > 9; b[0, 0] = 5; b[1, [1]] = 0.5; b.fill(b.sum() > 5); b
v = m[0]; v[0], v[1] = v[1], v[0]; m
first = m[0, 0]; m[0, 0] = 9; first
m[[m.argmax() // 3, 0]], m[m[0].argmin() :], m[np.array(1), np.array(2)]
m.T[0] = 9; np.flip(m)[0, 0] = 8; m.squeeze()[1, 1] = 7; m.ravel()[1] = 6; m.flatten()[0] = 5; m
np.split(m, 3, 1)[2][:] = 0; np.expand_dims(m, 0)[0, 0, 0] = 4; m
m[:] = m[::-1, ::-1]; m
t = m[None].repeat(2, 0); t[[0, 1], :, [2, 0]], t[0, ..., [1]]
t = m[None].repeat(2, 0); t[None, ..., [1], 0], t[:, [1], None, 0]
t = m[None].repeat(2, 0); t[1, :, m[0] > 0] = [[1, 2], [3, 4]]; t[..., [0], [1]] = m[0, 0]; t
! m[:, m[:, 0] > 0]
! m[..., [0], ...]
! m[[0], [0], [0]] = 1; m
! del m[0]; m
! np.broadcast_to(m, (2, 2, 3))[...] = 1; m
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_as_in_numpy(expression):
    check_line(expression, m=numpy.array([[3, -1, 2.5], [0, 4, 1]]))


@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 403])
def test_masks_that_are_sparse_dense_or_in_runs(size, rng):
    masks = [rng.random(size) < share for share in (0, 0.03, 0.5, 0.97, 1)]
    for mask in *masks, numpy.arange(size) % 290 < 150:
        given = {"a": rng.normal(size=(size, 2)), "m": mask, "both": numpy.stack([mask, ~mask], 1)}
        assert check("a[m], a[m[::-1]], a[both], a.T[both.T], np.flatnonzero(m)", **given)
        assert check("a[m] *= 2; a[:, 0][m] += 1; a[both] -= 3; a.T[both.T] *= 5; a", **given)


def test_any_byte_but_zero_is_true(rng):
    values = rng.choice(numpy.array([0, 1, 2, 255], "uint8"), 99)
    mask, truth = np.array(values.view(bool)), values != 0
    assert np.arange(99)[values.view(bool)].tolist() == numpy.flatnonzero(values).tolist()
    assert mask.astype(float).tolist() == truth.astype(float).tolist()
    chosen = numpy.where(truth, truth[::-1], ~truth)
    assert np.where(mask, mask[::-1], ~mask).tolist() == chosen.tolist()


def test_nothing_writes_to_a_broadcast_view():
    base = np.arange(3.0)
    view = np.broadcast_to(base, (2, 3))
    for write in (
        lambda: view.__iadd__(1),
        lambda: view.__setitem__([0], 1),
        lambda: view.__setitem__(view > 0, 1),
        lambda: view.__setitem__(np.ones(2, bool), np.ones((2, 3))),
        lambda: view.sort(),
        lambda: nd.sgd_update(view, view.copy(), lr=1, out=view.as_nd_ndarray()),
    ):
        with raises(ValueError, "read-only"):
            write()
    assert base.tolist() == [0, 1, 2]


def test_a_float_must_fit_an_array_of_integers_also_on_a_warm_cache():
    x = np.zeros(2, "int8")
    x[0] = -128.5
    with raises(ValueError, "128.0 is outside the range of int8"):
        x[1] = 128.0
    assert x.tolist() == [-128, 0]


def test_reshape_can_be_told_not_to_copy():
    with raises(ValueError, "needs a copy"):
        np.reshape(np.ones((2, 3)).T, -1, copy=False)


def test_an_index_out_of_range_fails_late_at_the_users_line():
    picked = np.arange(3)[np.array([1, 7])]
    with raises(IndexError, "index 7 is out of range", "test_indexing.py"):
        picked.tolist()
