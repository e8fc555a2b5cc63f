"""Every operator's gradient against finite differences in float64, on the samples it declares.

An operator that declares no gradient is checked too: its derivative must really be zero.
"""

import math

import numpy as np
import pytest
from materialise import contiguous, index_values, mapped
from ops.test_conformance import as_list, each
from plait.nd import NDArray

import plait as mx
from plait import autograd, nd
from plait.ops.core.declaration import ND, OPERATORS
from plait.ops.core.dtypes import float16, float64
from plait.ops.core.gradients import Gradient
from plait.ops.core.samples import Data, Indices, call
from plait.ops.dispatch.binding import bind

STEP = 1e-6
LARGEST = 2000

# A quotient by a smaller value could jump on both sides within a step.
SMALLEST = 0.01

# A sample is tried in each range on which its results are finite.
RANGES = ((-2, 2), (0.1, 0.9), (1.1, 3))

DIFFERENTIABLE = [operator for operator in OPERATORS.values() if operator.true_gradient]


def samples_in(dtype, operator, largest=LARGEST):
    """The small samples that have floats, each once, with those in `dtype`."""
    found = {}
    for sample in operator.samples():
        floats = []

        def convert(data, floats=floats):
            floats += [data] * (data.dtype.kind == "f")
            return data._replace(dtype=dtype, tame=False) if data.dtype.kind == "f" else data

        converted = mapped(sample, Data, convert)
        if len({data.dtype for data in floats}) == 1 and all(
            math.prod(data.shape) <= largest for data in floats
        ):
            found[repr(converted)] = converted
    return list(found.values())


def as_function(operator, sample, bounds, rng):
    """The sample as a function of the float arrays that it only reads, and values for those."""
    bound, hosts, is_free = bind(operator, NDArray), [], []

    def fill(item):
        if isinstance(item, Indices):
            values = index_values(item, rng)
        else:
            values = rng.uniform(*(bounds if item.dtype.kind == "f" else (0, 4)), item.shape)
            values = values + np.copysign(SMALLEST, values) * (abs(values) < SMALLEST)
            values = item.prepare(np.asarray(values)) if item.prepare else values
        hosts.append(np.asarray(values).astype(item.dtype))
        is_free.append(isinstance(item, Data) and item.dtype.kind == "f")

    def run(arrays):
        remaining = iter(arrays)
        args, kwargs = mapped(sample, Data | Indices, lambda _: next(remaining))
        mx.random.seed(7, mx.current_context())
        with autograd.train_mode():
            return as_list(bound(*args, **kwargs))

    mapped(sample, Data | Indices, fill)
    run(trial := [contiguous(host) for host in hosts])
    free = [at for at, array in enumerate(trial) if is_free[at] and not array._version]

    def function(*arrays):
        given = dict(zip(free, arrays, strict=True))
        results = run([given[at] if at in given else contiguous(h) for at, h in enumerate(hosts)])
        return [result for result in results if result.dtype == hosts[free[0]].dtype]

    return function, [hosts[at] for at in free]


def variables_of(values):
    arrays = [contiguous(host) for host in values]
    for array in arrays:
        array.attach_grad()
    return arrays


def check_gradients(function, values, rng, where):
    """Compares along a random direction for each input. False if the results are not finite."""
    variables = variables_of(values)
    with autograd.record():
        results = function(*variables)
    at_point = [result.asnumpy() for result in results]
    if not all(np.isfinite(result).all() for result in at_point):
        return False
    if not results:
        return True
    heads = [np.asarray(rng.uniform(-1, 1, result.shape)) for result in results]
    autograd.backward(results, [contiguous(head) for head in heads])

    for at, variable in enumerate(variables):
        direction = rng.uniform(-1, 1, variable.shape)

        def slopes(step, at=at, direction=direction):
            moved = [*values[:at], np.asarray(values[at] + step * direction), *values[at + 1 :]]
            there = function(*map(contiguous, moved))
            return [(b.asnumpy() - a) / step for a, b in zip(at_point, there, strict=True)]

        expected = allowed = 0.0
        for head, value, up, down in zip(heads, at_point, slopes(STEP), slopes(-STEP), strict=True):
            expected += np.sum(head * (up + down) / 2)
            # The true slope is between the two, which also covers a kink within the step.
            doubt = np.abs(up - down) + 1e-6 * np.abs(up) + 1e-8 * (1 + np.abs(value))
            allowed += np.sum(np.abs(head) * doubt)
        found = np.sum(variable.grad.asnumpy() * direction)
        assert abs(found - expected) <= allowed, f"gradient of input {at}: {where}"
    return True


def check_operator(operator, rng, largest=LARGEST, ranges=None, lift=lambda function: function):
    """`ranges` is how many of RANGES are enough."""
    samples, never_finite = samples_in(float64, operator, largest), []
    for sample in samples:
        checked = 0
        for bounds in RANGES:
            function, values = as_function(operator, sample, bounds, rng)
            where = f"{operator.name}, {bounds}, {sample}"
            checked += not values or check_gradients(lift(function), values, rng, where)
            if checked == ranges:
                break
        never_finite += [sample] * (not checked)
    assert len(never_finite) <= len(samples) // 4, (
        "too few samples have finite results: keep them in the domain with Data's `prepare`"
    )


@each(DIFFERENTIABLE)
def test_gradient_matches_finite_differences(operator, rng):
    check_operator(operator, rng, ranges=None if operator.face is ND else 1)


def gradient_of(function):
    """Its gradient for heads that depend on the inputs, as a function that is recorded in turn."""

    def gradient(*arrays):
        if not autograd.is_recording():
            for array in arrays:
                array.attach_grad()
        with autograd.record():
            results = function(*arrays)
            heads = [nd.exp(result / (1 + result * result)) for result in results]
            untouched = [nd.zeros_like(array) for array in arrays]  # so that each is reached
            gradients = autograd.grad(
                results + untouched, arrays, heads + untouched, create_graph=True
            )
        return gradients + results

    return gradient


@each(DIFFERENTIABLE)
def test_second_order_is_right_or_refused_by_name(operator, rng):
    try:
        check_operator(operator, rng, largest=400, ranges=1, lift=gradient_of)
    except mx.PlaitError as error:
        refusers = [each.name for each in OPERATORS.values() if not each.true_gradient]
        if str(error) not in [f"backward: {name} cannot be differentiated" for name in refusers]:
            raise


@each(DIFFERENTIABLE)
def test_a_zero_head_gives_zeros_in_float16(operator, rng):
    for sample in samples_in(float16, operator, largest=400):
        function, values = as_function(operator, sample, RANGES[1], rng)
        variables = variables_of(values)
        with autograd.record():
            results = function(*variables) if variables else []
        if results:
            autograd.backward(results, [nd.zeros_like(result) for result in results])
            assert not any(np.nan_to_num(each.grad.asnumpy()).any() for each in variables), sample


@pytest.mark.parametrize(
    "gradients",
    [
        lambda data: [],
        lambda data: [Gradient(data, lambda F, head, data: head * data, data)],
        lambda data: [Gradient(data, lambda F, head, data: head * F.exp(data) * 1.001, data)],
    ],
)
def test_a_missing_or_wrong_gradient_is_caught(gradients, rng):
    def rule(data):
        return OPERATORS["exp"].rule(data)._replace(gradients=gradients(data))

    broken = OPERATORS["exp"]._replace(rule=rule, samples=lambda: [call(Data((3,)))])
    with pytest.raises(AssertionError, match="gradient of input 0"):
        check_operator(broken, rng)
