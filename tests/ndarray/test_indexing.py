"""Reading and assigning through keys, against NumPy."""

import numpy as np
import pytest
from checks import NUMERIC, assert_holds, numbered
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from plait import nd

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=250)


@st.composite
def basic_keys(draw):
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    return shape, draw(hnp.basic_indices(shape, allow_newaxis=True))


@st.composite
def mixed_keys(draw):
    """Index arrays among integers, slices, new axes and an ellipsis."""
    shape = draw(hnp.array_shapes(max_dims=4, max_side=4))
    key = []
    for size in shape:
        position = st.integers(-size, size - 1)
        arrays = hnp.arrays("int64", st.sampled_from([(1,), (3,), (2, 1)]), elements=position)
        key.append(draw(arrays | position | st.slices(size)))
    if draw(st.booleans()):
        start = draw(st.integers(0, len(key)))
        key[start : draw(st.integers(start, len(key)))] = [...]
    if draw(st.booleans()):
        key.insert(draw(st.integers(0, len(key))), None)
    return shape, tuple(key)


def check_key(shape, key, host_key):
    x, host = numbered(*shape)
    selected = np.asarray(host[host_key])
    # Indexing every axis away leaves shape (1,), as in MXNet.
    assert_holds(x[key], np.atleast_1d(selected) if shape else selected)

    values = -1 - np.arange(selected.size, dtype="float32").reshape(selected.shape)
    for value, host_value in [(0.5, 0.5), (nd.array(values), values), (values * 2, values * 2)]:
        x[key] = value
        host[host_key] = host_value
        assert_holds(x, host)


@repeatable
@given(basic_keys())
def test_basic_keys(case):
    shape, key = case
    check_key(shape, key, key)


@repeatable
@given(mixed_keys(), st.sampled_from([np.asarray, np.ndarray.tolist, nd.array]))
def test_keys_with_arrays(case, convert):
    shape, key = case
    check_key(shape, tuple(convert(k) if isinstance(k, np.ndarray) else k for k in key), key)


@pytest.mark.parametrize(
    "key",
    [
        np.s_[1:10],
        np.s_[5:],
        np.s_[2:1],
        np.s_[-(10**30) : 10**30 : 10**30],
        np.s_[:: -(2**63)],
        np.s_[np.int8(-1), np.uint64(2)],
        np.s_[np.array(1)],
        np.s_[[]],
        np.s_[:, range(2)],
        np.s_[np.array([1, 0], "uint64")],
        np.s_[[True, False]],
        np.s_[:, np.eye(3, 4, dtype=bool)],
        np.s_[np.eye(2, 3, dtype=bool), 1:],
        np.s_[[True, True], :, [0, 3]],
        np.s_[..., np.zeros(4, bool)],
    ],
    ids=repr,
)
def test_particular_keys(key, either_path):
    check_key((2, 3, 4), key, key)


@pytest.mark.parametrize("dtype", NUMERIC)
def test_any_numeric_dtype_indexes(dtype):
    assert_holds(nd.array([5, 6, 7])[nd.array([2, 0], dtype=dtype)], [7, 5])


def test_float_indices_truncate_and_negative_ones_wrap():
    assert_holds(nd.array([5, 6, 7])[nd.array([1.9, -0.9, -1.9, -3.5, 2.9])], [6, 5, 7, 5, 7])


def test_a_comparison_gives_positions_and_only_bool_is_a_mask():
    x = nd.array([5, 6, 7])
    assert_holds(x[x > 5], [5, 6, 6])
    assert_holds(x[(x > 5).astype("bool")], [6, 7])
    x[(x > 6).astype("bool")] = 0
    x[x > 5] = 1
    assert_holds(x, [1, 1, 0])


@pytest.mark.parametrize("key", [np.s_[:2], np.s_[[0, 1]]], ids=["slice", "list"])
@pytest.mark.parametrize(
    "value", [7, True, np.float16(7), np.bool(True), [1, 2], [[1], [2]], [[[1, 2]]], np.array(7)]
)
def test_a_value_is_broadcast_and_cast(key, value):
    x, host = nd.zeros((3, 2), dtype="int32"), np.zeros((3, 2), "int32")
    x[key] = value
    host[key] = np.array(value)
    assert_holds(x, host)


def test_the_last_of_many_writes_to_a_place_wins():
    x = nd.zeros(2)
    x[nd.arange(1_000_000) % 2] = nd.arange(1_000_000)
    assert_holds(x, [999_998, 999_999])
