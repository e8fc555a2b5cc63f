"""How the functions of `np.linalg` convert their arguments and call their operators."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy

from plait.engine._errors import ArgumentTypeError, PlaitError
from plait.np._array import Array, ArrayLike, ndarray
from plait.np._conversion import as_arrays
from plait.np._operators import op
from plait.ops.core.dtypes import COMPLEX, float16, float32, float64

T = TypeVar("T")

_LAPACK_DTYPES = frozenset({float32, float64, *COMPLEX})

operators: Any = SimpleNamespace(
    **{name.removeprefix("linalg."): f for name, f in vars(op).items() if "linalg." in name}
)


def as_operands(*values: ArrayLike) -> Sequence[Array]:
    """`as_arrays`, for arguments that cannot be left out."""
    for each in values:
        if type(each) is not ndarray:
            if any(value is None for value in values):
                raise ArgumentTypeError(
                    "np.linalg: an operand must be an array or numbers, not None"
                )
            return as_arrays(*values)
    return values


def as_inexact(name: str, *values: ArrayLike) -> Sequence[Array]:
    """The arrays in one dtype that LAPACK has. Integers count as float64."""
    first, last = values[0], values[-1]  # there are at most two
    if type(first) is type(last) is ndarray and first._dtype is last._dtype in _LAPACK_DTYPES:
        return values
    arrays = as_operands(*values)
    dtypes = {each.dtype if each.dtype.kind in "fc" else float64 for each in arrays}
    if float16 in dtypes:
        raise ArgumentTypeError(f"np.linalg.{name}: it does not take float16. Convert with .astype")
    dtype = numpy.result_type(*dtypes) if len(dtypes) > 1 else dtypes.pop()
    return [each if each.dtype == dtype else op.astype(each, dtype) for each in arrays]


def check(name: str, reader: Callable[..., T], *args: Any) -> T:
    """`reader(*args)`, with the function's name in any error. It is cheaper than `with named`."""
    try:
        return reader(*args)
    except PlaitError as error:
        raise type(error)(f"np.linalg.{name}: {error}") from None


def call_and_wait(operator: Callable[..., Array], *arrays: Array) -> Array:
    """Calls an operator that fails for some matrices, and raises its failure now.

    Programs test a matrix by catching LinAlgError around the call, and would miss a late one.
    """
    result = operator(*arrays)
    result.wait_to_read()
    return result
