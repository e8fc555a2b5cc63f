"""What the generated tests cannot see of the layers: refusals, state, draws and large batches."""

import numpy as np
import pytest
from checks import FLOATS, assert_holds, raises

import plait as mx
from plait import autograd, engine, nd
from plait.ops.dispatch.binding import functions


def ones(*shape):
    return nd.ones(shape)


def with_gradients(function, *arrays, head=None):
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        result = function(*arrays)
    result.backward(head)
    return [result, *(array.grad for array in arrays)]


def convolve(data=(1, 2, 4), weight=(2, 2, 3), function=nd.Convolution, **options):
    options = {"kernel": 3, "num_filter": 2, "no_bias": True, **options}
    return function(ones(*data), ones(*weight), **options)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: nd.FullyConnected(ones(2, 3), ones(4, 2), ones(4), 4), "shape (4, 3)"),
        (lambda: nd.FullyConnected(ones(2, 3), ones(4, 3), ones(3), 4), "bias must have"),
        (lambda: nd.FullyConnected(ones(2, 3), ones(4, 3), num_hidden=4), "no_bias=True"),
        (lambda: nd.FullyConnected(ones(2, 3), ones(4, 3), ones(4), 4, True), "a bias is given"),
        (lambda: convolve(data=(2, 4)), "a channel axis"),
        (lambda: convolve(data=(1, 2, 2)), "the kernel spans (3,)"),
        (lambda: convolve(weight=(2, 1, 3)), "weight must have shape (2, 2, 3)"),
        (lambda: convolve(kernel=(3, 3)), "kernel needs 1 numbers"),
        (lambda: convolve(stride=0), "stride"),
        (lambda: convolve(num_group=3), "num_group=3 must divide"),
        (lambda: convolve(layout="NWC"), "layout"),
        (lambda: convolve(function=nd.Deconvolution, adj=1), "below stride"),
        (lambda: convolve(function=nd.Deconvolution, pad=3), "leaves sizes (0,)"),
        (lambda: convolve(function=nd.Deconvolution, target_shape=7), "at most (6,)"),
        (lambda: nd.Pooling(ones(1, 1, 4, 4)), "kernel needs 2 numbers"),
        (lambda: nd.Pooling(ones(1, 1, 0), global_pool=True), "nothing to pool"),
        (lambda: nd.Pooling(ones(1, 1, 4), 2, "lp", p_value=4), "p_value"),
        (lambda: nd.Pooling(ones(1, 1, 4), 2, pad=1, pooling_convention="same"), "pads by itself"),
        (lambda: nd.Pooling(ones(1, 1, 4), 2, pad=2), "pad (2,) must be below kernel (2,)"),
        (lambda: nd.BatchNorm(ones(2, 3), ones(3), ones(3), ones(3), ones(2)), "moving_var must"),
        (lambda: nd.LayerNorm(ones(2, 3), ones(2), ones(3)), "gamma must have shape (3,)"),
        (lambda: nd.InstanceNorm(ones(2, 3), ones(3), ones(3)), "more axes"),
        (lambda: nd.Dropout(ones(2), 1.5), "from 0 to 1"),
        (lambda: nd.LeakyReLU(ones(2, 3), ones(2), "prelu"), "gamma of shape (2,)"),
        (lambda: nd.LeakyReLU(ones(2, 3), ones(3)), "only for act_type='prelu'"),
        (lambda: nd.LeakyReLU(ones(2), act_type="rrelu", lower_bound=1), "in order"),
    ],
)
def test_bad_calls_are_refused_with_the_cause(call, cause):
    with raises(ValueError, cause):
        call()


def test_layers_take_floats_of_one_dtype():
    with raises(TypeError, "int32"):
        nd.Pooling(ones(1, 1, 4).astype("int32"), 2)
    with raises(TypeError, "float32 and float64"):
        nd.FullyConnected(ones(2, 3), ones(4, 3), ones(4).astype("float64"), 4)


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("Convolution", [(50, 6, 16, 16), (4, 3, 3, 3), (4,)], {"num_filter": 4, "num_group": 2}),
        ("Pooling", [(50, 6, 16, 16)], {}),
        ("Pooling", [(50, 6, 16, 16)], {"pool_type": "avg", "count_include_pad": False}),
    ],
)
def test_a_batch_that_is_cut_into_parts_agrees_with_the_reference(name, shapes, options, rng):
    values = [rng.integers(-3, 4, shape) for shape in shapes]

    def run(use_reference):
        function = getattr(functions(nd.NDArray, use_reference), name)
        layer = lambda *arrays: function(*arrays, kernel=(3, 3), pad=(1, 1), **options)  # noqa: E731
        return with_gradients(lambda *x: layer(*x) * layer(*x), *map(nd.array, values))

    for found, expected in zip(run(False), run(True), strict=True):
        np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=1e-5, atol=1e-5)


def test_max_pooling_sends_an_infinite_gradient_only_to_the_maximum():
    data, head = nd.array([[[1, 2, 4, 3]]]), nd.array([[[np.inf, np.nan]]])
    _, gradient = with_gradients(lambda x: nd.Pooling(x, 2, stride=2), data, head=head)
    assert_holds(gradient, [[[0, np.inf, np.nan, 0]]])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("length", [2, 49, 5000, 300_001])
def test_global_max_pooling_leaves_out_nan(dtype, length):
    planes = np.full((1, 5, length), np.nan, dtype)
    planes[0, 0, 0], planes[0, 1, -1], planes[0, 2, 1], planes[0, 3] = -2, 3, np.inf, -np.inf
    lowest = np.finfo(dtype).min
    result = nd.Pooling(nd.array(planes, dtype=dtype), global_pool=True)
    assert_holds(result, [[[-2], [3], [np.inf], [lowest], [lowest]]], dtype)


def test_same_pooling_pads_at_the_end():
    data = nd.array([[[1, 2, 3, 4, -5]]])
    assert_holds(nd.Pooling(data, 3, stride=2, pooling_convention="same"), [[[3, 4, -5]]])


def test_batch_norm_moves_its_statistics_once_in_the_forward_pass():
    data, gamma, mean, var = nd.array([[0], [4]]), nd.array([3]), nd.zeros(1), nd.ones(1)
    for array in (data, gamma, mean):
        array.attach_grad()
    gamma.grad[:] = 7
    with autograd.record():
        result = nd.BatchNorm(data, gamma, nd.zeros(1), mean, var, eps=0, momentum=0.5)
    assert (mean.item(), var.item()) == (1, 2.5)
    result.backward()
    nd.BatchNorm(data, gamma, nd.zeros(1), mean, var)
    assert (mean.item(), var.item()) == (1, 2.5)
    assert_holds(result, [[-1], [1]])
    assert (gamma.item(), gamma.grad.item()) == (3, 0)


def test_a_refused_failed_or_empty_batch_leaves_the_statistics():
    mean, var, variable = nd.zeros(1), nd.ones(1), ones(2, 1)
    variable.attach_grad()
    with autograd.record():
        with raises(mx.PlaitError, "in place"):
            nd.BatchNorm(ones(2, 1), ones(1), ones(1), mean, var, out=variable)
        with raises(ValueError, "overlaps"):
            nd.BatchNorm(ones(2, 1), ones(1), ones(1), mean, mean)
        nd.BatchNorm(ones(0, 1), ones(1), ones(1), mean, var)
    with autograd.train_mode(), raises(IndexError, "index 9"):
        nd.BatchNorm(ones(2, 1)[nd.array([0, 9])], ones(1), ones(1), mean, var).wait_to_read()
    assert (mean.item(), var.item()) == (0, 1)


def test_a_large_mean_does_not_swamp_the_variance():
    assert_holds(
        nd.LayerNorm(nd.array([[1e6 - 1, 1e6 + 1]]), ones(2), nd.zeros(2), eps=0), [[-1, 1]]
    )


def normalisations(dtype):
    """Each layer as a function of (2, 3, length) data, and the axes of its statistics."""

    def vectors(length):
        return nd.ones(length, dtype=dtype), nd.zeros(length, dtype=dtype)

    return {
        "BatchNorm": (lambda x: nd.BatchNorm(x, *vectors(3), *vectors(3)[::-1], eps=1e-5), (0, 2)),
        "LayerNorm": (lambda x: nd.LayerNorm(x, *vectors(x.shape[2])), (2,)),
        "InstanceNorm": (lambda x: nd.InstanceNorm(x, *vectors(3), eps=1e-5), (2,)),
    }


@pytest.mark.parametrize("name", [*normalisations("float32"), "RNN"])
def test_the_data_and_the_result_may_be_written_before_the_backward_pass(name, rng):
    def recurrent(x):
        return nd.RNN(
            x + 0, ones(40) / 9, ones(1, 3, 4), state_size=4, num_layers=1, mode="rnn_tanh"
        )

    def in_place(x):
        x = x + 0
        result = layer(x)
        result *= 2
        x += result
        return x * x

    layer = recurrent if name == "RNN" else normalisations("float32")[name][0]
    values = rng.normal(size=(2, 3, 4))
    _, found = with_gradients(in_place, nd.array(values))
    _, expected = with_gradients(lambda x: (x + layer(x) * 2) ** 2, nd.array(values))
    np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", normalisations("float32"))
def test_a_constant_of_any_size_is_standardised_to_zero(name, dtype):
    layer, _ = normalisations(dtype)[name]
    largest = float(np.finfo(dtype).max)
    for value in (0.1, -12345.678, largest**0.6, -largest):
        data = nd.full((2, 3, 1369), value, dtype=dtype)
        result, gradient = with_gradients(layer, data)
        assert not result.asnumpy().any(), value
        assert np.abs(gradient.asnumpy()).max() < 1e-3, value


@pytest.mark.parametrize(
    ("dtype", "mean", "spread"),
    [
        ("float16", 0, 2e4),
        ("float16", 6e4, 64),
        ("float32", 1e6, 0.1),
        ("float32", 0, 1e30),
        ("float64", 1e15, 0.2),
    ],
)
@pytest.mark.parametrize("name", normalisations("float32"))
def test_standardising_keeps_its_accuracy_at_any_mean_and_spread(name, dtype, mean, spread, rng):
    layer, axes = normalisations(dtype)[name]
    values = (mean + spread * rng.uniform(-1, 1, (2, 3, 500))).astype(dtype)
    head = rng.uniform(-1, 1, values.shape).astype(dtype)
    found = with_gradients(layer, nd.array(values, dtype=dtype), head=nd.array(head, dtype=dtype))

    centred = values.astype("float64") - mean  # which is exact
    centred -= centred.mean(axes, keepdims=True)
    deviation = np.sqrt(centred.var(axes, keepdims=True) + 1e-5)
    result = centred / deviation
    head = head - head.mean(axes, "float64", keepdims=True)
    gradient = (head - result * (head * result).mean(axes, keepdims=True)) / deviation
    limits = np.finfo(dtype)
    for array, expected in zip(found, (result, gradient), strict=True):
        error = 8 * float(limits.eps) * np.abs(expected).max() + float(limits.smallest_subnormal)
        np.testing.assert_allclose(array.asnumpy(), expected, rtol=0, atol=error)


@pytest.mark.parametrize(
    ("dtype", "value"), [("float16", 6e4), ("float16", 1e-4), ("float32", 1e37), ("float32", 1e-30)]
)
def test_sums_of_squares_neither_overflow_nor_vanish(dtype, value):
    data, rtol = nd.full((1, 1, 16), value, dtype=dtype), 2 * np.finfo(dtype).eps
    np.testing.assert_allclose(nd.L2Normalization(data, eps=0).asnumpy(), 0.25, rtol)
    np.testing.assert_allclose(nd.norm(data / 4).item(), value, rtol)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda x: nd.mean(x),
        lambda x: nd.norm(x / 4096, ord=1),
        lambda x: nd.Pooling(x, pool_type="avg", global_pool=True),
        lambda x: nd.Pooling(x, (9, 9), "avg", pad=(4, 4), count_include_pad=False),
        lambda x: nd.Pooling(x / 4, (4, 4), "lp", p_value=2),
        lambda x: nd.Pooling(x / 2, (2, 4), "lp", p_value=3),
        lambda x: nd.contrib.AdaptiveAvgPooling2D(x, 3),
        lambda x: nd.contrib.BilinearResize2D(x, height=5, width=70),
        lambda x: nd.contrib.ROIAlign(x, nd.array([[0, 0, 0, 60, 60]]), (1, 1), 1),
    ],
)
def test_a_float16_statistic_that_fits_is_not_lost_on_the_way(statistic):
    result = statistic(nd.full((1, 1, 64, 64), 6e4, dtype="float16")).asnumpy()
    np.testing.assert_allclose(result, 6e4, rtol=1e-3)


def test_debug_mode_accepts_a_large_mean_and_a_chaotic_recurrence(rng):
    data = nd.array(1e4 + rng.normal(size=(3, 9)), dtype="float64")
    weights, state = nd.array(rng.normal(size=50 * 53)), ones(1, 1, 50)
    with engine.debug():
        rows = nd.LayerNorm(data, data[0] * 0 + 1, data[0] * 0)
        states = nd.RNN(ones(99, 1, 1), weights, state, None, None, 50, 1, mode="rnn_tanh")
    np.testing.assert_allclose(rows.asnumpy().mean(1), 0, atol=1e-14)
    assert np.abs(states.asnumpy()).max() <= 1


def test_dropout_drops_its_share_and_passes_the_gradient_where_it_kept():
    mx.random.seed(1)
    result, gradient = with_gradients(lambda x: nd.Dropout(x, 0.75), ones(40_000))
    assert set(np.unique(result.asnumpy())) == {0, 4}
    assert abs((result == 0).mean().item() - 0.75) < 0.011  # five standard deviations
    assert_holds(gradient, result.asnumpy())


def test_dropout_shares_a_draw_along_its_axes_and_can_drop_everything():
    mx.random.seed(1)
    rows = nd.Dropout(ones(3, 100), mode="always", axes=0).asnumpy()
    assert (rows == rows[0]).all()
    assert 0 < np.count_nonzero(rows[0]) < 100
    assert_holds(nd.Dropout(ones(2), 1, "always"), [0, 0])


def test_dropout_draws_the_same_in_sync_mode():
    def draw():
        mx.random.seed(3)
        return [nd.Dropout(ones(100_000), mode="always") for _ in range(2)]

    threaded = draw()
    with engine.sync():
        for found, expected in zip(draw(), threaded, strict=True):
            assert_holds(found, expected.asnumpy())
    assert (threaded[0] != threaded[1]).sum().item()


def test_rrelu_draws_its_slopes_between_the_bounds_in_training():
    mx.random.seed(1)
    with autograd.train_mode():
        result, slopes = nd.LeakyReLU(-ones(4000), None, "rrelu", lower_bound=1, upper_bound=2)
    assert_holds(result, -slopes.asnumpy())
    np.testing.assert_allclose(np.quantile(slopes.asnumpy(), [0, 0.5, 1]), [1, 1.5, 2], atol=0.04)
