"""Changes to the inputs or the result of any plan. They happen within its one task."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from plait import _core
from plait.engine._errors import ArgumentError
from plait.np.rules.promotion import check_cast
from plait.ops.core import attributes
from plait.ops.core.dtypes import DType, convert, is_float_to_integer
from plait.ops.core.gradients import Gradient, Result, as_dtype
from plait.ops.core.plans import Plan, Writes
from plait.ops.core.specs import Output, Shape, Spec, broadcast_shapes, contiguous_strides
from plait.ops.core.steps import Steps
from plait.ops.library.shape.copies import assigned_values

T = TypeVar("T")


class StandIn(Spec):
    """An argument with another dtype, or another shape of its size. `resolved` makes it real."""

    __slots__ = ("original",)

    def __init__(self, original: Spec, shape: Shape, dtype: DType) -> None:
        assert not isinstance(original, StandIn)
        strides = contiguous_strides(shape, dtype)
        super().__init__(shape, strides, dtype, original.context, original.slot)
        self.original = original


def seen_as(operand: T, dtype: DType | None = None, shape: Shape | None = None) -> T | Spec:
    """What to give a rule in place of `operand`. A number needs no stand-in."""
    if not isinstance(operand, Spec):
        return operand
    kind = Output(
        operand.shape if shape is None else shape, operand.dtype if dtype is None else dtype
    )
    return operand if kind == (operand.shape, operand.dtype) else StandIn(operand, *kind)


def restrided(data: Spec, shape: Shape) -> Spec | None:
    """A view of the same elements in row-major order, if any strides give one in that shape."""
    if data.is_contiguous:
        return data.reshape(*shape)
    runs = _core.merged_axes(data)
    strides: list[int] = []
    left, stride = 1, 0
    for size in reversed(shape):
        if left == 1 and size > 1:
            left, (stride,) = runs.pop()
        if left % size:
            return None
        strides.insert(0, stride)
        left, stride = left // size, stride * size
    return data.view(shape, tuple(strides))


def resolved(plan: Plan) -> Plan:
    """The plan that takes the real arguments, and first makes its stand-ins from them."""
    stand_ins = {at: item for at, item in enumerate(plan.inputs) if isinstance(item, StandIn)}
    if not stand_ins:
        return plan

    def reference(xp: ModuleType, *given: Any) -> Any:
        values = list(given)
        for at, item in stand_ins.items():
            values[at] = convert(xp, values[at], item.dtype).reshape(item.shape)
        return plan.reference(xp, *values)

    def kernel(steps: Steps, *given: Spec) -> None:
        assert plan.kernel
        specs = list(given)
        for at, item in stand_ins.items():
            view = restrided(specs[at], item.shape) if specs[at].dtype == item.dtype else None
            specs[at] = view or steps.copy_of(specs[at], item.dtype).reshape(*item.shape)
        plan.kernel(steps, *specs)

    def kind_of(need: object) -> Output | None:
        return Output(need.shape, need.dtype) if isinstance(need, StandIn) else None

    return plan._replace(
        inputs=[item.original if isinstance(item, StandIn) else item for item in plan.inputs],
        reference=reference,
        kernel=plan.kernel and kernel,
        moves=False,
        gradients=[_fitting(each, None, kind_of) for each in plan.gradients if _flows(each.of)],
    )


def giving(plan: Plan, shape: Shape, dtype: DType | None = None) -> Plan:
    """The plan whose one result is converted, and reshaped or else broadcast."""
    (own,) = plan.outputs
    wanted = Output(shape, own.dtype if dtype is None else dtype)
    if wanted == own:
        return plan
    is_reshaped = math.prod(shape) == math.prod(own.shape)
    before = own if is_reshaped else own._replace(shape=shape)

    def reference(xp: ModuleType, *values: Any) -> Any:
        result = plan.reference(xp, *values)
        return assigned_values(xp, result.reshape(shape) if is_reshaped else result, *wanted)

    def kernel(steps: Steps, *specs: Spec) -> None:
        assert plan.kernel
        *inputs, out = specs
        if is_reshaped and out.dtype == own.dtype:
            plan.kernel(steps, *inputs, out.reshape(*own.shape))
        else:
            result = steps.scratch(*own)
            plan.kernel(steps, *inputs, result)
            steps.copy(result.reshape(*shape) if is_reshaped else result, out)

    def kind_of(need: object) -> Output | None:
        return before if isinstance(need, Result) else None

    return plan._replace(
        outputs=[wanted],
        reference=reference,
        kernel=plan.kernel and kernel,
        writes=plan.writes if shape == own.shape else Writes.CONTIGUOUS,
        moves=False,
        gradients=[_fitting(each, before, kind_of) for each in plan.gradients],
    )


def written(plan: Plan, out: object, broadcasts: bool = False) -> Plan:
    """The plan whose result goes to `out`, if that is given, by NumPy's rule for casts."""
    if out is None:
        return plan
    target = attributes.array("out", out[0] if isinstance(out, tuple) and len(out) == 1 else out)
    ((shape, dtype),) = plan.outputs
    if target.shape != (broadcast_shapes([shape, target.shape]) if broadcasts else shape):
        raise ArgumentError(
            f"the result has shape {shape}, but is to be written to shape {target.shape}"
        )
    check_cast(dtype, target.dtype)
    return giving(plan, target.shape, target.dtype)._replace(into=target)


def _flows(argument: object) -> bool:
    return not (
        isinstance(argument, StandIn)
        and is_float_to_integer(argument.original.dtype, argument.dtype)
    )


def _fitting(
    gradient: Gradient, head: Output | None, kind_of: Callable[[object], Output | None]
) -> Gradient:
    """Hands a gradient its head and the values it needs as the plan that declared it knew them."""
    compute, kinds = gradient.compute, [head, *map(kind_of, gradient.needs)]
    if compute is None or not any(kinds):
        return gradient

    def fit(F: Any, value: Any, kind: Output | None) -> Any:
        if kind is None:
            return value
        value = as_dtype(F, value, kind.dtype)
        return value if value.shape == kind.shape else F.view(value, kind.shape)

    def fitted(F: Any, *values: Any) -> Any:
        return compute(F, *(fit(F, *each) for each in zip(values, kinds, strict=True)))

    return Gradient(gradient.of, fitted, *gradient.needs)
