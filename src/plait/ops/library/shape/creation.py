"""Operators that fill a new array with constants, or with another array's shape."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._context import Context
from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import ALL_DTYPES, DTYPES, DType, float32, int64
from plait.ops.core.plans import Plan, Scalar
from plait.ops.core.samples import Call, Data, arrays, call, small_arrays
from plait.ops.core.specs import (
    Operand,
    OptionalTarget,
    Output,
    Shape,
    Sizes,
    Spec,
    check_assignable,
)
from plait.ops.core.steps import Steps
from plait.ops.library.shape.copies import copy_plan
from plait.ops.library.shape.slicing import diagonal


def read_creation_arguments(
    shape: Any,
    ctx: Any,
    dtype: Any,
    out: Spec | None,
    default_dtype: DType = float32,
    allowed: tuple[DType, ...] = ALL_DTYPES,
) -> tuple[Shape, DType, Context]:
    """Reads a creator's `shape`, `dtype` and `ctx`. Those left out are taken from `out`."""
    if out is not None:
        attributes.array("out", out)
        if ctx is not None and attributes.context_of(ctx) is not out.context:
            raise ArgumentError(f"ctx is {ctx}, but out is on {out.context}")
        shape, ctx, default_dtype = out.shape if shape is None else shape, out.context, out.dtype
    return (
        attributes.integers("shape", shape, lowest=0),
        attributes.dtype_of(dtype, default_dtype, allowed),
        attributes.context_of(ctx),
    )


def _fill_plan(value: object, shape: Any, ctx: Any, dtype: Any, out: Spec | None) -> Plan:
    shape, dtype, context = read_creation_arguments(shape, ctx, dtype, out)
    if isinstance(value, Spec):
        check_assignable(value.shape, shape)
    elif isinstance(value, tuple) or (isinstance(value, np.ndarray) and value.ndim):
        raise attributes.wrong_type("val", "a number or an array", value)
    source = value if isinstance(value, Spec) else attributes.scalar("val", value, dtype)
    return copy_plan(source, shape, dtype, context)._replace(into=out)


def _shape_samples() -> Iterator[Call]:
    return (call(data.shape, dtype=data.dtype) for data in arrays())


# The samples have no elements, since uninitialised values cannot be compared.
@declare(lambda: (call((2, 0), dtype=dtype) for dtype in DTYPES), takes_out=False)
def empty(shape: Any, ctx: Any = None, dtype: Any = None, stype: Any = None) -> Plan:
    """An array whose values are not set. The dtype is float32 unless given."""
    attributes.check_dense("stype", stype)
    shape, dtype, context = read_creation_arguments(shape, ctx, dtype, None)
    outputs = [Output(shape, dtype)]
    return Plan([], outputs, lambda xp: xp.empty(shape, dtype), lambda *_: None, context=context)


@declare(_shape_samples)
def zeros(
    shape: Any, ctx: Any = None, dtype: Any = None, stype: Any = None, *, out: OptionalTarget = None
) -> Plan:
    """An array of zeros. The dtype is float32 unless given."""
    attributes.check_dense("stype", stype)
    return _fill_plan(0, shape, ctx, dtype, out)


@declare(_shape_samples)
def ones(shape: Any, ctx: Any = None, dtype: Any = None, *, out: OptionalTarget = None) -> Plan:
    """An array of ones. The dtype is float32 unless given."""
    return _fill_plan(1, shape, ctx, dtype, out)


def _full_samples() -> Iterator[Call]:
    yield from (call(data.shape, 1, dtype=data.dtype) for data in arrays())
    yield from (call((2, 7), Data((7,), dtype)) for dtype in DTYPES)


@declare(_full_samples)
def full(
    shape: Any, val: Operand, ctx: Any = None, dtype: Any = None, out: OptionalTarget = None
) -> Plan:
    """An array filled with `val`, a number or an array to broadcast.

    The dtype is float32 unless given.
    """
    return _fill_plan(val, shape, ctx, dtype, out)


@declare(lambda: map(call, arrays()), methods="zeros_like", ignores_unknown_keywords=True)
def zeros_like(data: Spec) -> Plan:
    """Zeros, with the shape, dtype and context of `data`."""
    return _fill_plan(0, data.shape, data.context, data.dtype, None)


@declare(lambda: map(call, arrays()), methods="ones_like", ignores_unknown_keywords=True)
def ones_like(data: Spec) -> Plan:
    """Ones, with the shape, dtype and context of `data`."""
    return _fill_plan(1, data.shape, data.context, data.dtype, None)


def _eye_samples() -> Iterator[Call]:
    yield from (call(3, dtype=dtype) for dtype in DTYPES)
    yield from (call(*sizes) for sizes in [(0,), (2, 5, 1), (5, 2, -2), (2, 3, 7)])


@declare(_eye_samples)
def eye(
    N: Sizes,
    M: Sizes = 0,
    k: Sizes = 0,
    ctx: Any = None,
    dtype: Any = None,
    *,
    out: OptionalTarget = None,
) -> Plan:
    """An N by M matrix, square if M is 0, with ones on the diagonal `k` above the main one.

    The dtype is float32 unless given.
    """
    rows, k = attributes.integer("N", N, lowest=0), attributes.integer("k", k)
    columns = attributes.integer("M", M, lowest=0) or rows
    shape, dtype, context = read_creation_arguments((rows, columns), ctx, dtype, out)

    def kernel(steps: Steps, out: Spec) -> None:
        steps.clear(out)
        steps.copy(steps.constant(1, dtype), diagonal(out, k))

    def reference(xp: ModuleType) -> Any:
        return xp.eye(rows, columns, k, dtype)

    return Plan([], [Output(shape, dtype)], reference, kernel, into=out, context=context)


def _vector_plan(numbers: Shape, context: Context) -> Plan:
    def reference(xp: ModuleType, *numbers: Any) -> Any:
        return xp.stack(numbers) if numbers else xp.zeros(0, int64)

    def kernel(steps: Steps, *specs: Spec) -> None:
        *numbers, out = specs
        for position, number in enumerate(numbers):
            steps.copy(number, out.row(position))

    inputs = [Scalar(number, int64) for number in numbers]
    return Plan(inputs, [Output((len(numbers),), int64)], reference, kernel, context=context)


@declare(lambda: map(call, small_arrays()), methods="shape_array", ignores_unknown_keywords=True)
def shape_array(data: Spec) -> Plan:
    """The shape of `data`, as a vector of int64 on its context."""
    return _vector_plan(data.shape, data.context)


@declare(lambda: map(call, small_arrays()), methods="size_array", ignores_unknown_keywords=True)
def size_array(data: Spec) -> Plan:
    """The number of elements of `data`, as one int64 on its context."""
    return _vector_plan((data.size,), data.context)
