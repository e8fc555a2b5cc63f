"""The two ends of a copy between devices. Each uses its GPU's copy stream for that direction."""

from typing import Any

import numpy as np

from plait.engine.gpu.device import Device, open_device
from plait.engine.gpu.streams import Mark
from plait.engine.gpu.tasks import DeviceTask, Resident, Waits
from plait.ops.backends.gpu.device_program import Run, pinned, steps_for
from plait.ops.core.references import HostArray
from plait.ops.core.specs import Output, Spec
from plait.ops.core.steps import Cells


class Outbound:
    """Gets an array ready to leave its GPU, by making it contiguous."""

    def __init__(self, source: Spec, cells: Cells) -> None:
        self.device, self.source = _device_of(source), source
        self.steps = steps_for(self.device, cells)
        self.packed = self.steps.contiguous(source)

    def start(self, task: DeviceTask, resident: Resident) -> Waits[Run]:
        reads = {self.source.slot: resident}
        run = Run(task, self.device, self.device.copy_out, self.steps, reads, {})
        yield from run.allocate()
        return run

    def fetch(self, task: DeviceTask, resident: Resident) -> Waits[HostArray]:
        staging = pinned(self.device, self.source.bytes)
        run = yield from self.start(task, resident)
        yield run.issue(run.compute(self.steps.laid), run.download(self.packed, staging))
        task.check_devices()
        return staging.view(self.source.dtype).reshape(self.source.shape)


class Inbound:
    """Takes in contiguous data, and broadcasts and converts it to an array on a GPU."""

    def __init__(self, data: Output, out: Spec, cells: Cells, directly: bool = True) -> None:
        self.device, self.out = _device_of(out), out
        self.steps = steps_for(self.device, cells)
        self.landing = out
        if not (directly and out.is_contiguous and data == (out.shape, out.dtype)):
            self.landing = self.steps.scratch(*data)
            self.steps.copy(self.landing, out)

    def start(self, task: DeviceTask, resident: Resident) -> Waits[Run]:
        writes = {self.out.slot: resident}
        run = Run(task, self.device, self.device.copy_in, self.steps, {}, writes)
        yield from run.allocate()
        return run

    def store(self, task: DeviceTask, values: Any, resident: Resident) -> Waits[Mark]:
        staging = pinned(self.device, self.landing.bytes)
        np.copyto(staging.view(values.dtype).reshape(values.shape), values)
        run = yield from self.start(task, resident)
        task.is_writing = True
        return run.issue(run.upload(staging, self.landing), run.compute(self.steps.laid))


def _device_of(spec: Spec) -> Device:
    device = open_device(spec.context)
    assert device is not None
    return device
