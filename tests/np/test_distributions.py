"""The distributions, and NumPy's streams. The seeds are fixed, so no bound fails by chance."""

import copy
import pickle

import numpy
import pytest
from against_numpy import assert_same
from checks import raises
from scipy import stats
from support import run_python

from plait import autograd, np

DRAWS = """
beta(2, 0.5); beta(0.05, 0.1); chisquare(3); f(4, 7); gamma(0.4, 3); gamma(9); geometric(0.3)
gumbel(1, 2); laplace(1, 2); logistic(1, 2); lognormal(1, 0.5); pareto(3); poisson(4); poisson(900)
power(3); rayleigh(2); standard_cauchy(); standard_exponential(); standard_gamma(2); standard_t(3)
weibull(1.5); gamma(0); weibull(0); geometric(1); dirichlet([1, 2, 0.3]); gamma([1, 5], [[1], [9]])
binomial(9, 0.3); hypergeometric(5, 6, 4); logseries(0.5); multinomial(5, [0.2, 0.8]); zipf(3)
multivariate_normal([0, 9], [[1, 0], [0, 2]]); negative_binomial(3, 0.5); noncentral_f(3, 4, 1)
noncentral_chisquare(3, 1); triangular(0, 1, 4); vonmises(0, 2); wald(1, 2); poisson([1, 20])
integers([1, 10], [5, 99]); integers(1e3); integers(2, dtype=bool); integers(2**64, dtype='uint64')
"""


@pytest.mark.parametrize("call", DRAWS.strip().replace("\n", "; ").split("; "))
def test_a_distribution_is_numpys(call):
    def draw(module, **size):
        names = {"rng": module.random.default_rng(1), "size": size}
        return eval(f"rng.{call[:-1]}, **size)".replace("(, ", "("), names)

    one, numpys = draw(np), draw(numpy)
    assert (numpy.shape(one), np.isscalar(one)) == (numpy.shape(numpys), numpy.isscalar(numpys))
    is_vector = call.startswith(("dirichlet", "multi"))
    size = (4000,) if is_vector else (4000, *numpy.shape(numpys))
    found, expected = draw(np, size=size), draw(numpy, size=size)
    assert (type(found), found.shape, found.dtype) == (np.ndarray, expected.shape, expected.dtype)
    assert found.tolist() == draw(np, size=size).tolist()
    # Near 1, the two round a beta draw differently.
    columns = (each.reshape(4000, -1).astype("float32") for each in (found.asnumpy(), expected))
    assert stats.ks_2samp(*columns, method="asymp").pvalue.min() > 1e-3


def test_nearly_all_of_numpys_names_are_there():
    assert {*numpy.random.__all__} - {*np.random.__all__} <= {"get_state", "set_state"}
    assert {*dir(numpy.random.Generator)} - {*dir(np.random.Generator)} <= {
        "bit_generator",
        *(name for name in dir(numpy.random.Generator) if name.startswith("_")),
    }


RELEASED_SHARED = [[1, 2, 3], [1, 1, 3], [0, 2, 1], [38, 158, 170]]
RELEASED_OWN = [[1, 0, 2], [3, 1, 3], [2, 0, 1], [32, 394, 29]]


def test_released_streams_are_unchanged():
    np.random.seed(7)
    for source, expected in (np.random, RELEASED_SHARED), (np.random.default_rng(7), RELEASED_OWN):
        p = np.array([0.1, 0.2, 0.3, 0.4])
        found = [source.choice(4, 3, False, p), source.choice(4, 3, p=p), source.permutation(3)]
        found.append((source.exponential(p[:3]) * 1000 + source.normal(0, p[1:]) * 99).astype(int))
        assert np.stack(found).tolist() == expected


def test_without_a_seed_only_nd_repeats_in_each_process():
    code = "from plait import nd, np; print(np.random.rand()); print(nd.random.uniform().item())"
    first, second = (run_python("-c", code).stdout.split() for _ in range(2))
    assert first[0] != second[0]
    assert first[1] == second[1]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("choice(3, 3, False, array([1.0, 0, 0]))", "at least 3 of them above 0"),
        ("choice(2, 3, p=array([0.5, float('nan')]))", "must be finite"),
        ("choice(2, p=array([2.0, -1]))", "none negative"),
        ("normal(0, array([1.0, -1]))", "scale cannot be negative"),
        ("poisson(array([float('nan')]))", "lam must be from 0"),
        ("beta(1, 0)", "b must be above 0, got 0"),
        ("geometric([0.5, 1.5])", "at most 1"),
        ("dirichlet([[1, 2]])", "no vector"),
        ("random(3, out=array([1.0]))", "out has shape (1,)"),
    ],
)
def test_bad_parameters_fail(expression, words):
    with raises(ValueError, words):
        eval(expression, {**vars(np.random), "array": np.array}).tolist()


def test_a_gradient_flows_to_a_scale_or_is_refused():
    x = np.array([2.0, 3.0])
    x.attach_grad()
    with autograd.record():
        draws = np.random.gamma(2, x)
        for function in np.random.gamma, np.random.zipf:
            with raises(RuntimeError, "no gradient"):
                function(x)
    draws.backward()
    assert_same(x.grad, (draws / x).asnumpy())


def test_other_arguments_of_numpys():
    rng, out = np.random.default_rng(numpy.random.SeedSequence(2)), np.zeros(3)
    assert rng.random(out=out) is out
    assert out.tolist() == np.random.default_rng(2).random(3).tolist()
    assert len({each.random().item() for each in [*rng.spawn(2), *rng.spawn(1), rng]}) == 4
    assert rng.choice(["a", "b"], p=[0, 1]) == "b"
    assert sorted(rng.permutation(["a", "b"])) == ["a", "b"]
    assert 1 < np.random.uniform(2, 1) <= 2
    assert {*np.random.random_integers(2, size=99).tolist()} == {1, 2}


@pytest.mark.parametrize(
    "maker", ["RandomState(3)", "Generator(PCG64(3))", "default_rng(SFC64(3))"]
)
def test_numpys_generators_give_numpys_numbers(maker):
    def draws(module):
        rng, rows = eval(maker, vars(module.random).copy()), module.arange(8).reshape(4, 2)
        assert isinstance(rng, (module.random.RandomState, module.random.Generator))
        rng.shuffle(rows)
        found = [rows, rng.normal(module.arange(3)), rng.choice(rows[:, 0], 2, False)]
        twins = rng, copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))
        return found + [each.standard_normal(3) for each in twins]

    for found, expected in zip(draws(np), draws(numpy), strict=True):
        assert (type(found), found.tolist()) == (np.ndarray, expected.tolist())


def test_a_library_gets_numpys_arrays_from_a_random_state():
    found, expected = (
        stats.norm.rvs(size=3, random_state=module.random.RandomState(0)) for module in (np, numpy)
    )
    assert (type(found), found.tolist()) == (numpy.ndarray, expected.tolist())
