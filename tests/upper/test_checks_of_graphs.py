"""The checks in `test_utils` pass what is right, and fail what is wrong."""

import os

import numpy as np
import pytest

import plait as mx
from plait import nd
from plait import test_utils as tu

X = np.array([[0.5, -1], [2, 0.25]])
x, y = mx.sym.var("x"), mx.sym.var("y")


def fails(match=None):
    return pytest.raises(AssertionError, match=match)


@pytest.fixture(autouse=True)
def _seeded(rng):
    np.random.seed(rng.integers(2**32))  # noqa: NPY002


def test_outputs():
    assert tu.simple_forward(x * 2, x=X).tolist() == (X * 2).tolist()
    assert tu.check_symbolic_forward(x * y, {"x": X, "y": X}, [X * X])[0].shape == (2, 2)
    with fails("_output and expected differ"):
        tu.check_symbolic_forward(x * y, [X, X], [X])
    assert tu.same_symbol_structure(x + y, y + x)
    assert not tu.same_symbol_structure(x + y, x * y)


@pytest.mark.parametrize("request_", ["write", "add"])
def test_gradients(request_):
    tu.check_symbolic_backward(x * y, [X, 2 * X], [X], [2 * X * X, X * X], grad_req=request_)
    with fails("gradient of y"):
        tu.check_symbolic_backward(x * y, [X, X], [X], {"y": X}, grad_req=request_)
    tu.check_numeric_gradient(mx.sym.tanh(x) * y, [X, X], grad_nodes={"x": request_})
    with fails("gradient of y"):
        tu.check_numeric_gradient(x * mx.sym.BlockGrad(y), [X, X])


def test_finite_differences():
    executor = (x * x).simple_bind(mx.cpu(), x=(2, 2))
    tu.assert_almost_equal(tu.numeric_grad(executor, {"x": X}, eps=0.25)["x"], 2 * X)


def test_consistency_across_dtypes():
    runs = [{"ctx": mx.cpu(), "x": (3,), "type_dict": {"x": each}} for each in ("f4", "f8")]
    assert tu.check_consistency(mx.sym.tanh(x), runs)["x"].dtype == np.float64
    with fails("most precise"):
        tu.check_consistency([x + 1, x + 2], runs)


def test_blocks_and_optimizers():
    def twice():
        return mx.gluon.nn.HybridLambda(lambda F, x: x * 2)

    def unsteady():
        return mx.gluon.nn.HybridLambda(lambda F, x: x * (2 if F is nd else 3))

    tu.check_gluon_hybridize_consistency(twice, [nd.array(X)], lambda x: x * 2)
    with fails():
        tu.check_gluon_hybridize_consistency(unsteady, [nd.array(X)])
    slow, again, fast = (mx.optimizer.SGD(learning_rate=lr, momentum=0.9) for lr in (0.1, 0.1, 1))
    tu.compare_optimizer(slow, again, (3, 4), "float32")
    with fails():
        tu.compare_optimizer(slow, fast, (3, 4), "float32")


def test_samplers():
    def even(count):
        return (np.arange(count) + 0.5) / count

    buckets, probs = tu.gen_buckets_probs_with_ppf(lambda p: p, 4)
    assert tu.verify_generator(even, buckets, probs, 100) == [1] * 5
    with fails("p-values"):
        tu.verify_generator(lambda count: even(count) ** 3, buckets, probs, 100)
    # The statistic is 4 with one degree of freedom, and then 18 and 7.6 with two.
    for counts, p in [((60, 40), 0.0455003), ((40, 25, 10), 0.0001234), ((10, 2, 3), 0.0223708)]:
        draws, kinds = np.repeat(range(len(counts)), counts), range(len(counts))
        found = tu.chi_square_check(
            lambda _, d=draws: d, kinds, [1 / len(kinds)] * len(kinds), len(draws)
        )
        assert found[0] == pytest.approx(p, abs=1e-7)
    assert [tu.mean_check(even, mu, 0.29, 1000) for mu in (0.5, 0.6)] == [True, False]
    assert [tu.var_check(even, sigma, 1000) for sigma in (0.29, 0.4)] == [True, False]


def test_arrays():
    tu.assert_almost_equal_with_err([1, 2, 3, 4], [1, 2, 3, 5], etol=0.25)
    with fails():
        tu.assert_almost_equal_with_err([1, 2, 3, 4], [1, 2, 4, 5], etol=0.25)
    grid = tu.create_2d_tensor(2, 3)
    assert grid.tolist() == [[0, 0, 0], [1, 1, 1]]
    assert [tu.same_array(grid, each) for each in (grid.detach(), grid.copy())] == [True, False]
    assert tu.collapse_sum_like(np.ones((2, 3, 4)), (3, 1)).tolist() == [[8]] * 3
    assert tu.assign_each2(X, tu.assign_each(X, abs), min).tolist() == X.tolist()
    assert sorted(tu.random_sample("abc", 3)) == [*"abc"]
    assert np.isreal(np.linalg.eigvals(tu.new_matrix_with_real_eigvals_nd((2, 3, 3)))).all()
    symmetric = tu.new_sym_matrix_with_real_eigvals_nd((3, 3))
    np.testing.assert_allclose(symmetric, symmetric.T, atol=1e-12)


def test_surroundings(capfd):
    with tu.environment("A_TEST", "1"), tu.discard_stderr():
        os.write(2, b"lost")
        assert mx.util.getenv("A_TEST") == "1"
    os.write(2, b"kept")
    assert (os.environ.get("A_TEST"), capfd.readouterr().err) == (None, "kept")
    outcomes = iter([False, False, False, True])

    @tu.retry(2)
    def flaky():
        assert next(outcomes)

    with fails():
        flaky()
    flaky()
    batches = tu.DummyIter(mx.io.NDArrayIter(X, batch_size=1))
    assert next(batches) is batches.next()


def test_complex_values_are_compared_whole():
    assert not mx.test_utils.almost_equal([1 + 1j], [1 + 2j], atol=0.1)
