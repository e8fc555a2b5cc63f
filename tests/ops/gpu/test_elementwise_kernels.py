"""The values that each function and each cast gives. Layouts are in `test_map_layouts.py`."""

import itertools

import numpy as np
import pytest

from plait import nd
from plait.ops.backends.gpu.functions import FUNCTIONS, NUMPY_MEANINGS
from plait.ops.core.declaration import OPERATORS
from plait.ops.core.dtypes import (
    DTYPES,
    FLOATS,
    NUMERIC,
    bool_,
    convert,
    float16,
    float32,
    float64,
    int64,
)
from plait.ops.core.steps import ACTIVATIONS, OPTIMISERS
from plait.ops.dispatch.binding import bind
from plait.ops.library.nn.optimisers import _moved

from . import catalogue
from .host_device import HostDevice
from .values import any_bits, assert_same, assert_same_bytes, edges


def on_the_cpu(operator):
    def compute(*inputs):
        return operator(*(nd.array(each, dtype=each.dtype) for each in inputs)).asnumpy()

    return compute


def for_each_number(operator):
    """For an operator that takes its second argument as a whole number."""

    def compute(data, numbers):
        result, array = np.empty_like(data), nd.array(data, dtype=data.dtype)
        for number in np.unique(numbers):
            np.copyto(result, operator(array, int(number)).asnumpy(), where=numbers == number)
        return result

    return compute


def clip(x, low, high):
    return np.where(x > high, high, np.where(x < low, low, x))


def fmax(a, b):
    """Which of two zeros NumPy gives depends on the element's place."""
    return np.where(a == b, a, np.fmax(a, b))


REFERENCES = {
    **{
        name: on_the_cpu(getattr(nd, name))
        for name in ("modulo", "maximum", "minimum", "where", "sign", "round", "rint")
    },
    **{name: on_the_cpu(getattr(nd, name)) for name in ("erf", "erfinv", "gamma", "gammaln")},
    **{own: getattr(np, name) for name, own in NUMPY_MEANINGS.items()},
    "truncated_divide": on_the_cpu(nd.divide),
    "smooth_l1": for_each_number(nd.smooth_l1),
    "polygamma": for_each_number(bind(OPERATORS["polygamma"], nd.NDArray)),
    "clip": clip,
    "fmax": fmax,
}
SECOND_ARGUMENTS = {"smooth_l1": [1, 2, 3], "polygamma": [0, 1, 2]}

# Two maths libraries may each be two units in the last place from the truth.
APPROXIMATE = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "power", "hypot"),
    *("arctan2", "logaddexp", "erf", "gamma"),
    *map("".join, itertools.product(("", "arc"), ("sin", "cos", "tan"), ("", "h"))),
}

TESTED_ELSEWHERE = {
    "cast",
    "power_by_scalar",
    *(name for name in ACTIVATIONS if name != "tanh"),
    *(f"{name}_backward" for name in ACTIVATIONS),
}
NAMES = [name for name in FUNCTIONS if name not in TESTED_ELSEWHERE]


def lay_kernels(steps):
    for name in NAMES:
        for dtype in FUNCTIONS[name].dtypes:
            data = steps.scratch((9,), dtype)
            steps.elementwise(name, (data,) * FUNCTIONS[name].arity, data)
    for dtype in DTYPES:
        steps.ufunc("less", (steps.scratch((9,), dtype),) * 2, steps.scratch((9,), bool_))
    for lay in catalogue.lay_copies, catalogue.lay_updates, catalogue.lay_indices_and_ranges:
        lay(steps, 9)


@pytest.fixture
def device(program):
    """One schedule is enough, since these values do not depend on which thread computes them."""
    with HostDevice(program) as device, np.errstate(all="ignore"):
        yield device


def awkward_arguments(rng, name, dtype):
    """Every combination of edges, any bits, and ordinary values of sizes that are near and far."""
    arity = FUNCTIONS[name].arity
    combined = np.reshape(np.meshgrid(*[edges(dtype)] * arity), (arity, -1))
    # Quotients near 2^24 are where the roundings inside NumPy's float32 division show.
    scaled = rng.normal(size=(arity, 500)) * 2.0 ** rng.integers(-13, 14, (arity, 500))
    halves = rng.integers(-140, 140, (arity, 500)) / 2
    ordinary = [convert(np, each, dtype) for each in (scaled, halves)]
    arguments = np.hstack([combined, any_bits(rng, (arity, 501), dtype), *ordinary])
    if dtype.kind == "f":
        arguments[np.isnan(arguments)] *= 1  # the maths libraries differ on signalling NaN
    if name in SECOND_ARGUMENTS:
        arguments[1] = rng.choice(SECOND_ARGUMENTS[name], arguments.shape[1])
    if name == "power" and dtype.kind == "i":
        arguments[1] &= np.iinfo(dtype).max
    return arguments


def truths(array):
    """A bool array may hold any bytes, which NumPy's loops do not all allow for."""
    return array.view("u1") != 0 if array.dtype == bool_ else array


def computed(device, lay, name, inputs, dtype):
    out = device.empty(inputs[0].shape, dtype)
    lay(name, tuple(device.put(each) if each.ndim else device.scalar(each) for each in inputs), out)
    device.run()
    return device.get(out)


def assert_close(found, expected):
    limits = np.finfo(found.dtype)
    units = 1 if found.dtype == float16 else 4
    slack = units * float(limits.eps), units * float(limits.smallest_subnormal)
    np.testing.assert_allclose(found.astype(float64), expected.astype(float64), *slack)
    is_zero = (found == 0) & (expected == 0)
    assert_same(found[is_zero], expected[is_zero])


@pytest.mark.parametrize("name", NAMES)
def test_a_function_gives_what_numpy_or_the_cpu_does(device, rng, name):
    reference = REFERENCES.get(name) or getattr(np, name)
    for dtype in FUNCTIONS[name].dtypes:
        inputs = awkward_arguments(rng, name, dtype)
        found = computed(device, device.steps.elementwise, name, inputs, dtype)
        expected = reference(*truths(inputs)).astype(dtype)
        is_approximate = name in APPROXIMATE and dtype.kind == "f"
        (assert_close if is_approximate else assert_same)(found, expected)


def test_a_ufunc_has_the_meaning_and_the_result_dtype_that_numpy_gives_it(device, rng):
    for name, dtypes in ("less", DTYPES), ("sign", NUMERIC), ("rint", FLOATS):
        for dtype in dtypes:
            inputs = awkward_arguments(rng, name, dtype)
            expected = getattr(np, name)(*truths(inputs))
            assert_same(
                computed(device, device.steps.ufunc, name, inputs, expected.dtype), expected
            )


@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
def test_a_power_by_one_number_has_the_bits_of_the_exact_operation(device, rng, dtype):
    (base,) = awkward_arguments(rng, "sqrt", dtype)
    for exponent, exact in (2, np.square), (0.5, np.sqrt), (1, np.positive), (-1, np.reciprocal):
        inputs = base, dtype.type(exponent)
        assert_same(computed(device, device.steps.elementwise, "power", inputs, dtype), exact(base))
    inputs = base, dtype.type(3)
    assert_close(computed(device, device.steps.elementwise, "power", inputs, dtype), base**3)


def test_a_function_that_a_dtype_lacks_is_refused_at_planning():
    steps = catalogue.new_steps()
    data = steps.scratch((3,), int64)
    with pytest.raises(ValueError, match=r"no function sqrt\(int64\)"):
        steps.elementwise("sqrt", (data,), data)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_a_cast_gives_what_convert_does(device, rng, source):
    (values,) = awkward_arguments(rng, "cast", source)
    for dtype in DTYPES:
        out, filled = device.empty(values.shape, dtype), device.empty((35,), dtype)
        device.steps.copy(device.put(values), out)
        device.steps.copy(device.scalar(values[-1]), filled)
        device.run()
        expected = values if dtype == source else convert(np, truths(values), dtype)
        check = assert_same if dtype.kind == "f" and dtype != source else assert_same_bytes
        check(device.get(out), expected)
        check(device.get(filled), np.repeat(expected[-1:], 35))


def test_a_double_is_rounded_only_once_on_its_way_to_float16(device):
    halves = np.arange(0x7C00, dtype="u2").view(float16).astype(float64)
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    out = device.empty(values.shape, float16)
    device.steps.copy(device.put(values), out)
    device.run()
    assert_same(device.get(out), values.astype(float16))


@pytest.mark.parametrize("dtype", NUMERIC, ids=str)
def test_indices_are_clipped_or_wrapped(device, rng, dtype):
    (indices,) = awkward_arguments(rng, "cast", dtype)
    whole = convert(np, indices, int64)
    for wraps, expected in (False, whole.clip(0, 6)), (True, whole % 7):
        offsets = device.empty(indices.shape, int64)
        device.steps.confine(device.put(indices), wraps, 7, -24, offsets)
        assert len(device.run()) == 1
        assert_same(device.get(offsets), expected * -24)


@pytest.mark.parametrize("dtype", NUMERIC, ids=str)
def test_a_range_is_worked_out_in_the_dtype_of_its_start(device, dtype):
    for start, step in np.array([-20.3, 0.7]), np.array([-(2**63) + 5, 2**57 + 1]):
        out = device.empty((101,), dtype)
        device.steps.arange(device.scalar(start), device.scalar(step), out)
        device.run()
        expected = convert(np, start + np.arange(101, dtype=start.dtype) * step, dtype)
        assert_same(device.get(out), expected)


@pytest.mark.parametrize(("states", "rule"), list(enumerate(OPTIMISERS)))
@pytest.mark.parametrize("limit", [-1, 0.4])
def test_an_optimiser_has_the_bits_of_its_reference(device, rng, states, rule, limit):
    settings = np.array([0.3, 0.1, -2, limit, 0.7, 0.9, 1e-3])
    for dtype, in_place in itertools.product(FLOATS, (False, True)):
        values = rng.uniform(0, 1, (2 + states, 103)).astype(dtype)
        weight, gradient, *kept = map(device.put, values)
        out = weight if in_place else device.empty(weight.shape, dtype)
        device.steps.update(rule, [*map(device.scalar, settings)], weight, gradient, kept, out)
        device.run()
        wide = np.promote_types(dtype, float32)
        expected = _moved(np, settings.astype(wide), *values.astype(wide))
        assert_same(np.array([*map(device.get, (out, *kept))]), np.array(expected, dtype))
        assert_same(device.get(gradient), values[1])
        assert in_place or (device.get(weight) == values[0]).all()
