import numpy as np
import pytest

from plait.ops.backends.gpu import CudaSteps, steps
from plait.ops.core.dtypes import DTYPES, bool_, float32, float64, int8, int64

from .catalogue import Recorder, new_cells, row_length
from .values import any_bits, assert_same, assert_same_bytes, edges


def check(device, data, k, ascending):
    outer, length, inner = data.shape
    values, positions = (device.empty((outer, k, inner), each) for each in (data.dtype, int64))
    device.steps.topk(device.put(data), ascending, values, positions)
    device.run()

    # A stable sort puts NaN last. NumPy would rank a bool by its byte.
    ranked = data.view("u1") != 0 if data.dtype == bool_ else data
    if ascending:
        order = np.argsort(ranked, axis=1, kind="stable")
    else:
        order = length - 1 - np.argsort(ranked[:, ::-1], axis=1, kind="stable")[:, ::-1]
    assert_same(device.get(positions), order[:, :k])
    assert_same_bytes(device.get(values), np.take_along_axis(data, order[:, :k], axis=1))


@pytest.mark.parametrize("ascending", [False, True])
def test_every_dtype_is_ranked_with_its_ties_and_special_values(device, rng, ascending):
    for dtype in DTYPES:
        check(device, rng.choice(edges(dtype), (2, 50, 3)), 50, ascending)
        check(device, rng.choice(edges(dtype), (1, 300, 1)), 40, ascending)
        check(device, any_bits(rng, (1, 300, 2), dtype), 7, ascending)


@pytest.mark.parametrize(
    ("length", "k"),
    [(1, 1), (128, 3), (129, 1), (129, 129), (512, 128), (517, 129), (700, 699), (2100, 2100)],
)
def test_k_may_be_anything_up_to_the_length(device, rng, length, k):
    check(device, any_bits(rng, (2, length, 2), int8), k, ascending=False)


def test_a_long_row_is_ranked_in_segments(device, rng):
    check(device, rng.normal(size=(1, 25_013, 1)).astype(float32), 150, ascending=False)


def test_ties_go_by_position_through_many_rounds_of_selection(device, rng, monkeypatch):
    monkeypatch.setattr(steps, "TOPK_SEGMENT", 200)
    check(device, rng.integers(2, size=(1, 1511, 2)).astype(int8), 45, ascending=True)


def test_a_tie_is_broken_by_the_third_byte_of_a_position(device):
    data = np.zeros((1, 2**16 + 40, 1), int8)
    data[0, 2**16 - 3 :] = 1
    check(device, data, 5, ascending=False)


def test_values_that_differ_only_in_the_last_place_are_told_apart(device, rng):
    data = 1 + rng.permutation(400).reshape(1, 400, 1) * np.finfo(float64).eps
    check(device, data, 9, ascending=False)


@pytest.mark.parametrize("k", [1, 100, 10_000])
def test_one_long_row_uses_many_blocks_and_is_never_sorted(k):
    recorder = Recorder()
    laid = CudaSteps(new_cells(), recorder)
    data = laid.scratch((1, 10**7, 1), float32)
    laid.topk(data, False, laid.scratch((1, k, 1), float32), laid.scratch((1, k, 1), int64))
    launches = recorder.run(laid)
    assert launches[0][1][0] >= 250
    sorted_lengths = [row_length(args[0]) for name, _, _, args in launches if "merge" in name]
    assert max(sorted_lengths) <= max(steps.FIRST_RUN, steps.TOPK_SHRINK * k)
