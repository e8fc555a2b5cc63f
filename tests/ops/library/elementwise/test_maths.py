"""What the generated tests and the recording cannot see of element-wise operators."""

import math

import numpy as np
import pytest
from checks import FLOATS, INTEGERS, assert_holds, raises

from plait import autograd, nd
from plait.ops.dispatch.binding import functions

NAN, INF = math.nan, math.inf
F = functions(nd.NDArray, False)


def gradients(function, *values):
    arrays = [nd.array(each) for each in values]
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        result = function(*arrays)
    result.backward()
    return [array.grad.tolist() for array in arrays]


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "add": 7,
        "subtract": 3,
        "multiply": 10,
        "divide": 2.5,
        "modulo": 1,
        "power": 25,
        "maximum": 5,
        "minimum": 2,
        "equal": 0,
        "greater": 1,
        "logical_and": 1,
        "logical_xor": 0,
    }.items(),
)
def test_two_plain_numbers_give_a_plain_number(name, expected):
    found = getattr(nd, name)(5, 2)
    assert (found, type(found)) == (expected, type(expected))


def test_plain_numbers_are_read_at_each_call_and_by_name():
    assert [nd.subtract(rhs=n, lhs=10) for n in (1, 2)] == [9, 8]
    with raises(TypeError, "add", "out"):
        nd.add(1, 2, out=nd.zeros(1))
    with raises(TypeError, "must be an array", "'2'"):
        nd.add(1, "2")


@pytest.mark.parametrize("function", [nd.elemwise_add, nd.elemwise_div, nd.add_n])
def test_some_operators_do_not_broadcast(function):
    with raises(ValueError, "(2, 3) and (3,)", "to broadcast"):
        function(nd.ones((2, 3)), nd.ones(3))
    with raises(TypeError, "must be an array"):
        function(nd.ones(3), 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_is_exact_beside_a_half_and_for_large_values(dtype):
    kind = np.dtype(dtype).type
    below, odd = np.nextafter(kind(0.5), kind(0)), 2.0 ** np.finfo(dtype).nmant + 1
    x = nd.array([below, -below, odd, -INF, 2.5, -2.5], dtype=dtype)
    assert_holds(x.round(), [0, 0, odd, -INF, 3, -3], dtype)
    assert_holds(x.rint(), [0, 0, odd, -INF, 2, -3], dtype)


def test_integers_keep_all_their_bits():
    large = 2**62 + 1
    x = nd.array(np.array([large, -large]), dtype="int64")
    for result in (
        x.round(),
        x.ceil(),
        x.clip(-large, large),
        nd.maximum(x, -large),
        nd.where(x, x, 0),
    ):
        assert result.tolist() == [large, -large]
    assert x.clip(0, large - 1).tolist() == [large - 1, 0]


def test_the_reciprocal_of_an_integer_zero_is_zero():
    assert_holds(nd.array([0, 1, -1, 2], dtype="int32").reciprocal(), [0, 1, -1, 0], "int32")


def test_power_has_a_gradient_at_a_base_of_zero():
    assert gradients(nd.power, [0, 0, 0], [0, 1, 2]) == [[0, 1, 0], [0, 0, 0]]
    assert gradients(lambda x: x**0, [0, 3]) == [[0, 0]]
    assert gradients(lambda x: 0**x, [2]) == [[0]]


def test_where_broadcasts_unless_it_chooses_rows():
    condition, grid = nd.array([1, 0]), nd.array([[1, 2], [3, 4]])
    assert_holds(nd.where(condition, grid, -1), [[1, 2], [-1, -1]])
    assert_holds(nd.where(condition, grid[:1], -1), [[1, -1]])
    assert_holds(nd.where(condition.reshape(1, 2), 0, grid), [[0, 2], [0, 4]])
    assert_holds(nd.where(condition.astype(bool), 0.5, 2), [0.5, 2])
    with raises(ValueError, "(3,)", "(2, 2)"):
        nd.where(nd.ones(3), grid, grid)
    with raises(TypeError, "float32 and int32"):
        nd.where(condition, grid, grid.astype("int32"))


def test_a_condition_is_not_rounded_to_the_dtype_of_the_branches():
    condition = nd.array([1e-300, 0.5, 256, NAN, 0], dtype="float64")
    assert_holds(nd.where(condition, nd.ones(5, dtype="uint8"), 7), [1, 1, 1, 1, 7], "uint8")


def test_where_may_overwrite_the_condition_that_chooses_its_rows():
    grid = nd.array([[0, 1], [2, 3]])
    assert_holds(nd.where(grid[0], grid, 9, out=grid), [[9, 9], [2, 3]])


def test_the_branch_not_taken_gets_zero_even_from_an_infinite_head():
    assert gradients(lambda x: nd.where(x, x, 0).sqrt(), [0, 4]) == [[0, 0.25]]


def test_a_bound_that_loses_its_fraction_warns_on_every_call():
    x = nd.array([0, 2, 5], dtype="int32")
    assert_holds(x.clip(1.0, 3.0), [1, 2, 3], "int32")
    for low, high, lost in (1.5, 3.0, "1.5 becomes 1"), (1, np.float32(3.5), "3.5 becomes 3"):
        with pytest.warns(UserWarning, match=f"clip: {lost}") as caught:
            assert_holds(x.clip(low, high), [1, 2, 3], "int32")
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_bound_beyond_an_integer_dtype_is_no_bound(dtype):
    ends = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    x = nd.array(ends, dtype=dtype)
    for low, high in (-INF, INF), (None, None), (NAN, NAN), (-1e30, max(2**63 - 1, ends[1])):
        assert x.clip(low, high).tolist() == ends


def test_clip_refuses_an_array_as_a_bound():
    with raises(TypeError, "a_min must be a number"):
        nd.clip(nd.ones(2), nd.ones(2), 1)


def test_add_n_accumulates_float16_wide():
    terms = [
        nd.full(1, value, dtype="float16") for value in (2048, 1, 1, 60000, 60000, -60000, -60000)
    ]
    assert_holds(nd.add_n(*terms), [2050], "float16")


@pytest.mark.parametrize("target", range(4))
def test_add_n_may_overwrite_any_term(target, either_path):
    terms = [nd.full(3, 10**power) for power in range(4)]
    assert_holds(nd.add_n(*terms, terms[0], out=terms[target]), [1112] * 3)


def test_add_n_checks_its_count():
    with raises(ValueError, "at least one"):
        nd.add_n()
    with raises(ValueError, "num_args is 2"):
        nd.add_n(nd.ones(1), num_args=2)


def doubles(function, values, *more):
    return function(nd.array(np.asarray(values), dtype="float64"), *more).asnumpy()


def test_erfinv_inverts_erf_from_the_least_values_to_the_tails():
    small, tails = 10.0 ** np.arange(-300, 0, 7), 2.0 ** -np.arange(1, 54)
    np.testing.assert_allclose([*map(math.erf, doubles(nd.erfinv, small))], small, rtol=1e-15)
    np.testing.assert_allclose([*map(math.erfc, doubles(nd.erfinv, 1 - tails))], tails, rtol=5e-14)
    assert_holds(nd.erfinv(nd.array([-1, 1, 1.5, NAN, 0])), [-INF, INF, NAN, NAN, 0])


def test_the_gamma_functions_at_their_poles_and_ends():
    x = nd.array([0, -0.0, -1, INF, -INF, NAN, 1, 2])
    assert_holds(nd.gamma(x), [INF, -INF, NAN, INF, NAN, NAN, 1, 1])
    assert_holds(nd.gammaln(x), [INF, INF, INF, INF, INF, NAN, 0, 0])


def test_the_derivatives_of_gammaln_have_their_known_values():
    at_half = -np.euler_gamma - math.log(4)
    for order, x, expected in [
        (
            0,
            [1, 0.5, -0.5, 1e100, -1e-100],
            [-np.euler_gamma, at_half, at_half + 2, math.log(1e100), 1e100],
        ),
        (1, [1, 0.5, -0.5], [math.pi**2 / 6, math.pi**2 / 2, math.pi**2 / 2 + 4]),
        (3, [1], [math.pi**4 / 15]),
    ]:
        np.testing.assert_allclose(doubles(F.polygamma, x, order), expected, rtol=2e-15, atol=2e-15)
