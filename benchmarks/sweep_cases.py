"""What `sweep.py` times: each operator beside its plain NumPy form, on inputs of a given size."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from plait import nd

GENERATOR = np.random.default_rng(0)


class Case(NamedTuple):
    inputs: Callable  # of a size and a dtype
    ours: Callable
    theirs: Callable
    tolerance: float = 1e-5
    is_random: bool = False
    uses_blas: bool = False


@lru_cache(maxsize=1)
def _supply(dtype):
    return GENERATOR.random(2**24 + 2**16, dtype=dtype)


def values(shape, dtype, which=0):
    count = math.prod(shape)
    supply = _supply(dtype)[1024 * which :]
    return (supply[:count].copy() if count <= supply.size else np.resize(supply, count)).reshape(
        shape
    )


def arrays(*forms):
    """A form gives a shape for a size."""
    return lambda size, dtype: [values(form(size), dtype, i) for i, form in enumerate(forms)]


def flat(size):
    return (size,)


def square(size):
    return (math.isqrt(size), size // math.isqrt(size))


def rows_of(length):
    return lambda size: (max(size // length, 1), min(length, size))


def few_rows(count):
    return lambda size: rows_of(count)(size)[::-1]


def cube(size):
    side = round(size ** (1 / 3))
    return (side, side, max(size // side**2, 1))


def row_of(form):
    return lambda size: (1, form(size)[1])


def column_of(form):
    return lambda size: (form(size)[0], 1)


MATRICES = {
    "square": square,
    "rows of 3": rows_of(3),
    "rows of 20": rows_of(20),
    "2 rows": few_rows(2),
}


def both(inputs, function, **options):
    """For a function that is written the same way for both."""
    return Case(inputs, function, function, **options)


def add_in_place(a, b):
    a += b
    return a


def element_wise():
    one, two = arrays(flat), arrays(flat, flat)
    for name in ("sqrt", "exp", "log", "tanh"):
        yield name, Case(one, getattr(nd, name), getattr(np, name))
    yield "relu", Case(one, lambda a: nd.relu(a), lambda a: np.maximum(a, 0))
    yield "add", both(two, lambda a, b: a + b)
    yield "maximum", Case(two, nd.maximum, np.maximum)
    yield "times a number", both(one, lambda a: a * 0.9)
    yield "clip", both(one, lambda a: a.clip(0.2, 0.7))
    yield "greater", both(two, lambda a, b: a > b)
    yield "add in place", both(two, add_in_place)
    yield "cast to int32", both(one, lambda a: a.astype("int32"))
    yield "cast to float16", both(one, lambda a: a.astype("float16"))

    def choice(size, dtype):
        return [values((size,), dtype, 2).round(), *two(size, dtype)]

    yield "where", Case(choice, nd.where, np.where)


def broadcasting():
    for name, form in MATRICES.items():
        yield f"add a row, {name}", both(arrays(form, row_of(form)), lambda a, b: a + b)
        yield f"add a column, {name}", both(arrays(form, column_of(form)), lambda a, b: a + b)
    for name in ("square", "rows of 3"):
        form = MATRICES[name]
        yield (
            f"outer product, {name}",
            both(arrays(column_of(form), row_of(form)), lambda a, b: a * b),
        )


def copies():
    yield "copy", both(arrays(flat), lambda a: a.copy())
    for name, form in MATRICES.items():
        yield f"transpose, {name}", Case(arrays(form), nd.transpose, lambda a: a.T.copy())
    for name in ("square", "rows of 3"):
        one, two = arrays(MATRICES[name]), arrays(MATRICES[name], MATRICES[name])
        yield (
            f"concat, {name}",
            Case(two, lambda a, b: nd.concat(a, b, dim=1), lambda a, b: np.concatenate((a, b), 1)),
        )
        yield (
            f"every other column, {name}",
            Case(
                one,
                lambda a: nd.slice(a, (None, None), (None, None), (1, 2)),
                lambda a: a[:, ::2].copy(),
            ),
        )
        yield f"tile, {name}", Case(one, lambda a: nd.tile(a, (1, 2)), lambda a: np.tile(a, (1, 2)))
    yield "reverse", Case(arrays(flat), lambda a: nd.flip(a, 0), lambda a: a[::-1].copy())


def numpy_softmax(a, axis):
    powers = np.exp(a - a.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def along_axes():
    ways = {"flat": (flat, 0), "middle of a cube": (cube, 1)}
    for name, form in MATRICES.items():
        ways |= {f"{name}, axis {axis}": (form, axis) for axis in (0, 1)}
    # NumPy adds up a column one term after another, which loses digits.
    forms = {
        "sum": (lambda a, axis: a.sum(axis), lambda a, axis: a.sum(axis), 1e-2),
        "max": (lambda a, axis: a.max(axis), lambda a, axis: a.max(axis), 0),
        "argmax": (lambda a, axis: a.argmax(axis), lambda a, axis: a.argmax(axis), 0),
        "norm": (lambda a, axis: a.norm(2, axis), lambda a, axis: np.linalg.norm(a, 2, axis), 1e-2),
        "softmax": (lambda a, axis: nd.softmax(a, axis=axis), numpy_softmax, 1e-2),
    }
    for function, (ours, theirs, tolerance) in forms.items():
        for name, (form, axis) in ways.items():
            yield (
                f"{function}, {name}",
                Case(followed_by(arrays(form), axis), ours, theirs, tolerance),
            )


def followed_by(inputs, argument):
    return lambda size, dtype: [*inputs(size, dtype), argument]


ORDERS = {
    "random": arrays(flat),
    "ascending": lambda size, dtype: [np.arange(size, dtype=dtype)],
    "descending": lambda size, dtype: [np.arange(size, 0, -1, dtype=dtype)],
    "equal": lambda size, dtype: [np.ones(size, dtype)],
}


def numpy_topk(a, k):
    return np.sort(np.partition(a, -k)[..., -k:])[..., ::-1]


def ranking():
    def with_k(make, k_of, size, dtype):
        (data,) = make(size, dtype)
        return [data, max(min(k_of(data.shape[-1]), data.shape[-1]), 1)]

    def our_topk(a, k):
        return nd.topk(a, k=k, ret_typ="value")

    def distinct(form, size, dtype):
        """So that the order does not depend on how ties are broken."""
        count = math.prod(form(size))
        return [shuffled(count).astype(dtype).reshape(form(size))]

    ks = {"5": lambda n: 5, "100": lambda n: 100, "tenth": lambda n: n // 10}
    for order, make in ORDERS.items():
        yield f"sort, {order}", Case(make, nd.sort, np.sort)
        for name, k_of in ks.items():
            yield f"top {name}, {order}", Case(partial(with_k, make, k_of), our_topk, numpy_topk)
    for name in ("square", "rows of 3", "rows of 20"):
        form = MATRICES[name]
        yield f"sort, {name}", Case(arrays(form), nd.sort, np.sort)
        yield f"argsort, {name}", Case(partial(distinct, form), nd.argsort, np.argsort)
        yield f"top 5, {name}", Case(partial(with_k, arrays(form), ks["5"]), our_topk, numpy_topk)
    yield "argsort, random", Case(partial(distinct, flat), nd.argsort, np.argsort)
    yield "sort, square, axis 0", Case(followed_by(arrays(square), 0), nd.sort, np.sort)


@lru_cache(maxsize=32)
def shuffled(count):
    return GENERATOR.permutation(count).astype(np.int32)


def gathering():
    def indexed(form, axis):
        def inputs(size, dtype):
            data = values(form(size), dtype)
            return [data, shuffled(data.shape[axis]).astype(np.int64), axis]

        return inputs

    def points(size, dtype):
        data = values(square(size), dtype)
        return [data, np.stack(np.unravel_index(shuffled(data.size)[::4], data.shape))]

    ways = {
        "elements": (flat, 0),
        "rows": (square, 0),
        "columns": (square, 1),
        "rows of 3": (rows_of(3), 0),
    }
    for name, way in ways.items():
        yield f"take {name}", both(indexed(*way), lambda a, at, axis: a.take(at, axis))
    yield "gather_nd", Case(points, nd.gather_nd, lambda a, at: a[at[0], at[1]])


def draws():
    def case(ours, theirs):
        return Case(lambda size, dtype: [size, dtype], ours, theirs, is_random=True)

    yield "uniform", case(lambda n, dtype: nd.random.uniform(0, 1, n, dtype), GENERATOR.random)
    yield (
        "normal",
        case(lambda n, dtype: nd.random.normal(0, 1, n, dtype), GENERATOR.standard_normal),
    )
    yield (
        "exponential",
        case(lambda n, dtype: nd.random.exponential(1, n, dtype), GENERATOR.standard_exponential),
    )


def products():
    def turned(form):
        return lambda size: form(size)[::-1]

    def along(form, axis, *rest):
        return lambda size: (form(size)[axis], *rest)

    def small(size):
        return square(min(size, 2**18))  # the work grows faster than the size

    forms = {
        "vectors": (flat, flat),
        "matrix and vector": (square, along(square, 1)),
        "vector and matrix": (along(square, 0), square),
        "matrix and 4 columns": (square, along(square, 1, 4)),
        "rows of 20 and 8 columns": (rows_of(20), along(rows_of(20), 1, 8)),
        "long inner axis": (few_rows(8), rows_of(8)),
        "outer": (column_of(square), row_of(square)),
        "small squares": (small, turned(small)),
    }
    for name, pair in forms.items():
        yield f"dot, {name}", Case(arrays(*pair), nd.dot, np.dot, 1e-2, uses_blas=True)


GROUPS = (element_wise, broadcasting, copies, along_axes, ranking, gathering, draws, products)
CASES = {name: case for group in GROUPS for name, case in group()}
