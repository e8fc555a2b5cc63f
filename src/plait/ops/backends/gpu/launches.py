"""How a plan runs when a GPU is involved: as a kernel, or as a copy to or from one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from plait import _core
from plait.engine._guards import POISON
from plait.engine.gpu.device import open_device
from plait.engine.gpu.tasks import DeviceTask, Resident, Waits
from plait.ops.backends.debug import Inspection, watching_for_nan
from plait.ops.backends.gpu.device_program import Run, pinned, raise_first_bad_index, steps_for
from plait.ops.backends.gpu.device_steps import REPORT_BYTES, REPORT_SLOT, DeviceSteps, Frame
from plait.ops.backends.gpu.transfers import Inbound, Outbound
from plait.ops.core.declaration import Operator
from plait.ops.core.dtypes import uint8
from plait.ops.core.plans import Plan, Writes
from plait.ops.core.references import host_reference
from plait.ops.core.specs import Output, Spec
from plait.ops.core.steps import Cells


class Launch(ABC):
    """What the core calls when a task is ready."""

    def __init__(self, inputs: Sequence[Spec], outputs: Sequence[Spec], in_place: bool) -> None:
        self.arrays = [item for item in inputs if item.slot != _core.SCALAR_SLOT]
        self.outputs, self.in_place = outputs, in_place
        found = [open_device(item.context) for item in (*self.arrays, *outputs)]
        self.devices = [device for device in dict.fromkeys(found) if device]
        by_copy = len(set(found)) > 1
        self.size = 0 if in_place and not by_copy else sum(output.bytes for output in outputs)
        """About how much memory a run takes."""

    def __call__(self, job: _core.Job) -> None:
        task = DeviceTask(job, self.devices)
        task.drive(self._begin_and_run(task))

    def _begin_and_run(self, task: DeviceTask) -> Waits[None]:
        task.begin()
        # Zeros from a bad index must never reach an existing array. And a task that is skipped
        # anyway must carry the same failures whenever their checks come in.
        if self.in_place or task.is_skipped():
            yield from task.await_verdicts()
        yield from self.run(task)
        task.check_devices()
        yield from task.await_verdicts()

    @abstractmethod
    def run(self, task: DeviceTask) -> Waits[None]: ...


class Kernel(Launch):
    def __init__(
        self, steps: DeviceSteps, inputs: Sequence[Spec], outputs: Sequence[Spec], in_place: bool
    ) -> None:
        super().__init__(inputs, outputs, in_place)
        self.steps = steps
        self.size += steps.scratch_bytes
        size = REPORT_BYTES * len(steps.checks)
        self.reports = Spec((size,), (1,), uint8, outputs[0].context, REPORT_SLOT)

    def start(self, task: DeviceTask) -> Waits[Run]:
        (device,) = self.devices
        stream = device.choose_stream(item.block for item in (*task.inputs, *task.outputs))
        reads, writes = _by_slot(self.arrays, task.inputs), _by_slot(self.outputs, task.outputs)
        run = Run(task, device, stream, self.steps, reads, writes)
        yield from run.allocate()
        return run

    def run(self, task: DeviceTask) -> Waits[None]:
        (device,), steps = self.devices, self.steps
        run = yield from self.start(task)
        actions, rest, reports = [], steps.laid, None
        if steps.checks:
            reports, rest = pinned(device, self.reports.size), steps.laid[steps.checked_after :]
            checking = [self._clear_reports, *steps.laid[: steps.checked_after]]
            actions = [run.compute(checking), run.download(self.reports, reports)]
            if self.in_place:
                yield run.issue(*actions)
                task.check_devices()
                raise_first_bad_index(steps.checks, reports)
                actions, reports = [], None

        task.is_writing = True
        mark = run.issue(*actions, run.compute(rest))
        task.launched(may_fail=reports is not None)
        del run, actions  # their memory can be reused from here on
        yield mark
        if reports is not None:
            task.check_devices()
            yield from task.await_verdicts()  # a bad index may only be the echo of an earlier one
            raise_first_bad_index(steps.checks, reports)

    def _clear_reports(self, frame: Frame) -> None:
        frame.array(self.reports).fill(0)


class InspectedKernel(Kernel):
    """A kernel in debug mode. Its outputs are stored only once the host has checked them."""

    def __init__(
        self,
        inspection: Inspection,
        steps: DeviceSteps,
        inputs: Sequence[Spec],
        outputs: Sequence[Spec],
        in_place: bool,
    ) -> None:
        self.inspection, self.computed_after = inspection, len(steps.laid)
        for stand_in, output in zip(inspection.stand_ins, outputs, strict=True):
            steps.copy(stand_in, output)
        super().__init__(steps, inputs, outputs, in_place)

    def run(self, task: DeviceTask) -> Waits[None]:
        (device,), laid, quarantine = self.devices, self.steps.laid, self.inspection.quarantine
        yield from task.await_verdicts()
        run = yield from self.start(task)
        reports, copy = pinned(device, self.reports.size), pinned(device, quarantine.size)
        yield run.issue(
            run.compute([self._prepare, *laid[: self.computed_after]]),
            run.download(self.reports, reports),
            run.download(quarantine, copy),
        )
        task.check_devices()
        raise_first_bad_index(self.steps.checks, reports)
        self.inspection.check(copy, task.job.scalars)
        task.is_writing = True
        mark = run.issue(run.compute(laid[self.computed_after :]))
        task.launched()
        yield mark

    def _prepare(self, frame: Frame) -> None:
        frame.array(self.inspection.quarantine).fill(POISON)
        if self.steps.checks:
            self._clear_reports(frame)


class ByHost(Launch):
    """Copies to or from the host, and references that cannot run on a GPU.

    Inputs on a GPU are fetched, the reference runs on the host, and outputs on a GPU are stored.
    """

    def __init__(
        self,
        plan: Plan,
        cells: Cells,
        inputs: Sequence[Spec],
        outputs: Sequence[Spec],
        in_place: bool,
    ) -> None:
        super().__init__(inputs, outputs, in_place)
        self.fetchers = [
            Outbound(a, cells) if open_device(a.context) else None for a in self.arrays
        ]
        is_upload = plan.moves and open_device(outputs[0].context) is not None
        # An upload sends the source as it is, which is smaller than its broadcast.
        sent = self.arrays if is_upload else outputs
        self.storers = [
            Inbound(Output(data.shape, data.dtype), out, cells)
            if open_device(out.context)
            else None
            for data, out in zip(sent, outputs, strict=True)
        ]
        is_plain = (inputs[0].shape, inputs[0].dtype) == (outputs[0].shape, outputs[0].dtype)
        self.compute = (
            None
            if plan.moves and (is_upload or is_plain)
            else watching_for_nan(host_reference(plan.reference, inputs, outputs), inputs)
        )

    def run(self, task: DeviceTask) -> Waits[None]:
        yield from task.await_verdicts()
        values = []
        for fetcher, item in zip(self.fetchers, task.inputs, strict=True):
            values.append((yield from fetcher.fetch(task, item)) if fetcher else item)
        if self.compute is not None:
            values = self.compute(values, task.job.scalars)

        stored = []
        for storer, value, item in zip(self.storers, values, task.outputs, strict=True):
            if storer:
                stored.append((yield from storer.store(task, value, item)))
            else:
                np.copyto(item, value)
        if stored:
            del values, value, item
            task.launched()
            yield from stored


class BetweenGpus(Launch):
    def __init__(self, cells: Cells, source: Spec, out: Spec, in_place: bool) -> None:
        super().__init__([source], [out], in_place)
        self.outbound = Outbound(source, cells)
        self.inbound = Inbound(Output(source.shape, source.dtype), out, cells, not in_place)

    def run(self, task: DeviceTask) -> Waits[None]:
        outbound, inbound = self.outbound, self.inbound
        sending = yield from outbound.start(task, task.inputs[0])
        receiving = yield from inbound.start(task, task.outputs[0])
        # Also so that a fault of the sending device is noticed.
        sent = sending.issue(sending.compute(outbound.steps.laid))
        source, offset = sending.place_of(outbound.packed)

        task.is_writing = True
        copy = receiving.copy_from_peer(source, offset, inbound.landing)
        received = receiving.issue(copy, receiving.compute(inbound.steps.laid), also_reads=[source])
        task.launched(may_fail=True)
        del sending, receiving, source, copy
        yield from (sent, received)


def plan_launch(
    operator: Operator,
    plan: Plan,
    cells: Cells,
    inputs: list[Spec],
    outputs: list[Spec],
    in_place: bool,
) -> Launch:
    device = open_device(outputs[0].context)
    origin = open_device(inputs[0].context) if plan.moves else device
    kernel = plan.kernel
    if device is None or origin is None or (kernel is None and plan.reference_needs_host):
        return ByHost(plan, cells, inputs, outputs, in_place)
    if origin is not device:
        return BetweenGpus(cells, inputs[0], outputs[0], in_place)

    def run_reference(steps: DeviceSteps, *specs: Spec) -> None:
        steps.reference(plan.reference, list(specs[: len(inputs)]), list(specs[len(inputs) :]))

    steps = steps_for(device, cells)
    if _core.checks() != _core.Checks.none:
        inspection = Inspection(operator, plan, kernel or run_reference, steps, inputs, outputs)
        return InspectedKernel(inspection, steps, inputs, outputs, in_place)
    steps.lay(
        kernel or run_reference, plan.writes if kernel else Writes.CONTIGUOUS, inputs, outputs
    )
    return Kernel(steps, inputs, outputs, in_place)


def _by_slot(specs: Sequence[Spec], residents: Sequence[Resident]) -> dict[int, Resident]:
    return {spec.slot: resident for spec, resident in zip(specs, residents, strict=True)}
