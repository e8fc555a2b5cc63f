import numpy as np
import pytest
from checks import DTYPES, assert_holds, raises

from plait import nd


@pytest.mark.parametrize(
    "source",
    [[1, 0], (1.0, 0.0), range(1, -1, -1), [True, False], [np.int8(1), np.float64(0)]]
    + [np.array([1, 0], dtype) for dtype in (*DTYPES, "uint64", "int16", ">f4")],
    ids=repr,
)
def test_host_data_becomes_float32(source):
    assert_holds(nd.array(source), [1, 0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("spell", [str, np.dtype, lambda name: np.dtype(name).type])
def test_dtype_is_given_any_way_and_read_as_a_scalar_class(dtype, spell):
    x = nd.array([1, 0], dtype=spell(dtype))
    assert x.dtype is np.dtype(dtype).type
    assert x.dtype != dtype
    assert_holds(nd.array(x), [1, 0], dtype)


def test_array_and_asnumpy_copy():
    x = nd.ones(2)
    x.asnumpy()[:] = 5
    nd.array(x)[:] = 6
    assert_holds(x, [1, 1])


@pytest.mark.parametrize(
    ("create", "expected", "dtype"),
    [
        (lambda: nd.array([]), [], None),
        (lambda: nd.array(3.0) + 1, 4, None),
        (lambda: nd.array(np.arange(6).reshape(2, 3).T[::-1]), [[2, 5], [1, 4], [0, 3]], None),
        (lambda: nd.array([nd.ones(2), nd.zeros(2)]), [[1, 1], [0, 0]], None),
        (lambda: nd.array([2**63 - 1, -(2**63)], dtype="int64"), [2**63 - 1, -(2**63)], "int64"),
        (lambda: nd.array([2**53 + 1, 2.0], dtype="int64"), [2**53 + 1, 2], "int64"),
        (lambda: nd.array([2**70]), [2.0**70], None),
        (lambda: nd.array([1.9, -1.9], dtype="int8"), [1, -1], "int8"),
        (lambda: nd.zeros(()), 0, None),
        (lambda: nd.zeros((0, 3)), np.zeros((0, 3)), "float32"),
        (lambda: nd.zeros(shape="(1, 2)", ctx="cpu(0)"), [[0, 0]], None),
        (lambda: nd.ones([np.int64(2)], dtype="bool"), [True, True], "bool"),
        (lambda: nd.ones(np.array([1, 2])), [[1, 1]], None),
        (lambda: nd.empty((2, 0)), [[], []], None),
        (lambda: nd.full(2, 7), [7, 7], None),
        (lambda: nd.full(2, np.array(7.0)), [7, 7], None),
        (lambda: nd.full(2, nd.ones(1, dtype="int8")), [1, 1], None),
        (lambda: nd.arange(np.array(2), repeat=np.array(2)), [0, 0, 1, 1], None),
        (lambda: nd.full(1, -np.inf, dtype="float16"), [-np.inf], "float16"),
        (lambda: nd.full(1, 2**53 + 1, dtype="int64"), [2**53 + 1], "int64"),
        (lambda: nd.zeros_like(nd.ones(2, dtype="int8")), [0, 0], "int8"),
        (lambda: nd.ones_like(nd.zeros((1, 2))), [[1, 1]], None),
        (lambda: nd.arange(0), [], None),
        (lambda: nd.arange(3), [0, 1, 2], None),
        (lambda: nd.arange(5, 2), [], None),
        (lambda: nd.arange(5, 0, -2), [5, 3, 1], None),
        (lambda: nd.arange(2, 6, step=1.5, repeat=2), [2, 2, 3.5, 3.5, 5, 5], None),
        (lambda: nd.arange(256, dtype="uint8"), range(256), "uint8"),
        (lambda: nd.arange(2**60, 2**60 + 2, dtype="int64"), [2**60, 2**60 + 1], "int64"),
    ],
)
def test_creator(create, expected, dtype):
    assert_holds(create(), expected, dtype)


def test_out_supplies_the_dtype():
    out = nd.zeros(2, dtype="int8")
    assert nd.full(2, 5, out=out) is out
    assert_holds(out, [5, 5], "int8")


def test_from_numpy_keeps_the_dtype_and_copies():
    host = np.arange(6.0).reshape(2, 3).T
    x, before = nd.from_numpy(host), host.copy()
    host[:] = 0
    assert_holds(x, before)
    with raises(TypeError, "from_numpy", "list"):
        nd.from_numpy([1])


def test_linspace_ends_exactly_and_must_fit():
    assert nd.linspace(0, 1, 50, dtype="int32")[-1].item() == 1  # 49 * (1 / 49) is less
    for stop, dtype in [(256, "uint8"), (np.nan, "float32")]:
        with raises(ValueError, "do not fit"):
            nd.linspace(0, stop, 3, dtype=dtype)
    with raises(ValueError, "the distance"):
        nd.linspace(-1e308, 1e308, 3, dtype="float64")


def test_full_says_how_to_pass_a_numpy_array():
    with raises(TypeError, "nd.array"):
        nd.full((2, 2), np.ones(2))
