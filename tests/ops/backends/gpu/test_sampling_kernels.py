import numpy as np
import pytest

from plait.ops.core.dtypes import FLOATS, INTEGERS, float64, int64
from plait.ops.library.random import philox

from . import catalogue
from .values import any_bits, assert_same, edges


def emit_kernels(steps):
    catalogue.emit_draws(steps, 9)


def draw(device, rng, distribution, a, b, each, dtype, shift=0):
    """The kernel's draws and the reference's. Parameters with no axes are passed as scalars."""
    seed, out = any_bits(rng, 2, int64), device.empty((a.size * each,), dtype, shift)
    parameters = [device.put(p) if p.ndim else device.scalar(p) for p in (a, b)]
    device.steps.random(distribution, device.scalar(seed), *parameters, out)
    device.run()
    with np.errstate(all="ignore"):
        reference = getattr(philox, distribution)
        return device.get(out), reference(np, seed, np.repeat(a, each), np.repeat(b, each), dtype)


def test_uniform_draws_have_the_bits_of_the_reference(device, rng):
    for dtype in FLOATS:
        for size in (1, 2, 3, 4, 5, 2051):
            for shift in (0, 1):
                bounds = dtype.type(-2), dtype.type(3.3)
                assert_same(*draw(device, rng, "uniform", *bounds, size, dtype, shift))
        low, high = (bound.flatten() for bound in np.meshgrid(edges(dtype), edges(dtype)))
        assert_same(*draw(device, rng, "uniform", low, high, 7, dtype))


def test_integer_draws_are_those_of_the_reference(device, rng):
    for dtype in INTEGERS:
        limits = np.iinfo(dtype)
        for low, high in [(3, 4), (3, 100), (limits.min, min(limits.max + 1, 2**63 - 1))]:
            assert_same(*draw(device, rng, "randint", np.int64(low), np.int64(high), 1001, dtype))
    low, high = np.sort(any_bits(rng, (2, 300), int64), axis=0)
    assert_same(*draw(device, rng, "randint", low, high, 3, int64))


def test_normal_draws_differ_from_the_reference_only_by_rounding(device, rng):
    for dtype in FLOATS:
        for mean, deviation, each in [
            (np.float64(0), np.float64(1), 1001),
            (rng.uniform(-3, 3, 50), rng.uniform(0.1, 2, 50), 3),
        ]:
            found, expected = draw(device, rng, "normal", mean, deviation, each, dtype)
            # Libraries differ in the last places of log, sin and cos, of terms that are below 16.
            slack = 4 * 16 * np.finfo(float64).eps
            np.testing.assert_allclose(
                found, expected, rtol=np.finfo(dtype).eps, atol=slack, strict=True
            )


@pytest.mark.parametrize("distribution", ["exponential", "gamma", "poisson"])
def test_other_draws_differ_from_the_reference_only_by_rounding(device, rng, distribution):
    first = np.array([0.3, 1, 2.5, 9.9, 10, 300, 0, -1, np.nan, np.inf])
    for dtype in FLOATS:
        found, expected = draw(device, rng, distribution, first, np.full(10, 1.5), 51, dtype)
        limits = np.finfo(dtype)
        np.testing.assert_allclose(
            found, expected, max(limits.eps, 1e-12), limits.smallest_subnormal, strict=True
        )
