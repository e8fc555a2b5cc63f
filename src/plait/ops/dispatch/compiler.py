"""Turns what a rule returned into the native plan that the core caches and runs."""

from collections.abc import Sequence
from typing import Any

from plait import _core
from plait.engine._context import Context
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.engine.gpu.device import open_device
from plait.ops.backends.cpu.steps import CpuSteps
from plait.ops.backends.debug import checked_on_host
from plait.ops.core.attributes import array
from plait.ops.core.declaration import Operator
from plait.ops.core.dtypes import int64
from plait.ops.core.gradients import Gradient, make_derivative
from plait.ops.core.plans import (
    Composition,
    Guard,
    Input,
    PlainNumber,
    Plan,
    RuleResult,
    Scalar,
    View,
)
from plait.ops.core.references import host_reference
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.specs import DISJOINT, Output, Spec, check_rank
from plait.ops.dispatch.compositions import DeclaredOutputs, make_runner


def compile_plan(
    operator: Operator,
    plan: RuleResult,
    out: Any,
    counts: tuple[int, int],
    F: Any,
    use_reference: bool,
    native: _core.Plan,
) -> None:
    """Fills `native` in. `counts` is the number of arrays in the call, and of numbers."""
    if isinstance(plan, Plan):
        _compile_task(native, operator, plan, out, counts, use_reference)
    elif isinstance(plan, View):
        _compile_view(native, operator.name, plan, counts)
    elif isinstance(plan, Composition):
        _compile_composition(native, plan, out, F)
    else:
        _compile_plain_number(native, plan, out)


def _compile_view(native: _core.Plan, name: str, view: View, counts: tuple[int, int]) -> None:
    base, result, gradient = view
    if result is None:
        native.add_result(base.slot)
        return
    check_rank(result.shape)
    native.add_view(base.slot, result)
    if _core.is_recording():
        native.derivative = make_derivative(name, [Gradient(base, gradient)], [], [result], counts)


def _compile_plain_number(native: _core.Plan, plan: PlainNumber, out: Any) -> None:
    if out is not None:
        raise ArgumentTypeError("with out, one of the operands must be an array")
    native.composition = lambda _, numbers: plan.compute(
        *(numbers[n.position] for n in plan.inputs)
    )


def _compile_composition(native: _core.Plan, plan: Composition, out: Any, F: Any) -> None:
    if plan.outputs is None:
        assert out is None, "an operator with `out=` must declare its outputs"
        native.composition = make_runner(plan, F)
        return
    arrays = [item for item in plan.inputs if isinstance(item, Spec)]
    targets = _check_targets(out, plan.outputs, plan.updates)
    context = (targets or arrays)[0].context
    _check_devices(context, arrays + targets)
    _new_arrays(plan.outputs, context, 0)  # refuses one that is too large
    native.composition = DeclaredOutputs(plan, F, targets, context)


def _compile_task(
    native: _core.Plan,
    operator: Operator,
    plan: Plan,
    out: Any,
    counts: tuple[int, int],
    use_reference: bool,
) -> None:
    """This runs for every new shape, so a plan pays only for the features that it has."""
    inputs: list[Any] = list(plan.inputs)
    arrays = [item for item in inputs if type(item) is Spec]
    out, updates = plan.into or out, plan.updates
    targets = _check_targets(out, plan.outputs, updates) if out is not None or updates else []
    context = targets[0].context if targets else plan.context or arrays[0].context
    on_gpu = _check_devices(context, arrays + targets, plan.crosses_devices)

    first_new_slot = _core.FIRST_ARRAY_SLOT + counts[0]
    results = targets or _new_arrays(plan.outputs, context, first_new_slot)
    native.set_uses(arrays, results, bool(targets), updates)
    for spec in () if targets else results:
        native.add_new_array(spec)
    outputs, written = [*results, *updates], [*targets, *updates]
    if _core.is_recording():
        native.derivative = make_derivative(operator.name, plan.gradients, written, results, counts)

    scalars = ScalarArguments(native, context)
    if len(arrays) < len(inputs):
        inputs = [_input_spec(item, scalars, native) for item in inputs]
    if plan.guards:
        _add_guards(plan.guards, scalars, native)

    if use_reference:
        plan = plan._replace(kernel=None)
    slots = first_new_slot + len(results)
    if on_gpu:
        from plait.ops.backends.gpu import planning  # on first use, to keep the import short

        program = planning.plan_program(operator, plan, scalars, inputs, outputs, bool(written))
        native.set_gpu_program(operator.name, program, slots)
        return
    steps = CpuSteps(scalars)
    if _core.checks() != _core.Checks.none:
        native.reference = checked_on_host(operator, plan, CpuSteps(scalars), inputs, outputs)
    elif plan.kernel is None:
        native.reference = host_reference(plan.reference, inputs, outputs)
        # NumPy's temporaries are not known. Few references need more than two copies of each array.
        native.expect_temporaries(2 * sum(each.bytes for each in (*arrays, *outputs)))
    elif written:
        steps.emit(plan.kernel, plan.writes, inputs, outputs)
    else:  # new arrays are contiguous, and overlap nothing
        plan.kernel(steps, *inputs, *outputs)
    native.set_program(operator.name, steps.emitted, slots, steps.scratch_bytes)


def _check_devices(context: Context, arrays: Sequence[Spec], may_differ: bool = False) -> bool:
    """Returns whether a GPU is involved. All CPU contexts count as one device."""
    for spec in arrays:
        if spec.context is not context:
            break
    else:
        return open_device(context) is not None
    devices = {open_device(each): each for each in (*(a.context for a in arrays), context)}
    if len(devices) > 1 and not may_differ:
        first, second, *_ = devices.values()
        raise ArgumentError(
            f"the arrays must be on one device, but {first} and {second} are both used. "
            "Move one with as_in_context"
        )
    return any(devices)


def _new_arrays(outputs: Sequence[Output], context: Context, first_slot: int) -> list[Spec]:
    specs = []
    for slot, output in enumerate(outputs, first_slot):
        check_rank(output.shape)
        specs.append(output.as_spec(context, slot))
    return specs


def _add_guards(guards: Sequence[Guard], scalars: ScalarArguments, native: _core.Plan) -> None:
    sides = dict.fromkeys(side for guard in guards for side in (guard.lower, guard.upper))
    position_of = {side: scalars.add(side) for side in sides}
    for lower, upper, strict, message in guards:
        native.add_guard(position_of[lower], position_of[upper], strict, message)


def _check_targets(out: Any, outputs: Sequence[Output], updates: Sequence[Spec]) -> list[Spec]:
    if any(spec.overlap != DISJOINT for spec in updates):
        raise ArgumentError("an array that is updated in place overlaps another that is written")
    given = () if out is None else out if isinstance(out, tuple) else (out,)
    targets = [array("out", item) for item in given]
    if any(spec.repeats_elements for spec in (*targets, *updates)):
        raise ArgumentError("a broadcast view is read-only. Write to a copy of it")
    if any(not spec.is_contiguous and spec.may_overlap_itself for spec in (*targets, *updates)):
        raise ArgumentError("a view whose windows overlap is read-only. Write to a copy of it")
    if out is None:
        return []
    if len(targets) != len(outputs):
        raise ArgumentError(f"there are {len(outputs)} results, but out has {len(targets)} arrays")
    for target, (shape, dtype) in zip(targets, outputs, strict=True):
        if target.shape != shape:
            raise ArgumentError(
                f"the result has shape {shape}, but is to be written to shape {target.shape}"
            )
        if target.dtype != dtype:
            raise ArgumentTypeError(
                f"the result has dtype {dtype}, but is to be written to {target.dtype}"
            )
        if target.overlap != DISJOINT and len(targets) > 1:
            raise ArgumentError("the arrays in out overlap each other")
    return targets


def _input_spec(item: Input, scalars: ScalarArguments, native: _core.Plan) -> Spec:
    """Adds a Scalar or a Seed to the task's scalar arguments, and returns where it will be."""
    if isinstance(item, Spec):
        return item
    if isinstance(item, Scalar):
        return scalars.spec(item)
    native.draw_on(scalars.context)
    key, _ = (scalars.spec(Scalar(0, int64)) for _ in range(2))
    assert key.offset == 0, "a Seed comes before any Scalar"
    return key.view((2,), (int64.itemsize,))
