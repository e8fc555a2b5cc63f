"""Turns what a rule returned into the plan that the core launches and caches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait import _core
from plait.engine._context import driver_of
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.ops.attributes import array
from plait.ops.cpu import CpuSteps
from plait.ops.dtypes import int64
from plait.ops.plans import Input, Plan, Scalar, View, Writes
from plait.ops.specs import APART, IDENTICAL, Output, Spec, check_rank
from plait.ops.steps import Cells, Steps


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
    driver = driver_of(context)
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
    if plan.kernel is None or use_reference:
        native.reference = _runner(plan.reference, driver.xp, inputs, outputs)
    else:
        _lay_steps(steps, plan.kernel, plan.writes, inputs, outputs)
    native.set_program(name, steps.laid, first_new_slot + len(outputs), steps.scratch_bytes)
    return native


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


def _lay_steps(
    steps: Steps,
    kernel: Callable[..., None],
    writes: Writes,
    inputs: list[Spec],
    outputs: list[Spec],
) -> None:
    """Lays down a kernel, with the copies that make its operands what `writes` promises it."""

    def is_safe(item: Spec) -> bool:
        if any(item.slot == output.slot for output in outputs):
            return writes is not Writes.CONTIGUOUS
        return item.overlap == APART or (item.overlap == IDENTICAL and writes is Writes.ELEMENTWISE)

    inputs = [item if is_safe(item) else steps.copy_of(item) for item in inputs]
    direct = [
        steps.scratch(o.shape, o.dtype)
        if writes is Writes.CONTIGUOUS and not o.is_contiguous
        else o
        for o in outputs
    ]
    kernel(steps, *inputs, *direct)
    for stand_in, output in zip(direct, outputs, strict=True):
        if stand_in is not output:
            steps.copy(stand_in, output)


def _runner(
    reference: Callable[..., Any], xp: Any, inputs: list[Spec], outputs: list[Spec]
) -> Callable[[list[Any], bytes], list[Any]]:
    """Adapts a reference to the core, which passes the arrays and the scalars apart."""

    def run(views: list[Any], scalars: bytes) -> list[Any]:
        arrays = iter(views)
        operands = [
            np.ndarray(item.shape, item.dtype, scalars, item.offset)
            if item.slot == _core.SCALAR_SLOT
            else next(arrays)
            for item in inputs
        ]
        with np.errstate(all="ignore"):
            results = reference(xp, *operands)
        results = results if isinstance(results, tuple) else (results,)
        arrays_out = [np.asarray(result, order="C") for result in results]
        found = [(result.shape, result.dtype) for result in arrays_out]
        if found != [(output.shape, output.dtype) for output in outputs]:
            raise AssertionError(f"the reference gave {found}, but the rule promised {outputs}")
        # A result may be a view of an input, which storing the results would change.
        return [result if result.flags.owndata else result.copy() for result in arrays_out]

    return run
