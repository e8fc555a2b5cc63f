import numpy as np
import pytest
from checks import DTYPES, FLOATS, assert_holds

from plait import nd

EVERY_HALF = np.arange(2**16, dtype="uint16").view("float16")


def assert_casts_as_numpy(values, dtype):
    with np.errstate(all="ignore"):
        expected = values.astype(dtype)
    found = nd.array(values, dtype=values.dtype).astype(dtype)
    assert_holds(found, expected)
    assert (np.signbit(found.asnumpy()) == np.signbit(expected)).all()


@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_every_float16_both_ways(wide):
    assert_casts_as_numpy(EVERY_HALF, wide)
    with np.errstate(invalid="ignore"):
        assert_casts_as_numpy(EVERY_HALF.astype(wide), "float16")


@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_rounding_to_float16_at_and_beside_every_tie(wide):
    steps = np.append(EVERY_HALF[:0x7C00].astype(wide), np.array(65536, wide))
    ties = (steps[:-1] + steps[1:]) / 2
    for values in (ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)):
        assert_casts_as_numpy(np.concatenate([values, -values]), "float16")


@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.parametrize("target", DTYPES)
def test_every_pair_of_dtypes(source, target):
    assert_casts_as_numpy(np.array([0, 1, 2.75, 127]).astype(source), target)


@pytest.mark.parametrize("target", DTYPES)
def test_large_integers_wrap_or_round(target):
    values = [-1, 128, 300, 2**24 + 1, 2**31, 2**53 + 1, 2**60 + 2**36 + 1, -(2**63)]
    assert_casts_as_numpy(np.array(values), target)


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("target", ["int32", "int64"])
def test_floats_truncate_and_saturate(source, target):
    host = np.array([-2.9, -0.5, 2.9, np.nan, np.inf, -np.inf], source)
    expected = [-2, 0, 2, 0, np.iinfo(target).max, np.iinfo(target).min]
    assert_holds(nd.cast(nd.array(host, dtype=source), target), expected, target)
    assert_holds(nd.array(host, dtype=target), expected, target)


def test_anything_but_zero_is_true():
    assert_holds(nd.array([0, -0.0, 0.1, np.nan, 256]).astype("bool"), [0, 0, 1, 1, 1], "bool")


def test_assignment_and_copyto_cast():
    source, a, b = nd.array([1.9, -2.9]), nd.zeros(2, dtype="int32"), nd.zeros(2, dtype="int8")
    a[:] = source
    assert source.copyto(b) is b
    assert_holds(a, [1, -2], "int32")
    assert_holds(b, [1, -2], "int8")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("at", [0, 511, 512, 1299])
def test_a_lone_float_out_of_range_saturates_wherever_it_is(at, dtype):
    for value, wanted in [(2.0**31, 2**31 - 1), (-np.inf, -(2**31)), (np.nan, 0)]:
        host, expected = np.arange(1300) + 0.5, np.arange(1300)
        host[at], expected[at] = value, wanted
        assert_holds(nd.array(host, dtype=dtype).astype("int32"), expected, "int32")


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("target", ["uint32", "uint64"])
def test_floats_reach_the_upper_half_of_an_unsigned_dtype(source, target):
    top = int(np.iinfo(target).max)
    large = (top + 1) // 4 * 3
    host = np.array([large, 2.9, -0.5, -1, np.nan, np.inf, 2.0**64], source)
    expected = [large, 2, 0, top, 0, top, top]
    assert_holds(nd.cast(nd.array(host, dtype=source), target), expected, target)
    assert_holds(nd.array(host, dtype=target), expected, target)
