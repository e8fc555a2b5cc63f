import numpy as np
import pytest
from activation_cases import awkward_rows, check_activation, check_softmax, logits

from plait.ops.backends.gpu import steps as cuda_steps
from plait.ops.core.dtypes import FLOATS, float32
from plait.ops.core.steps import ACTIVATIONS, SOFTMAXES


def both_ways(device, lay, name, needs_result=False):
    def value_and_gradient(data, head):
        data, head = device.put(data), device.put(head)
        out, gradient = (device.empty(data.shape, data.dtype) for _ in range(2))
        lay(name, (data,), out)
        lay(f"{name}_backward", (head, out if needs_result else data), gradient)
        value_and_gradient.launches = len(device.run().laid)
        return device.get(out), device.get(gradient)

    return value_and_gradient


def activation(device, name):
    return both_ways(device, lambda *args: device.steps.activation(*args), name)


def launches_to_check(device, name, data, rng, scale=1, lengths=None):
    def lay(function, inputs, out):
        given = None if lengths is None else device.put(lengths)
        device.steps.softmax(function, inputs, given, scale, out)

    compute = both_ways(device, lay, name, needs_result=True)
    check_softmax(name, compute, data, rng, scale, lengths)
    return compute.launches


@pytest.fixture
def short_segments(monkeypatch):
    """So that rows are cut at lengths that the host can afford."""
    monkeypatch.setattr(cuda_steps, "SOFTMAX_RUN", 1)
    monkeypatch.setattr(cuda_steps, "SOFTMAX_SHARE", 32)


def test_activations_and_their_gradients_keep_their_bounds(device, rng):
    for name in ACTIVATIONS:
        for dtype in FLOATS:
            check_activation(name, activation(device, name), rng, dtype, 500)


def test_an_activation_takes_any_strides(device, rng):
    data = rng.normal(size=(6, 7, 5)).astype(float32)[::-2, :, 1::2].T
    head = np.broadcast_to(float32.type([1, 2, 3]), data.shape)
    compute = activation(device, "sigmoid")
    np.testing.assert_array_equal(compute(data, head), compute(data.copy(), head.copy()))


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_along_any_axis(device, rng, name):
    shapes = [(300, 1, 1), (70, 3, 1), (5, 67, 1), (1, 1100, 1), (2, 9, 3), (1, 30, 37)]
    for i, shape in enumerate(shapes):
        data = logits(rng, shape, FLOATS[i % 3])
        assert launches_to_check(device, name, data, rng, scale=(1, -0.5)[i % 2]) == 2


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_of_rows_that_are_cut_into_segments(device, rng, name, short_segments):
    for shape in (2, 203, 1), (2, 150, 3):
        assert launches_to_check(device, name, logits(rng, shape, float32), rng, scale=-2) == 4


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_of_infinities_and_nan(device, rng, name, short_segments):
    for length, launches in (5, 2), (150, 4):
        assert launches_to_check(device, name, awkward_rows(length, float32), rng) == launches


def test_softmax_leaves_out_what_is_beyond_each_length(device, rng, short_segments):
    for shape in (6, 9, 1), (2, 9, 3), (2, 150, 3):
        lengths = np.array([-(2**63), 0, 1, shape[1] // 2, shape[1], 2**63 - 1])
        data = logits(rng, shape, float32)
        launches_to_check(device, "softmax", data, rng, lengths=lengths.reshape(shape[::2]))


def test_the_gradient_of_a_sum_of_probabilities_is_zero(device):
    def lay(function, inputs, out):
        device.steps.softmax(function, inputs, None, 1, out)

    data = float32.type([[[1], [2], [3]]])
    _, gradient = both_ways(device, lay, "softmax", needs_result=True)(data, np.ones_like(data))
    assert abs(gradient).max() <= np.finfo(float32).eps
