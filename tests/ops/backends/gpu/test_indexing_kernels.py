import numpy as np
import pytest

from plait.ops.backends.gpu.commands import IndexCheck, KernelLaunch
from plait.ops.backends.gpu.indexing import BAD_OFFSET, MAX_LOOKUPS
from plait.ops.core.dtypes import DTYPES, NUMERIC, float32, float64, int64
from plait.ops.library.indexing.points import Points, along_axis

from . import catalogue
from .values import any_bits, assert_same, assert_same_bytes, edges


def emit_kernels(steps):
    catalogue.emit_lookups(steps, 1000)
    offsets = steps.scratch((4, 3), int64).transpose(1, 0)
    for dtype in NUMERIC:
        indices = steps.scratch((4, 3), dtype).transpose(1, 0)
        steps.index_offsets(indices, 0, 1, 1, steps.scratch(offsets.shape, int64), add=False)
    for dtype in DTYPES:
        data = steps.scratch((1,), dtype).broadcast_to(offsets.shape)
        steps.gather(data, offsets, data)
        steps.scatter(data, offsets, data)


def checks(emitted):
    return [command for command in emitted if isinstance(command, IndexCheck)]


def reported(device, check):
    """The position of the first bad index and its bytes, or None."""
    report = device.get(check.report)
    if report[0] == 0:
        assert report[1] == 0
        return None
    return report[0] - 1, report[1:].tobytes()[: check.dtype.itemsize]


def expected_offsets(indices, size, stride):
    def offset(index):
        is_good = np.isfinite(index) and -size <= int(index) < size
        return int(index) % size * stride if is_good else BAD_OFFSET

    return np.array([offset(index) for index in indices.flat], int64).reshape(indices.shape)


def first_bad(indices, offsets):
    bad = np.flatnonzero(offsets == BAD_OFFSET)
    return (bad[0], indices.flat[bad[0]].tobytes()) if bad.size else None


@pytest.mark.parametrize("size", [0, 1, 7, 2**40])
def test_locate_marks_every_bad_index_and_reports_the_first(device, rng, size):
    for dtype in NUMERIC:
        indices = np.zeros((20, 30), dtype).T
        indices.flat[rng.permutation(600)[: edges(dtype).size]] = edges(dtype)
        offsets = device.empty(indices.shape, int64)
        device.steps.index_offsets(device.put(indices), 0, size, -12, offsets, add=False)
        (check,) = checks(device.run())
        expected = expected_offsets(indices, size, -12)
        assert_same(device.get(offsets), expected)
        assert reported(device, check) == first_bad(indices, expected)


def test_offsets_add_up_and_each_axis_has_its_own_report(device):
    offsets = device.empty((2, 3), int64)
    axes = [np.array([[1], [9]], "i1"), np.array([0, -1, np.nan], "f4"), np.array(2, "u1")]
    for axis, indices in enumerate(axes):
        device.steps.index_offsets(device.put(indices), axis, 4, 10**axis, offsets, add=axis > 0)
    device.steps.index_offsets(device.scalar(np.int32(-3)), 3, 4, 1000, offsets, add=True)
    reports = [reported(device, check) for check in checks(device.run())]
    assert reports == [(3, b"\x09"), (2, np.float32("nan").tobytes()), None, None]
    assert device.get(offsets).tolist() == [[1201, 1231, BAD_OFFSET], [BAD_OFFSET] * 3]


def selections(rng, shape):
    """Points with their indices, most of which name places more than once."""
    for axes, shapes, at in [
        ((0,), [(40,)], 0),
        ((1,), [(3, 4)], 1),
        ((2,), [()], 2),
        ((0, 2), [(9, 1), (8,)], 0),
        ((0, 1, 2), [(400,)] * 3, 0),
    ]:
        indices = [
            rng.integers(-shape[a], shape[a], each) for a, each in zip(axes, shapes, strict=True)
        ]
        yield Points(shape, axes, axes, np.broadcast_shapes(*shapes), at), indices


def gathered(device, data, points, indices, outputs_are_new=False):
    device.steps.outputs_are_new = outputs_are_new
    out = device.empty(points.selected, data.dtype)
    specs = [device.put(np.asarray(index)) for index in indices]
    device.steps.gather(*points.locate(device.steps, device.put(data), specs), out)
    device.run()
    return device.get(out)


def scattered(device, data, points, indices, source):
    target, specs = device.put(data), [device.put(np.asarray(index)) for index in indices]
    places, offsets = points.locate(device.steps, target, specs)
    device.steps.scatter(source, offsets, places)
    device.run()
    return device.get(target)


def test_gather_takes_what_numpy_does(device, rng):
    for dtype in DTYPES:
        data = any_bits(rng, (7, 12, 5), dtype)[::-1, ::2].T
        for points, indices in selections(rng, data.shape):
            expected = data.reshape(-1)[points.flat_positions(np, indices)]
            assert_same_bytes(gathered(device, data, points, indices, dtype == float32), expected)


def test_rows_are_gathered_whatever_their_alignment(device, rng):
    data, indices = any_bits(rng, (5, 9), float32), np.array([4, 0, 7, 1, -1])
    points, expected = Points((5, 8), (0,), (0,), (5,), 0), data[indices % 5, :8]
    expected[2] = 0
    for shift in 0, 1:
        out, rows = device.empty((5, 8), float32, shift), device.put(data).narrow(1, 0, 8)
        device.steps.gather(*points.locate(device.steps, rows, [device.put(indices)]), out)
        device.run()
        assert_same_bytes(device.get(out), expected)


@pytest.mark.parametrize(
    ("rank", "outputs_are_new", "launches"),
    [(4, True, 1), (4, False, 2), (MAX_LOOKUPS + 1, True, 2)],
)
def test_the_axes_of_gather_nd_share_a_launch(device, rng, rank, outputs_are_new, launches):
    data, indices = any_bits(rng, (2,) * rank, float64), rng.integers(-2, 2, (rank, 900))
    expected = data[tuple(indices)]
    indices[1, [899, 300]], indices[-1, 7], expected[[7, 300, 899]] = [2, -3], 5, 0
    axes, indices = tuple(range(rank)), indices.astype(float64)

    device.steps.outputs_are_new = outputs_are_new
    points, out = (
        Points(data.shape, axes, axes, (900,), 0, stacked=True),
        device.empty(900, float64),
    )
    device.steps.gather(*points.locate(device.steps, device.put(data), [device.put(indices)]), out)
    emitted = device.run()
    assert sum(isinstance(command, KernelLaunch) for command in emitted) == launches
    assert isinstance(emitted[-1], IndexCheck) == outputs_are_new
    assert_same_bytes(device.get(out), expected)
    reports = {check.axis: reported(device, check) for check in checks(emitted)}
    bad = {1: (300, indices[1, 300].tobytes()), rank - 1: (7, indices[-1, 7].tobytes())}
    assert reports == dict.fromkeys(axes) | bad


def test_a_step_between_locate_and_gather_keeps_them_apart(device):
    device.steps.outputs_are_new = True
    offsets, data, out = (device.empty((2,), int64) for _ in range(3))
    device.steps.index_offsets(device.put(np.array([1, 0])), 0, 2, 8, offsets, add=False)
    device.steps.copy(device.put(np.array([5, 6])), data)
    device.steps.gather(data.view((2,), (0,)), offsets, out)
    device.run()
    assert device.get(out).tolist() == [6, 5]


def test_in_a_scatter_the_last_to_a_place_wins(device, rng):
    for dtype in DTYPES:
        data = any_bits(rng, (7, 12, 5), dtype)[::-1, ::2].T
        for points, indices in selections(rng, data.shape):
            positions = points.flat_positions(np, indices)
            full = any_bits(rng, points.selected, dtype)
            one = full.reshape(-1)[:1].reshape(())
            row = full[(0,) * (full.ndim - 1)]
            for values, place in [(full, device.put), (row, device.put), (one, device.scalar)]:
                expected = data.flatten()
                expected[positions.flatten()] = np.broadcast_to(values, full.shape).flatten()
                found = scattered(device, data, points, indices, place(values))
                assert_same_bytes(found, expected.reshape(data.shape))


def test_equal_offsets_from_different_starts_do_not_compete(device):
    """As for the mask of top-k, where each row has offsets of its own."""
    mask, positions = device.put(np.zeros((3, 4), "u1")), np.array([[0, 2], [0, 2], [3, 3]])
    source = device.put(np.arange(1, 7, dtype="u1").reshape(3, 2))
    device.steps.scatter(source, device.put(positions), mask.view((3, 2), (4, 0)))
    device.run()
    assert device.get(mask).tolist() == [[1, 0, 2, 0], [3, 0, 4, 0], [0, 0, 0, 6]]


@pytest.mark.parametrize("rows", [0, 4])
def test_a_bad_index_gathers_zero_and_stops_the_whole_scatter(device, rows):
    data = np.arange(1, 3 * rows + 1, dtype=float32).reshape(rows, 3)
    for dtype in NUMERIC:
        indices = edges(dtype)
        points = Points(data.shape, (0,), (0,), indices.shape, 0)
        found_rows = expected_offsets(indices, rows, 1)
        is_good = found_rows != BAD_OFFSET
        expected = np.zeros(points.selected, float32)
        expected[is_good] = data[found_rows[is_good]]
        assert_same(gathered(device, data, points, [indices]), expected)
        assert_same(scattered(device, data, points, [indices], device.scalar(np.float32(-1))), data)


def test_locate_can_refuse_an_index_that_counts_from_the_end(device):
    offsets, indices = device.empty((3,), int64), np.array([-0.5, -1, 2], float32)
    device.steps.index_offsets(device.put(indices), 0, 3, 4, offsets, add=False, negatives=False)
    (check,) = checks(device.run())
    assert device.get(offsets).tolist() == [0, BAD_OFFSET, 8]
    assert reported(device, check) == (1, indices[1].tobytes())


def added(device, data, points, indices, values):
    target, specs = device.put(data), [device.put(np.asarray(index)) for index in indices]
    places, offsets = points.locate(device.steps, target, specs)
    device.steps.scatter_add(device.put(values), offsets, places)
    device.run()
    return device.get(target)


@pytest.mark.parametrize("dtype", [float32, float64, int64], ids=str)
def test_repeats_add_up_in_row_major_order(device, rng, dtype):
    def terms(shape):
        """Of such different sizes that another order would round otherwise, or integers wrap."""
        if dtype == int64:
            return any_bits(rng, shape, dtype)
        return np.asarray(rng.normal(size=shape) * 10.0 ** rng.integers(-4, 5, shape), dtype)

    data = terms((7, 12, 5))[::-1, ::2].T
    lines = along_axis(data.shape, 1, (5, 9, 7)), [rng.integers(0, 6, (5, 9, 1))]
    for points, indices in [*selections(rng, data.shape), lines]:
        values, expected = terms(points.selected), data.flatten()
        np.add.at(expected, points.flat_positions(np, indices).ravel(), values.ravel())
        found = added(device, data, points, indices, values)
        assert_same_bytes(found, expected.reshape(data.shape))


def test_a_bad_index_adds_nothing(device):
    points, indices = Points((3, 2), (0,), (0,), (5,), 0), np.array([2, np.nan, 3, -1, -np.inf])
    found = added(device, np.zeros((3, 2)), points, [indices], np.ones((5, 2)))
    assert found.tolist() == [[0, 0], [0, 0], [2, 2]]
