import numpy as np
import pytest
from gpus import simulated_gpus

import plait as mx
from plait import nd
from plait import test_utils as utils


@pytest.fixture(autouse=True)
def seeded(rng):
    np.random.seed(rng.integers(2**31))  # noqa: NPY002


@pytest.mark.parametrize(
    ("dtype", "near", "far"),
    [("float16", 1.1, 1.2), ("float32", 1.001, 1.002), ("float64", 1.000009, 1.00002)],
)
def test_the_coarser_dtype_sets_the_tolerance(dtype, near, far):
    one = nd.ones(2, dtype=dtype)
    assert utils.almost_equal(one, near)
    assert utils.almost_equal(near, one)
    assert not utils.almost_equal(one, far)
    assert utils.almost_equal(one, far, atol=0.5)


def test_integers_are_compared_exactly():
    assert not utils.almost_equal(nd.array([2**62], dtype="int64"), [2**62 + 1])
    assert utils.same(nd.arange(2), [0, 1])
    assert not utils.same(nd.ones(2), 1)


def test_a_failure_lists_the_places():
    message = r"got and want differ in 2 of 4 places.*\n  at \(0, 1\): 2.0 and 5$"
    with pytest.raises(AssertionError, match=message):
        utils.assert_almost_equal(
            nd.array([[1, 2], [1, 3]]), [1, 5], names=("got", "want"), mismatches=(1, 1)
        )
    with pytest.raises(AssertionError, match=r"at \(\): 1.0 and 1.000001"):
        utils.assert_allclose(1.0, 1.000001)
    with pytest.raises(AssertionError, match="shapes differ"):
        utils.assert_almost_equal(nd.ones(2), 1, use_broadcast=False)


def test_nan():
    x = nd.array([np.nan, 1])
    assert not utils.almost_equal(x, x)
    assert utils.almost_equal(x, x, 0, 0, equal_nan=True)
    utils.assert_allclose(x, x)
    utils.assert_almost_equal_ignore_nan(x, [5, 1])
    with pytest.raises(AssertionError, match="1 of 2"):
        utils.assert_almost_equal_ignore_nan(x, [5, 2])


def test_assert_exception():
    utils.assert_exception(nd.ones, mx.MXNetError, 1, dtype="text")
    with pytest.raises(AssertionError, match="did not raise"):
        utils.assert_exception(nd.ones, AssertionError, 1)


def test_random_shapes_reach_their_limits():
    assert {utils.rand_shape_2d(1, 2) for _ in range(99)} == {(1, 1), (1, 2)}
    assert {utils.rand_shape_nd(1, 1, allow_zero_size=True) for _ in range(99)} == {(0,), (1,)}
    assert utils.rand_shape_3d(1, 1, 1) == (1, 1, 1)


def test_random_arrays():
    x = utils.rand_ndarray((50, 40), dtype="float64", ctx=mx.cpu(1))
    assert (x.shape, x.dtype, x.context) == ((50, 40), np.float64, mx.cpu(1))
    assert 0.85 < x.asnumpy().std() < 1.15
    assert [(a.shape, a.dtype) for a in utils.random_arrays((), (2,))] == [((), "f4"), ((2,), "f4")]
    with pytest.raises(ValueError, match="cannot be 'csr'"):
        utils.rand_ndarray((2, 2), "csr")


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 1, (-1, 0)])
def test_np_reduce(axis, keepdims):
    x = np.arange(24).reshape(2, 3, 4)
    assert utils.same(utils.np_reduce(x, axis, keepdims, np.sum), x.sum(axis, keepdims=keepdims))


def test_the_default_context_can_be_set():
    with simulated_gpus(), mx.cpu(1):
        utils.set_default_context(mx.gpu(utils.list_gpus()[-1]))
        assert nd.ones(1).context is utils.default_context() is mx.gpu(1)
    assert nd.ones(1).context is mx.cpu()
