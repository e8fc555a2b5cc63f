"""Example calls, which each operator declares. Its tests are generated from them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from plait.ops.core.dtypes import DTYPES, DType, float32
from plait.ops.core.specs import Shape


class Data(NamedTuple):
    """Stands for an array of random values."""

    shape: Shape
    dtype: DType = float32
    tame: bool = False
    """Whether to leave out edge values, such as NaN and the limits of the dtype. Tame floats are
    also small and positive."""
    prepare: Callable[[Any], Any] | None = None
    """Turns random NumPy values into valid ones, such as a matrix that can be inverted."""


class Indices(NamedTuple):
    """Stands for an array of valid indices, of both signs, into an axis of size `limit`."""

    shape: Shape
    limit: int
    dtype: DType = float32


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


Samples = Callable[[], Iterable[Call]]

SMALL_SHAPES: tuple[Shape, ...] = ((), (0,), (1,), (7,), (3, 0, 2), (2, 3, 5), (5, 67))

LARGE_SHAPE = (3, 331, 1013)
"""Large enough that every kernel is cut into chunks. The odd sizes make chunks end within rows."""


def call(*args: Any, **kwargs: Any) -> Call:
    return Call(args, kwargs)


def arrays(dtypes: Iterable[DType] = DTYPES, tame: bool = False) -> Iterator[Data]:
    """Each small shape in each dtype, and the large shape in the first two."""
    for position, dtype in enumerate(dtypes):
        for shape in (*SMALL_SHAPES, LARGE_SHAPE) if position < 2 else SMALL_SHAPES:
            yield Data(shape, dtype, tame)


def small_arrays(rank: int = 0) -> Iterator[Data]:
    """For operators that only move elements: each dtype, and each small shape of `rank` or more."""
    yield from (Data((2, 3, 4), dtype) for dtype in DTYPES)
    yield from (Data(shape) for shape in SMALL_SHAPES if len(shape) >= rank)
