"""The values of `arange`, to NumPy's last bit.

NumPy rounds the first two values to the dtype, and continues in steps of their difference. With an
integer dtype and a fractional step, that is far from the step that was given.
"""

from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._context import Context
from plait.ops.core.declaration import plan_of
from plait.ops.core.dtypes import DType, compute_dtype, float64
from plait.ops.core.plans import Plan, Scalar
from plait.ops.core.sizes import as_integer
from plait.ops.core.specs import Output, Spec
from plait.ops.core.steps import Steps
from plait.ops.library.shape import ranges
from plait.ops.library.shape.copies import copy_plan


def arange_plan(start: float, stop: float, step: float, dtype: DType, context: Context) -> Plan:
    (((count,), _),) = plan_of(ranges.arange, start, stop, step, ctx=context, dtype=float64).outputs
    if dtype.kind == "f":
        return _float_plan(start, start + step, Output((count,), dtype), context)
    first, delta = as_integer(start), as_integer(start + step) - as_integer(start)
    if delta == 0:
        return copy_plan(Scalar(first, dtype), (count,), dtype, context)
    return plan_of(ranges.arange, first, first + count * delta, delta, ctx=context, dtype=dtype)


def _float_plan(first: float, second: float, output: Output, context: Context) -> Plan:
    (count,), dtype = output
    wide = compute_dtype(dtype)
    with np.errstate(all="ignore"):
        ends = np.array([first, second], float64).astype(dtype).astype(wide)
        delta = ends[1] - ends[0] if count > 1 else 0

    def reference(xp: ModuleType, first: Any, second: Any, delta: Any) -> Any:
        at = xp.arange(count)
        return xp.where(at == 1, second, at.astype(wide) * delta + first).astype(dtype)

    def kernel(steps: Steps, first: Spec, second: Spec, delta: Spec, out: Spec) -> None:
        with steps.staged(out, wide) as values:
            if wide == float64:
                steps.arange(first, delta, values)
            else:  # the step would compute in float64
                steps.arange(steps.constant(0.0, float64), steps.constant(1.0, float64), values)
                steps.elementwise("multiply", (values, delta), values)
                steps.elementwise("add", (values, first), values)
            if count > 1:
                steps.copy(second, values.row(1))

    inputs = [Scalar(float(each), wide) for each in (*ends, delta)]
    return Plan(inputs, [output], reference, kernel, context=context)
