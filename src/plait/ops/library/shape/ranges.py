"""Evenly spaced values."""

import math
import operator
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._context import Context
from plait.engine._errors import ArgumentError, RangeError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, NUMERIC, DType, convert, float64, int64
from plait.ops.core.plans import Plan, Scalar
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.sizes import as_integer, computed
from plait.ops.core.specs import Operand, Output, Sizes, Spec
from plait.ops.core.steps import Steps


def _arange_samples() -> Iterator[Call]:
    for dtype in NUMERIC:
        yield from (call(*bounds, dtype=dtype) for bounds in [(0,), (7,), (90, 3, -4), (5, 2)])
        yield call(1, 8, 2, repeat=3, dtype=dtype)
    yield from (call(-2.5, 3e4, 0.1, dtype=dtype) for dtype in FLOATS)
    yield call(-(2**63), 2**63 - 1, 2**62 + 1, dtype=int64)


@declare(_arange_samples)
def arange(
    start: Sizes,
    stop: Sizes = None,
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
    count = _arange_length(start, stop, step)

    wide: DType = float64
    if dtype.kind != "f":
        wide, start, step = int64, as_integer(start), as_integer(step)
        limits, last = np.iinfo(dtype), start + (count - 1) * step
        if count and not limits.min <= min(start, last) <= max(start, last) <= limits.max:
            raise RangeError(f"the values from {start} to {last} do not fit {dtype}")
        if not -(2**63) <= start <= 2**63 - 1:  # a large uint64 wraps to int64, and back later
            start = (start + 2**63) % 2**64 - 2**63
    bounds = Scalar(start, wide), Scalar(step, wide)
    return _arange_plan(
        *bounds, repeat, Output((count * repeat,), dtype), attributes.context_of(ctx)
    )


def _arange_plan(
    start: Scalar, step: Scalar, repeat: int, output: Output, context: Context
) -> Plan:
    """The plan that fills an array, in row-major order, with each value `repeat` times."""
    (shape, dtype), size = output, math.prod(output.shape)
    repeat = min(repeat, size + 1)  # more changes nothing, and might not fit an int64
    whole, rest = divmod(size, repeat)

    def reference(xp: ModuleType, start: Any, step: Any) -> Any:
        values = start + (xp.arange(size) // repeat).astype(start.dtype) * step
        return values.astype(dtype).reshape(shape)

    def kernel(steps: Steps, start: Spec, step: Spec, out: Spec) -> None:
        out = out.reshape(size)
        values = out if repeat == 1 else steps.scratch((whole + 1,), dtype)
        steps.arange(start, step, values)
        if repeat > 1:
            runs = out.narrow(0, 0, size - rest).reshape(whole, min(repeat, size))
            steps.copy(values.narrow(0, 0, whole).reshape(whole, 1), runs)
            steps.copy(values.row(whole), out.narrow(0, size - rest, rest))

    return Plan([start, step], [output], reference, kernel, context=context)


def _arange_length(start: float, stop: float, step: float) -> int:
    if step == 0:
        raise ArgumentError("step cannot be 0")
    try:
        first, last, stride = map(as_integer, (start, stop, step))
        if (start, stop, step) == (first, last, stride):
            return max(-((first - last) // stride), 0)
        return max(math.ceil((stop - start) / step), 0)
    except (OverflowError, ValueError):
        raise ArgumentError(f"cannot count from {start} to {stop} in steps of {step}") from None


def _arange_like_samples() -> Iterator[Call]:
    yield from (call(Data((2, 5), dtype), 1, 2, 3) for dtype in NUMERIC)
    yield from (call(Data(shape), repeat=repeat) for shape in [(), (0, 2)] for repeat in (1, 2))
    yield call(Data((2, 5)), -1.5, 0.1, axis=-1)
    yield call(Data((3,)), repeat=2**70)


@declare(_arange_like_samples, spellings="contrib.arange_like")
def arange_like(
    data: Spec,
    start: Operand = 0,
    step: Operand = 1,
    repeat: Any = 1,
    ctx: Any = None,
    axis: Any = None,
) -> Plan:
    """Values from `start`, each `repeat` times, with the shape and dtype of `data`.

    With `axis`, they are a vector as long as that axis.
    """
    attributes.check_dtype("data", data.dtype, NUMERIC)
    shape, wide = data.shape, float64 if data.dtype.kind == "f" else int64
    if not attributes.is_none(axis):
        shape = (shape[attributes.axis_of(shape, axis)],)
    return _arange_plan(
        attributes.scalar("start", start, wide),
        attributes.scalar("step", step, wide),
        attributes.integer("repeat", repeat, lowest=1),
        Output(shape, data.dtype),
        data.context if ctx is None else attributes.context_of(ctx),
    )


def _linspace_samples() -> Iterator[Call]:
    yield from (call(90, 3, 8, dtype=dtype) for dtype in NUMERIC)
    yield from (call(-0.1, 1, num, end) for num in (0, 1, 50) for end in (True, False))


@declare(_linspace_samples)
def linspace(
    start: Any, stop: Any, num: Sizes, endpoint: Any = True, ctx: Any = None, dtype: Any = None
) -> Plan:
    """`num` evenly spaced values from `start` to `stop`, or without `endpoint`, to just before it.

    The dtype is float32 unless given.
    """
    start, stop = attributes.real("start", start), attributes.real("stop", stop)
    count, dtype = attributes.integer("num", num, 0), attributes.dtype_of(dtype, allowed=NUMERIC)
    is_closed = attributes.flag("endpoint", endpoint) and count > 1
    limits = np.finfo(float64) if dtype.kind == "f" else np.iinfo(dtype)
    if not all(float(limits.min) <= bound <= float(limits.max) for bound in (start, stop)):
        raise RangeError(f"the values from {start} to {stop} do not fit {dtype}")
    distance = float(stop) - start
    if math.isinf(distance):
        raise RangeError(f"the distance from {start} to {stop} does not fit float64")
    step = computed(operator.truediv, distance, max(count - is_closed, 1))

    def reference(xp: ModuleType, start: Any, step: Any, stop: Any) -> Any:
        at = xp.arange(count, dtype=float64)
        return convert(xp, xp.where(at == count - is_closed, stop, start + at * step), dtype)

    def kernel(steps: Steps, start: Spec, step: Spec, stop: Spec, out: Spec) -> None:
        with steps.staged(out, dtype if dtype.kind == "f" else float64) as values:
            steps.arange(start, step, values)
            if is_closed:  # rounding can leave the last value below `stop`, and a cast lose 1
                steps.copy(stop, values.row(count - 1))

    inputs = [Scalar(number, float64) for number in (start, step, stop)]
    outputs = [Output((count,), dtype)]
    return Plan(inputs, outputs, reference, kernel, context=attributes.context_of(ctx))
