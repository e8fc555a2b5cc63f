import numpy as np
import pytest
from checks import NUMERIC, assert_holds, numbered

from plait import nd


@pytest.mark.parametrize(
    ("options", "axes", "shape"),
    [
        ({}, None, (1,)),
        ({"axis": ()}, None, (1,)),
        ({"axis": (0, 1, 2)}, None, (1,)),
        ({"keepdims": True}, None, (1, 1, 1)),
        ({"axis": "1"}, 1, (2, 4)),
        ({"axis": -1, "keepdims": 1}, 2, (2, 3, 1)),
        ({"axis": [2, 0]}, (0, 2), (3,)),
        ({"axis": 1, "exclude": True}, (0, 2), (3,)),
        ({"axis": (0, 1, 2), "exclude": True}, (), (2, 3, 4)),
    ],
)
def test_sum_options(options, axes, shape):
    x, host = numbered(2, 3, 4)
    assert_holds(nd.sum(x, **options), host.sum(axes).reshape(shape))


def test_sum_edge_cases():
    assert_holds(nd.array([]).sum(), [0])
    assert_holds(nd.zeros((0, 2)).sum(0), [0, 0])
    assert_holds(nd.array([np.inf, -np.inf]).sum(), [np.nan])
    assert_holds(nd.array([200, 100], dtype="uint8").sum(), [44], "uint8")
    assert_holds(nd.array([2**62, 1], dtype="int64").sum(), [2**62 + 1], "int64")
    assert_holds(nd.ones(300, dtype="bool").sum(), [300], "int64")


@pytest.mark.parametrize(("shape", "axis"), [(5000, 0), ((5000, 3), 0), ((50, 2, 100), (0, 2))])
def test_float16_is_summed_in_more_precision(shape, axis):
    assert set(nd.ones(shape, dtype="float16").sum(axis).tolist()) == {5000}


@pytest.mark.parametrize("shape", [(20_000_000,), (5_000_000, 4)])
def test_a_long_float32_sum_is_accurate(shape):
    # Adding in turn would be out by several per cent. The bound is that of 128 roundings in a row.
    found = nd.full(shape, 0.1).sum(0).asnumpy()
    np.testing.assert_allclose(found, shape[0] * float(np.float32(0.1)), rtol=64 * 2.0**-23)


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
