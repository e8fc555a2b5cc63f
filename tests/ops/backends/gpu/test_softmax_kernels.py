import numpy as np
import pytest
from activation_cases import awkward_rows, check_softmax, logits

from plait.ops.backends.gpu import tiling
from plait.ops.core.dtypes import FLOATS, float32
from plait.ops.core.steps import SOFTMAXES

from . import catalogue


def emit_kernels(steps):
    catalogue.emit_softmaxes(steps, 1)


def both_ways(device, name, data, head, scale=1, lengths=None):
    """The result, the gradient, and how many launches they took."""
    data, head = device.put(data), device.put(head)
    lengths = None if lengths is None else device.put(lengths)
    out, gradient = (device.empty(data.shape, data.dtype) for _ in range(2))
    device.steps.softmax(name, (data,), lengths, scale, out)
    device.steps.softmax(f"{name}_backward", (head, out), lengths, scale, gradient)
    launches = len(device.run())
    return device.get(out), device.get(gradient), launches


def check(device, name, data, rng, scale=1, lengths=None, launches=2):
    def compute(data, head):
        *results, count = both_ways(device, name, data, head, scale, lengths)
        assert count == launches
        return results

    check_softmax(name, compute, data, rng, scale, lengths)


@pytest.fixture
def small_teams(monkeypatch):
    """So that lines have several batches, or are cut, at lengths that the host can afford."""
    monkeypatch.setattr(tiling, "MAX_THREADS", 32)


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_along_any_axis(device, rng, name):
    shapes = [(300, 1, 1), (70, 3, 1), (5, 67, 1), (3, 1100, 1), (2, 9, 3), (1, 30, 37)]
    shapes += [(1, 4500, 1), (1, 150, 65)]  # of two batches
    for i, shape in enumerate(shapes):
        check(device, name, logits(rng, shape, FLOATS[i % 3]), rng, scale=(1, -0.5)[i % 2])


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_of_lines_that_are_cut_into_segments(device, rng, name, small_teams):
    for shape, dtype in zip([(2, 2100, 1), (2, 700, 3), (1, 3073, 1)], FLOATS, strict=True):
        check(device, name, logits(rng, shape, dtype), rng, scale=-2, launches=4)


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_of_infinities_and_nan(device, rng, name, small_teams):
    for length, launches in (5, 2), (600, 2), (1600, 4):
        check(device, name, awkward_rows(length, float32), rng, launches=launches)


def test_the_error_does_not_grow_along_a_line_that_keeps_rising(device, rng, monkeypatch):
    monkeypatch.setattr(tiling, "BUSY_BLOCKS", 1)
    monkeypatch.setattr(tiling, "MAX_THREADS", 2)  # one thread takes all of a column
    data = np.arange(8192, dtype=float32)[None, :, None] * float32.type([2**-16, 2**-9])
    check(device, "softmax", data, rng)


def test_softmax_leaves_out_what_is_beyond_each_length(device, rng, small_teams):
    for shape, launches in ((6, 12, 1), 2), ((2, 9, 3), 2), ((6, 600, 1), 2), ((2, 700, 3), 4):
        lengths = np.array([-(2**63), 0, 1, shape[1] // 2, shape[1], 2**63 - 1]).reshape(shape[::2])
        check(device, "softmax", logits(rng, shape, float32), rng, 1, lengths, launches)


@pytest.mark.parametrize(("scale", "expected"), [(1e200, [0, 0, 1]), (1e-200, [0, 0.5, 0.5])])
def test_a_scale_may_be_beyond_the_range_of_float32(device, scale, expected):
    data = float32.type([[[-np.inf], [2], [3]]])
    assert both_ways(device, "softmax", data, data, scale)[0].ravel().tolist() == expected


def test_the_gradient_of_a_sum_of_probabilities_is_zero(device):
    data = float32.type([[[1], [2], [3]]])
    _, gradient, _ = both_ways(device, "softmax", data, np.ones_like(data))
    assert abs(gradient).max() <= np.finfo(float32).eps
