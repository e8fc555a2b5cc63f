"""Each sampler against its distribution. A sound one fails for under one seed in 10^10."""

import math
from itertools import permutations

import numpy as np
import pytest
from checks import assert_holds, raises

import plait as mx
from plait import autograd, nd

N = 100_000
RISK = 1e-10


def assert_follows(draws, points, cdf):
    """The Kolmogorov-Smirnov distance at some points, against Dvoretzky-Kiefer-Wolfowitz."""
    ordered = np.sort(np.asarray(draws).reshape(-1))
    found = np.searchsorted(ordered, points, side="right") / ordered.size
    distance = np.abs(found - [cdf(point) for point in points]).max()
    assert distance < math.sqrt(math.log(2 / RISK) / (2 * ordered.size))


def assert_moments(draws, mean, variance, kurtosis):
    """Seven and a half standard errors, of which 6.5 would do for a normal estimate."""
    z = (np.asarray(draws, "float64") - mean) / math.sqrt(variance)
    assert abs(z.mean()) < 7.5 / math.sqrt(z.size)
    assert abs((z**2).mean() - 1) < 7.5 * math.sqrt((kurtosis - 1) / z.size)


def gamma_cdf(alpha, x):
    logs = (k * math.log(x) - x - math.lgamma(k + 1) for k in alpha + np.arange(300))
    return sum(map(math.exp, logs))


def forms(name, *parameters):
    """N draws by each way of asking. `random_*` has the parameters of `sample_*`."""
    arrays = [nd.full(10, value) for value in parameters]
    yield getattr(nd, f"random_{name}")(*parameters, N)
    yield getattr(nd, f"sample_{name}")(*arrays, N // 10, "float64")
    yield getattr(nd.random, f"{name}_like")(nd.empty(N), *parameters)
    if name != "exponential":
        yield getattr(nd.random, name)(*parameters, N)


def test_uniform():
    for draws in forms("uniform", -1, 3):
        assert_follows(draws, np.linspace(-1, 3, 50), lambda x: (x + 1) / 4)
        assert_moments(draws, 1, 16 / 12, 1.8)


def test_normal():
    for draws in (*forms("normal", 3, 2), nd.random.randn(N // 10, 10, loc=3, scale=2)):
        assert_follows(draws, np.linspace(-3, 9, 50), lambda x: math.erfc((3 - x) / 8**0.5) / 2)
        assert_moments(draws, 3, 4, 3)


def test_exponential():
    for draws in (*forms("exponential", 4), nd.random.exponential(0.25, N)):
        assert_follows(draws, np.linspace(0, 2, 50), lambda x: -math.expm1(-4 * x))
        assert_moments(draws, 1 / 4, 1 / 16, 9)


@pytest.mark.parametrize("alpha", [0.5, 1, 2.5, 40])
def test_gamma(alpha):
    for draws in forms("gamma", alpha, 3):
        assert_follows(draws, np.linspace(0.01, 9, 30) * alpha, lambda x: gamma_cdf(alpha, x / 3))
        assert_moments(draws, 3 * alpha, 9 * alpha, 3 + 6 / alpha)


def test_gamma_of_a_tiny_shape():
    draws = nd.random.gamma(0.02, 1, N, "float64")
    assert_follows(draws, np.logspace(-100, 0, 30), lambda x: gamma_cdf(0.02, x))


@pytest.mark.parametrize("lam", [0.5, 9.75, 10, 60])
def test_poisson(lam):
    chances = [math.exp(k * math.log(lam) - lam - math.lgamma(k + 1)) for k in range(120)]
    for draws in forms("poisson", lam):
        assert_follows(draws, range(120), np.cumsum(chances).__getitem__)
        assert_moments(draws, lam, lam, 3 + 1 / lam)


def test_huge_parameters():
    assert_moments(nd.random.gamma(1e14, 1, N, "float64"), 1e14, 1e14, 3)
    assert_moments(nd.random.poisson(1e9, N, "float64"), 1e9, 1e9, 3)


def test_randint():
    for draws in (nd.random.randint(-3, 7, N), nd.random_randint(-3, 7, N, mx.cpu(), "int64")):
        assert_follows(draws, range(-4, 7), lambda k: (k + 4) / 10)


def test_a_slightly_wrong_distribution_is_caught():
    with pytest.raises(AssertionError):
        assert_follows(nd.random.uniform(0, 1.03, N), np.linspace(0, 1, 50), lambda x: x)
    with pytest.raises(AssertionError):
        assert_moments(nd.random.normal(0, 1.05, N), 0, 1, 3)


def test_bad_parameters_are_refused_as_numbers_and_give_nan_in_arrays():
    nd.random.gamma(1.0, 1.0)
    with raises(ValueError, "alpha must be above 0, got 0.0"):
        nd.random.gamma(0.0, 1.0)
    with raises(ValueError, "beta must be above 0, got nan"):
        nd.random.gamma_like(nd.ones(1), beta=math.nan)
    with raises(ValueError, "lam must be above 0, got -1"):
        nd.random_exponential(-1)
    with raises(ValueError, "lam must be at least 0"):
        nd.random.poisson(-1)
    with raises(TypeError, "data cannot have dtype int32"):
        nd.random.uniform_like(nd.ones(1, dtype="int32"))
    with raises(TypeError, "mu must be an array"):
        nd.sample_normal(0, 1)
    hostile = nd.array([-1, math.nan, 0, math.inf])
    assert_holds(nd.random.gamma(hostile), [math.nan] * 3 + [math.inf])
    assert_holds(nd.random.poisson(hostile), [math.nan, math.nan, 0, math.inf])


@pytest.mark.parametrize(("rows", "each"), [(1, N), (10, N // 10), (N, 1)])
def test_multinomial_follows_weights_that_need_not_sum_to_one(rows, each):
    weights = np.array([0, 2, 0, 5, 1, 12, 0])
    draws = nd.random.multinomial(nd.array([weights] * rows), each)
    assert set(np.unique(draws.asnumpy())) == {1, 3, 4, 5}
    assert_follows(draws, range(7), (np.cumsum(weights) / 20).__getitem__)


@pytest.mark.parametrize("each", [1, 20])
def test_multinomial_stays_in_range_for_hostile_rows(each):
    rows = nd.array([[0, 0, 0], [math.nan, 1, -5], [1, math.inf, 1], [-1, -1, -1]])
    draws = nd.random.multinomial(rows, each).asnumpy()
    assert (draws[[0, 1, 3]].T == [2, 1, 2]).all()
    assert set(draws[2]) <= {1, 2}


def test_multinomial_gives_log_probabilities_with_their_gradient():
    chances = np.array([[0.25, 0.75], [0.5, 0.5]], "float32")
    data = nd.array(chances)
    data.attach_grad()
    with autograd.record():
        draws, logs = nd.random.multinomial(data, 50, get_prob=True)
    logs.backward()
    draws = draws.asnumpy()
    np.testing.assert_allclose(logs, np.log(np.take_along_axis(chances, draws, 1)), rtol=1e-6)
    np.testing.assert_allclose(data.grad, np.eye(2)[draws].sum(axis=1) / chances, rtol=1e-5)


def test_multinomial_refusals():
    with raises(ValueError, "dtype='int64'"):
        nd.random.multinomial(nd.ones(300), dtype="uint8")
    with raises(ValueError, "(2, 0)"):
        nd.random.multinomial(nd.ones((2, 0)))
    with raises(TypeError, "int32"):
        nd.random.multinomial(nd.ones(2, dtype="int32"))


def test_shuffle_makes_each_order_as_likely():
    data, orders = nd.arange(3), list(permutations(range(3)))
    drawn = [nd.shuffle(data) for _ in range(3000)]
    assert_follows(
        [orders.index(tuple(x.tolist())) for x in drawn], range(6), lambda k: (k + 1) / 6
    )


def test_shuffle_moves_whole_rows_and_may_work_in_place():
    rows = np.arange(200, dtype="float32").reshape(100, 2).tolist()
    data = nd.array(rows)
    shuffled = nd.random.shuffle(data).tolist()
    assert sorted(shuffled) == rows == data.tolist() != shuffled
    assert nd.random.shuffle(data, out=data) is data
    assert sorted(data.tolist()) == rows != data.tolist()


def test_draws_have_the_same_bits_in_every_mode(either_path):
    def draws():
        mx.random.seed(3)
        drawn = (
            nd.random.gamma(0.7, 1, 5000),
            nd.random.poisson(30, 5000),
            nd.random.exponential(1, 30_000),
        )
        drawn += nd.random.multinomial(drawn[0], 100), nd.shuffle(drawn[1])
        return [array.asnumpy().tobytes() for array in drawn]

    with mx.engine.sync():
        expected = draws()
    assert draws() == expected
