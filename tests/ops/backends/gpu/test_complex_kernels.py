"""Element-wise functions and casts of complex numbers, against NumPy."""

import numpy as np
import pytest

from plait.ops.backends.gpu.functions import COMPLEX_FUNCTIONS
from plait.ops.core.complex_numbers import UFUNCS_ON_GPUS
from plait.ops.core.dtypes import COMPLEX, bool_, complex64, complex128, float16, int64, part_dtype

from .host_device import HostDevice
from .test_elementwise_kernels import emit_side_by_side, naming
from .values import assert_same

SPECIAL = [0.0, -0.0, 1, -2, 0.5, np.inf, -np.inf, np.nan]
EPSILONS = 8


@pytest.fixture
def device(program):
    with HostDevice(program) as device, np.errstate(all="ignore"):
        yield device


def from_parts(real, imaginary, dtype):
    parts = np.stack(np.broadcast_arrays(real, imaginary), -1).astype(part_dtype(dtype))
    return parts.view(dtype).reshape(-1)


def each_function(device, a, b):
    """Yields the name of each function, its result and NumPy's."""
    ufuncs = [getattr(np, name) for name in UFUNCS_ON_GPUS]
    expected = [ufunc(*(a, b)[: ufunc.nin]) for ufunc in ufuncs]
    inputs = device.put(a), device.put(b)
    calls = [
        (name, inputs[: ufunc.nin], device.empty(a.shape, wanted.dtype))
        for name, ufunc, wanted in zip(UFUNCS_ON_GPUS, ufuncs, expected, strict=True)
    ]
    emit_side_by_side(device.steps, calls)
    device.run()
    for (name, _, out), wanted in zip(calls, expected, strict=True):
        yield name, device.get(out), wanted


def assert_close(found, expected, epsilons=EPSILONS):
    """A finite number may be off by a share of its magnitude. Any other has the same parts."""
    if found.dtype == bool_:
        assert_same(found, expected)
        return
    limits = np.finfo(found.dtype)
    is_finite = np.isfinite(expected)
    size = np.where(is_finite, np.maximum(abs(expected.real), abs(expected.imag)), 0)
    for got, wanted in (found.real, expected.real), (found.imag, expected.imag):
        scale = np.maximum(size, np.where(np.isfinite(wanted), abs(wanted), 0))
        slack = epsilons * (limits.eps * scale + limits.smallest_subnormal)
        assert_same(np.where(abs(got - wanted) <= slack, wanted, got), wanted)


def test_the_rules_ask_for_exactly_the_functions_that_there_are():
    assert COMPLEX_FUNCTIONS.keys() == {*UFUNCS_ON_GPUS, "cast", "where"}


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_ordinary_values(device, rng, dtype):
    a, b = (from_parts(*rng.uniform(-2, 2, (2, 600)), dtype) for _ in range(2))
    a[:100] /= abs(a[:100]) * rng.uniform(0.999, 1.001, 100)
    b[::3] = rng.integers(-6, 7, 200)
    for name, found, expected in each_function(device, a, b):
        # The rounding of the logarithm is multiplied by the exponent.
        growth = 1 + abs(b * np.log(a)) if name == "power" else 1
        with naming(name):
            assert_close(found, expected, EPSILONS * growth)


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_every_pair_of_special_values(device, dtype):
    values = from_parts(*np.meshgrid(SPECIAL, SPECIAL), dtype)
    a, b = (each.reshape(-1) for each in np.meshgrid(values, values))
    # Other powers of these depend on how the C library multiplies infinities.
    is_defined = (b.imag == 0) & np.isin(b.real, (0, 1, -2)) | np.isfinite(a) & np.isfinite(b)
    for name, found, expected in each_function(device, a, b):
        chosen = is_defined if name == "power" else ...
        with naming(name):
            assert_close(found[chosen], expected[chosen])
            if name in ("sqrt", "log", "exp"):  # the sign of a zero chooses the side of a cut
                on_axis = (a.imag == 0) & ~np.isnan(a.real)
                assert_same(np.signbit(found.imag[on_axis]), np.signbit(expected.imag[on_axis]))


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_no_intermediate_value_overflows_or_vanishes(device, dtype):
    limits = np.finfo(dtype)
    sizes = [limits.max * 0.9, -limits.max * 0.8, limits.smallest_subnormal * 3, -limits.tiny, 1]
    a = from_parts(*np.meshgrid(sizes, sizes), dtype)
    a[-1] = np.log(limits.max) + 0.25 + 0.8j
    for name, found, expected in each_function(device, a, a):
        if name in ("sqrt", "log", "absolute"):
            assert_close(found, expected)
        elif name == "exp":
            assert np.isfinite(expected[-1])
            assert_close(found[-1:], expected[-1:])


def test_casts_scalars_and_transposes(device, rng):
    z = from_parts(*rng.integers(-1, 2, (2, 40 * 33)) / 3, complex128).reshape(40, 33)
    cases = [(z.T, complex128), (z, complex64), (z, bool_), (z[0, 0] + 2j, complex128)]
    cases += [(z.real.astype(float16), complex64), ((z.real * 3).astype(int64), complex128)]
    outs = [device.empty(source.shape or (5,), dtype) for source, dtype in cases]
    for (source, _), out in zip(cases, outs, strict=True):
        device.steps.copy(device.put(source) if source.ndim else device.scalar(source), out)
    device.run()
    for (source, dtype), out in zip(cases, outs, strict=True):
        assert_same(device.get(out), np.broadcast_to(source, out.shape).astype(dtype))
