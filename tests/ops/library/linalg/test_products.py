import itertools

import numpy as np
import pytest
from checks import NUMERIC, assert_holds, numbered, raises

import plait.np
from plait import nd


@pytest.mark.parametrize("dtype", NUMERIC)
@pytest.mark.parametrize("turn_a", [False, True])
@pytest.mark.parametrize("turn_b", [False, True])
@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [((4,), (4,)), ((3, 4), (4,)), ((3, 4), (4, 5)), ((2, 3, 4), (4, 5, 6)), ((2, 0), (0, 3))],
)
def test_dot_joins_the_last_axis_to_the_first(lhs, rhs, turn_a, turn_b, dtype, rng):
    a, b = rng.integers(0, 5, lhs), rng.integers(0, 5, rhs)
    x = nd.array(np.moveaxis(a, -1, 0) if turn_a else a, dtype=dtype)
    y = nd.array(np.moveaxis(b, 0, -1) if turn_b else b, dtype=dtype)
    found = nd.dot(x, y, transpose_a=turn_a, transpose_b=turn_b)
    assert_holds(found, np.atleast_1d(np.tensordot(a, b, 1)), dtype)


@pytest.mark.parametrize(
    ("lhs", "rhs"), [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((5, 1, 3, 4), (2, 4, 6))]
)
def test_the_matmul_operator_is_numpys(lhs, rhs):
    (x, a), (y, b) = numbered(*lhs), numbered(*rhs)
    assert_holds(x @ y, np.atleast_1d(a @ b))


@pytest.mark.parametrize(
    ("function", "shapes", "options", "complaint"),
    [
        (nd.batch_dot, [(2, 3), (3, 2)], {}, "at least 3 axes"),
        (nd.batch_dot, [(2, 2, 3), (1, 3, 2)], {}, "must be equal but for axes 1 and 2"),
        (nd.batch_dot, [(2, 2, 3), (2, 2, 3)], {}, "inner sizes differ"),
        (nd.linalg.gemm2, [(2, 2, 3), (3, 2)], {}, "must be equal"),
        (nd.linalg.gemm2, [(2, 2), (2, 2)], {"axis": -1}, "holds the columns"),
        (nd.linalg.gemm2, [(2, 2, 3), (2, 2, 3)], {"axis": 0}, "(2, 2, 3) has 3 and"),
        (nd.linalg.gemm, [(2, 3), (3, 2), (1, 2)], {}, "C has shape (1, 2)"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(function, shapes, options, complaint):
    with raises(ValueError, function.__name__, complaint):
        function(*map(nd.ones, shapes), **options)


def test_alpha_and_beta_are_read_on_every_call():
    x, nans = nd.ones((2, 2)), nd.full((2, 2), np.nan)
    for alpha in (1, 2, 0.5, 1.0):
        expected = np.full((2, 2), 2 * alpha, "float32")
        assert_holds(nd.linalg.gemm2(x, x, alpha=alpha), expected)
        assert_holds(nd.linalg.gemm(x, x, nans, alpha=alpha, beta=0), expected)


def test_a_bias_is_added_before_a_float16_product_is_rounded():
    data, weight, bias = (nd.array(each, dtype="float16") for each in ([[320]], [[256]], [-32768]))
    assert nd.FullyConnected(data, weight, bias, 1).item() == 49152


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_of_blocks_and_of_vectors_with_gaps(dtype, rng):
    """There are enough sizes for templates to make the later plans."""
    host = rng.integers(-4, 5, (24, 24)).astype(dtype)
    whole = plait.np.array(host)

    def parts(x, rows, columns):
        yield x[1 : rows + 1, 2 : columns + 2]
        yield x[2 : columns + 2, :rows].T
        yield x[::2, 1::2][:rows, :columns]
        yield x[::-1][:rows, :columns]
        yield x[None, :rows, :columns]
        yield x.reshape(2, 12, 24)[:, :rows, :columns]

    sizes = [*itertools.product((1, 3), repeat=3), *rng.integers(1, 12, (16, 3)).tolist()]
    for m, k, n in sizes:
        expected, found = (
            [a @ b for a in (*parts(x, m, k), x[:k, 5]) for b in (*parts(x, k, n), x[:k, 7])]
            for x in (host, whole)
        )
        for one, other in zip(found, expected, strict=True):
            assert one.tolist() == other.tolist(), (m, k, n)
