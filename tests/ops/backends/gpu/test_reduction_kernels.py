import math

import numpy as np
import pytest

from plait.ops.backends.gpu import tiling
from plait.ops.core.dtypes import DTYPES, FLOATS, bool_, float16, float32, float64, int8, int64
from plait.ops.core.steps import REDUCTIONS, reduction_dtype

from . import catalogue
from .values import any_bits, assert_same, assert_same_bytes, edges

# Rows for teams within a warp and across warps, then columns: narrow, in strips, and short.
WHOLE = [(300, 1, 1), (70, 3, 1), (9, 40, 1), (5, 1000, 1), (2, 4099, 1)]
WHOLE += [(50, 5, 3), (3, 100, 3), (2, 170, 37), (2, 130, 70), (2, 3, 300)]
CUT = [(1, 24_576, 1), (2, 16_391, 1), (2, 5503, 3), (2, 530, 65)]


def emit_kernels(steps):
    catalogue.emit_reductions(steps, 1)


def reduced(device, function, data, shift=0):
    out = device.empty((data.shape[0], 1, data.shape[2]), reduction_dtype(function, data.dtype))
    device.steps.reduce(function, device.put(data, shift), out)
    assert len(device.run()) == 1
    return device.get(out)


def best_positions(device, data, largest):
    out = device.empty((data.shape[0], 1, data.shape[2]), int64)
    device.steps.arg_extreme(device.put(data), largest, out)
    device.run()
    return device.get(out)


def running_sums(device, data, backwards=False, shift=0):
    out = device.empty(data.shape, data.dtype, shift)
    device.steps.cumsum(device.put(data, shift), backwards, out)
    device.run()
    return device.get(out)


def as_numbers(data):
    return (data.view("u1") != 0).astype("u1") if data.dtype == bool_ else data


def by_numpy(function, data):
    wide = as_numbers(data).astype(reduction_dtype(function, data.dtype))
    terms = {
        "sum_of_abs": np.abs,
        "sum_of_squares": np.square,
        "nansum": lambda x: np.where(x == x, x, 0),
        "nanprod": lambda x: np.where(x == x, x, 1),
        "nanmax": lambda x: np.where(x == x, x, -np.inf),
    }
    with np.errstate(all="ignore"):
        wide = terms.get(function, np.asarray)(wide)
        return getattr(np, REDUCTIONS[function])(wide, 1, keepdims=True).astype(wide.dtype)


def test_the_shapes_here_reach_both_paths():
    assert all(tiling.tiling_of(shape).segments == 1 for shape in WHOLE)
    assert all(tiling.tiling_of(shape).segments > 1 for shape in CUT)


def test_every_reduction_of_every_pair_of_special_values(device):
    for dtype in DTYPES:
        values = edges(dtype)
        pairs = values[np.indices((values.size,) * 2).reshape(2, -1).T][..., None].copy()
        for function, combine in REDUCTIONS.items():
            if function == combine or dtype in FLOATS:
                found, expected = reduced(device, function, pairs), by_numpy(function, pairs)
                np.testing.assert_array_equal(found, expected, f"{function} {dtype}", strict=True)
        for largest, find in (True, np.argmax), (False, np.argmin):
            expected = find(as_numbers(pairs), 1, keepdims=True)
            assert_same(best_positions(device, pairs, largest), expected)


def test_each_element_is_counted_once_along_any_axis(device, rng):
    for shape in WHOLE + CUT:
        data = any_bits(rng, shape, int64)
        assert_same(reduced(device, "sum", data), by_numpy("sum", data))


@pytest.mark.parametrize(
    ("function", "dtype"),
    [("min", int8), ("prod", int8), ("nanmax", float16), ("sum_of_squares", float16)],
)
def test_partial_results_are_combined_and_are_not_taken_for_terms(device, rng, function, dtype):
    for shape in CUT[1:3]:
        data = (2 * rng.integers(-50, 50, shape) + 1).astype(dtype)
        assert_same(reduced(device, function, data), by_numpy(function, data))


def test_the_first_of_the_best_is_found_along_any_axis(device, rng):
    for i, shape in enumerate(WHOLE + CUT):
        data = rng.integers(shape[1] // 4 + 1, size=shape).astype(float32)
        data[0, shape[1] // 2 :, 0] = np.nan if i % 3 == 0 else 0
        expected = (np.argmax if i % 2 else np.argmin)(data, 1, keepdims=True)
        assert_same(best_positions(device, data, largest=bool(i % 2)), expected)


def test_running_sums_along_any_axis_in_either_direction(device, rng):
    for i, shape in enumerate(WHOLE + CUT):
        data, way = any_bits(rng, shape, int64), (1, -1)[i % 2]
        assert_same(running_sums(device, data, way < 0), data[:, ::way].cumsum(1)[:, ::way])


@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
def test_a_running_sum_is_spoilt_only_from_an_infinity_on(device, dtype):
    for shape in (1, 16_391, 1), (1, 300, 2):
        data = np.ones(shape, dtype)
        data[:, :70], data[:, -150], data[:, -7] = -0.0, np.inf, -np.inf
        with np.errstate(invalid="ignore"):
            assert_same(running_sums(device, data), data.cumsum(1))


def test_the_error_of_a_sum_does_not_grow_with_a_thread_s_share(device, monkeypatch):
    monkeypatch.setattr(tiling, "BUSY_BLOCKS", 1)
    monkeypatch.setattr(tiling, "MAX_THREADS", 32)
    data = np.full((1, 8000, 17), 0.1, float32)  # one thread takes all of a column
    exact, bound = data.cumsum(1, float64), 2 * np.finfo(float32).eps
    np.testing.assert_allclose(reduced(device, "sum", data), exact[:, -1:], rtol=bound)
    np.testing.assert_allclose(running_sums(device, data), exact, rtol=bound)


def test_neither_alignment_nor_the_order_of_threads_changes_a_bit(device, program, rng):
    with type(device)(program, backwards=True) as other:
        for shape in (5, 1000, 1), CUT[0]:
            data = rng.normal(size=shape).astype(float32)
            assert_same_bytes(reduced(device, "sum", data), reduced(other, "sum", data, shift=1))
            assert_same_bytes(running_sums(device, data), running_sums(other, data, shift=3))


def test_an_empty_axis_gives_the_identity(device):
    for function, identity in ("nansum", 0), ("prod", 1):
        assert reduced(device, function, np.ones((2, 0, 1), float32)).tolist() == [[[identity]]] * 2


@pytest.mark.parametrize(
    "shape",
    [
        *[(1, 2**26, 1), (1, 2**20, 64), (1, 2**22, 3), (2**20, 3, 1), (2**20, 3, 2)],
        *[(3, 2**22, 1), (4096, 4096, 1), (1, 4096, 4096), (1, 3, 2**20), (64, 1000, 100)],
    ],
    ids=str,
)
def test_a_large_array_fills_the_card_along_any_axis(shape):
    def emit(steps):
        data, totals = (steps.scratch(each, float32) for each in (shape, (shape[0], 1, shape[2])))
        steps.reduce("sum", data, totals)
        steps.arg_extreme(data, True, steps.scratch(totals.shape, int64))
        steps.cumsum(data, False, data)
        steps.softmax("softmax", (data,), None, 1, data)

    for launch in catalogue.launches(emit):
        assert launch.blocks >= 512
        assert launch.threads >= 192


def test_no_shape_needs_a_kernel_of_its_own():
    def emit(steps):
        for shape in [*WHOLE, *CUT, (1, 2**33, 1)]:
            out = steps.scratch((math.prod(shape[::2]),), float32)
            steps.reduce("sum", steps.scratch(shape, float32), out)

    assert len({launch.kernel for launch in catalogue.launches(emit)}) == 1
