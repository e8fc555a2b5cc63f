"""How the functions of `np.linalg` convert their arguments and call their operators."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy

from plait.engine._errors import ArgumentError, ArgumentTypeError, LinAlgError, PlaitError
from plait.np._array import Array, ArrayLike
from plait.np._conversion import as_arrays
from plait.np._operators import op
from plait.ops.core.dtypes import float16, float64

T = TypeVar("T")

operators: Any = SimpleNamespace(
    **{name.removeprefix("linalg."): f for name, f in vars(op).items() if "linalg." in name}
)


def as_operands(*values: ArrayLike) -> list[Array]:
    """`as_arrays`, for arguments that cannot be left out."""
    if any(each is None for each in values):
        raise ArgumentTypeError("np.linalg: an operand must be an array or numbers, not None")
    return as_arrays(*values)


def as_inexact(name: str, *values: ArrayLike) -> list[Array]:
    """The arrays in one dtype that LAPACK has. Integers count as float64."""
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


def call_and_wait(name: str, *arrays: Array) -> Array:
    """Calls an operator that fails for some matrices, and raises its failure now.

    Programs test a matrix by catching LinAlgError around the call, and would miss a late one.
    """
    try:
        result = getattr(operators, name)(*arrays)
        result.wait_to_read()
    except ArgumentError as error:
        # The native steps also serve `nd`, and so fail with a plain ArgumentError.
        if type(error) is ArgumentError and str(error).startswith(f"np.linalg.{name}: matrix "):
            raise LinAlgError(str(error)) from None
        raise
    return result
