"""`einsum` beside NumPy's."""

import numpy
import pytest
from beside_numpy import COMPLEX, assert_same, check_expression, random_array
from checks import raises

from plait import np

DTYPES = ("float64", "float32", "int64", "uint8", "bool", *COMPLEX)


def random_equation(rng):
    """Subscripts and shapes. They may have diagonals, ellipses, and sizes of 0 and 1."""
    sizes = {label: rng.choice([0, 1, 2, 3], p=[0.02, 0.08, 0.45, 0.45]) for label in "abcDE"}
    terms, shapes = [], []
    for _ in range(rng.integers(1, 5)):
        term = list(rng.choice(list(sizes), rng.integers(4)))
        own = {label: 1 if rng.random() < 0.1 else size for label, size in sizes.items()}
        shape = [own[label] for label in term]
        if rng.random() < 0.3:
            at = rng.integers(len(term) + 1)
            term[at:at], shape[at:at] = ["..."], [(), (2,), (1,), (3, 2), (3, 1)][rng.integers(5)]
        terms.append("".join(term))
        shapes.append(tuple(shape))
    subscripts = ",".join(terms)
    if rng.random() < 0.7:
        output = [label for label in sizes if label in subscripts and rng.random() < 0.5]
        subscripts += "->" + "".join(rng.permutation([*output, "..."]))
    return subscripts, shapes


def test_random_equations(rng):
    for _ in range(300):
        subscripts, shapes = random_equation(rng)
        dtypes = rng.choice(DTYPES, rng.integers(1, 3))
        hosts = [random_array(rng, shape, rng.choice(dtypes)) for shape in shapes]
        optimize = [False, True, "optimal", ("greedy", 5)][rng.integers(4)]
        found = np.einsum(subscripts, *map(np.array, hosts), optimize=optimize)
        assert_same(found, numpy.einsum(subscripts, *hosts), f"{subscripts} {shapes}", 2000)


@pytest.mark.parametrize(
    "arguments",
    [
        *["a, [0, 1], b, [1, 2]", "a, [27, 1], b, (1, 0)", "a, [..., 3], b, [3, 0], [0, ...]"],
        *["a, np.arange(2), []", "a, [0, 52]", "a, [0, 1.5]", "a, 1", "", "'ij'", "b'ij', a"],
        *["' i j , j k -> k i ', a, b", "',ij', 2, a", "'j,jk', [1, 2, 3], b", "'', a[0, 0]"],
        *["'ij,jk', a", "'i', a", "'ijk', a", "'ii', a", "'ij,ij', a, b", "'i1', a", "'i..', a"],
        *["'ij->ii', a", "'ij->k', a", "'...j->j', a", "'......', a", "'ij->i->', a", "'ij-i', a"],
        *["'...,...', a, b", "'ii', a[:1]", "'ij,jk', a, b, dtype='float64'"],
        *["'ij,jk', a, b, dtype='int8'", "'ij,jk', a, b, dtype='int8', casting='unsafe'"],
        *["'ij,jk', a, b, casting='none'", "'ij,jk', a, b, order='X'"],
        *["'ij,jk', a, b, out=np.ones((2, 4))", "'ij,jk', a, b, out=np.ones((4, 2))"],
        *["'ij->', a, out=np.ones(())", "'ij,jk', a, b, out=np.ones((2, 4), 'int8')"],
        "'ij,jk', a, b, out=np.ones((2, 4), 'int8'), casting='unsafe'",
        "'ij,jk,lk->li', a, b, b, optimize=['einsum_path', (1, 2), (0, 1)]",
        "'ij,jk,lk->li', a, b, b, optimize=['einsum_path', (0, 1, 2)]",
        "'ij,jk,lk->li', a, b, b, optimize=3",
    ],
)
def test_forms_options_and_mistakes(arguments, rng):
    a, b = (random_array(rng, shape, "int8").astype("float32") for shape in [(2, 3), (3, 4)])
    check_expression(f"np.einsum({arguments})", a=a, b=b)


@pytest.mark.parametrize("path", [[(0, 1)], [(0, 3), (0, 1)], [(0, 0), (0, 1)], [()]])
def test_a_wrong_path_is_refused(path):
    with raises(ValueError, "np.einsum:", "path"):
        np.einsum("i,i,i", *np.ones((3, 2)), optimize=["einsum_path", *path])


def test_a_diagonal_is_a_view_and_a_sum_is_not():
    a = np.zeros((2, 2))
    np.einsum("ii->i", a)[:] = 1
    np.einsum("ij->i", a[:, :1])[:] = 5
    np.einsum("ij,->ij", a, 1.0)[:] = 5
    assert a.tolist() == [[1, 0], [0, 1]]


def test_out_may_be_an_operand_and_order_sets_the_strides():
    a = np.array([[1.0, 2], [3, 4]])
    assert np.einsum("ij,jk->ki", a, a, out=a) is a
    assert a.tolist() == [[7, 15], [10, 22]]
    assert np.einsum("ij,jk", a, a, order="F").strides == (8, 16)
    assert np.einsum("bi,bj->ijb", a, a, order="C").strides == (32, 16, 8)


def test_float16_is_added_up_in_float32():
    a = np.array([300, 300], "float16")
    assert_same(np.einsum("i,i,", a, a, a[0] / 1200), numpy.float16(45000), "float16")


def test_the_order_is_cheap_without_being_asked_for():
    """From left to right, it would make a matrix of eight terabytes."""
    x = np.ones(2**20)
    assert np.einsum("i,j,j->i", x, x, x)[0] == 2**20


def test_einsum_path_is_numpys_and_can_be_followed(rng):
    hosts = [rng.random(shape) for shape in [(2, 9), (9, 5), (5, 1)]]
    arrays = [*map(np.array, hosts)]
    path, report = np.einsum_path("ij,jk,kl", *arrays, optimize="optimal")
    assert (path, report) == numpy.einsum_path("ij,jk,kl", *hosts, optimize="optimal")
    assert numpy.einsum_path(arrays[0], [0, 1], arrays[1], [1, 2])[0] == ["einsum_path", (0, 1)]
    found = numpy.einsum("ij,jk,kl", *arrays, optimize=path)
    assert_same(found, numpy.einsum("ij,jk,kl", *hosts), "a path")
    with raises(ValueError, "np.einsum_path:", "'j' has sizes 9 and 5"):
        np.einsum_path("ij,jk", arrays[0], arrays[2])
