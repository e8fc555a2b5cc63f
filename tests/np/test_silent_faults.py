"""Calls that could give another answer than NumPy's with no error."""

from fractions import Fraction
from unittest.mock import ANY

import numpy
import pytest
from against_numpy import check_line
from checks import FLOATS, raises

from plait import autograd, nd, np

EXPRESSIONS = """
np.arange(-3, 3, 0.5, int), np.arange(0, 5, 1.5, 'int8'), np.arange(2.5, -4, -1.25, int)
np.prod(np.array([2**40, 2**40]), out=np.zeros(())), np.sum(v * 2**61, out=np.zeros(()))
np.cumprod(v + 2**40, out=np.zeros(3)), np.sum(v > 0, out=np.zeros((), bool))
v[v != None], v == None, None != v, v == 'text', v == object(), v[0] == None, v != {}
v == ANY, v == Fraction(1), None in v, 'text' in v
bytes(v), bytes(v[::-2].astype('int16')), bytes(v[1]), bytes(v[1] / 2)
np.arctan2(np.uint8(1), np.int8(3)), np.maximum(200, np.int8(1), dtype=float)
2 ** v, v ** v, v ** v.astype('uint8'), v ** (v > 0)
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_as_in_numpy(expression):
    check_line(expression, v=numpy.arange(3) * 2, ANY=ANY, Fraction=Fraction)


@pytest.mark.parametrize("dtype", FLOATS)
def test_arange_has_numpys_bits(dtype, rng):
    for start, step in [(1, 0.1), *rng.normal(size=(20, 2)).tolist()]:
        arguments = start, start + step * rng.uniform(0, 99), step, dtype
        assert np.arange(*arguments).tolist() == numpy.arange(*arguments).tolist(), arguments


def test_a_mask_is_kept_or_refused():
    masked, x = numpy.ma.masked_equal([1.0, 4.0, 9.0], 9), np.ones(3)
    assert np.mean(masked) == 2.5
    assert np.sqrt(masked).tolist() == [1, 2, None]
    assert (x + masked).tolist() == (masked + x).tolist() == [2, 5, None]
    assert (x < masked).tolist() == [False, True, None]
    assert np.unique(masked).tolist() == [1, 4, None]
    assert np.asarray(masked).tolist() == numpy.asarray(masked).tolist()
    with raises(TypeError, "masked elements", ".filled"):
        x[:] = masked
    assert np.asarray(masked[:2]).tolist() == [1, 4]


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_a_matrix_of_numpys_keeps_its_product():
    matrix = numpy.matrix([[1, 2], [3, 4]])
    assert (np.eye(2) * matrix).tolist() == matrix.tolist()


def test_only_nd_lets_integers_be_variables():
    with raises(TypeError, "attach_grad", "int64 has no gradient"):
        np.arange(3).attach_grad()
    with raises(TypeError, "mark_variables", "bool has no gradient"):
        autograd.mark_variables(np.ones(2, bool), np.ones(2, bool))
    x = nd.ones(2, dtype="int32")
    x.attach_grad()
    assert x.grad.tolist() == [0, 0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_scalar_is_rounded_to_numpys_digits(dtype):
    for value in (2.675, 0.285, 1.005, -0.125, 0.1234):
        expected = round(numpy.dtype(dtype).type(value), 2)
        assert str(round(np.array(value, dtype)[()], 2)) == str(expected)
    assert round(np.array(2.0**127, dtype)[()], 300) == 2.0**127


def test_indices_refuses_a_negative_size():
    with raises(ValueError, "negative"):
        np.indices((-2, 3))
