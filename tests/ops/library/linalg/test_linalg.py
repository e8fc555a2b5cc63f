import numpy as np
import pytest
from checks import assert_holds, raises
from ops.test_gradients import check_gradients
from plait.nd import linalg

from plait import autograd, nd


def test_large_matrices_agree_with_numpy(rng):
    root = rng.normal(size=(3, 150, 300))
    host = root @ root.swapaxes(1, 2) / 300
    A = nd.array(host, dtype="float64")
    L = linalg.potrf(A)
    for found, expected in [
        (L, np.linalg.cholesky(host)),
        (linalg.trsm(L, linalg.trsm(L, A), transpose=True), [np.eye(150)] * 3),
        (linalg.potri(L), np.linalg.inv(host)),
        (linalg.inverse(A), np.linalg.inv(host)),
        (linalg.slogdet(A)[1], np.linalg.slogdet(host)[1]),
        (linalg.sumlogdiag(L) * 2, np.linalg.slogdet(host)[1]),
    ]:
        np.testing.assert_allclose(found.asnumpy(), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("lower", [False, True])
def test_the_gradient_of_potrf_is_right_for_symmetric_changes(lower, rng):
    def factor(x):
        return [linalg.potrf(x + x.swapaxes(1, 2), lower=lower)]

    assert check_gradients(factor, [rng.random((2, 4, 4)) + 4 * np.eye(4)], rng, "potrf")


def test_potrf_reads_one_triangle():
    assert_holds(linalg.potrf(nd.array([[4, np.nan], [2, 5]])), [[2, 0], [1, 2]])


@pytest.mark.parametrize(
    ("function", "what"), [(linalg.potrf, "not positive definite"), (linalg.inverse, "singular")]
)
def test_a_bad_matrix_is_a_late_failure_that_leaves_out_alone(function, what):
    A, out = nd.array([[[2, 1], [1, 2]], [[1, 2], [2, 4]]]), nd.ones((2, 2, 2))
    with raises(ValueError, f"{function.__name__.removeprefix('linalg_')}: matrix 1 is {what}"):
        function(A).asnumpy()
    with raises(ValueError, what, __file__):
        function(A, out=out).asnumpy()
    assert_holds(out, np.ones((2, 2, 2), "float32"))


@pytest.mark.parametrize("size", [2, 3, 6])
def test_the_gradient_of_det_is_the_cofactors_at_every_rank(size, rng):
    for rank in range(size - 2, size + 1):
        host = rng.integers(-2, 3, (100, size, rank)) @ rng.integers(-2, 3, (100, rank, size))
        A = nd.array(host, dtype="float64")
        A.attach_grad()
        with autograd.record():
            determinants = linalg.det(A)
        determinants.backward()
        cofactors = np.empty(host.shape)
        for i, j in np.ndindex(size, size):
            minors = np.delete(np.delete(host, i, 1), j, 2)
            cofactors[:, i, j] = (-1) ** (i + j) * np.linalg.det(minors).round()
        np.testing.assert_allclose(A.grad.asnumpy(), cofactors, rtol=0, atol=1e-3)  # whole numbers


@pytest.mark.parametrize("order", [1, -1])
def test_det_survives_a_partial_product_that_is_out_of_range(order):
    pivots = np.repeat([-1e30, 1e-30], 33)[::order]
    for dtype in "float32", "float64":
        found = linalg.det(nd.array(np.diag(pivots), dtype=dtype)).item()
        assert found == pytest.approx(-1, rel=1e-5)


def test_determinants_of_a_singular_matrix():
    A = nd.array([[1, 2], [2, 4]])
    assert_holds(linalg.det(A), [0])
    assert [each.item() for each in linalg.slogdet(A)] == [0, -np.inf]


@pytest.mark.parametrize(
    "name", ["potrf", "potri", "inverse", "det", "slogdet", "sumlogdiag", "extractdiag"]
)
def test_matrices_must_be_square(name):
    for shape in [(3,), (2, 3)]:
        with raises(ValueError, name, "square matrices", str(shape)):
            getattr(linalg, name)(nd.ones(shape))


@pytest.mark.parametrize("function", [linalg.trsm, linalg.trmm])
def test_the_other_side_must_fit_the_triangle(function):
    with raises(ValueError, "2 columns", "(2, 3)"):
        function(nd.ones((2, 2)), nd.ones((2, 3)), rightside=True)
    with raises(ValueError, "same leading axes"):
        function(nd.ones((1, 2, 2)), nd.ones((2, 2, 3)))
    with raises(TypeError, "int32"):
        function(*[nd.ones((2, 2), dtype="int32")] * 2)
