"""Every operator against an independent implementation, on the samples that it declares.

That is the reference if the call has a kernel, and otherwise an oracle in `oracles/`.
"""

import warnings
from collections import Counter
from functools import wraps
from typing import NamedTuple

import numpy as np
import pytest
from materialise import LAYOUTS, contiguous, mapped, strided, with_values
from ops.oracles import oracle_of
from plait.nd import NDArray

import plait
from plait.ops.core.declaration import OPERATORS, Operator
from plait.ops.core.plans import Composition, Plan, View
from plait.ops.core.samples import Data, call
from plait.ops.dispatch.binding import bind
from plait.ops.library.elementwise import arithmetic


def each(operators):
    return pytest.mark.parametrize("operator", operators, ids=lambda operator: operator.name)


def as_list(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def restart_generator():
    """The second call gives the default context the same draws, whichever context that is."""
    plait.random.seed(7)
    plait.random.seed(7, plait.current_context())


def run(function, values, layout, **extra):
    """Calls `function` on fresh arrays. Returns the results, then the arrays that it updated."""
    given = []

    def place(host):
        given.append((layout(host), host))
        return given[-1][0]

    args, kwargs = mapped(values, np.ndarray, place)
    restart_generator()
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
        if a.dtype.kind == "c":
            a, b = (np.stack([each.real, each.imag]) for each in (a, b))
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


class Expected(NamedTuple):
    arrays: list
    """The results on the CPU, and then the arguments that were updated."""
    new_arrays: int
    """How many of them `out=` would take."""
    operator: Operator
    """The operator, with the tolerance that suits the source of the arrays."""


def expected_results(operator, values):
    plans = []

    @wraps(operator.rule)
    def rule(*args, **kwargs):
        plans.append(operator.rule(*args, **kwargs))
        return plans[-1]

    reference = bind(operator._replace(rule=rule), NDArray, use_reference=True)
    with plait.cpu():
        results = run(reference, values, contiguous)
        new_arrays = sum(not array._version for array in results)
        if isinstance(plans[0], Plan) and plans[0].kernel:
            return Expected(results, new_arrays, operator)
        oracle = oracle_of(operator)
        restart_generator()
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            answers = as_list(oracle.evaluate(operator, mapped(values, np.ndarray, np.copy)))
        arrays = [contiguous(np.asarray(answer)) for answer in answers]
    return Expected(arrays, new_arrays, operator._replace(**oracle.tolerance))


def check_conformance(operator, rng):
    function = bind(operator, NDArray)
    for sample in operator.samples():
        values = with_values(sample, rng)
        expected, _, tolerant = expected_results(operator, values)
        for layout in LAYOUTS:
            where = f"{operator.name}, {layout.__name__}, {sample}"
            assert_agree(tolerant, run(function, values, layout), expected, where)


@each(OPERATORS.values())
def test_results_agree_with_the_reference_or_an_oracle(operator, rng):
    check_conformance(operator, rng)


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
        check_conformance(broken, rng)


def with_a_planted_bug(result):
    """The same rule result, but with elements in the wrong order or from the wrong place."""

    def first_reversed(returned, reverse):
        first, *others = as_list(returned)
        return (reverse(first), *others) if others else reverse(first)

    def compute(*args, **kwargs):
        return first_reversed(result.compute(*args, **kwargs), lambda array: array[::-1])

    def reference(*args):
        return first_reversed(result.reference(*args), np.flip)

    if isinstance(result, View):
        view = result.result or result.base
        return result._replace(result=view.flip(range(view.ndim)))
    if isinstance(result, Composition):
        return result._replace(compute=compute)
    return result if result.kernel else result._replace(reference=reference)


@pytest.mark.parametrize(
    "name",
    [
        *["NDArray.reshape", "np.moveaxis"],  # views
        *["unravel_index", "ROIAlign", "np.cumprod"],  # plans without a kernel
        *["LayerNorm", "Dropout", "np.var", "np.roll"],  # compositions
    ],
)
def test_a_wrong_view_reference_or_composition_is_caught(name, rng):
    operator = OPERATORS[name]

    @wraps(operator.rule)
    def rule(*args, **kwargs):
        return with_a_planted_bug(operator.rule(*args, **kwargs))

    with pytest.raises(AssertionError, match=r"Mismatched elements|(location|values) mismatch"):
        check_conformance(operator._replace(rule=rule), rng)


@pytest.mark.parametrize("name", ["view", "triangle", "syrk", "np.roll"])
def test_an_operator_that_lacks_an_oracle_fails(name, rng):
    with pytest.raises(AssertionError, match="add an oracle"):
        check_conformance(OPERATORS[name]._replace(name=f"{name}_again"), rng)
