"""Maps that leave the row-major order, and products that are cut along their inner axis."""

from itertools import permutations

import numpy as np
import pytest
from checks import assert_holds, raises

import plait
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


# Each is too small for bands, just fills registers, or leaves part of a register, band and strip.
BANDED = [(15, 40), (16, 16), (17, 129), (131, 259), (513, 33), (3, 37, 290)]
WITH_TRANSPOSES = """
    a.mT.copy(); a.mT + c; c - a.mT; a.mT - b.mT; a.mT * 2; a.mT > c; a.mT.astype("float64")
    a.mT[..., ::-1, :] + b.mT[..., ::-1]; a.mT[..., ::2] + 1; a.mT[..., 1:, 2:] + c[..., 1:, :1]
    np.where(a.mT, b.mT, a.mT[..., ::-1, :]); np.add(a.mT, 1, out=a.mT); np.add(c, 1, out=a.mT)
    np.where((a > 50).mT, b.mT, c); np.where(c > 50, 1, a.mT); np.where(c[..., :1] > 50, c, 0)
    np.subtract(b.mT, c, out=a.mT); np.add(a.mT, c, out=c); np.broadcast_to(a, (2, *a.shape)).mT + 1
"""


@pytest.mark.parametrize("shape", BANDED)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_transposed_operands_of_every_width(shape, dtype, rng):
    a, b, c = rng.integers(0, 100, (3, *shape)).astype(dtype)
    for expression in WITH_TRANSPOSES.strip().replace("\n", ";").split(";"):
        found, expected = (
            eval(
                expression,
                {"np": xp, "a": xp.array(a), "b": xp.array(b), "c": xp.array(c.mT.copy())},
            )
            for xp in (plait.np, np)
        )
        np.testing.assert_array_equal(found.asnumpy(), expected, expression, strict=True)


@pytest.mark.parametrize("order", [*permutations(range(3))])
def test_an_output_with_its_axes_in_any_order(order):
    host = counting((19, 3, 70))
    x, other = nd.array(host), counting(host.transpose(order).shape)
    view = x.transpose(order)
    view *= 2
    view[::-1] += nd.array(other)
    assert_holds(view, host.transpose(order) * 2 + other[::-1])


def test_chunks_may_end_within_a_band():
    host = counting((1031, 1003))
    assert_holds(nd.array(host).T * 2, host.T * 2)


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
