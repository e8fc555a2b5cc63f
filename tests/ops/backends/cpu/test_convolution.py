"""The convolution kernels of each instruction set, on small integers, whose sums are exact."""

import math

import numpy as np
import pytest
from materialise import at_an_offset, strided
from support import run_script

from plait import nd
from plait.ops.core.windows import Convolution, Window, extents_of
from plait.ops.dispatch.binding import functions

KERNELS, REFERENCES = (functions(nd.NDArray, use_reference) for use_reference in (False, True))


def layer_of(batch, channels, filters, size, kernel, stride=1, dilate=1, pad=0, groups=1):
    kernel, stride, dilate, pad = (
        tuple(np.broadcast_to(each, len(size)).tolist()) for each in (kernel, stride, dilate, pad)
    )
    axes = zip(size, pad, extents_of(kernel, dilate), stride, strict=True)
    outputs = tuple(max(n + 2 * p - extent, 0) // step + 1 for n, p, extent, step in axes)
    window = Window(size, kernel, stride, dilate, pad, outputs)
    return Convolution(window, groups, batch, channels * groups, filters * groups)


LAYERS = {
    "one position left over, in blocks of terms": layer_of(1, 70, 13, (7, 7), 3, pad=1),
    "four positions left over": layer_of(2, 9, 9, (14, 14), 3, pad=1),
    "only left-over positions": layer_of(1, 67, 5, (1, 2), 1),
    "parts of the filters and channels": layer_of(1, 64, 300, (5, 10), 3, pad=1),
    "pointwise, in several passes": layer_of(2, 5, 17, (31, 33), 1),
    "pointwise, in blocks of terms": layer_of(1, 600, 4, (3, 6), 1),
    "pointwise with padding": layer_of(1, 4, 5, (4, 5), 1, pad=2),
    "planes a power of two apart": layer_of(1, 19, 4, (16, 16), 3, pad=1),
    "a stride of 2": layer_of(2, 11, 10, (37, 41), 7, stride=2, pad=3),
    "a stride that skips input": layer_of(2, 4, 4, (20, 61), 1, stride=(3, 2)),
    "one column": layer_of(1, 4, 4, (70, 1), (3, 1), pad=(1, 0)),
    "the most taps": layer_of(1, 5, 4, (30, 12), (16, 8)),
    "too many taps": layer_of(1, 4, 4, (150,), 129),
    "parts of the batch": layer_of(37, 6, 21, (12, 12), 5, groups=2),
    "parts of the positions": layer_of(1, 8, 24, (61, 63), 3),
    "Winograd, with odd sizes": layer_of(1, 16, 35, (23, 25), 3, pad=1),
    "Winograd, in blocks of channels": layer_of(3, 80, 32, (14, 14), 3, pad=1),
    "Winograd, in parts of the filters": layer_of(1, 16, 131, (8, 68), 3, pad=(1, 0)),
    "Winograd, in one column": layer_of(1, 16, 32, (257, 1), 3, pad=(3, 1)),
    "depthwise, in parts": layer_of(3, 1, 1, (7, 7), 3, pad=1, groups=75),
    "depthwise, in bands": layer_of(2, 1, 1, (53, 37), 3, pad=(3, 1), groups=3),
    "depthwise, in bands with a stride": layer_of(1, 1, 1, (76, 67), 3, 2, pad=(1, 4), groups=3),
    "depthwise, in parts of tiles": layer_of(1, 1, 1, (5, 6), 3, pad=1, groups=75),
    "depthwise, in several lists": layer_of(1, 1, 1, (150, 75), 5, stride=2, pad=2, groups=9),
    "depthwise, in parts of the positions": layer_of(1, 1, 1, (90, 70), 3, groups=11),
    "several filters for each channel": layer_of(2, 1, 5, (9, 8), 3, groups=4),
}


def random_layer(rng):
    rank = int(rng.integers(1, 4))
    size = tuple(rng.integers(1, (90, 24, 8)[rank - 1], rank).tolist())
    window = (rng.integers(low, high, rank) for low, high in [(1, 5), (1, 4), (1, 3), (0, 4)])
    counts = [1, 1] if rng.random() < 0.4 else rng.integers(3, 11, 2).tolist()
    return layer_of(int(rng.integers(1, 3)), *counts, size, *window, int(rng.integers(1, 4)))


def check(layer, rng, layout=at_an_offset):
    def integers(*shape):
        return layout(rng.integers(-3, 4, shape).astype("float32"))

    shapes = layer.input_shape, layer.weight_shape, layer.output_shape
    data, weight, head = (integers(*shape) for shape in shapes)
    filters = layer.weight_shape[0]
    epilogue = {name: integers(filters) for name in ("bias", "gamma", "beta", "moving_mean")}
    epilogue |= {"moving_var": nd.full(filters, 3), "eps": 1, "residual": head, "bounds": (-9, 20)}
    for name, arrays, options in [
        ("convolution_forward", (data, weight), {}),
        ("folded_convolution", (data, weight), epilogue),
        ("convolution_backward_data", (head, weight), {}),
        ("convolution_backward_weight", (data, head), {}),
    ]:
        found, expected = (
            getattr(F, name)(*arrays, layer.window, layer.groups, **options).asnumpy()
            for F in (KERNELS, REFERENCES)
        )
        np.testing.assert_array_equal(found, expected, f"{name} of {vars(layer)}")


@pytest.mark.parametrize("name", LAYERS)
def test_each_way_of_dividing_the_work(name, instruction_set, rng):
    check(LAYERS[name], rng)


def test_random_layers(instruction_set, rng):
    for layout in (at_an_offset, strided) * 15:
        check(random_layer(rng), rng, layout)


def test_plans_for_new_sizes(rng):
    """After a few sizes they come from a template, which must choose its kernels as a rule does."""
    for size in range(3, 28):
        data, weight = (
            nd.array(rng.integers(-3, 4, shape)) for shape in [(1, 16, size, size), (32, 16, 3, 3)]
        )
        found, expected = (
            F.Convolution(data, weight, kernel=(3, 3), num_filter=32, no_bias=True).asnumpy()
            for F in (KERNELS, REFERENCES)
        )
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("channels", [1, 8], ids=["depthwise", "dense"])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_special_value_reaches_only_its_windows(value, channels, stride, instruction_set):
    layer = layer_of(2, channels, channels, (7, 7), 3, stride, pad=1, groups=2)
    data, weight, head = map(nd.ones, (layer.input_shape, layer.weight_shape, layer.output_shape))
    data[0, -1, -1, -1] = data[1, 0, 3, 0] = head[1, -1, 1, 0] = value
    for name, arrays, options in [
        ("folded_convolution", (data, weight), {"bounds": (0, math.inf)}),
        ("convolution_backward_data", (head, weight), {}),
        ("convolution_backward_weight", (data, nd.ones_like(head)), {}),
    ]:
        found, expected = (
            getattr(F, name)(*arrays, layer.window, 2, **options).asnumpy()
            for F in (KERNELS, REFERENCES)
        )
        np.testing.assert_array_equal(found, expected, name)


def test_winograd_keeps_a_nan_in_its_windows_and_rounds_little(instruction_set, rng):
    layer = layer_of(1, 32, 32, (23, 24), 3, pad=1)
    shapes = layer.input_shape, layer.weight_shape
    data, weight = (nd.array(rng.uniform(0.01, 0.1, shape)) for shape in shapes)
    data[0, 3, 10, 11] = data[0, 20, 5, -1] = data[0, 0, 0, 0] = math.nan
    found, expected = (
        F.convolution_forward(data, weight, layer.window, 1).asnumpy()
        for F in (KERNELS, REFERENCES)
    )
    np.testing.assert_allclose(found, expected, 16 * np.finfo("float32").eps, equal_nan=True)


def test_the_bits_do_not_depend_on_the_number_of_threads():
    script = """
        import hashlib
        import numpy as np
        from plait import autograd, nd

        rng = np.random.default_rng(0)
        for groups in (1, 64):
            x = nd.array(rng.normal(size=(5, 64, 14, 14)))
            w = nd.array(rng.normal(size=(64, 64 // groups, 3, 3)))
            x.attach_grad(), w.attach_grad()
            with autograd.record():
                y = nd.Convolution(x, w, nd.ones(64), (3, 3), num_filter=64, num_group=groups)
            y.backward(y)
            for array in (y, x.grad, w.grad):
                print(hashlib.sha256(array.asnumpy()).hexdigest())
    """
    one, three = (run_script(script, PLAIT_NUM_THREADS=count).stdout for count in "13")
    assert len(one.split()) == 6
    assert one == three
