"""Kernels that work in tiles agree with their references, wherever the tiles' borders fall."""

import math
from itertools import product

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
from plait.ops.dispatch.binding import bind


@pytest.fixture(params=[1, 7, 40, 300])
def small_tiles(request, monkeypatch):
    monkeypatch.setattr(CpuSteps, "min_tile_size", request.param)
    monkeypatch.setattr("plait.ops.library.reduce.kernels.MIN_COLUMNS", 2)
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
