"""Every integer dtype at the ends of its range, where signs and widths show."""

import numpy
import pytest
from against_numpy import check
from checks import INTEGERS, raises

from plait import np

SYMBOLS = "+ - * // % & | ^ == != < <= > >=".split()  # noqa: SIM905
CALLS = """
    np.sort(a); np.argsort(a, kind="stable"); np.unique(a); np.searchsorted(np.sort(a), a)
    a.max(); a.min(); a.argmax(); a.argmin(); a.sum(); a.prod(); a.cumsum(); np.cumprod(a[2:])
    np.tile(a, 700).max(); np.tile(a, 700).argmin(); np.sort(np.tile(a, 700))
    np.tile(a, (70, 1)).sum(0); np.tile(a, (70, 1)).argmax(0); a @ a; np.outer(a, a); np.diff(a)
    -a; abs(a); ~a; np.sign(a); a ** 3; a << 1; a >> 1; np.sqrt(a); a.astype("float64")
    np.clip(a, 3, 5); np.where(a, a, 7); a[a > 1]; np.count_nonzero(a)
    np.full(2, top, a.dtype); np.array([top], a.dtype); np.arange(top - 2, top, dtype=a.dtype)
    a == top; a < top; a - top; np.maximum(a, top); a.tolist()
"""


def edges(dtype):
    limits = numpy.iinfo(dtype)
    middle = limits.max // 2
    return numpy.array([limits.min, 0, limits.max, 1, middle + 1, middle, limits.max - 1], dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_each_pair_of_dtypes(dtype):
    for other in INTEGERS:
        for symbol in SYMBOLS:
            check(f"a[:, None] {symbol} b", a=edges(dtype), b=edges(other))
            check(f"a {symbol} b", a=edges(dtype), b=edges(other)[0])
        assert check("a.astype(b.dtype), np.concatenate([a, b])", a=edges(dtype), b=edges(other))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_functions(dtype):
    for call in CALLS.strip().replace("\n", ";").split(";"):
        assert check(call.strip(), a=edges(dtype), top=int(numpy.iinfo(dtype).max))


@pytest.mark.parametrize("dtype", INTEGERS[:3] + INTEGERS[4:7])
def test_narrow_integers_compare_with_any_python_integer(dtype):
    limits, a = numpy.iinfo(dtype), numpy.tile(edges(dtype), 19)
    numbers = [end + step for end in (limits.min, 0, limits.max) for step in (-1, 0, 1)]
    for name in "equal", "not_equal", "less", "less_equal", "greater", "greater_equal":
        for n in *numbers, 2**70, -(2**70):
            assert check(f"np.{name}(a, n), np.{name}(n, a[::2]), np.{name}(a[2], n)", a=a, n=n)
            assert check(f"m = a > a; np.{name}(a[::2], n, out=m[::2]); m", a=a, n=n)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_one_bad_index_among_many_is_found(dtype):
    limits, table = numpy.iinfo(dtype), np.arange(50)
    indices = numpy.arange(-50 if limits.min else 0, 50, dtype=dtype)
    assert table[np.array(indices)].tolist() == (indices % 50).tolist()
    for bad in (50, limits.max, -51, limits.min)[: 4 if limits.min else 2]:
        for at in 0, 21, -1:
            spoiled = indices.copy()
            spoiled[at] = bad
            with raises(IndexError, f"index {bad} is out of range"):
                table[np.array(spoiled)].tolist()


def test_a_large_uint64_index_does_not_count_from_the_end():
    with raises(IndexError, f"index {2**64 - 1} is out of range"):
        np.arange(3)[np.array([2**64 - 1], "uint64")].tolist()
