"""The kernels of layers, against NumPy. Windows slide over whole numbers, whose sums are exact."""

import numpy as np
import pytest

from plait.ops.backends.gpu.steps import GpuSteps
from plait.ops.core.cells import GATES, KEPT, Equations, Recurrence, RecurrenceGradients
from plait.ops.core.dtypes import float32, float64
from plait.ops.core.specs import collapse_axes
from plait.ops.core.windows import Convolution, Epilogue, Window
from plait.ops.library.nn.windows import reference_fold, reference_unfold

from . import catalogue
from .values import assert_same

WINDOWS = [
    Window((7,), (3,), (4,), (1,), (3,), (4,)),  # the first and last are all padding
    Window((13, 9), (3, 3), (1, 1), (1, 1), (1, 1), (13, 9)),
    Window((9, 8), (3, 2), (2, 3), (1, 1), (1, 0), (5, 3)),
    Window((4, 5, 6), (2, 3, 2), (1, 2, 2), (1, 1, 1), (0, 1, 1), (3, 3, 4)),
]
DILATED = Window((9, 11), (2, 3), (2, 1), (3, 2), (1, 2), (4, 11))
LONG = Window((4100,), (2,), (1,), (1,), (0,), (4099,))  # its weights' sums are cut into segments


def emit_kernels(steps):
    catalogue.emit_windows(steps, 9, [float32])
    catalogue.emit_normalisations(steps, 9, [float32])
    catalogue.emit_cells(steps, 9, [float32])


def whole_numbers(rng, shape):
    """With the channels last in memory, and in reverse."""
    values = rng.integers(-4, 5, (shape[0], *shape[2:], shape[1])).astype(float32)
    return np.moveaxis(values, -1, 1)[:, ::-1]


def result_of(device, shape, step, *arguments):
    out = device.empty(shape, float32)
    specs = (device.put(each) if isinstance(each, np.ndarray) else each for each in arguments)
    getattr(device.steps, step)(*specs, out)
    device.run()
    return device.get(out)


def assert_equal(found, expected):
    np.testing.assert_array_equal(found, expected.astype(float32), strict=True)


@pytest.mark.parametrize("window", WINDOWS)
def test_max_pooling_takes_the_first_maximum_and_leaves_out_nan(device, rng, window, monkeypatch):
    monkeypatch.setattr(GpuSteps, "min_tile_size", 200)
    data, values = (whole_numbers(rng, (2, 3, *window.input_size)) for _ in range(2))
    head = whole_numbers(rng, (2, 3, *window.output_size))
    data[data == 4], data[data == 3], data[0, 0] = np.nan, -np.inf, np.nan
    columns = reference_unfold(np, np.where(np.isnan(data), -np.inf, data), window, -np.inf)
    ties = (columns == columns.max(2, keepdims=True)) & (columns > -np.inf)
    wins = ties & (ties.cumsum(2) == 1)

    maxima = np.maximum(columns.max(2), np.finfo(float32).min)
    assert_equal(result_of(device, head.shape, "max_pool", window, data), maxima)
    taken = (reference_unfold(np, values, window) * wins).sum(2)
    assert_equal(result_of(device, head.shape, "pool", window, "max", values, data), taken)
    spread = reference_fold(np, head[:, :, None] * wins, window)
    assert_equal(result_of(device, data.shape, "unpool", window, "max", head, data), spread)


@pytest.mark.parametrize("window", WINDOWS)
def test_sums_and_averages_and_their_gradients(device, rng, window):
    data, head = (whole_numbers(rng, (2, 3, *s)) for s in (window.input_size, window.output_size))
    inside = np.ones((1, 1, *window.input_size))
    padded = np.pad(inside, [(pad, pad) for pad in (0, 0, *window.pad)], constant_values=1)
    over_padded = window._replace(input_size=padded.shape[2:], pad=(0,) * len(window.pad))
    for kind, counts in [
        ("sum", np.ones(window.output_size)),
        ("avg", reference_unfold(np, padded, over_padded).sum(2)),
        ("avg_inside", reference_unfold(np, inside, window).sum(2).clip(1)),
    ]:
        averages = reference_unfold(np, data, window).sum(2) / counts
        assert_equal(result_of(device, head.shape, "pool", window, kind, data, None), averages)
        multiples = (head * counts).astype(float32)
        shares = reference_fold(np, head[:, :, None].repeat(window.taps, 2), window)
        assert_equal(result_of(device, data.shape, "unpool", window, kind, multiples, None), shares)


@pytest.mark.parametrize("window", [*WINDOWS, DILATED, LONG])
def test_depthwise_convolution_and_its_gradients(device, rng, window):
    batch, channels, multiplier = (4, 1, 1) if window is LONG else (2, 3, 2)
    layer = Convolution(window, channels, batch, channels, channels * multiplier)
    shapes = layer.input_shape, layer.weight_shape, layer.output_shape, layer.output_shape
    data, weight, head, residual = (whole_numbers(rng, shape) for shape in shapes)
    column = (-1, *[1] * len(window.kernel))
    scale, bias = rng.integers(-3, 4, (2, channels * multiplier)).astype(float32)
    columns = reference_unfold(np, data, window).reshape(batch, channels, window.taps, -1)
    matrices = weight.reshape(channels, multiplier, -1)
    rows = head.reshape(batch, channels, multiplier, -1)

    sums = (matrices @ columns).reshape(head.shape)
    assert_equal(result_of(device, head.shape, "convolve", layer, data, weight, Epilogue()), sums)
    epilogue = Epilogue(*map(device.put, (scale, bias, residual)), (0, 20))
    finished = (sums * scale.reshape(column) + bias.reshape(column) + residual).clip(0, 20)
    assert_equal(result_of(device, head.shape, "convolve", layer, data, weight, epilogue), finished)

    unfolded = (matrices.mT @ rows).reshape(batch, channels, window.taps, *window.output_size)
    assert_equal(
        result_of(
            device, data.shape, "convolve_backward_data", layer, head, weight, bias[:channels]
        ),
        reference_fold(np, unfolded, window) + bias[:channels].reshape(column),
    )
    assert_equal(
        result_of(device, weight.shape, "convolve_backward_weight", layer, data, head),
        (rows @ columns.mT).sum(0).reshape(weight.shape),
    )


def test_a_dense_convolution_has_one_launch_after_its_product():
    def emit(steps):
        layer = Convolution(WINDOWS[1], 1, 2, 3, 5)
        shapes = layer.input_shape, layer.weight_shape, (5,), *[layer.output_shape] * 2
        data, weight, vector, residual, out = (steps.scratch(each, float32) for each in shapes)
        steps.convolve(layer, data, weight, Epilogue(vector, vector, residual, (0, 6)), out)

    emit(steps := catalogue.new_steps())
    assert [type(command).__name__ for command in steps.emitted[-2:]] == ["Gemm", "KernelLaunch"]


def normalised(device, data, axes, gamma, beta):
    out = device.empty(data.shape, data.dtype)
    statistics = device.empty((4, *collapse_axes(data.shape, axes)), data.dtype)
    vectors = device.put(gamma), device.put(beta)
    device.steps.normalise(device.put(data), axes, 1e-3, *vectors, out, statistics)
    device.run()
    return device.get(out), statistics


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        *(((5, 7, 12), axes) for axes in [(0, 2), (1,), (2,)]),
        *(((37, 21, 1), axes) for axes in [(0, 2), (1,)]),
        ((3, 2, 5471), (0, 2)),  # in segments
    ],
)
def test_normalisation_and_its_gradients_far_from_zero(device, rng, shape, axes):
    data, head = (rng.normal(centre, 1, shape).astype(float32) for centre in (1e5, 0))
    gamma, beta = rng.uniform(0.5, 1, (2, shape[1])).astype(float32)
    centred = data - data.mean(axes, float64, keepdims=True)
    variance = (centred**2).mean(axes, keepdims=True)
    inverse = 1 / np.sqrt(variance + 1e-3)
    standard, scaled = centred * inverse, head.astype(float64) * gamma[:, None]
    mean, slope = (each.mean(axes, keepdims=True) for each in (scaled, scaled * standard))

    found, statistics = normalised(device, data, axes, gamma, beta)
    np.testing.assert_allclose(found, standard * gamma[:, None] + beta[:, None], 0, 1e-5)
    np.testing.assert_allclose(device.get(statistics)[2:], [inverse, variance], 1e-6)

    outs = [device.empty(each.shape, float32) for each in (data, gamma, beta)]
    inputs = device.put(head), device.put(data), axes, device.put(gamma), statistics
    device.steps.normalise_backward(*inputs, *outs)
    device.run()
    of_data, of_gamma, of_beta = map(device.get, outs)
    np.testing.assert_allclose(of_data, (scaled - mean - standard * slope) * inverse, 0, 1e-4)
    slack = 1e-6 * data.size / gamma.size
    np.testing.assert_allclose(of_gamma, (head * standard).sum((0, 2)), 0, slack)
    np.testing.assert_allclose(of_beta, head.sum((0, 2), float64), 0, slack)


def test_constant_data_of_any_size_is_normalised_to_beta(device):
    gamma, beta = np.array([[2, 3, 4], [0.1, -7, 5]], float32)
    data = np.ones((5, 3, 12), float32) * np.array([[0.1], [3e38], [-1e-40]], float32)
    found, _ = normalised(device, data, (0, 2), gamma, beta)
    assert_same(found, np.broadcast_to(beta[:, None], data.shape))


@pytest.mark.parametrize("mode", GATES)
def test_a_cell_and_its_gradient_are_one_launch_each(device, rng, mode):
    batch, size, gates, has_cell = 3, 9, GATES[mode], mode == "lstm"
    fed, own = rng.normal(size=(2, 1, batch, gates * size)).astype(float32)
    bias = rng.normal(size=gates * size).astype(float32)
    state, cell, head, later, cell_head = rng.normal(size=(5, batch, size)).astype(float32)
    functions = lambda x: 1 / (1 + np.exp(-x)), np.tanh, lambda x: x.clip(0)
    equations = Equations(mode, *functions, lambda head, result: head * (result > 0))

    def assert_close(spec, expected):
        np.testing.assert_allclose(device.get(spec), np.reshape(expected, spec.shape), 0, 1e-4)

    outs = (device.empty((1, *count, batch, size), float32) for count in ((), (KEPT[mode],)))
    run = Recurrence(mode, None, device.put(state), device.put(cell) if has_cell else None, *outs)
    device.steps.recurrent_cell(run, *map(device.put, (fed, own, bias)))
    assert len(device.run()) == 1
    shares = (np.split(each[0], gates, 1) for each in (fed, own + bias))
    result, kept = equations.advance(*shares, state, cell)
    assert_close(run.states, result)
    assert_close(run.kept, kept)

    of_fed, of_own = (device.empty(fed.shape, float32) for _ in range(2))
    ends = device.put(later), device.put(cell_head) if has_cell else None
    gradients = RecurrenceGradients(device.put(head[None]), of_fed, of_own, *ends)
    device.steps.recurrent_cell_backward(run, gradients)
    assert len(device.run()) == 1
    *expected, carried = equations.retreat(head + later, cell_head, state, cell, result, kept)
    assert_close(of_fed, np.hstack(expected[0]))
    if mode == "gru":
        assert_close(of_own, np.hstack(expected[1]))
    if carried is not None:
        assert_close(gradients.cell or gradients.state, carried)
