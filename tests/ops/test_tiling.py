"""Kernels that work in tiles agree with their references, wherever the tiles' borders fall."""

import math
from itertools import cycle, product

import numpy as np
import pytest
from materialise import contiguous, strided, transposed, with_values
from ops.test_conformance import assert_agree, run
from plait.nd import NDArray

from plait import _core
from plait.ops.backends.cpu.steps import CpuSteps
from plait.ops.core.declaration import OPERATORS
from plait.ops.core.dtypes import bool_, float16, float32, int8, uint8
from plait.ops.core.samples import Data, call
from plait.ops.core.tiles import split_into_tiles
from plait.ops.core.windows import Window, extents_of
from plait.ops.dispatch.binding import bind


@pytest.fixture(params=[1, 7, 40, 300])
def small_tiles(request, monkeypatch):
    monkeypatch.setattr(CpuSteps, "min_tile_size", request.param)
    monkeypatch.setattr("plait.ops.library.reduce.kernels.MIN_COLUMNS", 2)
    monkeypatch.setattr("plait.ops.core.convolving.LARGE_TILE", 1)
    monkeypatch.setattr("plait.ops.core.windows.MAX_FOLD_STEPS", 24)
    monkeypatch.setattr("plait.ops.library.linalg.kernels.LARGE_COPY", 1)
    monkeypatch.setattr("plait.ops.library.linalg.kernels.MIN_DEPTH", 4)
    _core.forget_plans()
    yield
    _core.forget_plans()


def check(name, samples, rng, layouts=(contiguous, strided, transposed)):
    operator = OPERATORS[name]
    kernel, reference = bind(operator, NDArray), bind(operator, NDArray, use_reference=True)
    for sample in samples:
        values = with_values(sample, rng)
        expected = run(reference, values, contiguous)
        for layout in layouts:
            where = f"{name}, {layout.__name__}, {sample}"
            assert_agree(operator, run(kernel, values, layout), expected, where)


@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (3, 1, 5), (2, 3, 4, 2)])
def test_tiles_cover_a_shape_once_in_row_major_order(shape):
    numbered = np.arange(math.prod(shape)).reshape(shape)
    for max_size in range(50):
        covered = []
        for tile in split_into_tiles(shape, max_size):
            assert 0 < tile.size <= max(max_size, 1)
            covered += [
                *numbered[tuple(slice(at, at + n) for at, n in zip(*tile, strict=True))].flat
            ]
        assert covered == [*range(numbered.size)]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("sum", Data((3, 4, 5), int8)),
        ("np.mean", Data((3, 4, 5), uint8)),
        ("max", Data((3, 4, 5), float16)),
        ("np.all", Data((3, 4, 2), float32)),
    ],
)
def test_reductions(name, data, small_tiles, rng):
    check(name, [call(data, axes) for axes in [None, 0, 1, 2, (2, 0), (1, 2)]], rng)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_positions_of_extremes(name, small_tiles, rng):
    cases = product((float16, int8, bool_), (None, 0, 1, 2))
    check(name, [call(Data((3, 9, 4), dtype), axis) for dtype, axis in cases], rng)


def test_matrix_products(small_tiles, rng):
    shapes = [((3, 1, 2, 11), (2, 11, 3)), ((19, 9), (9,)), ((1, 10), (10, 13)), ((50,), (50,))]
    for (a, b), dtype in product(shapes, (float16, float32)):
        check("np.matmul", [call(Data(a, dtype, tame=True), Data(b, dtype, tame=True))], rng)


def random_windows(rng, max_dilation):
    """Some have padding wider than the kernel, skip input, or end outside the image."""
    for rank in (1, 1, 2, 2, 2, 3):
        size, kernel, stride, dilate, pad = (
            tuple(rng.integers(low, high + 1, rank).tolist())
            for low, high in [
                (1, 12 // rank),
                (1, 5 - rank),
                (1, 3),
                (1, max_dilation),
                (0, 4 - rank),
            ]
        )
        axes = zip(size, pad, extents_of(kernel, dilate), stride, strict=True)
        outputs = [
            max(n + 2 * p - extent, 0) // s + int(rng.integers(1, 3)) for n, p, extent, s in axes
        ]
        yield Window(size, kernel, stride, dilate, pad, tuple(outputs))


def test_convolutions(small_tiles, rng):
    for window, dtype in zip(random_windows(rng, 3), cycle((float32, float16)), strict=False):
        groups, channels, filters = rng.integers(1, 4, 3).tolist()
        data = Data((2, groups * channels, *window.input_size), dtype, tame=True)
        weight = Data((groups * filters, channels, *window.kernel), dtype, tame=True)
        head = Data((2, groups * filters, *window.output_size), dtype, tame=True)
        for name, arrays in [
            ("convolution_forward", (data, weight)),
            ("convolution_backward_data", (head, weight)),
            ("convolution_backward_weight", (data, head)),
        ]:
            check(name, [call(*arrays, window, groups)], rng, [strided])


def test_pooling(small_tiles, rng):
    for window, kind in zip(
        random_windows(rng, 1), cycle(("max", "avg_inside", "avg")), strict=False
    ):
        data = [Data((2, 2, *window.input_size))] * (kind == "max")
        for name, size in [("pool", window.input_size), ("unpool", window.output_size)]:
            values = Data((2, 2, *size), tame=True)
            check(name, [call(values, window, kind, *data)], rng, [strided])


@pytest.mark.parametrize(
    "name", ["Convolution", "Deconvolution", "Pooling", "centre", "softmax_cross_entropy"]
)
def test_layers_on_their_own_samples(name, small_tiles, rng):
    check(name, OPERATORS[name].samples(), rng, [transposed])
