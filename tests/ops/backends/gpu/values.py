"""Elements that kernels get wrong, and a comparison that forgives nothing."""

import numpy as np


def edges(dtype):
    if dtype.kind == "b":
        return np.array([0, 1, 2, 255], "u1").view(dtype)  # a closure can leave any byte
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = np.array([0, 1, 2, 7, -1, -2, -7]).astype(dtype)
        return np.append(small, np.array([limits.min, limits.min + 1, limits.max], dtype))
    limits = np.finfo(dtype)
    least, normal = limits.smallest_subnormal, limits.smallest_normal
    sizes = [0, least, 3 * least, normal - least, normal, 0.1, 0.5, 1, 3, 127.5, 300, limits.max]
    sizes += [2.0**31 - 128, 2.0**31, 2.0**63 - 1024, 2.0**63, np.inf, np.nan]
    with np.errstate(over="ignore"):
        sizes = np.array(sizes, "f8").astype(dtype)
    return np.append(sizes, -sizes)


def any_bits(rng, shape, dtype):
    size = int(np.prod(shape)) * dtype.itemsize
    return rng.integers(256, size=size, dtype="u1").view(dtype).reshape(shape)


def assert_same(found, expected):
    """Equal values, dtypes and shapes, with the same sign on each zero."""
    np.testing.assert_array_equal(found, expected, strict=True)
    if found.dtype.kind == "f":
        is_zero = expected == 0
        np.testing.assert_array_equal(np.signbit(found[is_zero]), np.signbit(expected[is_zero]))


def assert_same_bytes(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    word = f"u{found.itemsize}"
    np.testing.assert_array_equal(found.view(word), expected.view(word))
