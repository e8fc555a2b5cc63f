"""The kernels for pooling, normalisation and recurrences, and the default bodies that they replace."""

from itertools import cycle

import numpy as np
import pytest
from materialise import contiguous
from ops.test_tiling import check, random_windows

from plait import _core, autograd, nd
from plait.ops.backends.cpu.steps import CpuSteps
from plait.ops.core.cells import GATES, MAX_TIMES
from plait.ops.core.declaration import OPERATORS
from plait.ops.core.layers import LayerSteps
from plait.ops.core.samples import Data, call
from plait.ops.core.specs import collapse_axes
from plait.ops.core.windows import Window
from plait.ops.library.nn.recurrent import Stack

INTERNAL = ["normalise", "normalise_backward", "rescale", "recur", "recur_backward"]


def check_samples(name, rng):
    check(name, OPERATORS[name].samples(), rng, [contiguous])


@pytest.mark.parametrize("name", INTERNAL)
def test_each_instruction_set(name, instruction_set, rng):
    check_samples(name, rng)


@pytest.mark.parametrize("name", INTERNAL)
def test_default_bodies_in_float32(name, monkeypatch, rng):
    for step in *INTERNAL, "recurrent_cell", "recurrent_cell_backward":
        monkeypatch.setattr(CpuSteps, step, getattr(LayerSteps, step))
    _core.forget_plans()
    check_samples(name, rng)
    _core.forget_plans()


def wide_windows():
    """Their rows take several registers, and a chunk's rows do not all fit the buffer."""
    for width, kernel, stride, pad in (75, 3, 2, 1), (50, 2, 1, 0), (131, 5, 3, 2), (4096, 2, 2, 0):
        outputs = -(-(width + 2 * pad - kernel) // stride) + 1
        yield Window((9, width), (3, kernel), (2, stride), (1, 1), (1, pad), (5, outputs))


def test_pooling(instruction_set, rng):
    windows = [*random_windows(rng, 1), *wide_windows()]
    for window, kind in zip(windows, cycle(("sum", "avg", "avg_inside")), strict=False):
        data = Data((2, 3, *window.input_size))
        head = Data((2, 3, *window.output_size), tame=True)
        check("pool", [call(data._replace(tame=True), window, kind)], rng, [contiguous])
        check("unpool", [call(head, window, "max", data)], rng, [contiguous])
    for window in wide_windows():
        options = {"stride": window.stride, "pad": window.pad, "pooling_convention": "full"}
        sample = call(Data((2, 3, *window.input_size)), window.kernel, **options)
        check("Pooling", [sample], rng, [contiguous])


@pytest.mark.parametrize(
    ("shape", "axes"), [((1001, 130, 1), (1,)), ((9, 40, 333), (0, 2)), ((9, 40, 333), (2,))]
)
def test_normalising_in_several_chunks(shape, axes, rng):
    data, vector = Data(shape, tame=True), Data(shape[1:2], tame=True)
    statistics = Data((4, *collapse_axes(shape, axes)), tame=True)
    check("normalise", [call(data, vector, vector, 1, axes, 1e-3)], rng, [contiguous])
    check("normalise_backward", [call(data, data, vector, statistics, 1, axes)], rng, [contiguous])
    check("rescale", [call(data, vector, vector, vector, 1)], rng, [contiguous])


@pytest.mark.parametrize(
    ("mode", "length", "batch", "size"),
    [*((mode, 4, 21, 70) for mode in GATES if mode != "rnn_relu"), ("lstm", MAX_TIMES + 2, 1, 2)],
)
def test_a_whole_pass_agrees_with_calls_for_each_time(mode, length, batch, size, rng):
    """Only a call with lengths takes one time at a time."""
    shapes = [(length, batch, 3), (Stack(mode, size, 1, 2).parameter_count(3),)]
    shapes += [(2, batch, size)] * (1 + (mode == "lstm"))
    values = [rng.uniform(-0.2, 0.2, shape) for shape in shapes]

    def run(dtype, **options):
        arrays = [nd.array(each, dtype=dtype) for each in values]
        for array in arrays:
            array.attach_grad()
        options.update(state_size=size, num_layers=1, bidirectional=True, state_outputs=True)
        with autograd.record():
            results = nd.RNN(*arrays, mode=mode, **options)
        autograd.backward(results, [result + 1 for result in results])
        return [each.asnumpy() for each in (*results, *(array.grad for array in arrays))]

    expected = run("float64", sequence_length=nd.full(batch, length), use_sequence_length=True)
    for found, wanted in zip(run("float32"), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * max(np.abs(wanted).max(), 1))


@pytest.mark.parametrize("tracked", range(3))
def test_a_joint_gradient_reaches_the_only_variable(tracked, rng):
    values = [rng.normal(size=shape) for shape in [(2, 9), 9, 9]]

    def gradient(variables):
        arrays = [*map(nd.array, values)]
        for at in variables:
            arrays[at].attach_grad()
        with autograd.record():
            loss = nd.LayerNorm(*arrays) ** 3
        loss.backward()
        return arrays[tracked].grad.asnumpy()

    np.testing.assert_array_equal(gradient([tracked]), gradient(range(3)))
