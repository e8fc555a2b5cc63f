"""Comparisons of signed integers with uint64. No dtype holds both, and floats would round them."""

from types import ModuleType
from typing import Any

import numpy as np

from plait.np.rules.promotion import type_of
from plait.ops.core import attributes
from plait.ops.core.dtypes import bool_, int64, uint64
from plait.ops.core.plans import Plan, Writes
from plait.ops.core.specs import Operand, Output, Spec, broadcast_shapes
from plait.ops.core.steps import Steps


def signed_beside_uint64(a: Operand, b: Operand) -> int | None:
    """Which of the two is a signed integer, if the other is a uint64."""
    first, second = (each if isinstance(each, np.dtype) else bool_ for each in map(type_of, (a, b)))
    if first.kind == "i" and second == uint64:
        return 0
    return 1 if first == uint64 and second.kind == "i" else None


def comparing_across_signs(name: str, operands: tuple[Operand, ...], signed: int) -> Plan:
    """A negative number settles the matter, and any other is compared as a uint64."""
    dtypes = (int64, uint64) if signed == 0 else (uint64, int64)
    holds_if_negative = getattr(np, name)(*((-1, 0) if signed == 0 else (0, -1)))
    test, join = ("less", "logical_or") if holds_if_negative else ("greater_equal", "logical_and")

    def reference(xp: ModuleType, *values: Any) -> Any:
        compared = getattr(xp, name)(*(each.astype(uint64) for each in values))
        return getattr(xp, join)(getattr(xp, test)(values[signed], 0), compared)

    def kernel(steps: Steps, a: Spec, b: Spec, out: Spec) -> None:
        numbers = steps.copy_of((a, b)[signed])
        side, compared = (steps.scratch(each.shape, bool_) for each in (numbers, out))
        steps.ufunc(test, (numbers, steps.constant(0, numbers.dtype)), side)
        steps.ufunc(name, (steps.contiguous(a, uint64), steps.contiguous(b, uint64)), compared)
        steps.ufunc(join, (side, compared), out)

    shape = broadcast_shapes([each.shape for each in operands if isinstance(each, Spec)])
    inputs = [
        attributes.operand("an operand", *pair) for pair in zip(operands, dtypes, strict=True)
    ]
    return Plan(inputs, [Output(shape, bool_)], reference, kernel, Writes.ELEMENTWISE)
