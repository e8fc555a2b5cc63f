"""The values that each function and each cast gives. Layouts are in `test_map_layouts.py`."""

import itertools
import math
from contextlib import contextmanager

import numpy as np
import pytest

from plait import nd
from plait.ops.backends.gpu.expressions import Expression, Load, Operation, Store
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
    int16,
    int64,
)
from plait.ops.core.steps import ACTIVATIONS, OPTIMISERS
from plait.ops.dispatch.binding import bind
from plait.ops.library.nn.optimisers import _apply_update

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


def in_float64(formula):
    """For a function that a GPU computes in double and rounds once, where the CPU uses vectors."""
    return lambda x: convert(np, np.array([formula(each) for each in x.tolist()]), x.dtype)


def normal_cdf(x):
    return math.erfc(x * -math.sqrt(0.5)) / 2


def gelu(x):
    return -0.0 if x < -40 else x * normal_cdf(x)


def gelu_derivative(x):
    if abs(x) > 40:
        return float(x > 0)
    return normal_cdf(x) + x * math.exp(x * x / -2) / math.sqrt(2 * math.pi)


# The exceptions to the rule in `reference_of`.
def nextafter(a, b):
    """Of two float16 zeros, NumPy gives the first before version 2.5, and then the second."""
    return np.where((a == b) & (a.dtype == float16), a, np.nextafter(a, b))


REFERENCES = {
    **{name: on_the_cpu(getattr(nd, name)) for name in ("maximum", "minimum", "sign", "rint")},
    **{own: getattr(np, name) for name, own in NUMPY_MEANINGS.items()},
    "truncated_divide": on_the_cpu(nd.divide),
    "smooth_l1": for_each_number(nd.smooth_l1),
    "polygamma": for_each_number(bind(OPERATORS["polygamma"], nd.NDArray)),
    "clip": clip,
    "fmax": fmax,
    "nextafter": nextafter,
    "gelu": in_float64(gelu),
    "gelu_derivative": in_float64(gelu_derivative),
}


def reference_of(name):
    """NumPy's ufunc of that name, or else Plait's operator of that name on the CPU."""
    if name in REFERENCES:
        return REFERENCES[name]
    if isinstance(ufunc := getattr(np, name, None), np.ufunc):
        return ufunc
    assert name in OPERATORS, f"no ufunc or operator is named {name}: add it to REFERENCES"
    return on_the_cpu(bind(OPERATORS[name], nd.NDArray))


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

UFUNCS = [("less", float64, bool_), ("sign", float32, float32), ("rint", float16, float16)]

SIDE_BY_SIDE = 24
COUNT = 3001


def emit_side_by_side(steps, calls):
    """Lays calls `(function, inputs, out)`, several in one expression, since it takes the host's
    compiler much longer to compile a kernel for each."""
    for first in range(0, len(calls), SIDE_BY_SIDE):
        arrays, instructions, stores = [], [], []
        for name, inputs, out in calls[first : first + SIDE_BY_SIDE]:
            start = len(instructions)
            instructions += [Load(len(arrays) + i, x.dtype) for i, x in enumerate(inputs, 1)]
            stores.append(Store(len(instructions), len(arrays)))
            instructions.append(Operation(name, tuple(range(start, len(instructions))), out.dtype))
            arrays += [out, *inputs]
        steps.map(Expression(tuple(instructions), tuple(stores)), arrays)


def names_for(dtype):
    return [name for name in NAMES if dtype in FUNCTIONS[name].dtypes]


def emit_kernels(steps):
    for dtype in DTYPES:
        data = steps.scratch((9,), dtype)
        calls = [(name, [data] * FUNCTIONS[name].arity, data) for name in names_for(dtype)]
        emit_side_by_side(steps, calls)
        emit_side_by_side(steps, [("cast", [data], steps.scratch((9,), to)) for to in DTYPES])
        steps.copy(data, data)
        steps.copy(data, steps.scratch((9,), int16))
    for name, dtype, result in UFUNCS:
        inputs = (steps.scratch((9,), dtype),) * FUNCTIONS[name].arity
        steps.ufunc(name, inputs, steps.scratch((9,), result))
    for dtype in float32, float64:
        data = steps.scratch((9,), dtype)
        steps.elementwise("power", (data, steps.constant(2, dtype)), data)
    steps.copy(steps.scratch((9,), float64), steps.scratch((9,), float16))
    catalogue.emit_updates(steps, 9)
    catalogue.emit_indices_and_ranges(steps, 9)


@pytest.fixture
def device(program):
    """One schedule is enough, since these values do not depend on which thread computes them."""
    with HostDevice(program) as device, np.errstate(all="ignore"):
        yield device


def awkward_arguments(rng, name, dtype):
    """Every combination of edges, any bits, and ordinary values of sizes that are near and far."""
    arity = FUNCTIONS[name].arity
    values = edges(dtype)
    if arity == 3 and dtype.kind == "f":  # all the triples would be too many
        values = np.array([0, -0.0, 1, -3, 0.1, np.inf, -np.inf, np.nan], dtype)
    combined = np.reshape(np.meshgrid(*[values] * arity), (arity, -1))
    # Quotients near 2^24 are where the roundings inside NumPy's float32 division show.
    scaled = rng.normal(size=(arity, 500)) * 2.0 ** rng.integers(-13, 14, (arity, 500))
    halves = rng.integers(-140, 140, (arity, 500)) / 2
    ordinary = [convert(np, each, dtype) for each in (scaled, halves)]
    rest = any_bits(rng, (arity, COUNT - 1000 - combined.shape[1]), dtype)
    arguments = np.hstack([combined, rest, *ordinary])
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


def computed(device, emit, name, inputs, dtype):
    out = device.empty(inputs[0].shape, dtype)
    emit(
        name, tuple(device.put(each) if each.ndim else device.scalar(each) for each in inputs), out
    )
    device.run()
    return device.get(out)


@contextmanager
def naming(case):
    try:
        yield
    except AssertionError as error:
        error.add_note(f"in {case}")
        raise


def assert_close(found, expected):
    limits = np.finfo(found.dtype)
    units = 1 if found.dtype == float16 else 4
    slack = units * float(limits.eps), units * float(limits.smallest_subnormal)
    np.testing.assert_allclose(found.astype(float64), expected.astype(float64), *slack)
    is_zero = (found == 0) & (expected == 0)
    assert_same(found[is_zero], expected[is_zero])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_function_gives_what_numpy_or_the_cpu_does(device, rng, dtype):
    given = {name: awkward_arguments(rng, name, dtype) for name in names_for(dtype)}
    calls = [
        (name, [*map(device.put, inputs)], device.empty((COUNT,), dtype))
        for name, inputs in given.items()
    ]
    emit_side_by_side(device.steps, calls)
    device.run()
    for name, _, out in calls:
        reference = reference_of(name)
        check = assert_close if name in APPROXIMATE and dtype.kind == "f" else assert_same
        with naming(name):
            check(device.get(out), reference(*truths(given[name])).astype(dtype))


@pytest.mark.parametrize(("name", "dtype", "result"), UFUNCS, ids=str)
def test_a_ufunc_has_the_meaning_that_numpy_gives_it(device, rng, name, dtype, result):
    inputs = awkward_arguments(rng, name, dtype)
    found = computed(device, device.steps.ufunc, name, inputs, result)
    assert_same(found, getattr(np, name)(*inputs))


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
    data = device.put(values)
    calls = [("cast", [data], device.empty((COUNT,), dtype)) for dtype in DTYPES]
    emit_side_by_side(device.steps, calls)
    device.run()
    for _, _, out in calls:
        with naming(out.dtype):
            check = assert_same if out.dtype.kind == "f" else assert_same_bytes
            check(device.get(out), convert(np, truths(values), out.dtype))


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_a_copy_converts_or_else_keeps_every_bit(device, rng, source):
    values = np.append(any_bits(rng, 500, source), edges(source))
    for dtype in source, int16:
        out, filled = device.empty(values.shape, dtype), device.empty((35,), dtype)
        device.steps.copy(device.put(values), out)
        device.steps.copy(device.scalar(values[-1:].reshape(())), filled)
        device.run()
        expected = values if dtype == source else convert(np, truths(values), dtype)
        assert_same_bytes(device.get(out), expected)
        assert_same_bytes(device.get(filled), np.repeat(expected[-1:], 35))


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
        device.steps.clamped_offsets(device.put(indices), wraps, 7, -24, offsets)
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
        expected = _apply_update(np, settings.astype(wide), *values.astype(wide))
        assert_same(np.array([*map(device.get, (out, *kept))]), np.array(expected, dtype))
        assert_same(device.get(gradient), values[1])
        assert in_place or (device.get(weight) == values[0]).all()
