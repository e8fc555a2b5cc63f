"""Printing gives NumPy's text, and reads only the elements that it shows."""

import numpy
import pytest
from checks import DTYPES, raises
from support import failing

from plait import autograd, nd, np

SHAPES = [(), (0, 3), (1000,), (1001,), (6, 200), (7, 200), (1, 30, 2, 30), (6, 6, 6, 6)]
OPTIONS = [{}, {"threshold": 5, "edgeitems": 1}, {"edgeitems": 5, "precision": 2}, {"edgeitems": 0}]


def assert_prints_as_numpy(values):
    array = np.array(values)
    assert (repr(array), str(array), f"{array}") == (repr(values), str(values), str(values))
    assert str(array.T[...]) == str(values.T)
    sizes = "x".join(map(str, values.shape))
    assert repr(array.as_nd_ndarray()) == f"\n{values}\n<NDArray {sizes} @cpu(0)>"


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape(shape, options, rng):
    with numpy.printoptions(**options):
        assert_prints_as_numpy(numpy.asarray(rng.lognormal(0, 3, shape), "float32"))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype, rng):
    assert_prints_as_numpy(rng.uniform(0, 100, (40, 40)).astype(dtype))


def test_lines_break_where_numpys_do():
    for width in range(20, 90):
        with numpy.printoptions(linewidth=width):
            assert_prints_as_numpy(numpy.arange(2000, dtype="int16"))


def test_an_array_too_large_to_copy(context):
    shape = 10**6, 10**6, 10**3
    row = np.arange(1000.0)
    row.attach_grad()
    with autograd.record():
        array = np.broadcast_to(row, shape)
        texts = str(array), repr(array), format(array), repr(array.as_nd_ndarray())
    expected = numpy.broadcast_to(numpy.arange(1000.0), shape)
    assert texts[0] == texts[2] == str(expected)
    assert texts[1].startswith(repr(expected)[:-1])
    assert str(expected) in texts[3]
    assert array[5, -1, 7].item() == array[[5], [-1], [7]].item() == array[5, -1].tolist()[7] == 7


def test_a_failure_among_the_omitted_elements_is_raised():
    array = nd.zeros(5000)
    array[2500:2501] = failing()
    with raises(IndexError, "9"):
        repr(array)
