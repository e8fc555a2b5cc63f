"""Maps that leave the row-major order, and products that are cut along their inner axis."""

import numpy as np
import pytest
from checks import assert_holds, raises

from plait import nd

SHORT_ROWS = [(9, 3), (257, 2), (100_003, 3), (3, 515, 2, 3), (40, 9, 5), (2, 3, 2, 3)]


def counting(shape):
    return np.arange(np.prod(shape), dtype="float32").reshape(shape)


@pytest.mark.parametrize("shape", SHORT_ROWS)
def test_short_rows_are_each_visited_once(shape):
    host, row = counting(shape), counting(shape[-1:])
    x = nd.array(host)
    x += nd.array(row)
    assert_holds(x, host + row)
    assert_holds(nd.tile(nd.array(host), (2,)), np.tile(host, 2))


@pytest.mark.parametrize("shape", [*SHORT_ROWS, (515, 300), (65, 256), (17_001, 256), (300, 5, 70)])
def test_transposes(shape):
    host = counting(shape)
    assert_holds(nd.transpose(nd.array(host)), host.T)
    assert_holds(nd.transpose(nd.array(host.T)), host)


def test_the_first_bad_index_is_named_even_in_short_rows():
    indices = np.zeros((100, 4), "int32")
    indices[1, 1], indices[2, 0] = 77, 88
    with raises(IndexError, "index 77"):
        nd.zeros(5)[nd.array(indices, dtype="int32")[:, :2]].asnumpy()


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 131), (131, 1), (3, 5)])
@pytest.mark.parametrize("turned", [False, True])
def test_products_with_a_long_inner_axis(m, n, turned, rng):
    a, b = (rng.integers(-3, 4, shape) for shape in [(2, m, 12_295), (2, 12_295, n)])
    given = (nd.array(each.swapaxes(1, 2) if turned else each, dtype="float32") for each in (a, b))
    assert_holds(nd.batch_dot(*given, turned, turned), a @ b, "float32")
