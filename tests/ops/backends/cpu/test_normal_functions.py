"""erf, GELU and its derivative, against the C library's long double, on each instruction set."""

import ctypes
import ctypes.util

import numpy as np
import pytest
from activation_cases import GRADIENT_ULPS, assert_within_ulps, exactly, inputs
from checks import FLOATS
from materialise import LAYOUTS, contiguous

from plait import autograd, nd

pytestmark = pytest.mark.usefixtures("instruction_set")

ROOT_OF_HALF = np.sqrt(np.longdouble(0.5))
DIP = -0.7517915246935645  # where the derivative is 0


class LongDouble(ctypes.c_longdouble):
    """ctypes would round its own class to a Python float."""


def from_libm(name):
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    function.argtypes, function.restype = [LongDouble], LongDouble

    def apply(values):
        results = (function(LongDouble.from_buffer_copy(x.tobytes())) for x in values)
        return np.frombuffer(b"".join(map(bytes, results)), np.longdouble)

    return apply


erf, erfc = from_libm("erfl"), from_libm("erfcl")


def exact_slope(x):
    density = np.exp(x * x / -2) / np.sqrt(2 * np.arccos(np.longdouble(-1)))
    return erfc(x * -ROOT_OF_HALF) / 2 + x * density


def evaluate(data, layout=contiguous):
    """erf, GELU and its derivative."""
    x = layout(data)
    x.attach_grad()
    with autograd.record():
        gelu = nd.LeakyReLU(x, act_type="gelu")
    gelu.backward()
    return np.array([each.asnumpy() for each in (nd.erf(x), gelu, x.grad)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_whole_range_is_within_the_documented_bounds(dtype, rng):
    underflowing = np.linspace(-39, -37, 300), np.linspace(-17, -13, 300)
    data = np.concatenate([inputs(rng, dtype, 1_500), *underflowing]).astype(dtype)
    found_erf, found_gelu, found_slope = evaluate(data)
    assert_within_ulps(found_erf, exactly(erf, data), 2)

    # In float64 the argument of erfc is rounded, as it is in the reference and on a GPU.
    scaled = data * -np.sqrt(0.5) if dtype == "float64" else data * -ROOT_OF_HALF
    exact, limits = exactly(erfc, scaled) / 2 * data, np.finfo(dtype)
    allowed = 4 * np.maximum(abs(exact), limits.smallest_normal) * limits.eps
    assert (abs(found_gelu - exact) <= allowed).all()

    # Near its zero, the terms of the exact slope cancel more digits than long double has to spare.
    kept = (abs(data - DIP) > 0.01) | (dtype != "float64")
    assert_within_ulps(found_slope[kept], exactly(exact_slope, data[kept]), GRADIENT_ULPS)


def test_the_slope_keeps_its_digits_beside_its_zero():
    data = np.float32(DIP) + np.arange(-50, 50, dtype="float32") * 2**-24
    assert_within_ulps(evaluate(data)[2], exactly(exact_slope, data), GRADIENT_ULPS)


@pytest.mark.parametrize("dtype", FLOATS)
def test_zeros_infinities_and_nan(dtype):
    found = evaluate(np.array([-np.inf, -0.0, 0, np.inf, np.nan], dtype))
    expected = np.array([[-1, -0.0, 0, 1], [-0.0, -0.0, 0, np.inf], [0, 0.5, 0.5, 1]])
    np.testing.assert_array_equal(found[:, :4], expected)
    np.testing.assert_array_equal(np.signbit(found[:2, :4]), np.signbit(expected[:2]))
    assert np.isnan(found[:, 4]).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_element_has_the_same_bits_wherever_it_lies(dtype, rng):
    data = rng.normal(0, 4, (20, 95)).astype(dtype)
    expected = evaluate(data)
    for part in slice(1, 2), slice(2, 9), slice(3, 20), slice(5, 95):
        np.testing.assert_array_equal(evaluate(data[0, part]), expected[:, 0, part])
    for layout in LAYOUTS:
        np.testing.assert_array_equal(evaluate(data, layout), expected)
