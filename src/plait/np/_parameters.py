"""Reads the sizes and parameters of random draws, and gives a draw its class."""

from collections.abc import Callable
from typing import Any, NamedTuple

from plait import _core
from plait.engine._errors import ArgumentError, named
from plait.np._array import Array, ArrayLike, ndarray
from plait.np._conversion import asarray, first_device, host_numbers, to_python
from plait.np._operators import op
from plait.np._scalars import as_scalar
from plait.ops.core import attributes
from plait.ops.core.dtypes import float64
from plait.ops.core.specs import Shape, broadcast_shapes

_check = getattr(op, "random.check")


class Domain(NamedTuple):
    """The values that a parameter may have. As in NumPy, most allow NaN, which gives NaN."""

    rule: str
    excludes: Callable[[Any], Any]


NOT_NEGATIVE = Domain("cannot be negative", lambda x: x < 0)
POSITIVE = Domain("must be above 0", lambda x: x <= 0)
CHANCE = Domain("must be above 0 and at most 1", lambda x: ~((x > 0) & (x <= 1)))
RATE = Domain("must be from 0 to 9e18", lambda x: ~((x >= 0) & (x <= 9e18)))


def read_parameters(
    function: str, size: Any, device: Any, **given: tuple[ArrayLike, Domain | None]
) -> tuple[list[Array], Shape]:
    """The parameters as float64 arrays, and the shape of the draws.

    Host data is checked at once. An array of Plait's is not waited for, so the draws fail later.
    """
    device, arrays = device or first_device([value for value, _ in given.values()]), []
    for name, (value, domain) in given.items():
        what = f"np.random.{function}: {name}"
        array = asarray(value, float64, device=device)
        if domain and first_device(value) is not None:
            array = unless(domain.excludes(array), f"{what} {domain.rule}", array)
        elif domain and domain.excludes(host_numbers(value, what)).any():
            raise ArgumentError(f"{what} {domain.rule}, got {value}")
        arrays.append(array)
    if size is None and not any(each.ndim for each in arrays):
        return arrays, ()
    with named(f"np.random.{function}"):
        shape = broadcast_shapes([each.shape for each in arrays])
        if size is not None and broadcast_shapes([shape, shape_of(size)]) != shape_of(size):
            raise ArgumentError(f"parameters of shape {shape} do not fit size {size}")
    return arrays, shape if size is None else shape_of(size)


def unless(is_wrong: Array, message: str, values: Array) -> Array:
    """A copy of `values`, which fails with the message if any of `is_wrong` is true."""
    return op.where(_check(is_wrong.any(), message), 0, values)


def shape_of(size: Any) -> Shape:
    return () if size is None else attributes.integers("size", to_python(size), lowest=0)


def as_drawn(draws: Array, size: Any, is_weak: bool = True) -> Array:
    """Without a size, NumPy gives a single draw as a number, and a real one as a Python float."""
    if draws.ndim:
        return draws
    return as_scalar(draws, is_weak) if size is None else _core.view_as(draws, ndarray)


def size_for(function: str, size: Any, dtype: Any, out: Any) -> Any:
    """The size of draws that go to `out`, if that is given."""
    if out is None:
        return size
    with named(f"np.random.{function}"):
        if not isinstance(out, ndarray) or out.dtype != dtype:
            raise attributes.wrong_type("out", "an array of Plait's with the draws' dtype", out)
        if size is not None and shape_of(size) != out.shape:
            raise ArgumentError(f"out has shape {out.shape}, but size is {size}")
    return out.shape


def stored(draws: Array, out: Any) -> Array:
    if out is None:
        return draws
    out[...] = draws
    return out
