import math

import numpy as np
import pytest
from checks import DTYPES, FLOATS, NUMERIC, assert_holds

from plait import nd


def ranked(row, ascending):
    """Positions, best first, by Python's stable sort."""
    keys = [(1, 0) if math.isnan(value) else (0, value) for value in row.tolist()]
    return sorted(range(len(row)), key=keys.__getitem__, reverse=not ascending)


def test_defaults_are_the_float32_index_of_the_largest_in_each_row():
    assert_holds(nd.topk(nd.array([[1, 3, 2], [9, 0, 4]], dtype="int8")), [[1], [0]])


@pytest.mark.parametrize("ascending", [False, True])
@pytest.mark.parametrize("k", [1, 3, 0, -1])
@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_every_option(axis, k, ascending, rng):
    host = rng.choice([np.nan, np.inf, -np.inf, -0.0, *range(-3, 4)], (3, 21, 4)).astype("float32")
    rows, along = (host.reshape(-1), 0) if axis is None else (host, axis)
    order = np.apply_along_axis(lambda r: ranked(r, ascending)[: k if k > 0 else None], along, rows)
    values, mask = np.take_along_axis(rows, order, along), np.zeros_like(rows)
    np.put_along_axis(mask, order, 1, along)

    def topk(ret_typ):
        return nd.topk(nd.array(host), axis=axis, k=k, ret_typ=ret_typ, is_ascend=ascending)

    assert_holds(topk("indices"), order, "float32")
    assert_holds(topk("value"), values)
    assert_holds(topk("mask"), mask.reshape(host.shape))
    both = topk("both")
    assert type(both) is list
    assert_holds(both[0], values)
    assert_holds(both[1], order, "float32")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("ascending", [False, True])
@pytest.mark.parametrize(("length", "k"), [(100, 5), (100, 100), (400_000, 50)])
def test_ties_keep_the_lower_index_first(length, k, ascending, dtype):
    assert_holds(nd.zeros(length, dtype=dtype).topk(k=k, is_ascend=ascending), range(k))


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_of_either_sign_is_the_largest(dtype):
    x = nd.array([1, -np.nan, np.inf, 2, np.nan, 0], dtype=dtype)
    assert_holds(x.topk(k=0), [1, 4, 2, 3, 0, 5])
    assert_holds(x.topk(k=0, is_ascend=True), [5, 0, 3, 2, 1, 4])


@pytest.mark.parametrize("k", [1, 100, 5000])
def test_rising_and_falling_rows(k):
    x = nd.arange(300_000)
    assert_holds(x.topk(k=k), np.arange(299_999, 299_999 - k, -1), "float32")
    assert_holds((-x).topk(k=k), range(k))


def test_int64_is_ranked_exactly():
    x = nd.array([2**63 - 2, -(2**63), 2**63 - 1], dtype="int64")
    assert_holds(x.topk(k=3), [2, 0, 1])


@pytest.mark.parametrize("dtype", NUMERIC)
def test_index_dtype(dtype):
    assert_holds(nd.arange(128).topk(k=2, dtype=dtype), [127, 126], dtype)


def test_an_index_past_what_float32_holds():
    x = nd.zeros(2**24 + 2, dtype="int8")
    x[-1] = 1
    assert_holds(x.topk(dtype="int32"), [2**24 + 1], "int32")
    with pytest.raises(ValueError, match="dtype='int64'"):
        x.topk()
    assert_holds(x.topk(ret_typ="value"), [1], "int8")


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_a_sample_that_sets_the_bar_too_high_or_too_low_changes_nothing(dtype, rng):
    # For each likely size of sample, a row has its extremes just where topk.cpp would look.
    host = rng.integers(0, 2**16, (100, 400))
    for count, row in enumerate(host, start=30):
        i, stretch = np.arange(count), (400 << 8) // count
        row[(i * stretch >> 8) + ((stretch >> 8) * (i * 0x9E3779B9 >> 24 & 255) >> 8)] += 2**20
    host = np.concatenate([host, -host])
    found = nd.array(host, dtype=dtype).topk(k=60, ret_typ="value")
    assert_holds(found, -np.sort(-host)[:, :60], dtype)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_ties_at_the_end_of_the_range(dtype):
    for value, ascending in [(np.iinfo(dtype).max, False), (np.iinfo(dtype).min, True)]:
        x = nd.array(np.full(5000, value), dtype=dtype)
        assert_holds(x.topk(k=3, is_ascend=ascending), range(3))
