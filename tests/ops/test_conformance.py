"""Every kernel against its reference, on the samples that its operator declares."""

from collections import Counter

import numpy as np
import pytest
from materialise import LAYOUTS, contiguous, mapped, strided, with_values
from plait.nd import NDArray

import plait
from plait.ops.core.declaration import OPERATORS
from plait.ops.core.samples import Data, call
from plait.ops.dispatch.binding import bind
from plait.ops.library.elementwise import arithmetic


def each(operators):
    return pytest.mark.parametrize("operator", operators, ids=lambda operator: operator.name)


def as_list(result):
    return result if isinstance(result, list) else [result]


def run(function, values, layout, **extra):
    """Calls `function` on fresh arrays. Returns the results, then the arrays that it updated."""
    given = []

    def place(host):
        given.append((layout(host), host))
        return given[-1][0]

    args, kwargs = mapped(values, np.ndarray, place)
    plait.random.seed(7)
    with plait.autograd.train_mode():
        results = as_list(function(*args, **kwargs, **extra))
    for array, host in given:
        if array._version == 0:
            assert array.asnumpy().tobytes() == host.tobytes(), "an input was changed"
    return results + [array for array, _ in given if array._version and array is not results[0]]


def assert_agree(operator, found, expected, where):
    for array, wanted in zip(found, expected, strict=True):
        assert array.context == wanted.context, where
        a, b = array.asnumpy(), wanted.asnumpy()
        assert (a.shape, a.dtype) == (b.shape, b.dtype), where
        if a.tobytes() == b.tobytes():
            continue
        if not operator.epsilons or a.dtype.kind != "f":
            np.testing.assert_array_equal(a, b, err_msg=where)
            assert (np.signbit(a) == np.signbit(b))[a == 0].all(), f"signs of zeros: {where}"
            continue
        limits = np.finfo(a.dtype)
        # float16 is computed in float32 or better, so only its last rounding can differ.
        units = 1 if a.dtype == np.float16 else operator.epsilons
        floor = limits.eps * np.abs(b[np.isfinite(b)]).max(initial=0) * operator.cancels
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
            targets = [
                layout(np.full(e.shape, 77).astype(e.dtype)) for e in expected if not e._version
            ]
            out = targets if len(targets) > 1 else targets[0]
            results = run(function, values, contiguous, out=out)
            assert list(map(id, results[: len(targets)])) == list(map(id, targets))
            assert_agree(operator, results, expected, f"{layout.__name__} out, {sample}")


@each(OPERATORS.values())
def test_operator_declares_samples_and_a_docstring(operator):
    assert list(operator.samples())
    assert operator.rule.__doc__


def test_no_two_operators_share_a_name():
    for kind in ("spellings", "methods"):
        names = Counter(
            each.face.prefix + name
            for each in OPERATORS.values()
            for name in getattr(each, kind).split()
        )
        assert [name for name, count in names.items() if count > 1] == []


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
        (arithmetic.add, subtracts, "not equal"),
        (arithmetic.add, clobbers_its_input, "an input was changed"),
        (arithmetic.power, rounds_to_half, "Not equal to tolerance"),
    ],
)
def test_a_wrong_kernel_is_caught(operator, kernel, complaint, rng):
    def rule(lhs, rhs):
        return operator.rule(lhs, rhs)._replace(kernel=kernel)

    data = Data((50,), tame=True)
    broken = operator._replace(rule=rule, samples=lambda: [call(data, data)])
    with pytest.raises(AssertionError, match=complaint):
        check_against_reference(broken, rng)
