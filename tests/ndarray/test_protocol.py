"""NDArray as a Python object."""

import copy
import pickle
import weakref

import numpy as np
import pytest
from checks import DTYPES, assert_holds, numbered, raises

import plait
from plait import nd


def test_attributes():
    x = nd.zeros((2, 3))
    assert (x.shape, x.ndim, x.size, len(x), x.stype) == ((2, 3), 2, 6, 2, "default")
    assert x.ctx is x.context is plait.cpu()


def test_truth():
    assert [bool(nd.array(v)) for v in ([2], [[0]], [], np.nan)] == [True, False, False, True]
    with raises(ValueError, "(2,)"):
        bool(nd.ones(2))


def test_identity_gives_the_hash():
    x, y = nd.ones(2), nd.ones(2)
    assert {x: "x", y: "y"}[y] == "y"
    assert weakref.ref(x)() is x


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_one_element_is_a_scalar(shape):
    x = nd.full(shape, 2.5)
    assert type(x.asscalar()) is np.float32
    assert (x.asscalar(), x.item(), float(x), int(x), f"{x:.2f}") == (2.5, 2.5, 2.5, 2, "2.50")


def test_one_integer_is_an_index():
    one = nd.ones(1, dtype="int32")
    assert "abc"[one] == "b"
    assert_holds(nd.arange(3)[one:], [1, 2])
    with raises(TypeError, "float32"):
        "abc"[nd.ones(1)]


def test_iteration_is_along_axis_0():
    assert [row.tolist() for row in numbered(2, 2)[0]] == [[0, 1], [2, 3]]
    assert [item.tolist() for item in nd.arange(2)] == [[0], [1]]
    with raises(TypeError, "no axes"):
        list(nd.zeros(()))


def test_numpy_reads_the_values():
    x, host = numbered(2, 3)
    np.testing.assert_array_equal(np.asarray(x), host, strict=True)
    assert np.asarray(x, "int8").dtype == np.int8


def test_repr():
    x = numbered(2, 2)[0]
    assert repr(x) == str(x) == f"{x}" == "\n[[0. 1.]\n [2. 3.]]\n<NDArray 2x2 @cpu(0)>"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_duplicates_have_their_own_values(duplicate, dtype):
    x = nd.array([[0, 0], [1, 0]], dtype=dtype)[1]
    twin = duplicate(x)
    x[:] = 0
    assert_holds(twin, [1, 0], dtype)


def test_a_pickle_returns_on_cpu_0():
    data = pickle.dumps(nd.ones(2, plait.cpu(1)))
    with plait.cpu(2):
        assert pickle.loads(data).context is plait.cpu(0)


def test_the_error_class_is_mxnets():
    assert plait.MXNetError is plait.PlaitError
    assert issubclass(plait.MXNetError, RuntimeError)
