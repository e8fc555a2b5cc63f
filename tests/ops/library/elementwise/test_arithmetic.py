import operator as op

import numpy as np
import pytest
from checks import DTYPES, FLOATS, NUMERIC, assert_holds, numbered

from plait import nd

ARITHMETIC = [op.add, op.sub, op.mul, op.truediv, op.floordiv, op.mod]
IN_PLACE = [op.iadd, op.isub, op.imul, op.itruediv, op.ifloordiv, op.imod]
COMPARISONS = [op.eq, op.ne, op.lt, op.le, op.gt, op.ge]


def ints(*values, dtype="int32"):
    return nd.array(values, dtype=dtype)


@pytest.mark.parametrize("dtype", NUMERIC)
@pytest.mark.parametrize("function", ARITHMETIC + COMPARISONS)
def test_operators_broadcast_and_keep_the_dtype(function, dtype):
    a, b = np.array([[3], [7], [100]], dtype), np.array([2, 3, 9, 101], dtype)
    x, y = nd.array(a, dtype=dtype), nd.array(b, dtype=dtype)
    assert_holds(function(x, y), function(a, b).astype(dtype))
    for number in (3, 3.0, np.float32(3), np.float64(3), np.int64(3)):
        assert_holds(function(y, number), function(b, 3).astype(dtype))
        assert_holds(function(number, y), function(3, b).astype(dtype))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        *zip(["add", "subtract", "multiply", "divide"], ARITHMETIC[:4], strict=True),
        *zip(["equal", "not_equal", "lesser", "lesser_equal"], COMPARISONS[:4], strict=True),
        *zip(["greater", "greater_equal", "modulo"], [op.gt, op.ge, op.mod], strict=True),
    ],
)
def test_functions_by_name(name, function):
    x, host = numbered(5)
    assert_holds(getattr(nd, name)(x, 2), function(host, 2), "float32")


@pytest.mark.parametrize("function", IN_PLACE)
def test_in_place_writes_through_a_view(function, either_path):
    x, host = numbered(3, 4)
    row = x[1]
    assert function(row, 3) is row
    function(host[1], 3)
    assert function(x, nd.array([1, 2, 3, 4])) is x
    assert_holds(x, function(host, np.float32([1, 2, 3, 4])))


@pytest.mark.parametrize(
    ("compute", "expected", "dtype"),
    [
        (lambda: ints(-7, 7) / 2, [-3, 3], "int32"),
        (lambda: ints(-7, 7) // 2, [-4, 3], "int32"),
        (lambda: ints(-7, 7) / 0, [0, 0], "int32"),
        (lambda: ints(-7, 7) // 0, [0, 0], "int32"),
        (lambda: ints(-7, 7) % 0, [0, 0], "int32"),
        (lambda: ints(-(2**31)) / -1, [-(2**31)], "int32"),
        (lambda: ints(-(2**31)) // -1, [-(2**31)], "int32"),
        (lambda: ints(-(2**63), dtype="int64") % -1, [0], "int64"),
        (lambda: ints(-7, 7, -7, 7) % ints(3, 3, -3, -3), [2, 1, -1, -2], "int32"),
        (lambda: nd.array([-7.5, 7.5, 1]) % nd.array([2, -2, 0]), [0.5, -0.5, 0], None),
        (lambda: nd.array([1, -1, 0]) / 0, [np.inf, -np.inf, np.nan], None),
        (lambda: ints(0, dtype="int64") + (2**53 + 1), [2**53 + 1], "int64"),
        (lambda: ints(2**53, dtype="int64") == 2**53 + 1, [0], "int64"),
        (lambda: ints(200, dtype="uint8") + 100, [44], "uint8"),
        (lambda: nd.array([2, 9]) ** nd.array([3, 0.5]), [8, 3], None),
        (lambda: 2 ** ints(3, 0, -1), [8, 1, 0], "int32"),
        (lambda: ints(-1, 1, 0) ** -3, [-1, 1, 0], "int32"),
        (lambda: nd.exp(ints(0, 1, 3)), [1, 2, 20], "int32"),
        (lambda: nd.floor(ints(2**62 + 1, dtype="int64")), [2**62 + 1], "int64"),
        (lambda: nd.floor(nd.array([-1.5, 0.5, 2])), [-2, 0, 2], None),
        (lambda: abs(-ints(3, -4)), [3, 4], "int32"),
        (lambda: +ints(3, -4), [3, -4], "int32"),
        (lambda: ~(ints(12) & 10 | 1) ^ 3, [-11], "int32"),
        (lambda: ~ints(1, 0, dtype="bool"), [False, True], "bool"),
        (lambda: ints(1, 1, 0, dtype="bool") + ints(1, 0, 0, dtype="bool"), [1, 1, 0], "bool"),
        (lambda: nd.zeros((0, 3)) + 1, np.zeros((0, 3)), "float32"),
    ],
)
def test_edge_case(compute, expected, dtype):
    assert_holds(compute(), expected, dtype)


@pytest.mark.parametrize(
    ("function", "number", "expected"),
    [(op.mul, 0.5, 0), (op.mul, 2.5, 14), (op.add, 0.9, 7), (op.eq, 7.5, 1), (op.truediv, 0.5, 0)],
)
def test_a_fraction_is_lost_against_integers_with_a_warning(function, number, expected):
    with pytest.warns(UserWarning, match=f"{number} becomes {int(number)}"):
        assert_holds(function(ints(7), number), [expected], "int32")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("function", COMPARISONS)
def test_nan_is_only_unequal(function, dtype):
    x = nd.array([np.nan], dtype=dtype)
    assert_holds(function(x, x), [function is op.ne], dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["exp", "tanh"])
def test_maths_is_accurate(name, dtype):
    host = np.linspace(-9, 9, 1001).astype(dtype)
    found = getattr(nd, name)(nd.array(host, dtype=dtype)).asnumpy()
    expected = getattr(np, name)(host.astype("float64"))
    np.testing.assert_allclose(found, expected, rtol=4 * float(np.finfo(dtype).eps))


@pytest.mark.parametrize("dtype", DTYPES)
def test_out_takes_the_result(dtype, either_path):
    x = nd.zeros((2, 2), dtype=dtype)
    row = x[1]
    assert nd.add(nd.array([1, 0], dtype=dtype), 0, out=row) is row
    assert_holds(x, [[0, 0], [1, 0]], dtype)
