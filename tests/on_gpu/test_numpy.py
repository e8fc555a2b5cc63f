"""`plait.np` with a GPU as the default context."""

import pickle

import numpy
import pytest
from against_numpy import assert_same
from np import test_composed, test_engine, test_functions, test_indexing, test_random, test_scalars

import plait as mx
from plait import np


@pytest.mark.parametrize("module", [test_functions, test_indexing])
def test_as_in_numpy(module):
    for expression in module.EXPRESSIONS.strip().splitlines():
        if "repr" not in expression:
            module.test_as_in_numpy(expression)


def test_composed_functions(rng):
    for line in test_composed.LINES:
        test_composed.test_as_in_numpy(line)
    for expression in test_composed.DIFFERENTIABLE:
        test_composed.test_the_gradient_agrees_with_differences(expression, rng)


def test_scalars_are_on_the_device(devices):
    for expression in test_scalars.EXPRESSIONS.strip().splitlines():
        test_scalars.test_as_in_numpy(expression, None)
    test_scalars.test_gradients_flow_through_scalars()
    test_scalars.test_a_scalar_that_is_a_variable_is_updated_in_place()
    test_scalars.test_a_failed_scalar_raises_when_it_is_read(hash)
    results = [np.sqrt(2.0), np.maximum(1, 2), np.exp(1), np.array([1.0]), np.ones(2)[0] * 2]
    assert {each.device for each in results} == {devices[-1]}
    assert repr(results[-1]) == f"np.float64(2.0) on {devices[-1]}"


def test_gradients_and_draws(rng):
    test_engine.test_gradients_match_finite_differences("np.std(x[x > 0.2]) * x.T[::-1]", rng)
    test_random.test_shuffling_keeps_rows_whole()
    test_random.test_the_functions_share_nds_seed_and_a_generator_does_not()


def test_host_data_follows_the_array_beside_it(devices):
    with mx.cpu():
        x = np.arange(3.0, device=devices[0])
        results = [x + [1, 2, 3], numpy.ones(3) * x, np.hstack([[1], x]), np.tril(x), x[[0]]]  # noqa: RUF005
        results += [np.where([True], x, 0), np.unique(x), np.isclose(x, 1), np.random.normal(x)]
        assert {each.device for each in results} == {devices[0]}
        assert repr(x) == f"array([0., 1., 2.], device={devices[0]})"
        assert x.to_device(mx.cpu()).device == mx.cpu()
    restored = pickle.loads(pickle.dumps(x))
    assert restored.device == mx.cpu()
    assert_same(restored, numpy.arange(3.0))
