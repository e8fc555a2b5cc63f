"""Operators that make an array from no other array's values."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._context import Context
from plait.engine._errors import ArgumentError, RangeError
from plait.ops import attributes
from plait.ops.declaration import declare
from plait.ops.dtypes import DTYPES, FLOATS, NUMERIC, DType, float32, float64, int64
from plait.ops.families.copies import copying
from plait.ops.plans import Plan, Scalar
from plait.ops.samples import Call, Data, arrays, call
from plait.ops.specs import Operand, OptionalTarget, Output, Shape, Spec, check_assignable
from plait.ops.steps import Steps


def new_array(
    shape: Any,
    ctx: Any,
    dtype: Any,
    out: Spec | None,
    default_dtype: DType = float32,
    allowed: tuple[DType, ...] = DTYPES,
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


def _filled(value: object, shape: Any, ctx: Any, dtype: Any, out: Spec | None) -> Plan:
    shape, dtype, context = new_array(shape, ctx, dtype, out)
    if isinstance(value, Spec):
        check_assignable(value.shape, shape)
    source = value if isinstance(value, Spec) else attributes.scalar("val", value, dtype)
    return copying(source, shape, dtype, context)._replace(into=out)


def _check_dense(stype: object) -> None:
    if stype is not None:
        attributes.choice("stype", stype, ["default"])


def _shapes() -> Iterator[Call]:
    return (call(data.shape, dtype=data.dtype) for data in arrays())


# An array with no elements is the only one whose uninitialised values can be compared.
@declare(lambda: (call((2, 0), dtype=dtype) for dtype in DTYPES), takes_out=False)
def empty(shape: Any, ctx: Any = None, dtype: Any = None, stype: Any = None) -> Plan:
    """An array whose values are not set. The dtype is float32 unless given."""
    _check_dense(stype)
    shape, dtype, context = new_array(shape, ctx, dtype, None)
    outputs = [Output(shape, dtype)]
    return Plan([], outputs, lambda xp: xp.empty(shape, dtype), lambda *_: None, context=context)


@declare(_shapes)
def zeros(
    shape: Any, ctx: Any = None, dtype: Any = None, stype: Any = None, *, out: OptionalTarget = None
) -> Plan:
    """An array of zeros. The dtype is float32 unless given."""
    _check_dense(stype)
    return _filled(0, shape, ctx, dtype, out)


@declare(_shapes)
def ones(shape: Any, ctx: Any = None, dtype: Any = None, *, out: OptionalTarget = None) -> Plan:
    """An array of ones. The dtype is float32 unless given."""
    return _filled(1, shape, ctx, dtype, out)


def _fillings() -> Iterator[Call]:
    yield from (call(data.shape, 1, dtype=data.dtype) for data in arrays())
    yield from (call((2, 7), Data((7,), dtype)) for dtype in DTYPES)


@declare(_fillings)
def full(
    shape: Any, val: Operand, ctx: Any = None, dtype: Any = None, out: OptionalTarget = None
) -> Plan:
    """An array filled with `val`, a number or an array to broadcast.

    The dtype is float32 unless given.
    """
    return _filled(val, shape, ctx, dtype, out)


@declare(lambda: map(call, arrays()), methods="zeros_like", ignores_unknown_keywords=True)
def zeros_like(data: Spec) -> Plan:
    """Zeros, with the shape, dtype and context of `data`."""
    return _filled(0, data.shape, data.context, data.dtype, None)


@declare(lambda: map(call, arrays()), methods="ones_like", ignores_unknown_keywords=True)
def ones_like(data: Spec) -> Plan:
    """Ones, with the shape, dtype and context of `data`."""
    return _filled(1, data.shape, data.context, data.dtype, None)


def _ranges() -> Iterator[Call]:
    for dtype in NUMERIC:
        yield from (call(*bounds, dtype=dtype) for bounds in [(0,), (7,), (90, 3, -4), (5, 2)])
        yield call(1, 8, 2, repeat=3, dtype=dtype)
    yield from (call(-2.5, 3e4, 0.1, dtype=dtype) for dtype in FLOATS)
    yield call(-(2**63), 2**63 - 1, 2**62 + 1, dtype=int64)


@declare(_ranges)
def arange(
    start: Any,
    stop: Any = None,
    step: Any = 1.0,
    repeat: Any = 1,
    infer_range: Any = None,
    ctx: Any = None,
    dtype: Any = None,
) -> Plan:
    """Values from `start` up to, and not including, `stop`, each `repeat` times.

    With one bound, they go from 0 to it. The dtype is float32 unless given.
    """
    if infer_range is not None and attributes.flag("infer_range", infer_range):
        raise ArgumentError("infer_range applies only to MXNet's symbols")
    start, step = attributes.real("start", start), attributes.real("step", step)
    start, stop = (0, start) if attributes.is_none(stop) else (start, attributes.real("stop", stop))
    repeat = attributes.integer("repeat", repeat, lowest=1)
    dtype = attributes.dtype_of(dtype, allowed=NUMERIC)
    count = _count(start, stop, step)

    wide: DType = float64
    if dtype.kind != "f":
        wide, start, step = int64, int(start), int(step)
        limits, last = np.iinfo(dtype), start + (count - 1) * step
        if count and not limits.min <= min(start, last) <= max(start, last) <= limits.max:
            raise RangeError(f"the values from {start} to {last} do not fit {dtype}")

    def reference(xp: ModuleType, start: Any, step: Any) -> Any:
        return xp.repeat((start + xp.arange(count, dtype=wide) * step).astype(dtype), repeat)

    def kernel(steps: Steps, start: Spec, step: Spec, out: Spec) -> None:
        values = out if repeat == 1 else steps.scratch((count,), dtype)
        steps.arange(start, step, values)
        if repeat > 1:
            steps.copy(values.reshape(count, 1), out.reshape(count, repeat))

    inputs = [Scalar(start, wide), Scalar(step, wide)]
    outputs = [Output((count * repeat,), dtype)]
    return Plan(inputs, outputs, reference, kernel, context=attributes.context_of(ctx))


def _count(start: float, stop: float, step: float) -> int:
    if step == 0:
        raise ArgumentError("step cannot be 0")
    try:
        if (start, stop, step) == (int(start), int(stop), int(step)):
            return max(-((int(start) - int(stop)) // int(step)), 0)
        return max(math.ceil((stop - start) / step), 0)
    except (OverflowError, ValueError):
        raise ArgumentError(f"cannot count from {start} to {stop} in steps of {step}") from None
