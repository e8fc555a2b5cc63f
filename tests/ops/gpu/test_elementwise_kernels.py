import numpy as np
import pytest

from plait.ops.core.dtypes import FLOATS, INTEGERS, NUMERIC, convert, float16, float32, int32
from plait.ops.core.specs import broadcast_shapes

from .values import any_bits, assert_same, edges


def truncated_divide(a, b):
    def exactly(x, y):
        return 0 if y == 0 else abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1) % 2**64

    return np.frompyfunc(exactly, 2, 1)(a, b).astype("u8").astype(a.dtype)


def modulo(a, b):
    return np.where(b == 0, np.zeros_like(a), np.remainder(a, b))


FUNCTIONS = {
    "truncated_divide": (truncated_divide, INTEGERS),
    "modulo": (modulo, NUMERIC),
    "floor_divide": (np.floor_divide, NUMERIC),
}


@pytest.fixture(autouse=True)
def quiet_references():
    with np.errstate(all="ignore"):
        yield


def computed(device, function, a, b):
    out = device.empty(broadcast_shapes([a.shape, b.shape]), a.dtype)
    device.steps.elementwise(function, (a, b), out)
    device.run()
    return device.get(out)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_division_has_the_bits_of_its_reference(device, rng, function):
    reference, dtypes = FUNCTIONS[function]
    for dtype in dtypes:
        # Quotients near 2^24 are where the roundings inside NumPy's float32 division show.
        close = rng.normal(size=(2, 2000)) * 2.0 ** rng.integers(-13, 14, (2, 2000))
        pairs = [(edges(dtype)[:, None], edges(dtype)), any_bits(rng, (2, 2000), dtype)]
        for a, b in [*pairs, convert(np, close, dtype)]:
            assert_same(computed(device, function, device.put(a), device.put(b)), reference(a, b))


def test_either_side_may_be_a_scalar(device):
    for dtype in NUMERIC:
        array, number = edges(dtype), np.array(-7).astype(dtype)
        on_device, scalar = device.put(array), device.scalar(number)
        assert_same(computed(device, "modulo", on_device, scalar), modulo(array, number))
        assert_same(computed(device, "modulo", scalar, on_device), modulo(number, array))


def test_a_strided_array_is_changed_in_place_and_its_gaps_are_not(device, rng):
    whole, divisors = any_bits(rng, (6, 7, 9), int32), any_bits(rng, (6, 1), int32)[::-2]
    on_device = device.put(whole)
    part = whole[::-1, 1::2, ::2].transpose(2, 1, 0)
    spec = on_device.view(part.shape, part.strides, part.ctypes.data - whole.ctypes.data)
    device.steps.elementwise("modulo", (spec, device.put(divisors)), spec)
    device.run()
    part[...] = modulo(part, divisors)
    assert_same(device.get(on_device), whole)


def test_axes_that_cannot_be_merged_may_be_many(device, rng):
    a = any_bits(rng, (2, 1, 1, 1, 1) * 12 + (1, 1, 1, 3), int32).T
    found = computed(device, "floor_divide", device.put(a), device.scalar(np.int32(3)))
    assert found.shape == a.shape
    assert_same(found.squeeze(), a.squeeze() // 3)


def test_floats_become_integers_as_convert_says(device, rng):
    for dtype in FLOATS:
        values = np.append(edges(dtype), any_bits(rng, 1000, dtype))[::-1]
        for integer in INTEGERS:
            out, filled = device.empty(values.shape, integer), device.empty((3,), integer)
            device.steps.copy(device.put(values), out)
            device.steps.copy(device.scalar(dtype.type(-300.5)), filled)
            device.run()
            assert_same(device.get(out), convert(np, values, integer))
            assert_same(device.get(filled), np.full(3, -300).astype(integer))


@pytest.mark.parametrize("dtype", [float16, float32], ids=str)
def test_a_narrow_float_survives_being_widened(device, rng, dtype):
    """All of float16, and as many of float32, half of them subnormal."""
    if dtype == float16:
        sizes = np.arange(0x7C00, dtype="u2").view(dtype)
    else:
        sizes = np.append(*(rng.integers(n, size=2**14, dtype="u4") for n in (2**23, 0x7F800000)))
    for sign in (1, -1):
        values, divisor = sign * sizes.view(dtype), device.scalar(dtype.type(sign * np.inf))
        assert_same(computed(device, "modulo", device.put(values), divisor), values)
