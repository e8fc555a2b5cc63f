"""Which results share memory, and P7: an overlapping write acts as if all reads came first."""

import numpy as np
import pytest
from checks import assert_holds, numbered

from plait import nd

pytestmark = pytest.mark.usefixtures("either_path")

VIEWS = {
    "row": lambda x: x[1],
    "rows": lambda x: x[1:3],
    "part of a row": lambda x: x[1, 1:3],
    "element": lambda x: x[1][0][0],
    "ellipsis": lambda x: x[...],
    "new axis": lambda x: x[None],
    "only column": lambda x: x.reshape(12, 1)[:, 0],
    "method reshape": lambda x: x.reshape(-1),
    "iterated row": lambda x: next(iter(x)),
}

COPIES = {
    "column": lambda x: x[:, 1],
    "columns": lambda x: x[:, 1:3],
    "step": lambda x: x[::2],
    "index array": lambda x: x[[1]],
    "T": lambda x: x.T,
    "function reshape": lambda x: nd.reshape(x, -1),
    "astype": lambda x: x.astype("float32"),
    "copy": lambda x: x.copy(),
    "unary plus": lambda x: +x,
    "concat": lambda x: nd.concat(x),
    "tile": lambda x: nd.tile(x, 1),
}

OVERLAPS = [
    (np.s_[1:], np.s_[:-1]),
    (np.s_[:-1], np.s_[1:]),
    (np.s_[:], np.s_[::-1]),
    (np.s_[::-1], np.s_[:]),
    (np.s_[:], np.s_[:]),
    (np.s_[:], np.s_[3:4]),
    (np.s_[::2], np.s_[1:2]),
]


@pytest.mark.parametrize("name", VIEWS)
def test_view(name):
    x = nd.zeros((3, 4))
    view = VIEWS[name](x)
    view[:] = 1
    assert x.sum().item() == view.size
    x[:] = 2
    assert_holds(view, np.full(view.shape, 2, "float32"))


@pytest.mark.parametrize("name", COPIES)
def test_copy(name):
    x, host = numbered(3, 4)
    COPIES[name](x)[:] = -1
    assert_holds(x, host)


def test_same_object():
    x = nd.ones(3)
    assert x[:] is x
    assert x.T is x
    assert x.as_in_context(x.context) is x
    assert x.astype("float32", copy=False) is x


def test_augmented_assignment_reaches_a_column():
    x = nd.zeros((2, 2))
    x[:, 1] += 10
    assert_holds(x, [[0, 10], [0, 10]])


@pytest.mark.parametrize("size", [10, 1_000_002])
@pytest.mark.parametrize(("to", "source"), OVERLAPS)
def test_overlapping_assignment_and_addition(to, source, size):
    x, host = numbered(size)
    x[to] = x[source]
    host[to] = host[source].copy()
    assert_holds(x, host)
    x[to] += x[source]
    host[to] += host[source].copy()
    assert_holds(x, host)


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda x: nd.subtract(x, x[0], out=x), lambda h: h - h[0]),
        (lambda x: nd.transpose(x, out=x), lambda h: h.T),
        (lambda x: nd.dot(x, x, out=x), lambda h: h @ h),
        (lambda x: x.__imatmul__(x), lambda h: h @ h),
        (lambda x: nd.concat(x[2:], x[:2], dim=0, out=x), lambda h: np.roll(h, 2, 0)),
        (lambda x: nd.repeat(x[:2], 2, 0, out=x), lambda h: h[[0, 0, 1, 1]]),
        (lambda x: nd.tile(x[1:3], (2, 1), out=x), lambda h: h[[1, 2, 1, 2]]),
        (lambda x: nd.topk(x, k=4, ret_typ="value", out=x), lambda h: h[:, ::-1]),
        (lambda x: nd.sum(x, 0, out=x[1]), lambda h: np.array([h[0], h.sum(0), *h[2:]])),
        (lambda x: nd.gather_nd(x, nd.array([[3, 2, 1, 0]]), out=x), lambda h: h[::-1]),
        (lambda x: nd.scatter_nd(x, nd.array([[3, 2, 1, 0]]), (4, 4), out=x), lambda h: h[::-1]),
        (lambda x: x.__setitem__([3, 2, 1, 0], x), lambda h: h[::-1]),
        (lambda x: x[:3].copyto(x[1:]), lambda h: h[[0, 0, 1, 2]]),
    ],
)
def test_out_may_overlap_an_input(compute, expected):
    x, host = numbered(4, 4)
    compute(x)
    assert_holds(x, expected(host))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_an_array_may_be_its_own_index(dtype):
    x = nd.array([1, 2, 3, 0], dtype=dtype)
    nd.gather(x, 0, x, out=x)
    assert_holds(x, [2, 3, 0, 1], dtype)
    x[x] = nd.array([100, 200, 300, 400])
    assert_holds(x, [300, 400, 100, 200], dtype)


def test_an_operator_without_a_kernel_may_overlap_too():
    x = nd.array([[1, 2], [3, 4]], dtype="int32")
    x @= x
    assert_holds(x, [[7, 10], [15, 22]], "int32")


def test_host_data_is_captured_at_the_call():
    values, positions = np.float32([1, 2]), np.array([2, 0])
    made, assigned = nd.array(values), nd.zeros(3)
    assigned[positions] = values
    picked = assigned[positions]
    values[:], positions[:] = -1, 99
    assert_holds(made, [1, 2])
    assert_holds(assigned, [2, 0, 1])
    assert_holds(picked, [1, 2])
