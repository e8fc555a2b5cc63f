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


@pytest.mark.parametrize(("function", "count"), [(contiguous, 8), (stencil, 3), (dropped, 1)])
def test_a_pass_is_fused_once_it_has_been_seen_twice_and_keeps_its_bits(function, count, rng):
    def run(host):
        """A gate on the GPU would need CuPy, so the calls wait for a copy instead."""
        both = host.as_in_context(mx.gpu())
        return *function(both[0], both[1]), both

    values = rng.normal(size=(2, 68, 132)).astype("float32")
    values[:, 5, :4] = -0.0, numpy.inf, 1e-40, 1e30
    host = np.array(values)
    with engine.sync():
        expected = [each.asnumpy().tobytes() for each in run(host)]
    for wanted in 0, 0, count:
        results, fused = run_together(run, host)
        assert [each.asnumpy().tobytes() for each in results] == expected
        assert fused == wanted
        until(lambda: _core.gpu.count_wanted_passes() == 0)
