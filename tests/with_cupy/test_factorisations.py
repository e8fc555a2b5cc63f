"""The factorisations, through CuPy's bindings of cuSOLVER and cuBLAS, against the CPU's."""

import numpy as np
import pytest
from checks import assert_holds, raises
from ops.library.linalg.test_linalg import (  # noqa: F401
    test_a_bad_matrix_is_a_late_failure_that_leaves_out_alone,
    test_determinants_of_a_singular_matrix,
    test_potrf_reads_one_triangle,
    test_the_gradient_of_potrf_is_right_for_symmetric_changes,
)
from plait.nd import linalg

import plait as mx
from plait import nd
from plait.ops.backends.gpu import solvers
from with_cupy.comparing import check_samples

pytestmark = pytest.mark.cupy

NAN, GOOD = np.nan, [[2, 1], [1, 2]]


@pytest.fixture(params=["batched", "in short batches", "one at a time"])
def route(request, monkeypatch):
    if request.param == "in short batches":
        monkeypatch.setattr(solvers, "MAX_BATCH", 2)
    if request.param == "one at a time":
        monkeypatch.setattr(solvers, "MAX_BATCHED_SIDE", 0)


def outcome(function, values, context):
    try:
        result = function(nd.array(values, context))
        return [each.asnumpy() for each in (result if isinstance(result, list) else [result])]
    except ValueError as error:
        return str(error).partition(" (called at")[0]


def assert_as_on_the_cpu(function, values):
    expected, found = (outcome(function, values, c) for c in (mx.cpu(), mx.current_context()))
    assert type(found) is type(expected), (found, expected)
    if isinstance(expected, str):
        assert found == expected
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", ["potrf", "potri", "trsm", "inverse", "det", "slogdet"])
def test_samples(name, rng):
    check_samples(name, rng)


def test_each_route_takes_every_matrix_of_a_stack(route, rng):
    values = rng.uniform(-1, 1, (5, 4, 4)) + 6 * np.eye(4)
    assert_as_on_the_cpu(linalg.potrf, values)
    for function in (linalg.inverse, linalg.det, linalg.slogdet):
        assert_as_on_the_cpu(function, values[:, [2, 0, 3, 1]])
    assert_as_on_the_cpu(lambda A: linalg.trsm(A, A[:, :3], rightside=True), values)


@pytest.mark.parametrize(
    ("function", "what"), [(linalg.potrf, "not positive definite"), (linalg.inverse, "singular")]
)
def test_a_failure_names_the_first_bad_matrix(route, function, what):
    bad = [[1, 2], [2, 4]]
    with raises(ValueError, f"matrix 3 is {what}"):
        function(nd.array([GOOD, GOOD, GOOD, bad, bad])).asnumpy()


@pytest.mark.parametrize("function", [linalg.potrf, linalg.inverse, linalg.det, linalg.slogdet])
@pytest.mark.parametrize(
    "matrices",
    [
        [[[NAN, 0], [1, 2]]],
        [[[4, 0], [NAN, 2]], [[4, 0], [1, NAN]]],
        [[[0, NAN], [0, 1]]],
        [[[4, 0], [1, NAN]], [[1, 2], [2, 4]]],
        [[[0, 0], [0, 1]]],
    ],
    ids=["first", "later", "beside a zero", "before a bad matrix", "none"],
)
def test_nan_and_pivots_of_zero_behave_as_on_the_cpu(route, function, matrices):
    assert_as_on_the_cpu(function, [GOOD, *matrices])


def test_a_subnormal_pivot_is_not_zero():
    assert_as_on_the_cpu(linalg.slogdet, [[1, 0], [0, 1e-40]])


def test_the_matrices_stay_on_the_device(monkeypatch, cupy):
    fetched, get = [], cupy.ndarray.get

    def noting(array, *args, **kwargs):
        fetched.append(array.shape)
        return get(array, *args, **kwargs)

    monkeypatch.setattr(cupy.ndarray, "get", noting)
    A = nd.array([[[4, 0], [0, 16]]] * 3)
    assert_holds(linalg.det(linalg.inverse(linalg.potrf(A))), [0.125] * 3)
    assert fetched == [(3,), (3,)]


def test_a_missing_cusolver_is_named_with_the_remedy(monkeypatch, cupy):
    def refuse(name):
        raise ImportError("libcusolver.so.12 was not found")

    monkeypatch.delitem(vars(cupy.cuda), "cusolver", raising=False)
    monkeypatch.setattr(cupy.cuda, "__getattr__", refuse)
    with raises(RuntimeError, "cuSOLVER", "libcusolver.so.12", "pip install"):
        linalg.potrf(nd.array(GOOD)).asnumpy()
