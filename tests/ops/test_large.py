"""Sizes and offsets are 64-bit."""

from checks import assert_holds

from plait import nd


def test_an_array_of_more_than_2_to_the_31_elements():
    size = 2**31 + 8
    x = nd.zeros(size, dtype="uint8")
    assert (x.size, len(x)) == (size, size)
    x[size - 1] = 1
    x[2**31 : 2**31 + 2] = 2
    x[nd.array([size - 2], dtype="int64")] = 4
    assert_holds(x[-9:], [0, 2, 2, 0, 0, 0, 0, 4, 1], "uint8")
    assert_holds(x.sum(), [9], "uint8")
    at = nd.array([[size - 1, 2**31, -2]], dtype="int64")
    assert_holds(nd.gather_nd(x, at), [1, 2, 4], "uint8")
    assert_holds(nd.gather_nd(x.reshape(-1, 2), nd.array([[-1], [0]])), [4], "uint8")
    assert_holds(nd.topk(x, dtype="int64"), [size - 2], "int64")
