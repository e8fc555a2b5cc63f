"""`np.random`. The seeds are fixed, so the statistical bounds cannot fail by chance."""

import copy

import numpy
import pytest
from checks import raises

import plait as mx
from plait import np


@pytest.mark.parametrize(
    "expression",
    [
        "random.rand(2, 3), random.randn(4), random.rand(), random.random((0, 2))",
        "random.uniform(size=3), random.uniform([0, 1], 5), random.uniform(0, [1, 2], (3, 2))",
        "random.normal(), random.normal(1, 0, 2), random.normal([[1], [2]], [1, 2, 3])",
        "random.randint(5), random.randint(2, 5, (2, 2), 'int8'), random.exponential(2, 3)",
        "random.choice(4), random.choice([1.5, 2], (2, 3)), random.choice(2, 1, False, [1, 0])",
        "random.permutation(3), random.permutation([[1.0, 2], [3, 4]]), random.choice(0, 0)",
        "rng.random(3, 'float32'), rng.integers(3, size=2), rng.choice([[1, 2]] * 3, 5, axis=1)",
    ],
)
def test_shapes_and_dtypes_are_numpys(expression):
    found, expected = (
        eval(expression, {"random": xp.random, "rng": xp.random.default_rng(1)})
        for xp in (np, numpy)
    )
    assert [(x.shape, x.dtype) for x in found] == [
        (x.shape, x.dtype) for x in map(numpy.asarray, expected)
    ]


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(
    ("name", "parameters", "mean", "deviation"),
    [
        ("uniform", (2, 8), 5, 3**0.5),
        ("uniform", ([2], 8), 5, 3**0.5),
        ("normal", (1, 3), 1, 3),
        ("normal", (1, [3]), 1, 3),
        ("exponential", (2,), 2, 2),
        ("choice", ([0, 2],), 1, 1),
    ],
)
def test_moments(own, name, parameters, mean, deviation):
    np.random.seed(3)
    draws = getattr(np.random.default_rng(3) if own else np.random, name)(*parameters, size=10_000)
    assert float(draws.mean()) == pytest.approx(mean, abs=0.04 * deviation)
    assert float(draws.std()) == pytest.approx(deviation, rel=0.05)


def test_chances_are_followed_with_and_without_replacing():
    rng, p = np.random.default_rng(4), [0, 0.8, 0.2, 0]
    assert float(rng.choice(4, 10_000, p=p).mean()) == pytest.approx(1.2, abs=0.02)
    pairs = np.stack([rng.choice(4, 2, False, p) for _ in range(300)])
    assert np.sort(pairs).tolist() == [[1, 2]] * 300
    assert float(pairs[:, 0].mean()) == pytest.approx(1.2, abs=0.09)


def test_shuffling_keeps_rows_whole():
    np.random.seed(5)
    x, items = np.arange(40).reshape(20, 2), list(range(20))
    np.random.shuffle(x)
    np.random.shuffle(items)
    assert x.tolist() != sorted(x.tolist()) == np.arange(40).reshape(20, 2).tolist()
    assert items != sorted(items) == list(range(20))


def test_the_functions_share_nds_seed_and_a_generator_does_not():
    np.random.seed(6)
    first, rng = np.random.rand(3).tolist(), np.random.default_rng(6)
    twin, own = copy.deepcopy(rng), rng.random(3).tolist()
    mx.random.seed(6)
    with raises(ValueError, "low must be below high"):
        twin.integers(3, 3)
    assert twin.random(3).tolist() == own != twin.random(3).tolist()
    assert np.random.rand(3).tolist() == first != own


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("normal(0, -1)", "cannot be negative"),
        ("normal([0, 1], 1, 3)", "broadcast"),
        ("uniform([[0], [1]], 2, 3)", "do not fit size 3"),
        ("choice(3, 4, False)", "4 cannot be drawn from 3 without"),
        ("choice([])", "cannot be drawn from 0"),
        ("choice(2, p=[0.5, 0.6])", "sum to 1"),
        ("choice(2, p=[1])", "shape (2,)"),
        ("choice(2, 2, False, [1, 0])", "fewer than 2"),
        ("rand(-1)", "below 0"),
    ],
)
def test_bad_parameters_are_refused(expression, words):
    with raises(ValueError, words):
        eval(expression, vars(np.random).copy())
