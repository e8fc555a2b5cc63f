"""The benchmarks of `plait.np` give the results of NumPy at small sizes. No timing is checked."""

import numpy as np
import pytest
from support import ROOT

import plait.np

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "benchmarks")
    import expression_cases
    import linalg_cases
    import program_cases
    import small_calls
    from agreement import check_agreement
    from contestant import converted
    from peers import with_numpy, with_plait_np
    from porting import load


def results_of(suite, peer, name):
    """Also checks that the inputs are unchanged, since every timed call is given the same ones."""
    inputs = converted(peer, suite.inputs_of(name, small=True))
    results = list(map(peer.to_numpy, suite.function_of(peer, name)(*inputs)))
    for used, original in zip(inputs, suite.inputs_of(name, small=True), strict=True):
        np.testing.assert_array_equal(peer.to_numpy(used), original)
    return results


def check(suite, name, tolerance=None):
    ours, theirs = (results_of(suite, peer, name) for peer in (with_plait_np, with_numpy))
    check_agreement(ours, theirs, name, tolerance)


@pytest.mark.parametrize("name", program_cases.PROGRAMS)
def test_a_program_agrees_with_numpy(name, either_path):
    check(program_cases, name, program_cases.tolerance_of(name))


@pytest.mark.parametrize("name", expression_cases.EXPRESSIONS)
def test_an_expression_agrees_with_numpy(name, either_path):
    check(expression_cases, name)


@pytest.mark.parametrize("name", linalg_cases.CASES)
def test_linear_algebra_agrees_with_numpy(name):
    check(linalg_cases, name, linalg_cases.TOLERANCE)


@pytest.mark.parametrize("call", [*small_calls.REPEATED, *small_calls.AT_NEW_SIZES])
def test_a_small_call_agrees_with_numpy(call):
    small_calls.check(call)


def test_porting_changes_the_library():
    assert load(expression_cases.SOURCE).np is np
    assert load(expression_cases.SOURCE, "plait.np").np is plait.np


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ([1.0, np.inf], [1.000001, np.inf]),
        ([np.nan], [np.nan]),
        ([2**60], [2**60 + 1]),
        ([1], [1.0]),
        ([1.0], 1.0),
    ],
    ids=["beside an infinity", "NaN", "integers", "dtypes", "shapes"],
)
def test_a_disagreement_is_noticed(result, expected):
    with pytest.raises(AssertionError, match="the label"):
        check_agreement([np.array(result)], [np.array(expected)], "the label")
