import numpy as np
import pytest
from checks import assert_holds, raises

from plait import autograd, nd


def test_nan_is_sorted_as_the_largest_value():
    x = nd.array([1, np.nan, 3, 2, np.nan, 0])
    assert_holds(x.sort(), [0, 1, 2, 3, np.nan, np.nan])
    assert_holds(x.argsort(is_ascend=False), [1, 4, 2, 3, 0, 5])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("length", [20, 128, 129, 5000])
def test_equals_keep_their_order(length, dtype, rng):
    few = rng.integers(-5, 5, length) * 2**20
    for host in (few, np.sort(few), np.sort(few)[::-1], few * 0, np.arange(length)):
        for sign in (1, -1):
            found = nd.array(host, dtype=dtype).argsort(is_ascend=sign > 0, dtype="int64")
            assert_holds(found, np.argsort(sign * host, kind="stable"))


def test_the_gradient_of_sort_needs_no_axis_and_follows_the_order_of_equals():
    x = nd.array([2, 1, 2])
    x.attach_grad()
    with autograd.record():
        ordered = x.sort()
    ordered.backward(nd.array([10, 20, 30]))
    assert_holds(x.grad, [20, 10, 30])


@pytest.mark.parametrize(("name", "best"), [("argmax", np.inf), ("argmin", -np.inf)])
@pytest.mark.parametrize("at", [0, 7, 2047, 2048, 4198])
def test_the_first_nan_or_else_the_first_extreme_is_found(name, best, at):
    host = np.zeros((3, 4200), "float32")
    host[0, at:] = best
    host[1], host[1, at], host[1, -1] = best, np.nan, np.nan
    host[2] = -best
    assert_holds(getattr(nd, name)(nd.array(host), 1), [at, at, 0])
    assert_holds(getattr(nd, name)(nd.array(host.T), 0), [at, at, 0])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
@pytest.mark.parametrize("inner", [1, 3, 32, 33])
def test_positions_are_numpys_at_any_length(dtype, inner, rng):
    for length in (1, 2, 11, 12, 17, 65, 130, 1025, 8200):
        host = rng.binomial(40, 0.5, (3, length, inner)).astype(dtype)
        host[0, -1] = 99
        for name in ("argmax", "argmin"):
            found = getattr(nd, name)(nd.array(host, dtype=dtype), 1, dtype="int64")
            assert_holds(found, getattr(host, name)(1))


@pytest.mark.parametrize(("dtype", "length"), [("float16", 2050), ("uint8", 257)])
@pytest.mark.parametrize("function", [nd.argmax, nd.argmax_channel])
def test_an_index_dtype_too_narrow_is_refused(function, dtype, length):
    x = nd.zeros((1, length), dtype=dtype)
    x[0, -1] = 1
    with raises(ValueError, f"length {length}", "dtype='int64'"):
        function(x)
    assert_holds(function(x, dtype="int64"), [length - 1], "int64")


def test_float32_indices_are_refused_past_two_to_the_24():
    for function in (nd.argsort, nd.argmin):
        with raises(ValueError, "float32 holds indices only up to 16777216"):
            function(nd.empty(2**24 + 2))


def test_nothing_has_no_best():
    with raises(ValueError, "argmax", "no element"):
        nd.zeros((2, 0)).argmax(1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("ascending", [False, True])
@pytest.mark.parametrize("k", [0, 40, 700])
def test_zeros_and_nans_keep_their_bits_and_their_order(k, ascending, dtype, rng):
    host = rng.choice([0.0, -0.0, np.nan, -np.nan, 1, 2], (2, 2000)).astype(dtype)
    ranks = np.nan_to_num(host, nan=3) * (1 if ascending else -1)
    expected = np.take_along_axis(host, ranks.argsort(kind="stable"), 1)[:, : k or None]
    for axis, turn in enumerate([np.transpose, np.asarray]):
        found = nd.array(turn(host), dtype=dtype).topk(axis, k, "value", ascending)
        assert turn(found.asnumpy()).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_values_that_differ_only_in_their_last_bits_are_told_apart(dtype, rng):
    host = (rng.integers(1, 4, 3000) << 60 | rng.integers(0, 2**13, 3000)).view(dtype)
    host *= rng.choice([-1, 1], 3000)
    assert_holds(nd.array(host, dtype=dtype).argsort(dtype="int64"), host.argsort(kind="stable"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rows_are_searched_alike_on_every_instruction_set(instruction_set, dtype):
    for length in (16, 17, 83):
        host = np.triu(np.ones((length, length), dtype))
        assert_holds(nd.array(host, dtype=dtype).argmax(1), range(length), dtype)
        assert_holds(nd.array(-host, dtype=dtype).argmin(1), range(length), dtype)
    x = nd.zeros(2**20 + 2, dtype=dtype)
    for at in (2**20 + 1, 2**20, 2**20 - 1):
        x[at] = 1
        assert_holds(x.argmax(), [at], dtype)
