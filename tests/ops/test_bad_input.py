"""P2: a bad call is refused at once, with the operator, the rule and the values."""

import operator as op

import numpy as np
import pytest
from checks import assert_holds, numbered, raises

import plait
from plait import nd


def ints(dtype="int32"):
    return nd.ones((2, 3), dtype=dtype)


def put(x, key, value):
    x[key] = value


# Each call is given an array of shape (2, 3). Then come the parts that the message must have.
REFUSALS = {
    ValueError: [
        (lambda x: nd.reshape(x, (5,)), "reshape:", "(2, 3)", "(5,)", "elements"),
        (lambda x: x.reshape(4, -1), "reshape:", "(4, -1)", "divide"),
        (lambda x: x.reshape(-1, -1), "reshape:", "only one"),
        (lambda x: x.reshape(0, 0, 0), "reshape:", "no axis is left"),
        (lambda x: x.reshape(0, -3), "reshape:", "code -3"),
        (lambda x: x.reshape(0, -4, 3), "reshape:", "two sizes"),
        (lambda x: x.reshape(-4, 2, 2, -1), "reshape:", "(2, 2)"),
        (lambda x: x.reshape(-5), "reshape:", "-5"),
        (lambda x: x.reshape(6, *[1] * 99), "reshape:", "axes", "100"),
        (lambda x: x.reshape(), "reshape:", "shape"),
        (lambda x: x + x.T, "add:", "(2, 3) and (3, 2)", "broadcast"),
        (lambda x: op.iadd(x[0], x), "add:", "(2, 3)", "(3,)"),
        (lambda x: nd.exp(x.T, out=x), "exp:", "(3, 2)", "(2, 3)"),
        (lambda x: put(x, 0, [1, 2]), "assign", "(2,)", "(3,)"),
        (lambda x: put(x, [0], x), "assign", "(2, 3)", "(1, 3)"),
        (lambda x: x[0].copyto(x), "copyto:", "(3,)", "(2, 3)"),
        (lambda x: x[::0], "index:", "step"),
        (lambda x: nd.topk(x, k=4), "topk:", "k is 4", "length 3"),
        (lambda x: nd.topk(x, axis=2), "topk:", "axis 2", "(2, 3)"),
        (lambda x: nd.topk(x, ret_typ="index"), "topk:", "'index'", "'indices'"),
        (lambda x: nd.topk(x, k=3, ret_typ="both", out=x), "topk:", "2 results"),
        (lambda x: nd.topk(nd.ones(257), dtype="uint8"), "topk:", "257", "dtype='int64'"),
        (lambda x: nd.gather_nd(x, x.T), "gather_nd:", "3 rows", "(2, 3)"),
        (lambda x: nd.gather_nd(x, x[0]), "gather_nd:", "2 axes", "(3,)"),
        (lambda x: nd.scatter_nd(x, x, (4, 4)), "scatter_nd:", "(3,)", "(2, 3)"),
        (lambda x: nd.gather(x, 0, x[0]), "gather:", "(3,)", "(2, 3)"),
        (lambda x: nd.gather(x, 1, x.T), "gather:", "(3, 2)", "(2, 3)"),
        (lambda x: nd.concat(x[0], x[0]), "concat:", "dim 1", "(3,)"),
        (lambda x: nd.concat(x, x.T), "concat:", "(2, 3)", "(3, 2)"),
        (lambda x: nd.dot(x, x), "dot:", "has 3", "has 2"),
        (lambda x: x.sum((0, -2)), "sum:", "twice"),
        (lambda x: x.repeat(-1), "repeat:", "-1"),
        (lambda x: x.tile((1, -1)), "tile:", "(1, -1)"),
        (lambda x: x.transpose((0,)), "transpose:", "every axis"),
        (lambda x: x.asscalar(), "one element", "(2, 3)"),
        (lambda x: nd.zeros((2, -1)), "zeros:", "(2, -1)"),
        (lambda x: nd.full(3, x), "full:", "(2, 3)", "(3,)"),
        (lambda x: nd.arange(0, 1, 0), "arange:", "step"),
        (lambda x: nd.arange(np.inf), "arange:", "inf"),
        (lambda x: nd.array([[1], [2, 3]]), "array:", "rectangular"),
        (lambda x: nd.array(np.zeros((1,) * 64)), "array:", "axes", "64"),
        (lambda x: nd.random.normal(0, -1, out=x), "normal:", "scale", "-1"),
        (lambda x: nd.random.uniform(0, np.inf, out=x), "uniform:", "inf"),
        (lambda x: nd.random.uniform(-1e5, 0, dtype="float16"), "uniform:", "100000", "float16"),
    ],
    TypeError: [
        (lambda x: x + ints(), "add:", "float32 and int32", "astype"),
        (lambda x: x > ints(), "greater:", "float32 and int32"),
        (lambda x: nd.concat(x, ints()), "concat:", "float32 and int32"),
        (lambda x: nd.exp(ints(), out=x), "exp:", "int32", "float32"),
        (lambda x: x & x, "bitwise_and:", "float32"),
        (lambda x: -ints("bool"), "negative:", "bool"),
        (lambda x: x + np.ones(3), "add:", "nd.array"),
        (lambda x: np.ones(3) + x, "add:", "nd.array"),
        (lambda x: np.ones(3) < x, "greater:", "nd.array"),
        (lambda x: x * [1, 2, 3], "multiply:", "1, 2, 3"),
        (lambda x: x + 1j, "add:", "1j"),
        (lambda x: op.eq(x, None), "equal:", "None"),
        (lambda x: x == "a", "equal:", "'a'"),
        (lambda x: nd.exp(2), "exp:", "an array", "2"),
        (lambda x: nd.exp(x, out=np.ones((2, 3))), "exp:", "out"),
        (lambda x: nd.concat([x, x]), "concat:", "one by one"),
        (lambda x: nd.sum(x, axes=1), "sum:", "'axes'"),
        (lambda x: nd.repeat(x), "repeat:", "'repeats'"),
        (lambda x: nd.gather_nd(x, ints("bool")), "gather_nd:", "bool"),
        (lambda x: x.astype("U3"), "astype:", "U3"),
        (lambda x: nd.zeros(2, "float32"), "zeros:", "ctx", "'float32'"),
        (lambda x: nd.array(["1"]), "array:", "str"),
        (lambda x: nd.array([None]), "array:", "NoneType"),
        (lambda x: nd.random.uniform(dtype="int32"), "uniform:", "int32"),
        (lambda x: nd.random.randint(0, 2.5), "randint:", "high", "integer"),
        (lambda x: x[1.0], "index:", "1.0"),
        (lambda x: x[True], "index:", "True"),
        (lambda x: x[0.5:], "index:", "0.5"),
        (lambda x: put(x, 0, "a"), "assign:", "str"),
    ],
    IndexError: [
        (lambda x: x[2], "index 2", "axis 0", "size 2"),
        (lambda x: put(x, (0, -4), 1), "index -4", "axis 1", "size 3"),
        (lambda x: x[2**64], str(2**64)),
        (lambda x: x[0, 0, 0], "3 indices", "(2, 3)"),
        (lambda x: x[[0], 0, 0], "3 indices", "(2, 3)"),
        (lambda x: x[..., [0], ...], "ellipsis"),
        (lambda x: x[[0, 1], [0, 1, 2]], "(2,) and (3,)"),
        (lambda x: x[[True]], "mask", "(1,)", "(2,)"),
    ],
    OverflowError: [
        (lambda x: nd.zeros((2**40, 2**40)), "zeros:", str(2**40), "too large"),
        (lambda x: nd.empty((0, 2**70)), "empty:", "too large"),
        (lambda x: x.tile(2**62), "tile:", "too large"),
        (lambda x: x.repeat(2**64), "repeat:", "too large"),
        (lambda x: nd.arange(1e30), "arange:", "too large"),
        (lambda x: nd.arange(257, dtype="uint8"), "arange:", "256", "uint8"),
        (lambda x: nd.arange(0, 1, 2**70, dtype="int64"), "arange:", str(2**70)),
        (lambda x: ints("uint8") + -1, "add:", "-1", "uint8"),
        (lambda x: ints("int64") + 2**63, "add:", str(2**63), "int64"),
        (lambda x: op.iadd(x, 10**400), "add:", "float32"),
        (lambda x: nd.full(1, 128, dtype="int8"), "full:", "128", "int8"),
        (lambda x: nd.array([1, 256], dtype="uint8"), "array:", "256", "uint8"),
        (lambda x: nd.array([np.nan], dtype="int32"), "array:", "nan", "int32"),
        (lambda x: nd.array([-(2**63) - 1], dtype="int64"), "array:", str(-(2**63) - 1)),
        (lambda x: put(ints("int8"), 0, [1, 2, 300]), "assign:", "300", "int8"),
    ],
}


@pytest.mark.parametrize(
    ("error", "call", "fragments"),
    [
        pytest.param(error, call, fragments, id=" ".join(fragments))
        for error, rows in REFUSALS.items()
        for call, *fragments in rows
    ],
)
def test_refused_at_the_call_and_nothing_changes(error, call, fragments):
    x, host = numbered(2, 3)
    for _ in range(2):
        with raises(error, *fragments):
            call(x)
    assert_holds(x, host)


def test_a_failed_allocation_is_a_memory_error_and_work_goes_on():
    with raises(MemoryError, "zeros"), plait.engine.sync():
        nd.zeros(2**58)
    assert_holds(nd.ones(2) + 1, [2, 2])


def test_an_attribute_that_no_float_can_hold_is_refused():
    with raises(OverflowError, "box_nms:", "valid_thresh", "float64"):
        nd.contrib.box_nms(nd.ones((2, 6)), valid_thresh=10**400)
