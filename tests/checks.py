"""Assertions on arrays and on refusals."""

from contextlib import contextmanager

import numpy as np
import pytest

from plait import PlaitError, nd

FLOATS = ("float16", "float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
NUMERIC = (*FLOATS, *INTEGERS)
DTYPES = (*NUMERIC, "bool")


def assert_holds(array, expected, dtype=None):
    """Checks values, shape and dtype. That of a list is float32 unless given."""
    assert isinstance(array, nd.NDArray)
    expected = np.asarray(expected, dtype or getattr(expected, "dtype", "float32"))
    np.testing.assert_array_equal(array.asnumpy(), expected, strict=True)


@contextmanager
def raises(builtin, *fragments):
    """Expects an error that is both Plait's and `builtin`, with each fragment in its message."""
    with pytest.raises(builtin) as caught:
        yield caught
    assert isinstance(caught.value, PlaitError)
    for fragment in fragments:
        assert fragment in str(caught.value)


def numbered(*shape):
    """0, 1, 2 and so on, as an NDArray and as a NumPy array."""
    host = np.arange(np.prod(shape, dtype=int), dtype="float32").reshape(shape)
    return nd.array(host), host
