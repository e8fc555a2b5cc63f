import numpy as np
import pytest

from plait.ops.backends.gpu import ranking
from plait.ops.core.dtypes import DTYPES, bool_, float32, float64, int8, int16, int32, int64

from . import catalogue
from .values import any_bits, assert_same, assert_same_bytes, edges


def emit_kernels(steps):
    catalogue.emit_rankings(steps, 1000)


def check(device, data, k, ascending, index=int64):
    """Returns the number of launches."""
    outer, length, inner = data.shape
    values, positions = (device.empty((outer, k, inner), each) for each in (data.dtype, index))
    device.steps.topk_indices(device.put(data), ascending, values, positions)
    launches = len(device.run())

    # A stable sort puts NaN last. NumPy would rank a bool by its byte.
    ranked = data.view("u1") != 0 if data.dtype == bool_ else data
    if ascending:
        order = np.argsort(ranked, axis=1, kind="stable")
    else:
        order = length - 1 - np.argsort(ranked[:, ::-1], axis=1, kind="stable")[:, ::-1]
    assert_same(device.get(positions), order[:, :k].astype(index))
    assert_same_bytes(device.get(values), np.take_along_axis(data, order[:, :k], axis=1))
    return launches


@pytest.mark.parametrize("ascending", [False, True])
def test_every_dtype_is_ranked_with_its_ties_and_special_values(device, rng, ascending):
    for dtype in DTYPES:
        check(device, rng.choice(edges(dtype), (2, 50, 3)), 50, ascending)
        check(device, rng.choice(edges(dtype), (1, 2500, 1)), 90, ascending)
        check(device, any_bits(rng, (1, 300, 2), dtype), 7, ascending)


@pytest.mark.parametrize(
    ("length", "k", "launches"),
    [
        *[(1, 1, 1), (128, 3, 1), (129, 1, 1), (129, 129, 1), (700, 699, 1), (5000, 2048, 1)],
        *[(2049, 2049, 2), (8200, 8200, 3), (8300, 2050, 3)],
    ],
)
def test_k_may_be_anything_up_to_the_length(device, rng, length, k, launches):
    data = any_bits(rng, (1, length, 2 if length < 5000 else 1), int8)
    transposes = 128 < length < 5000  # long columns are first copied into rows
    assert check(device, data, k, ascending=False) == launches + transposes


def test_a_long_row_is_ranked_in_segments(device, rng):
    assert check(device, rng.normal(size=(1, 33_013, 1)).astype(float32), 150, False) == 2


@pytest.mark.parametrize("length", [1511, 1290])  # the second ends in a segment shorter than k
def test_ties_go_by_position_through_many_rounds(device, rng, monkeypatch, length):
    monkeypatch.setattr(ranking, "MIN_SEGMENT", 130)
    monkeypatch.setattr(ranking, "WHOLE_ROW", 130)
    data = rng.integers(2, size=(1, length, 2)).astype(int8)
    assert check(device, data, 32, True) == 4  # a copy of the columns, and three rounds


def test_ties_are_counted_across_batches(device):
    data = np.zeros((1, 9000, 1), int8)
    data[0, 4090:], data[0, [5, 4100, 8999]] = 1, 2
    check(device, data, 15, ascending=False)


def test_values_that_differ_only_in_the_last_place_are_told_apart(device, rng):
    data = 1 + rng.permutation(400).reshape(1, 400, 1) * np.finfo(float64).eps
    check(device, data, 9, ascending=False)


@pytest.mark.parametrize(("index", "launches"), [(float32, 1), (int32, 1), (int16, 2)], ids=str)
def test_the_usual_dtypes_of_indices_take_no_launch_to_convert(device, rng, index, launches):
    assert check(device, any_bits(rng, (2, 25, 2), float32), 3, False, index) == launches


def test_values_alone_are_sorted_with_no_positions(device, rng):
    data = any_bits(rng, (1, 2100, 1), int32)
    values = device.empty(data.shape, int32)
    device.steps.topk_values(device.put(data), True, values)
    device.run()
    assert_same(device.get(values), np.sort(data, 1))


def launches_of_topk(count, length, k):
    def emit(steps):
        best = (steps.scratch((count, k, 1), float32) for _ in range(2))
        steps.topk_indices(steps.scratch((count, length, 1), float32), False, *best)

    return catalogue.launches(emit)


def test_the_heat_maps_of_a_detector_take_one_launch():
    (launch,) = launches_of_topk(160, 128 * 128, 100)
    assert launch.blocks == 160


@pytest.mark.parametrize(("k", "most_launches"), [(1, 2), (100, 3), (10_000, 7)])
def test_one_long_row_uses_many_blocks_and_is_never_sorted(k, most_launches):
    launches = launches_of_topk(1, 10**7, k)
    assert launches[0].blocks >= 250
    assert len(launches) <= most_launches
    sorting = [each for each in launches if "merge" in each.kernel.name]
    assert all(each.blocks * each.threads <= 2 * ranking.SHRINK * k for each in sorting)
