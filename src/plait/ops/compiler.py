"""Turns what a rule returned into the plan that the core launches and caches."""

from collections.abc import Sequence
from typing import Any

from plait import _core
from plait.engine._context import Context
from plait.engine._devices.device import open_device
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.ops.attributes import array
from plait.ops.cpu import CpuSteps
from plait.ops.dtypes import int64
from plait.ops.launches import plan_launch
from plait.ops.plans import Input, Plan, Scalar, View
from plait.ops.references import host_reference
from plait.ops.specs import APART, Output, Spec, check_rank
from plait.ops.steps import Cells


def compile_plan(
    name: str, plan: Plan | View, out: Any, first_new_slot: int, use_reference: bool
) -> _core.Plan:
    native = _core.Plan()
    if isinstance(plan, View):
        if plan.shape is None:
            native.add_result(plan.base.slot)
        else:
            check_rank(plan.shape)
            native.add_view(plan.base.slot, plan.base.reshape(*plan.shape))
        return native

    arrays = [item for item in plan.inputs if isinstance(item, Spec)]
    targets = _targets(out if plan.into is None else plan.into, plan.outputs)
    context = targets[0].context if targets else plan.context or arrays[0].context
    on_gpu = _check_devices(plan, context, arrays + targets)
    for item in arrays:
        native.add_read(item.slot)

    outputs = list(targets)
    for target in targets:
        native.add_target(target.slot)
    for slot, output in enumerate(() if targets else plan.outputs, first_new_slot):
        check_rank(output.shape)
        outputs.append(output.as_spec(context, slot))
        native.add_new_array(slot, outputs[-1])
    for spec in outputs:
        native.add_result(spec.slot)

    cells = Cells(native, context)
    inputs = [_place(item, cells, native) for item in plan.inputs]
    guarded = dict.fromkeys(side for guard in plan.guards for side in (guard.lower, guard.upper))
    cell_of = {side: cells.add(side) for side in guarded}
    for lower, upper, strict, message in plan.guards:
        native.add_guard(cell_of[lower], cell_of[upper], strict, message)

    steps = CpuSteps(cells)
    if on_gpu:
        launch = plan_launch(plan, use_reference, cells, inputs, outputs, bool(targets))
        native.run_on_gpu(launch, launch.size)
    elif plan.kernel is None or use_reference:
        native.reference = host_reference(plan.reference, inputs, outputs)
    else:
        steps.lay(plan.kernel, plan.writes, inputs, outputs)
    native.set_program(name, steps.laid, first_new_slot + len(outputs), steps.scratch_bytes)
    return native


def _check_devices(plan: Plan, context: Context, arrays: Sequence[Spec]) -> bool:
    """Returns whether a GPU is involved. CPU contexts are all one device, and so they mix."""
    devices = {open_device(each): each for each in (*(a.context for a in arrays), context)}
    if len(devices) > 1 and not plan.moves:
        first, second, *_ = devices.values()
        raise ArgumentError(
            f"the arrays must be on one device, but {first} and {second} are both used. "
            "Move one with as_in_context"
        )
    return any(devices)


def _targets(out: Any, outputs: Sequence[Output]) -> list[Spec]:
    if out is None:
        return []
    targets = [array("out", item) for item in (out if isinstance(out, tuple) else (out,))]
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
        if target.overlap != APART and len(targets) > 1:
            raise ArgumentError("the arrays in out overlap each other")
    return targets


def _place(item: Input, cells: Cells, native: _core.Plan) -> Spec:
    if isinstance(item, Spec):
        return item
    if isinstance(item, Scalar):
        return cells.spec(item)
    native.draw_on(cells.context)
    key, _ = (cells.spec(Scalar(0, int64)) for _ in range(2))
    assert key.offset == 0, "a Seed comes before any Scalar"
    return key.view((2,), (int64.itemsize,))
