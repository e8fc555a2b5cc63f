"""Fused passes, with their generated kernels. test_stand_in.py runs these on the stand-in."""

import numpy
import pytest
from fused_expressions import assign, run_together
from support import until

import plait as mx
from plait import _core, engine, np


def contiguous(x, y):
    """It has a broadcast, casts that round, `where`, scratch, a copy's words and a kept array."""
    kept = x * y + y[0]
    rounded = (kept * 3).astype("float16").astype("float32")
    return np.where(x > y, rounded.copy(), 7) + x, kept


def stencil(x, y):
    y[1:-1, ::2] *= 3
    return assign(y[1:-1, ::2], y[1:-1, ::2] + x[2:, 1::2] * x[:-2, ::-2])


def dropped(x, y):
    x * y + x
    return ()


def mean(x, y):
    """Its sum is cut into segments, and followed by a division. It skips the special values."""
    return (np.mean((x[6:] * 2 - y[6:]) ** 2),)


def mean_over_two_axes(x, y):
    """The first of its two sums has a result in scratch, and it also stores an array."""
    y[6:] *= 2
    return (np.mean((x[6:] + y[6:]).reshape(2, 65, 132), axis=(0, 2)),)


def count_by_columns(x, y):
    return ((x > y).sum(axis=0),)


def position_of_the_least(x, y):
    return ((x * y).argmin(axis=1),)


def sum_of_no_array(x, y):
    x[0, 0] = 1  # the rest waits for this
    return ((np.broadcast_to(x[0, 0], x.shape) * 0.1).sum(),)


def complex_arithmetic(x, y):
    z = x[6:] + 1j * y[6:]
    wide = np.where(abs(z) > 1, z**2, z).astype(complex) / (2 - 0.1j)
    return wide, (abs(wide) < 1).sum()


COUNTS = {
    contiguous: 8,
    stencil: 3,
    dropped: 1,
    mean: 3,
    mean_over_two_axes: 2,
    count_by_columns: 1,
    position_of_the_least: 1,
    sum_of_no_array: 1,
    complex_arithmetic: 10,
}


@pytest.mark.parametrize(("function", "count"), COUNTS.items())
def test_a_pass_is_fused_once_it_has_been_seen_twice_and_keeps_its_bits(function, count, rng):
    def run(host):
        """A gate on the GPU would need CuPy, so the calls wait for a copy instead."""
        both = host.as_in_context(mx.gpu())
        return *function(both[0], both[1]), both

    values = rng.normal(size=(2, 136, 132)).astype("float32")
    values[:, 5, :4] = -0.0, numpy.inf, 1e-40, 1e30
    host = np.array(values)
    with engine.sync():
        expected = [each.asnumpy().tobytes() for each in run(host)]
    for wanted in 0, 0, count:
        results, fused = run_together(run, host)
        assert [each.asnumpy().tobytes() for each in results] == expected
        assert fused == wanted
        until(lambda: _core.gpu.count_wanted_passes() == 0)
