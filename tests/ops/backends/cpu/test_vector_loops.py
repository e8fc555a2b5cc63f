"""Arithmetic, and the sine and cosine of float64, on each instruction set."""

import operator

import numpy as np
import pytest
from activation_cases import assert_within_ulps, exactly, inputs
from materialise import LAYOUTS, contiguous

from plait import nd

pytestmark = pytest.mark.usefixtures("instruction_set")

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan]


def with_special_values(rng, values):
    return np.where(rng.random(values.shape) < 0.3, rng.choice(SPECIAL, values.shape), values)


def bits(array):
    return array.asnumpy().tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv"])
def test_long_runs_of_arithmetic_have_the_bits_of_short_ones(name, dtype, rng):
    function = getattr(operator, name)
    a, b = with_special_values(rng, rng.normal(size=(2, 20, 215))).astype(dtype)
    for hosts in (a, b), (a, b[:, :1]), (a[:, :1], b):
        found = function(*map(contiguous, hosts))
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(found.asnumpy(), function(*hosts))
        for part in slice(0, 9), slice(200, 215):
            short = (contiguous(np.broadcast_to(host, a.shape)[:, part]) for host in hosts)
            rows = [bits(function(x, y)) for x, y in zip(*short, strict=True)]
            assert b"".join(rows) == bits(found[:, part])


def nearest_to_quarter_turns():
    """The angles whose reduction cancels the most digits."""
    angles = (np.arange(1, 700_000) * np.arccos(np.longdouble(0))).astype("float64")
    return angles[np.argpartition(abs(np.sin(2 * angles)) / angles, 500)[:500]]


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_the_whole_range_is_within_one_ulp(name, rng):
    around_the_last_reduced = rng.uniform(-(2**21), 2**21, 5_000)
    parts = inputs(rng, "float64", 5_000), around_the_last_reduced, nearest_to_quarter_turns()
    data = np.concatenate([*parts, np.arange(-100, 100) * np.pi / 4, SPECIAL])
    found = getattr(nd, name)(contiguous(data)).asnumpy()
    assert_within_ulps(found, exactly(getattr(np, name), data), 1)


def test_zeros_and_quarter_turns_are_exact():
    assert bits(nd.sin(contiguous(np.array([0.0, -0.0])))) == np.array([0.0, -0.0]).tobytes()
    turns = np.arange(-50, 50)
    assert (nd.cos(contiguous(turns * np.pi)).asnumpy() == (-1.0) ** turns).all()
    assert (nd.sin(contiguous((turns + 0.5) * np.pi)).asnumpy() == (-1.0) ** turns).all()


@pytest.mark.parametrize("function", [nd.sin, nd.cos])
def test_an_angle_has_the_same_bits_wherever_it_lies(function, rng):
    data = with_special_values(rng, rng.normal(0, 4, (20, 95)) ** rng.choice([1, 1, 15], (20, 95)))
    expected = function(contiguous(data))
    for part in slice(1, 2), slice(2, 9), slice(3, 20), slice(5, 95):
        assert bits(function(contiguous(data[0, part]))) == bits(expected[0, part])
    for layout in LAYOUTS:
        assert bits(function(layout(data))) == bits(expected)
    in_place = contiguous(data)
    assert bits(function(in_place, out=in_place)) == bits(expected)


def test_the_remainder_of_float32_is_exact(rng):
    b = (rng.normal(size=20_000) * 2.0 ** rng.integers(-140, 90, 20_000)).astype("float32")
    multiples = b * np.round(rng.normal(size=b.shape) * 2.0 ** rng.integers(30, size=b.shape))
    a = np.nextafter(multiples.astype("float32"), rng.choice(np.float32([0, np.inf]), b.shape))
    a[::3] = multiples[::3]
    a, b = (with_special_values(rng, each).astype("float32") for each in (a, b))
    with np.errstate(all="ignore"):
        expected = np.where(b == 0, 0, a % b)
    np.testing.assert_array_equal((contiguous(a) % contiguous(b)).asnumpy(), expected)
