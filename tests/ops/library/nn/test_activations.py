"""The activations and softmax, on each instruction set that this machine has, and on a GPU."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from activation_cases import (
    assert_within_ulps,
    awkward_rows,
    check_activation,
    check_softmax,
    exactly,
    inputs,
    logits,
)
from checks import FLOATS, assert_holds, raises
from gpus import simulated_gpus
from materialise import LAYOUTS, contiguous
from support import ON_HARDWARE

import plait as mx
from plait import _core, autograd, engine, nd
from plait.ops.backends.cpu import steps as cpu
from plait.ops.core.steps import ACTIVATIONS, SOFTMAXES


@pytest.fixture(params=[*_core.instruction_sets(), "gpu"])
def back_end(request, monkeypatch):
    if request.param == "gpu":
        with nullcontext() if ON_HARDWARE else simulated_gpus(), mx.gpu(0):
            yield
        return
    monkeypatch.setattr(cpu.CpuSteps, "instruction_set", request.param)
    _core.forget_plans()
    yield
    _core.forget_plans()


def both_ways(function, layout=contiguous, **options):
    def value_and_gradient(data, head):
        variable = layout(data)
        variable.attach_grad()
        with autograd.record():
            result = function(variable, **options)
        result.backward(layout(head))
        return result.asnumpy(), variable.grad.asnumpy()

    return value_and_gradient


def along_axis_1(name, **options):
    return both_ways(getattr(nd, name), axis=1, **options)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_values_are_within_4_ulps_and_gradients_within_8(back_end, rng, name):
    for dtype, count in zip(FLOATS, (2_000, 20_000, 5_000), strict=True):
        check_activation(name, both_ways(nd.Activation, act_type=name), rng, dtype, count)


def test_a_gradient_found_from_the_output_would_be_caught(rng):
    def from_output(data, head):
        result = nd.tanh(contiguous(data)).asnumpy()
        return result, head * (1 - result * result)

    with pytest.raises(AssertionError):
        check_activation("tanh", from_output, rng, "float32", 100)


def test_exp_is_right_from_underflow_to_overflow(rng, instruction_set):
    for dtype in FLOATS:
        data = np.append(inputs(rng, dtype, 5_000), np.array([np.inf, -np.inf, np.nan], dtype))
        assert_within_ulps(nd.exp(contiguous(data)).asnumpy(), exactly(np.exp, data), 2)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_element_has_the_same_bits_wherever_it_lies(back_end, rng, name):
    for dtype in "float32", "float64":
        data, head = rng.normal(0, 4, (2, 600)).astype(dtype)
        compute = partial(both_ways, nd.Activation, act_type=name)
        expected = np.array(compute()(data, head))
        for start, size in (1, 1), (2, 7), (3, 17), (5, 95):
            part = slice(start, start + size)
            np.testing.assert_array_equal(compute()(data[part], head[part]), expected[:, part])
        for layout in LAYOUTS if mx.current_context() == mx.cpu() else ():
            np.testing.assert_array_equal(compute(layout)(data, head), expected)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_backward_needs_the_result_of_relu_and_the_input_of_the_others(back_end, name):
    def gradient(overwritten):
        x = nd.array([-1, 2])
        x.attach_grad()
        with autograd.record():
            arrays = {"input": x * 1}
            arrays["result"] = nd.Activation(arrays["input"], name)
            loss = arrays["result"] * 3
        if overwritten:
            arrays[overwritten].detach()[:] = 7
        loss.backward()
        return x.grad.asnumpy()

    needed, spare = ("result", "input") if name == "relu" else ("input", "result")
    np.testing.assert_array_equal(gradient(spare), gradient(None))
    with raises(RuntimeError, "Activation"):
        gradient(needed)


def test_integers_keep_their_dtype():
    large = nd.array([-(2**63), 2**62 + 1], dtype="int64")
    assert_holds(nd.relu(large), [0, 2**62 + 1], "int64")
    assert_holds(nd.sigmoid(nd.array([-1, 0, 50], dtype="int32")), [0, 0, 1], "int32")


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_of_every_length_along_every_axis(back_end, rng, name):
    rows = [(3, length, 1) for length in (1, 2, 15, 20, 21, 24, 31, 32, 33, 64, 91, 1000)]
    columns = [(2, 9, inner) for inner in (2, 7, 8, 41, 64, 65, 203)]
    for dtype in FLOATS:
        for i, shape in enumerate([*rows, *columns, (77, 5, 1)]):
            scale = (1, -0.5)[i % 2]
            compute = along_axis_1(name, temperature=1 / scale)
            check_softmax(name, compute, logits(rng, shape, dtype), rng, scale)


@pytest.fixture
def short_segments(monkeypatch):
    """So that rows are cut at lengths that the exact results can be found for quickly."""
    monkeypatch.setattr(cpu, "SOFTMAX_MAX_UNSPLIT", 512)
    monkeypatch.setattr(cpu, "SOFTMAX_MIN_SEGMENT", 64)


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_of_rows_that_are_cut_into_segments(back_end, short_segments, rng, name):
    for dtype in "float32", "float64":
        for shape in (2, 9001, 1), (2, 403, 3), (2, 151, 77):
            compute = along_axis_1(name, temperature=-2)
            check_softmax(name, compute, logits(rng, shape, dtype), rng, -0.5)


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_of_infinities_and_nan(back_end, short_segments, rng, name):
    for dtype in FLOATS:
        for length in 5, 45, 1000:
            rows = awkward_rows(length, dtype)
            for data in rows, rows.T:
                check_softmax(name, along_axis_1(name), data, rng)


@pytest.mark.parametrize("shape", [(1, 2**21 + 5, 1), (1, 2**18, 1), (1, 2**17, 2)])
def test_the_sum_of_a_long_row_does_not_drift(shape):
    data = np.zeros(shape, "float32")
    data[:, 0] = 1
    expected = np.exp([1, 0]) / (np.e + shape[1] - 1)
    assert_within_ulps(nd.softmax(nd.array(data), axis=1)[0, :2, 0].asnumpy(), expected, 4)


@pytest.mark.parametrize("name", SOFTMAXES)
def test_a_row_has_the_same_bits_wherever_it_lies(back_end, rng, name):
    compute = along_axis_1(name)
    for length in 10, 77:
        data, head = rng.normal(0, 4, (2, 150, length, 1)).astype("float32")
        for axis, (x, g) in (0, (data, head)), (2, (data.T, head.T)):
            some = partial(np.take, indices=[3, 40, 149], axis=axis)
            np.testing.assert_array_equal(compute(some(x), some(g)), [*map(some, compute(x, g))])


def test_softmax_leaves_out_what_is_beyond_each_length(back_end, rng):
    for dtype in FLOATS:
        for shape in (6, 9, 1), (2, 45, 3):
            lengths = np.array([-(2**63), 0, 1, shape[1] // 2, shape[1], 2**63 - 1])
            lengths = lengths.reshape(shape[::2])
            compute = along_axis_1("softmax", length=contiguous(lengths), use_length=True)
            check_softmax("softmax", compute, logits(rng, shape, dtype), rng, lengths=lengths)


def test_softmax_survives_extreme_temperatures(back_end):
    data = nd.array([1, 3, 3, -np.inf])
    assert_holds(nd.softmax(data, temperature=1e-60), [0, 0.5, 0.5, 0])
    assert_holds(nd.softmax(data[1:], temperature=1e60), [0.5, 0.5, 0])
    assert_holds(nd.softmin(nd.array([1e30, -1e30]), temperature=1e-20), [0, 1])


@pytest.mark.parametrize("mode", ["instance", "channel"])
def test_the_gradient_of_softmax_activation(back_end, rng, mode):
    compute = both_ways(nd.SoftmaxActivation, mode=mode)
    data = np.array([[1, 2, 3]], "float32")
    p = np.exp([1, 2, 3]) / np.exp([1, 2, 3]).sum()
    for head in [1, 1, 1], [1, 0, 0], [0.5, -2, 3]:
        result, gradient = compute(data, np.array([head], "float32"))
        np.testing.assert_allclose(result, [p], rtol=3e-7)
        np.testing.assert_allclose(gradient, [(np.diag(p) - np.outer(p, p)) @ head], atol=3e-7)

    data, head = rng.normal(size=(2, 2, 3, 4, 5)).astype("float32")
    plain = both_ways(nd.softmax, axis=1 if mode == "channel" else -1)
    np.testing.assert_array_equal(compute(data, head), plain(data, head))


def test_debug_mode_accepts_the_rounding_of_a_confident_loss():
    with engine.debug():
        loss = nd.softmax_cross_entropy(nd.array([[12, 0]]), nd.array([0]))
    assert abs(loss.item() - np.log1p(np.exp(-12))) < np.finfo("float32").eps


def test_cross_entropy_is_exact_for_a_hopeless_guess_and_checks_its_labels(back_end):
    data = nd.array([[0, 200], [0, 200]])
    assert_holds(nd.softmax_cross_entropy(data, nd.array([0, -1])), [200])
    with raises(IndexError, "softmax_cross_entropy", "index 2", "size 2"):
        nd.softmax_cross_entropy(data, nd.array([0, 2])).wait_to_read()


def test_softmax_output_uses_the_head_only_if_asked(back_end):
    data, head = np.zeros((1, 2), "float32"), np.array([[3, 5]], "float32")
    for out_grad, expected in (False, [[-0.5, 0.5]]), (True, [[-1.5, 2.5]]):
        compute = both_ways(nd.SoftmaxOutput, label=nd.array([0]), out_grad=out_grad)
        assert compute(data, head)[1].tolist() == expected


def test_bad_arguments_are_refused_by_name():
    data, lengths = nd.zeros((2, 3, 4)), nd.ones((2, 3), dtype="int32")
    output = partial(nd.SoftmaxOutput, data, nd.zeros(2))
    for builtin, fragment, refused in [
        (ValueError, "act_type", lambda: nd.Activation(data, "gelu")),
        (TypeError, "dtype bool", lambda: nd.relu(data.astype(bool))),
        (TypeError, "dtype int32", lambda: nd.softmax(lengths)),
        (TypeError, "dtype", lambda: nd.softmax(data, dtype="int32")),
        (ValueError, "axis 3", lambda: nd.softmax(data, axis=3)),
        (ValueError, "temperature", lambda: nd.softmax(data, temperature=0)),
        (ValueError, "temperature", lambda: nd.softmin(data, temperature=np.nan)),
        (ValueError, "use_length", lambda: nd.softmax(data, lengths)),
        (ValueError, "use_length", lambda: nd.softmax(data, use_length=True)),
        (ValueError, "use_length", lambda: nd.log_softmax(data, use_length=True)),
        (TypeError, "axis=", lambda: nd.softmax(data, 1)),
        (TypeError, "length", lambda: nd.softmax(data, nd.ones((2, 3)), use_length=True)),
        (ValueError, "(2, 4)", lambda: nd.softmax(data, lengths, axis=1, use_length=True)),
        (ValueError, "mode", lambda: nd.SoftmaxActivation(data, "pixel")),
        (ValueError, "(batch, classes)", lambda: nd.softmax_cross_entropy(data, nd.zeros(2))),
        (ValueError, "preserve_shape", lambda: nd.SoftmaxOutput(data, nd.zeros((2, 3)))),
        (ValueError, "normalization", lambda: output(normalization="mean")),
        (ValueError, "smooth_alpha", lambda: output(smooth_alpha=2)),
        (ValueError, "ignore_label", lambda: output(ignore_label=np.nan)),
    ]:
        with raises(builtin, fragment):
            refused()
