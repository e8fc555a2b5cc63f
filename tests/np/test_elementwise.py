"""Element-wise functions and promotion, against NumPy."""

import itertools

import numpy
import pytest
from against_numpy import arrays, assert_same, check, check_line, given
from checks import DTYPES, raises
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from plait import np

UFUNCS = {
    ufunc.__name__: ufunc.nin
    for ufunc in (getattr(numpy, name, None) for name in np.__all__)
    if isinstance(ufunc, numpy.ufunc) and not ufunc.signature
}
NUMBERS = [
    True,
    2,
    0,
    0.5,
    -1.25,
    numpy.float32(1.5),
    numpy.float64(2),
    numpy.int64(3),
    numpy.uint8(1),
]


@st.composite
def operands(draw):
    shapes = draw(
        hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=3)
    )
    a, b = (draw(arrays(shape)) for shape in shapes.input_shapes)
    return draw(st.permutations([a, draw(st.sampled_from([b] * len(NUMBERS) + NUMBERS))]))


@pytest.mark.parametrize("name", [name for name, count in UFUNCS.items() if count == 1])
def test_a_function_of_one_array(name):
    values = numpy.array([-2.5, -1, -0.0, 0.25, 0.5, 1, 1.5, 3, numpy.nan, numpy.inf])
    for dtype in DTYPES:
        x = values.astype(dtype) if "float" in dtype else numpy.array([1, 2, 3, -1]).astype(dtype)
        check(f"np.{name}(x)", x=x[x != 255] if dtype == "uint8" else x)


@pytest.mark.parametrize("name", [name for name, count in UFUNCS.items() if count == 2])
@given(operands())
def test_a_function_of_two_operands(name, pair):
    a, b = pair
    if name == "power" and numpy.result_type(a, b).kind != "f":
        a, b = a % 3 if numpy.ndim(a) else a, abs(b)  # the rest is pinned below
    if name == "power" and numpy.any(a == -numpy.inf) and numpy.any(b == 0.5):
        a = numpy.where(numpy.isinf(a), abs(a), a)  # NumPy's strides decide between inf and NaN
    if "shift" in name:
        b = b & 1 if numpy.asarray(b).dtype.kind != "f" else b
    check(f"np.{name}(a, b)", a=a, b=b)


@pytest.mark.parametrize("symbol", "+ - * / // % & | ^ < <= == != >= >".split())  # noqa: SIM905
@given(operands())
def test_an_operator(symbol, pair):
    check(f"a {symbol} b", a=pair[0], b=pair[1])


def test_promotion_for_every_pair_on_a_warm_cache():
    for dtype, symbol in itertools.product(DTYPES, "*/"):
        for other in [*NUMBERS, *(numpy.ones((), each) for each in DTYPES)] * 2:
            check(f"a {symbol} b", a=numpy.ones(2, dtype), b=other)


@pytest.mark.parametrize("symbol", ["+", "/", "//", "|"])
def test_in_place_follows_the_casting_rule(symbol):
    for dtype in DTYPES:
        for other in [2, 0.5, True, *(numpy.ones(3, each) for each in DTYPES)]:
            check(f"b = a; a {symbol}= x; b", a=numpy.ones((2, 3), dtype), x=other)


@pytest.mark.parametrize(
    "expression",
    [
        "! a + 300",
        "a > 300, a == -1, a < 2**40, 1000 >= a",
        "! a ** -1",
        "a ** 2, 2 ** a, a ** 0.5, divmod(a, 2), divmod(7, a + 1), a << 1, 64 >> a",
        "! a += np.ones((2, 3), 'uint8'); a",
        "! np.add(a, 1.5, out=a)",
        "np.add(a, 1, np.zeros((2, 3), 'float32'))",
        "np.add(a, a, dtype='float32'), np.sqrt(a, dtype=float)",
        "! np.add(a, 0.5, dtype=int)  # NumPy 2.1",
        "a + [1, 2, 3], (1.5, 2, 3) * a, a - range(3)",
        "np.add(1, 2), np.sin(1.0), np.multiply(np.float32(2), 3), np.add([1], 2)",
        "! a + [1, 2]",
        "x = np.arange(6.0); x[1:] += x[:-1]; x",
        "x = np.arange(4).reshape(2, 2); x += x.T; x",
        "x = np.arange(4.0).reshape(2, 2); x @= x; x",
        "np.where(a, 1, 2.5), np.where(a > 0, a, 7), np.where(a, np.eye(3), -1), np.where(a)",
        "np.clip(a, -5, 1), a.clip(max=500)  # NumPy 2.1",
        "np.clip(a, 0.5, None), np.clip(a, [1, 0, 0], a)",
        "np.round([0.5, 1.5, -2.5]), np.round([1.234, 5.678], 2), a.round()",
        "np.round([1250, 1351], -2)",
        "np.isclose([1, np.inf, np.nan, 2], [1 + 1e-9, np.inf, np.nan, 3]), np.isclose(a, 1)",
        "np.allclose([np.nan], [np.nan], equal_nan=True), np.allclose(a, a + 1)",
        "np.array_equal(a, [0, 1, 2]), np.array_equal(a, [0, 1]), np.array_equal(a, a * 2)",
        "np.nan_to_num(np.array([np.nan, np.inf, -np.inf, 1], 'float32')), a.real, a.imag",
    ],
)
def test_as_in_numpy(expression):
    check_line(expression, a=numpy.arange(3, dtype="uint8"))


def test_a_number_is_checked_on_a_warm_cache():
    x = np.arange(3, dtype="int8")
    assert (x**2 + 1).tolist() == [1, 2, 5]
    with raises(ValueError, "np.power", "negative powers, such as -2"):
        x**-2
    with raises(OverflowError, "np.add", "200", "int8"):
        x + 200


def test_an_array_of_negative_integer_exponents_fails():
    with raises(ValueError, "np.power", "negative powers, such as -3"):
        (10 ** np.arange(-3, 3)).tolist()


def test_numpy_arrays_are_captured_at_the_call():
    host = numpy.ones(3)
    results = np.ones(3) + host, host + np.ones(3), numpy.float32(2) * np.ones(3, "float32")
    host[:] = 9
    for result, dtype in zip(results, (float, float, "float32"), strict=True):
        assert isinstance(result, np.ndarray)
        assert_same(result, numpy.full(3, 2, dtype))


def test_an_operand_of_another_kind_gets_its_turn():
    class Other:
        def __radd__(self, left):
            return "mine"

    x = np.ones(2)
    assert x + Other() == "mine"
    assert (x == None).tolist() == [False, False]  # noqa: E711
    with pytest.raises(TypeError, match="unsupported operand"):
        x - "text"
    with raises(TypeError, "must hold numbers", "NoneType"):
        np.add(x, None)
