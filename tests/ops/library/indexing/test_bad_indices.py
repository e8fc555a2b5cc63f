"""P3: the values of indices are checked by the kernel, before it touches any data."""

import numpy as np
import pytest
from checks import assert_holds, numbered, raises

from plait import engine, nd

pytestmark = pytest.mark.usefixtures("either_path")

# Each indexes axis 0 of `x` with the vector `at`, on one line, and returns what then has failed.
USES = {
    "gather_nd": lambda x, at: nd.gather_nd(x, at[None]),
    "scatter_nd": lambda x, at: nd.scatter_nd(nd.ones(at.shape), at[None], x.shape),
    "gather": lambda x, at: nd.gather(x, 0, at),
    "index": lambda x, at: x[at],
    "index assignment": lambda x, at: (x.__setitem__(at, 1), x)[1],
}

BAD = [
    (5, "float32"),
    (-6, "float32"),
    (np.nan, "float32"),
    (np.nan, "float16"),
    (np.inf, "float64"),
    (-np.inf, "float16"),
    (1e30, "float32"),
    (-1e300, "float64"),
    (255, "uint8"),
    (-128, "int8"),
    (-(2**31), "int32"),
    (2**32, "int64"),
    (2**62, "int64"),
    (2**63 - 1, "int64"),
    (-(2**63), "int64"),
]


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize(("index", "dtype"), BAD)
def test_the_error_has_the_index_the_size_and_the_line(name, index, dtype):
    use = USES[name]
    site = f"{__file__}, line {use.__code__.co_firstlineno}"
    with raises(IndexError, f"{name}: index {index} ", "axis 0 of size 5", site):
        use(nd.zeros(5), nd.array([0, index, 1], dtype=dtype)).asnumpy()


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("index", [0, -1])
def test_no_index_fits_an_empty_axis(name, index):
    with raises(IndexError, f"index {index} ", "size 0"):
        USES[name](nd.zeros(0), nd.array([index])).asnumpy()


def test_each_coordinate_is_checked_against_its_own_axis():
    with raises(IndexError, "index 3 ", "axis 1 of size 3"):
        nd.scatter_nd(nd.ones(1), nd.array([[0], [3]]), (2, 3)).asnumpy()
    with raises(IndexError, "index 4 ", "axis 2 of size 4"):
        nd.zeros((9, 9, 4))[0, None, :, [4]].asnumpy()


@pytest.mark.parametrize("key", [[2**63], [2**64 - 1], [2**70], np.array([2**64 - 1], "uint64")])
def test_a_huge_host_index_does_not_wrap_around(key):
    with raises(IndexError, "size 5"):
        nd.zeros(5)[key].asnumpy()


def test_the_failure_reaches_dependants_only_and_every_read_of_them():
    x, host = numbered(5)
    results = []

    def compute():
        results.append(x[nd.array([5])] + 1)
        results[0].asnumpy()

    with raises(IndexError, "index 5 "):
        compute()
    for failed in results:  # in sync mode there is none, since the call itself raised
        with raises(IndexError, "index 5 "):
            failed.asnumpy()
    assert_holds(x, host)


@pytest.mark.parametrize("count", [3, 1_000_000])
@pytest.mark.parametrize(
    "write",
    [
        lambda x, at: x.__setitem__(at, 1),
        lambda x, at: nd.scatter_nd(nd.ones(at.shape), at[None], x.shape, out=x),
        lambda x, at: nd.gather(nd.ones(x.shape), 0, at, out=x),
    ],
    ids=["assignment", "scatter_nd", "gather"],
)
def test_a_bad_last_index_leaves_the_target_untouched(write, count):
    # A failed array cannot be read, so look at its memory from outside.
    memory = np.full(count, 7, "float32")
    at = nd.arange(count)
    at[-1] = count
    with raises(IndexError, f"size {count}"), engine.sync():
        write(nd.from_dlpack(memory, copy=False), at)
    assert (memory == 7).all()
