"""A list of steps for one GPU, and how one run of it is put on a stream."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from plait import _core
from plait.engine._errors import BoundsError
from plait.engine.gpu.blocks import Block
from plait.engine.gpu.device import Device
from plait.engine.gpu.driver import Buffer, Bytes, Driver
from plait.engine.gpu.streams import Mark, Stream
from plait.engine.gpu.tasks import DeviceTask, Resident, Waits
from plait.ops.backends.gpu.device_steps import (
    REPORT_BYTES,
    REPORT_SLOT,
    DeviceSteps,
    IndexCheck,
    Step,
)
from plait.ops.core.dtypes import int64, uint8
from plait.ops.core.references import HostArray, read_scalars
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Cells


def steps_for(device: Device, cells: Cells) -> DeviceSteps:
    """Each kind is imported on first use."""
    if device.simulated:
        from plait.ops.backends.gpu.simulated_steps import SimulatedSteps

        return SimulatedSteps(cells)
    from plait.ops.backends.gpu import CudaSteps

    return CudaSteps(cells, _compiler(device))


@cache
def _compiler(device: Device) -> Any:
    from plait.ops.backends.gpu import CupyCompiler

    return CupyCompiler(device.driver.xp)


class DeviceFrame:
    """It holds buffers and not blocks, so that late work does not keep memory from the pool."""

    def __init__(
        self, driver: Driver, places: dict[int, tuple[Buffer, int]], scalars: bytes
    ) -> None:
        self.xp = driver.xp
        self.places = places
        self._views: dict[object, Any] = {}
        self._driver, self._scalars = driver, scalars

    def array(self, spec: Spec) -> Any:
        if spec.slot == _core.SCALAR_SLOT:
            return self.scalars(spec).flat[0]
        buffer, offset = self.places[spec.slot]
        if spec.size == 0:  # it may start beyond the end of its storage
            return self.xp.empty(spec.shape, spec.dtype)
        # CuPy copies an input that overlaps the output, unless the two are the very same object.
        place = buffer, offset + spec.offset, spec.shape, spec.strides, spec.dtype
        key = id(buffer), *place[1:]
        if key not in self._views:
            self._views[key] = self._driver.view(*place)
        return self._views[key]

    def address(self, spec: Spec) -> int:
        return self._start_of(spec.slot) + spec.offset

    def slot_addresses(self) -> list[int]:
        scalars = np.frombuffer(self._scalars, uint8).ctypes.data
        return [scalars, *map(self._start_of, range(_core.SCRATCH_SLOT, max(self.places) + 1))]

    def scalars(self, spec: Spec) -> HostArray:
        return read_scalars(spec, self._scalars)

    def _start_of(self, slot: int) -> int:
        buffer, offset = self.places.get(slot, (None, 0))
        return 0 if buffer is None else self._driver.address(buffer) + offset


class Run:
    """One run of some steps, on one stream, with working memory of its own."""

    def __init__(
        self,
        task: DeviceTask,
        device: Device,
        stream: Stream,
        steps: DeviceSteps,
        reads: dict[int, Resident],
        writes: dict[int, Resident],
    ) -> None:
        self._task, self._device, self._stream, self._steps = task, device, stream, steps
        sizes = {
            _core.SCRATCH_SLOT: steps.scratch_bytes,
            REPORT_SLOT: REPORT_BYTES * len(steps.checks),
        }
        own = {
            slot: Resident(Block(device, size), 0, False) for slot, size in sizes.items() if size
        }
        self._staging: list[Bytes] = []
        self._slots = {**reads, **writes, **own}
        self._reads = [item.block for item in reads.values()]
        self._writes = [item.block for item in (*writes.values(), *own.values())]

    def allocate(self) -> Waits[None]:
        yield from self._task.allocate(self._device, self._writes, self._stream)
        places = {
            slot: (item.block.memory.buffer, item.offset) for slot, item in self._slots.items()
        }
        self._frame = DeviceFrame(self._device.driver, places, self._task.job.scalars)

    def issue(self, *actions: Callable[[], None], also_reads: Sequence[Block] = ()) -> Mark:
        """Puts the actions on the stream. They come from the methods below."""

        def work() -> None:
            for action in actions:
                action()

        reads = [*self._reads, *also_reads]
        return self._task.issue(
            self._device, self._stream, reads, self._writes, work, self._staging
        )

    def place_of(self, spec: Spec) -> tuple[Block, int]:
        block, offset, _ = self._slots[spec.slot]
        return block, offset + spec.offset

    def compute(self, steps: Sequence[Step]) -> Callable[[], None]:
        frame = self._frame

        def work() -> None:
            for step in steps:
                step(frame)

        def action() -> None:
            if steps:
                reads, writes = (
                    [b.memory.buffer for b in of] for of in (self._reads, self._writes)
                )
                self._device.driver.launch(self._stream.handle, work, reads, writes)

        return action

    def upload(self, source: Bytes, out: Spec) -> Callable[[], None]:
        def action() -> None:
            block, offset = self.place_of(out)
            self._device.driver.upload(self._stream.handle, source, block.memory.buffer, offset)

        self._staging.append(source)
        return action if source.size else lambda: None

    def download(self, source: Spec, out: Bytes) -> Callable[[], None]:
        def action() -> None:
            block, offset = self.place_of(source)
            self._device.driver.download(self._stream.handle, block.memory.buffer, offset, out)

        self._staging.append(out)
        return action if out.size else lambda: None

    def copy_from_peer(self, source: Block, offset: int, out: Spec) -> Callable[[], None]:
        """`out` must start its block, and `source` must be among the `also_reads`."""

        def action() -> None:
            buffers = source.memory.buffer, offset, self.place_of(out)[0].memory.buffer
            self._device.driver.copy_from_peer(self._stream.handle, *buffers, out.bytes)

        return action if out.size else lambda: None


def pinned(device: Device, size: int) -> Bytes:
    return device.driver.allocate_pinned(size) if size else np.empty(0, uint8)


def raise_first_bad_index(checks: Sequence[IndexCheck], reports: Bytes) -> None:
    for check, report in zip(checks, reports.reshape(-1, REPORT_BYTES), strict=True):
        if report.view(int64)[0]:
            raise BoundsError(out_of_range(report[8:].view(check.dtype)[0], check.axis, check.size))


def out_of_range(index: np.generic, axis: int, size: int) -> str:
    """In the words of the CPU's kernel."""
    text = str(index)
    if isinstance(index, np.floating) and abs(float(index)) < 1e16:
        text = np.format_float_positional(index + np.float32(0), trim="-")
    return f"index {text} is out of range for axis {axis} of size {size}"
