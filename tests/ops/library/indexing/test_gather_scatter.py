import numpy as np
import pytest
from checks import DTYPES, assert_holds, numbered

from plait import nd

pytestmark = pytest.mark.usefixtures("either_path")


@pytest.mark.parametrize("rows", [1, 2, 3])
@pytest.mark.parametrize("block", [(7,), (2, 3), (0,)])
def test_coordinates_run_along_axis_0(rows, block, rng):
    x, host = numbered(4, 5, 6)
    at = rng.integers(-4, 4, (rows, *block))
    picked = nd.gather_nd(x, nd.array(at))
    assert_holds(picked, host[tuple(at)])
    expected = np.zeros_like(host)
    expected[tuple(at)] = host[tuple(at)]
    assert_holds(nd.scatter_nd(picked, nd.array(at), shape=x.shape), expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_scatter_wraps_negatives_and_the_last_repeat_wins(dtype):
    data, at = nd.array([1, 1, 0], dtype=dtype), nd.array([[1, 0, 0], [-1, 1, 1]])
    assert_holds(nd.scatter_nd(data, at, (2, 3)), [[0, 0, 0], [0, 0, 1]], dtype)


def test_gather_on_the_example_that_torch_documents():
    found = nd.gather(nd.array([[1, 2], [3, 4]]), 1, nd.array([[0, 0], [1, 0]]))
    assert_holds(found, [[1, 1], [4, 3]])


@pytest.mark.parametrize(
    ("axis", "shape"), [(0, (9, 5, 6)), (1, (1, 9, 2)), (-1, (4, 1, 1)), (2, (4, 0, 3))]
)
def test_gather_takes_the_shape_of_the_index_without_broadcasting(axis, shape, rng):
    x, host = numbered(4, 5, 6)
    index = rng.integers(-host.shape[axis], host.shape[axis], shape)
    coordinates = list(np.indices(shape))
    coordinates[axis] = index
    found = nd.gather(data=x, axis=axis, index=nd.array(index, dtype="int64"))
    assert_holds(found, host[tuple(coordinates)])


def test_gather_finds_what_topk_chose():
    x = nd.random.normal(shape=(3, 40, 2))
    values, at = nd.topk(x, axis=1, k=5, ret_typ="both")
    assert_holds(nd.gather(x, 1, at), values.asnumpy())
