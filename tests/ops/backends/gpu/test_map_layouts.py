"""Maps and copies with every kind of layout, and expressions of several operations."""

import itertools

import numpy as np
import pytest

from plait.ops.backends.gpu import arguments, sources
from plait.ops.backends.gpu.commands import CudaKernel, Memset
from plait.ops.backends.gpu.expressions import (
    ElementIndex,
    Expression,
    Load,
    Operation,
    Parameter,
    Store,
)
from plait.ops.core.dtypes import convert, float16, float32, float64, int32, int64, uint8

from . import catalogue
from .values import any_bits, assert_same, assert_same_bytes

SUBTRACTED = uint8, float16, int32, float64


def emit_kernels(steps):
    for dtype in SUBTRACTED:
        data = steps.scratch((5, 5), dtype)
        steps.elementwise("subtract", (data, data), data)
        steps.elementwise("subtract", (data, data.row(0)), data)
    catalogue.emit_tiled_copies(steps, 17)


@pytest.fixture(params=[int32, int64], ids=str)
def index(request, monkeypatch):
    if request.param == int64:
        monkeypatch.setattr(arguments, "MAX_INT32_ITEMS", 0)
    return request.param


def small_numbers(rng, shape, dtype):
    return rng.integers(100, size=shape).astype(dtype)


def view_of(spec, whole, part):
    return spec.view(part.shape, part.strides, part.ctypes.data - whole.ctypes.data)


def difference(device, a, b, shift=0):
    out = device.empty(np.broadcast_shapes(a.shape, b.shape), a.dtype, shift)
    device.steps.elementwise("subtract", (a, b), out)
    device.run()
    return device.get(out)


@pytest.mark.parametrize("dtype", SUBTRACTED, ids=str)
def test_any_operand_may_be_misaligned_and_any_length_left_over(device, rng, dtype):
    for size in 1, 15, 16, 17, 13_001:
        a, b = small_numbers(rng, (2, size), dtype)
        for shifts in (0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1):
            inputs = device.put(a, shifts[0]), device.put(b, shifts[1])
            assert_same(difference(device, *inputs, shifts[2]), a - b)


@pytest.mark.parametrize("dtype", SUBTRACTED, ids=str)
def test_either_side_may_be_a_scalar_or_be_broadcast(device, rng, dtype):
    for length in 32, 33:
        array = small_numbers(rng, (3, 5, length), dtype)
        for shape in (), (1,), (length,), (5, 1), (3, 1, length):
            other = small_numbers(rng, shape, dtype)
            given = device.put(other) if shape else device.scalar(other)
            assert_same(difference(device, device.put(array), given), array - other)
            assert_same(difference(device, given, device.put(array)), other - array)


@pytest.mark.parametrize("dtype", SUBTRACTED, ids=str)
def test_rows_of_whole_packs_may_start_anywhere(device, rng, dtype):
    for pitch in 33, 48:
        a, b = small_numbers(rng, (2, 7, pitch), dtype)[:, ::-1, :32]
        assert_same(difference(device, device.put(a), device.put(b)), a - b)


def test_any_view_is_changed_in_place_and_its_gaps_are_not(device, rng, index):
    for _ in range(60):
        whole = any_bits(rng, tuple(rng.choice([1, 2, 3, 8], rng.integers(1, 5))), int32)
        steps = rng.choice([1, 1, -1, 2], whole.ndim)
        part = whole[tuple(slice(None, None, step) for step in steps)]
        part = part.transpose(rng.permutation(whole.ndim))
        other = any_bits(rng, [rng.choice([1, size, size]) for size in part.shape], int32)
        on_device = device.put(whole)
        spec = view_of(on_device, whole, part)
        device.steps.elementwise("subtract", (spec, device.put(other)), spec)
        (launch,) = device.run()
        assert launch.kernel.name.endswith(f"{index}>>")
        part -= other
        assert_same(device.get(on_device), whole)


@pytest.mark.parametrize("rank", [5, 8, 9, 13])
def test_axes_that_cannot_be_merged_may_be_many(device, rng, rank):
    a = any_bits(rng, (2, 1) * (rank - 1) + (3,), int32).T
    found = difference(device, device.put(a), device.scalar(np.int32(3)))
    assert_same(found.squeeze(), a.squeeze() - 3)


@pytest.mark.parametrize(("source", "dtype"), catalogue.TILED, ids=str)
def test_a_transposing_copy_goes_by_tiles(device, rng, source, dtype):
    for shape, axes in ((64, 128), (1, 0)), ((16, 67), (1, 0)), ((2, 70, 3, 33), (0, 3, 2, 1)):
        values = rng.integers(-99, 99, shape).astype(source).transpose(axes)
        out = device.empty(values.shape, dtype)
        device.steps.copy(device.put(values), out)
        (launch,) = device.run()
        assert launch.kernel.name.startswith("transposing::")
        assert_same(device.get(out), convert(np, values, dtype))


def test_a_tiled_copy_takes_any_strides_and_leaves_gaps_alone(device, rng, index):
    for down, across in itertools.product((1, -2), repeat=2):
        whole = any_bits(rng, (3, 70, 41), float32)
        part = whole[:, ::down, ::across].transpose(2, 0, 1)
        values = any_bits(rng, (part.shape[0], 1, part.shape[2]), float32)[::-1, :, ::-1]
        on_device = device.put(whole)
        device.steps.copy(device.put(values), view_of(on_device, whole, part))
        (launch,) = device.run()
        assert launch.kernel.name.startswith("transposing::")
        part[...] = values
        assert_same_bytes(device.get(on_device), whole)


def test_clearing_takes_no_kernel_unless_there_are_gaps(device):
    dense, gapped = (device.put(np.ones(6, float32)) for _ in range(2))
    device.steps.clear(dense)
    device.steps.clear(gapped.along(0, range(0, 6, 2)))
    assert [isinstance(command, Memset) for command in device.run()] == [True, False]
    assert device.get(dense).tolist() == [0] * 6
    assert device.get(gapped).tolist() == [0, 1] * 3


def test_each_operation_of_an_expression_rounds_to_its_own_dtype(device, rng):
    instructions = (
        Load(0, float16),
        Parameter(0, float16),
        Operation("multiply", (0, 1), float16),
        Operation("add", (2, 0), float16),
        Operation("cast", (0,), float32),
        ElementIndex(),
        Operation("cast", (5,), float32),
        Operation("add", (4, 6), float32),
    )
    expression = Expression(instructions, (Store(3, 0), Store(7, 1)))
    values, factor = rng.normal(size=(12, 44)).astype(float16), np.float16(1 / 3)
    for data in values, values.T:
        changed, numbered = device.put(data), device.empty(data.shape, float32)
        device.steps.map(expression, [changed, numbered], [device.scalar(factor)])
        device.run()
        assert_same(device.get(changed), data * factor + data)
        assert_same(device.get(numbered), data + np.arange(528, dtype=float32).reshape(data.shape))


@pytest.mark.parametrize("index", [int32, int64], ids=str)
def test_a_divisor_is_exact_up_to_the_largest_index(device, rng, index):
    source, namespace = sources.generated(
        "template <class Index> KERNEL divide(Divisor<Index> divisor, Index* numbers) {\n"
        "  numbers[threadIdx.x] = divisor.quotient_of(numbers[threadIdx.x]);\n"
        "}\n"
    )
    kernel, largest = CudaKernel(source, f"{namespace}::divide<{index}>"), np.iinfo(index).max
    anywhere = rng.integers(largest, size=50) >> rng.integers(8 * index.itemsize, size=50)
    for value in (
        1,
        2,
        3,
        7,
        2**16,
        largest // 2,
        largest // 2 + 2,
        largest,
        *(anywhere + 1).tolist(),
    ):
        last = largest // value * value
        numbers = np.array([0, value - 1, value, last - 1, last, largest, *anywhere], index)
        quotients = device.put(numbers)
        device.steps.launch(kernel, 1, numbers.size, [arguments.divisor(value, index)], quotients)
        device.run()
        assert_same(device.get(quotients), numbers // value)


def test_whole_values_survive_a_maths_library_that_is_a_last_place_low(device):
    cases = [
        ("log2(low, 8.0)", 3),
        ("log10(low, 1e15)", 15),
        ("cbrt(low, -343.0)", -7),
        ("hypot(low, 5.0, -12.0)", 13),
        ("gamma(low, 6.0)", 120),
    ]
    body = "".join(
        f"  {{ const double low = values[{i}]; values[{i}] = exact::{call}; }}\n"
        for i, (call, _) in enumerate(cases)
    )
    text = f"KERNEL correct(double* values) {{\n{body}}}\n"
    source, namespace = sources.generated(text, "exact.cuh")
    expected = np.array([value for _, value in cases], float64)
    values = device.put(np.nextafter(expected, 0))
    device.steps.launch(CudaKernel(source, f"{namespace}::correct"), 1, 1, values)
    device.run()
    assert_same(device.get(values), expected)
