"""How a plan runs when a GPU is involved: on that GPU, as a copy, or by way of the host."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from plait import _core
from plait.engine._guards import POISON
from plait.engine.gpu.device import Device, open_device
from plait.ops.backends.debug import CheckedKernel, with_nan_check
from plait.ops.backends.gpu import fusing
from plait.ops.backends.gpu.commands import LibraryCall, Memset
from plait.ops.backends.gpu.programs import HOST, ProgramBuilder
from plait.ops.backends.gpu.steps import GpuSteps
from plait.ops.core.declaration import Operator
from plait.ops.core.dtypes import uint8
from plait.ops.core.plans import Plan, Writes
from plait.ops.core.references import HostArray, check_results, host_reference
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Steps

StreamKind = _core.gpu.StreamKind


def plan_program(
    operator: Operator,
    plan: Plan,
    cells: ScalarArguments,
    inputs: list[Spec],
    outputs: list[Spec],
    in_place: bool,
) -> Any:
    device = open_device(outputs[0].context)
    origin = open_device(inputs[0].context) if plan.crosses_devices else device
    if device is None or origin is not device:
        builder = _plan_transfer(cells, origin, inputs[0], device, outputs[0])
    elif goes_by_host(plan):
        builder = _plan_on_host(plan, cells, device, inputs, outputs)
    else:
        builder = ProgramBuilder(cells, (device, StreamKind.compute))
        kernel = plan.kernel or partial(_emit_reference, plan, len(inputs))
        if _core.checks() == _core.Checks.none:
            writes = plan.writes if plan.kernel else Writes.CONTIGUOUS
            (steps,) = builder.steps
            if isinstance(steps, GpuSteps):
                steps.outputs_are_new = not in_place
            steps.emit(kernel, writes, inputs, outputs)
            fusing.describe(builder, device, in_place)
            builder.flush(0, speculative=not in_place)
        else:
            _plan_debug_checks(builder, operator, plan, kernel, inputs, outputs)
    return builder.finish(0 if in_place else sum(output.bytes for output in outputs))


def goes_by_host(plan: Plan) -> bool:
    return plan.kernel is None and plan.reference_needs_host


def _plan_transfer(
    cells: ScalarArguments, origin: Device | None, source: Spec, device: Device | None, out: Spec
) -> ProgramBuilder:
    """Packs the source and sends it unconverted. The receiver broadcasts and converts it."""
    ends = (origin, StreamKind.copy_out), (device, StreamKind.copy_in)
    builder = ProgramBuilder(cells, *[(each, stream) for each, stream in ends if each])
    sender, receiver = 0 if origin else HOST, len(builder.steps) - 1 if device else HOST

    packed = builder.steps_at(sender).contiguous(source)
    builder.flush_at(sender, source.bytes)
    if origin and device:  # so that a fault of the sender is noticed, and fails the copy
        builder.synchronize()
    if out.is_contiguous and (out.shape, out.dtype) == (source.shape, source.dtype):
        builder.copy(sender, packed, receiver, out)
    else:
        received = builder.steps_at(receiver).scratch(source.shape, source.dtype)
        builder.copy(sender, packed, receiver, received)
        builder.steps_at(receiver).copy(received, out)
        builder.flush_at(receiver, out.bytes)
    return builder


def _plan_on_host(
    plan: Plan, cells: ScalarArguments, device: Device, inputs: list[Spec], outputs: list[Spec]
) -> ProgramBuilder:
    """Fetches the inputs, runs the reference on the host, and sends its results back."""
    builder = ProgramBuilder(cells, (device, StreamKind.compute))
    steps, on_host = builder.steps[0], builder.host_steps.scratch
    packed = [steps.contiguous(item) for item in inputs if item.slot != _core.SCALAR_SLOT]
    builder.flush(0)
    fetched, results = ([on_host(a.shape, a.dtype) for a in of] for of in (packed, outputs))
    for source, copy in zip(packed, fetched, strict=True):
        builder.copy(0, source, HOST, copy)

    reference = with_nan_check(host_reference(plan.reference, inputs, outputs), inputs)

    def compute(views: list[HostArray], scalars: bytes) -> None:
        values = reference(views[: len(fetched)], scalars)
        for out, value in zip(views[len(fetched) :], values, strict=True):
            np.copyto(out, value)

    builder.call_on_host(compute, [*fetched, *results])
    for result, out in zip(results, outputs, strict=True):
        received = steps.scratch(out.shape, out.dtype)
        builder.copy(HOST, result, 0, received)
        steps.copy(received, out)
    builder.flush(0)
    return builder


def _plan_debug_checks(
    builder: ProgramBuilder,
    operator: Operator,
    plan: Plan,
    kernel: Callable[..., None],
    inputs: list[Spec],
    outputs: list[Spec],
) -> None:
    """Debug mode. The outputs are stored only once the host has checked them."""
    steps = builder.steps[0]
    checked = CheckedKernel(operator, plan, kernel, steps, inputs, outputs)
    steps.emitted.insert(0, Memset(checked.scratch, POISON))
    builder.flush(0)
    copy = builder.host_steps.scratch(checked.scratch.shape, uint8)
    builder.copy(0, checked.scratch, HOST, copy)
    builder.call_on_host(lambda views, scalars: checked.check(views[0], scalars), [copy])
    for result, output in zip(checked.results, outputs, strict=True):
        steps.copy(result, output)
    builder.flush(0)


def _emit_reference(plan: Plan, count: int, steps: Any, *specs: Spec) -> None:
    """Runs an operator's reference on the device, with CuPy. `count` of the specs are inputs."""
    inputs, outputs = [_on_device(steps, item) for item in specs[:count]], specs[count:]
    # If CuPy fails after storing one of several results, the outputs must still be as they were.
    stores = [steps.scratch(o.shape, o.dtype) for o in outputs] if outputs[1:] else outputs

    def run(xp: Any, *arrays: Any) -> None:
        results = check_results(plan.reference(xp, *arrays[:count]), outputs)
        for out, result in zip(arrays[count:], results, strict=True):
            xp.copyto(out, result)

    if any(out.size for out in outputs):
        steps.emitted.append(LibraryCall(run, inputs, stores, plan.reference_blocks))
    for store, out in zip(stores, outputs, strict=True):
        if store is not out:
            steps.copy(store, out)


def _on_device(steps: Steps, item: Spec) -> Spec:
    if item.slot != _core.SCALAR_SLOT:
        return item
    copy = steps.scratch((item.size,), item.dtype)
    for i in range(item.size):
        steps.copy(item.reshape(item.size).row(i), copy.row(i))
    return copy.reshape(*item.shape)
