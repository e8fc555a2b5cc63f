"""Adapts a plan to NumPy's promotion and `out=`. The conversions happen within the plan's task.

To promote, a rule builds its plan from *stand-ins*, which have the dtypes and shapes that the plan
needs. `with_real_inputs` then makes the plan convert the real arguments first.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from plait.engine._errors import ArgumentError
from plait.np.rules.options import out_array
from plait.np.rules.promotion import check_cast
from plait.ops.core.complex_numbers import check_keeps_imaginary
from plait.ops.core.dtypes import DType, convert, is_float_to_integer
from plait.ops.core.gradients import Gradient, Result, as_dtype
from plait.ops.core.plans import Composition, Plan, Writes
from plait.ops.core.specs import (
    Output,
    Shape,
    Spec,
    broadcast_shapes,
    contiguous_strides,
    reshaped_view,
)
from plait.ops.core.steps import Steps
from plait.ops.library.shape.copies import assigned_values

T = TypeVar("T")


class StandIn(Spec):
    """Stands for an argument that is converted to another dtype, or reshaped."""

    __slots__ = ("original",)

    def __init__(self, original: Spec, shape: Shape, dtype: DType) -> None:
        assert not isinstance(original, StandIn)
        check_keeps_imaginary(original.dtype, dtype)
        strides = contiguous_strides(shape, dtype)
        super().__init__(shape, strides, dtype, original.context, original.slot)
        self.original = original


def stand_in_for(operand: T, dtype: DType | None = None, shape: Shape | None = None) -> T | Spec:
    """`operand` in that dtype and shape. It is returned as it is if it has them, or is a number."""
    if not isinstance(operand, Spec):
        return operand
    form = Output(
        operand.shape if shape is None else shape, operand.dtype if dtype is None else dtype
    )
    return operand if form == (operand.shape, operand.dtype) else StandIn(operand, *form)


def with_real_inputs(plan: Plan) -> Plan:
    """The plan that takes the real arguments, and first converts them to match its stand-ins."""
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
            view = reshaped_view(specs[at], item.shape) if specs[at].dtype == item.dtype else None
            specs[at] = view or steps.copy_of(specs[at], item.dtype).reshape(*item.shape)
        plan.kernel(steps, *specs)

    def expected_form(need: object) -> Output | None:
        return Output(need.shape, need.dtype) if isinstance(need, StandIn) else None

    return plan._replace(
        inputs=[item.original if isinstance(item, StandIn) else item for item in plan.inputs],
        reference=reference,
        kernel=plan.kernel and kernel,
        crosses_devices=False,
        gradients=[
            _adapt_gradient(each, None, expected_form)
            for each in plan.gradients
            if _gets_gradient(each.of)
        ],
    )


def with_output(plan: Plan, shape: Shape, dtype: DType | None = None) -> Plan:
    """The plan whose one result is converted, and reshaped or else broadcast."""
    (original,) = plan.outputs
    wanted = Output(shape, original.dtype if dtype is None else dtype)
    if wanted == original:
        return plan
    is_reshaped = math.prod(shape) == math.prod(original.shape)
    before = original if is_reshaped else original._replace(shape=shape)

    def reference(xp: ModuleType, *values: Any) -> Any:
        result = plan.reference(xp, *values)
        return assigned_values(xp, result.reshape(shape) if is_reshaped else result, *wanted)

    def kernel(steps: Steps, *specs: Spec) -> None:
        assert plan.kernel
        *inputs, out = specs
        if is_reshaped and out.dtype == original.dtype:
            plan.kernel(steps, *inputs, out.reshape(*original.shape))
        else:
            result = steps.scratch(*original)
            plan.kernel(steps, *inputs, result)
            steps.copy(result.reshape(*shape) if is_reshaped else result, out)

    def expected_form(need: object) -> Output | None:
        return before if isinstance(need, Result) else None

    return plan._replace(
        outputs=[wanted],
        reference=reference,
        kernel=plan.kernel and kernel,
        writes=plan.writes if shape == original.shape else Writes.CONTIGUOUS,
        crosses_devices=False,
        gradients=[_adapt_gradient(each, before, expected_form) for each in plan.gradients],
    )


def with_destination(plan: Plan, out: object, broadcasts: bool = False) -> Plan:
    """The plan that writes its result to `out`, if that is given, casting as NumPy does."""
    target = check_out(out, *plan.outputs[0], broadcasts)
    if target is None:
        return plan
    return with_output(plan, target.shape, target.dtype)._replace(into=target)


def check_out(out: object, shape: Shape, dtype: DType, broadcasts: bool = False) -> Spec | None:
    """The array in an `out` argument, after checking that such a result can be written to it."""
    target = out_array(out)
    if target is None:
        return None
    if target.shape != (broadcast_shapes([shape, target.shape]) if broadcasts else shape):
        raise ArgumentError(
            f"the result has shape {shape}, but is to be written to shape {target.shape}"
        )
    check_cast(dtype, target.dtype)
    return target


def compose(compute: Callable[..., Any], *inputs: object, out: object = None) -> Composition:
    """The Composition that returns what `compute` returns. `compute` writes to `out` itself."""
    return Composition(inputs, None, compute, into=out_array(out))


def _gets_gradient(argument: object) -> bool:
    return not (
        isinstance(argument, StandIn)
        and is_float_to_integer(argument.original.dtype, argument.dtype)
    )


def _adapt_gradient(
    gradient: Gradient, head: Output | None, expected_form: Callable[[object], Output | None]
) -> Gradient:
    """Converts the head and the saved values to the shapes and dtypes that `gradient` expects."""
    compute, forms = gradient.compute, [head, *map(expected_form, gradient.needs)]
    if compute is None or not any(forms):
        return gradient

    def conform(F: Any, value: Any, form: Output | None) -> Any:
        if form is None:
            return value
        value = as_dtype(F, value, form.dtype)
        return value if value.shape == form.shape else F.view(value, form.shape)

    def adapted(F: Any, *values: Any) -> Any:
        return compute(F, *(conform(F, *each) for each in zip(values, forms, strict=True)))

    return Gradient(gradient.of, adapted, *gradient.needs)
