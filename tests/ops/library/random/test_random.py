import numpy as np
import pytest
from checks import FLOATS, INTEGERS, assert_holds

import plait
from plait import nd
from plait.ops.core.declaration import OPERATORS
from plait.ops.dispatch.binding import bind
from plait.ops.library.random.philox import philox

N = 200_000
SIGMAS = 6  # a sound generator fails one such check in 500 million


def words(text):
    return [int(word, 16) for word in text.split()]


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            "243f6a88 85a308d3 13198a2e 03707344",
            "a4093822 299f31d0",
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_philox_known_answers(counter, key, expected):
    assert philox(words(counter), words(key)) == words(expected)


def test_the_first_draw_of_seed_0_is_the_first_known_answer():
    plait.random.seed(0)
    expected = [(word >> 8) / 2**24 for word in words("6627e8d5 e169c58d bc57ac4c 9b00dbd8")]
    assert_holds(nd.random.uniform(shape=4), expected)


def assert_mean(values, mean, variance):
    assert abs(values.mean() - mean) < SIGMAS * (variance / values.size) ** 0.5


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_range_and_moments(dtype):
    x = nd.random.uniform(-1, 1, N, dtype).asnumpy().astype("float64")
    assert -1 <= x.min() < -0.99
    assert 0.99 < x.max() < 1
    assert_mean(x, 0, 1 / 3)
    assert_mean(x**2, 1 / 3, 4 / 45)
    assert_mean(x[1:] * x[:-1], 0, 1 / 9)


@pytest.mark.parametrize("dtype", FLOATS)
def test_normal_moments(dtype):
    z = (nd.random.normal(3, 2, N, dtype).asnumpy().astype("float64") - 3) / 2
    assert_mean(z, 0, 1)
    assert_mean(z**2, 1, 2)
    assert_mean(z**4, 3, 96)
    assert_mean(z[1:] * z[:-1], 0, 1)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_randint_is_even_over_its_range(dtype):
    x = nd.random.randint(121, 128, N, dtype).asnumpy()
    assert x.dtype == dtype
    assert set(x.tolist()) == set(range(121, 128))
    for value in range(121, 128):
        assert_mean(x == value, 1 / 7, 6 / 49)


def test_randint_over_all_of_int64():
    x = nd.random.randint(-(2**63), 2**63 - 1, N, "int64").asnumpy()
    assert_mean(x < 0, 0.5, 0.25)
    assert_mean(x & 1, 0.5, 0.25)


def test_defaults():
    draws = nd.random.uniform(), nd.random.normal(), nd.random.randint(0, 2)
    assert [x.dtype for x in draws] == [np.float32, np.float32, np.int32]
    assert {x.shape for x in draws} == {(1,)}
    assert_holds(nd.random.uniform(2, 2, 2), [2, 2])


def test_each_pair_of_bounds_gets_a_block():
    x = nd.random.uniform(nd.array([0, 10]), nd.array([1, 11]), shape=3)
    assert_holds(nd.floor(x), [[0, 0, 0], [10, 10, 10]])


def test_out_supplies_shape_and_dtype():
    out = nd.zeros((2, 3), dtype="float64")
    assert nd.random.uniform(5, 6, out=out) is out
    assert_holds(nd.floor(out), np.full((2, 3), 5.0))


def draw(ctx=None):
    return nd.random.uniform(shape=8, ctx=ctx).tolist()


def test_a_seed_repeats_the_sequence(either_path):
    plait.random.seed(5)
    first, second = draw(), draw()
    plait.random.seed(6)
    assert first != second != draw() != first
    plait.random.seed(5)
    assert [draw(), draw()] == [first, second]


def test_a_refused_draw_does_not_advance_the_sequence():
    plait.random.seed(5)
    expected = draw()
    plait.random.seed(5)
    with pytest.raises(ValueError, match="low"):
        nd.random.uniform(1, 0)
    assert draw() == expected


def test_each_context_has_its_own_sequence():
    plait.random.seed(5)
    on_0, on_1 = draw(), draw(plait.cpu(1))
    assert on_0 != on_1
    plait.random.seed(5)
    assert [draw(plait.cpu(1)), draw()] == [on_1, on_0]


def test_seeding_one_context_ignores_its_number():
    plait.random.seed(9, plait.cpu(0))
    plait.random.seed(9, plait.cpu(1))
    assert draw() == draw(plait.cpu(1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["uniform", "normal", "exponential"])
def test_every_instruction_set_draws_what_the_reference_does(name, dtype, instruction_set):
    (operator,) = (o for o in OPERATORS.values() if f"random.{name}" in o.spellings.split())
    draws = []
    for use_reference in (False, True):
        plait.random.seed(1)
        draw = bind(operator, nd.NDArray, use_reference=use_reference)
        draws.append(draw(shape=20_011, dtype=dtype).asnumpy())
    np.testing.assert_allclose(*draws, rtol=operator.epsilons * np.finfo(dtype).eps)
