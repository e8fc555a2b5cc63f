"""Every kernel against its reference, on the samples that its operator declares."""

import numpy as np
import pytest
from materialise import LAYOUTS, contiguous, mapped, strided, with_values
from plait.nd import NDArray

import plait
from plait.ops import elementwise
from plait.ops.binding import bind
from plait.ops.declaration import OPERATORS
from plait.ops.samples import Data, call

# Relative errors allowed to inexact operators, in units of the dtype's epsilon.
EPSILONS = {
    # NumPy's vector and scalar loops are each within a few units in the last place.
    **dict.fromkeys(("exp", "tanh", "power"), 4),
    # The terms are positive, and at most a few hundred roundings in a row add up as a random walk.
    **dict.fromkeys(("sum", "dot", "matmul"), 16),
    # Two maths libraries, for a logarithm, a root and a sine.
    "normal": 8,
}

WRITES_FIRST_ARGUMENT = ("assign", "index assignment")


def each(operators):
    return pytest.mark.parametrize("operator", operators, ids=lambda operator: operator.name)


def as_list(result):
    return result if isinstance(result, list) else [result]


def run(function, values, layout, **extra):
    """Calls `function` on fresh arrays. Returns the results, having checked the other arrays."""
    given = []

    def place(host):
        given.append((layout(host), host))
        return given[-1][0]

    args, kwargs = mapped(values, np.ndarray, place)
    plait.random.seed(7)
    results = as_list(function(*args, **kwargs, **extra))
    writes = function.__name__ in (*WRITES_FIRST_ARGUMENT, "copyto")
    for array, host in given:
        if not (writes and array is results[0]):
            assert array.asnumpy().tobytes() == host.tobytes(), "an input was changed"
    return results


def assert_agree(operator, found, expected, where):
    for array, wanted in zip(found, expected, strict=True):
        assert array.context == wanted.context, where
        a, b = array.asnumpy(), wanted.asnumpy()
        assert (a.shape, a.dtype) == (b.shape, b.dtype), where
        if a.tobytes() == b.tobytes():
            continue
        if operator.exact or a.dtype.kind != "f":
            np.testing.assert_array_equal(a, b, err_msg=where)
            assert (np.signbit(a) == np.signbit(b))[a == 0].all(), f"signs of zeros: {where}"
            continue
        limits = np.finfo(a.dtype)
        # float16 is computed in float32 or better, so only its last rounding can differ.
        units = 1 if a.dtype == np.float16 else EPSILONS[operator.name]
        # A normal draw is a sum that can cancel, so its error is relative to the largest term.
        floor = limits.eps * np.abs(b).max() if operator.name == "normal" else 0
        np.testing.assert_allclose(
            a.astype(np.float64),
            b.astype(np.float64),
            rtol=units * float(limits.eps),
            atol=units * float(max(floor, limits.smallest_subnormal)),
            err_msg=where,
        )


def check_against_reference(operator, rng):
    kernel, reference = bind(operator, NDArray), bind(operator, NDArray, use_reference=True)
    for sample in operator.samples():
        values = with_values(sample, rng)
        expected = run(reference, values, contiguous)
        for layout in LAYOUTS:
            where = f"{operator.name}, {layout.__name__}, {sample}"
            assert_agree(operator, run(kernel, values, layout), expected, where)


@each(OPERATORS.values())
def test_kernel_agrees_with_reference(operator, rng):
    check_against_reference(operator, rng)


@each([operator for operator in OPERATORS.values() if operator.takes_out])
def test_out_receives_the_result(operator, rng):
    function = bind(operator, NDArray)
    for sample in operator.samples():
        values = with_values(sample, rng)
        expected = run(function, values, contiguous)
        for layout in (contiguous, strided):
            targets = [layout(np.full(e.shape, 77).astype(e.dtype)) for e in expected]
            out = targets if len(targets) > 1 else targets[0]
            results = run(function, values, contiguous, out=out)
            assert list(map(id, results)) == list(map(id, targets))
            assert_agree(operator, targets, expected, f"{layout.__name__} out, {sample}")


@each(OPERATORS.values())
def test_operator_declares_samples_and_a_docstring(operator):
    assert list(operator.samples())
    assert operator.rule.__doc__


def test_exactly_the_inexact_operators_have_a_tolerance():
    assert set(EPSILONS) == {name for name, operator in OPERATORS.items() if not operator.exact}


def subtracts(steps, lhs, rhs, out):
    steps.elementwise("subtract", (lhs, rhs), out)


def clobbers_its_input(steps, lhs, rhs, out):
    steps.elementwise("add", (lhs, rhs), out)
    steps.copy(out, lhs)


def rounds_to_half(steps, lhs, rhs, out):
    steps.elementwise("power", (lhs, rhs), out)
    steps.copy(steps.copy_of(out, np.dtype("float16")), out)


@pytest.mark.parametrize(
    ("operator", "kernel", "complaint"),
    [
        (elementwise.add, subtracts, "not equal"),
        (elementwise.add, clobbers_its_input, "an input was changed"),
        (elementwise.power, rounds_to_half, "Not equal to tolerance"),
    ],
)
def test_a_wrong_kernel_is_caught(operator, kernel, complaint, rng):
    def rule(lhs, rhs):
        return operator.rule(lhs, rhs)._replace(kernel=kernel)

    data = Data((50,), tame=True)
    broken = operator._replace(rule=rule, samples=lambda: [call(data, data)])
    with pytest.raises(AssertionError, match=complaint):
        check_against_reference(broken, rng)
