"""A task's life on a GPU: launched as soon as its predecessors are, and finished much later.

Its work is written as a generator that yields each signal it must wait for. The thread that starts
it runs it as far as it can, and whichever thread fires a signal resumes it. So no caller waits.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from plait import _core
from plait.engine._errors import AllocationError, late_class_of
from plait.engine.gpu.blocks import Block
from plait.engine.gpu.device import Device
from plait.engine.gpu.driver import DeviceFault
from plait.engine.gpu.shortage import end_of_earlier_work
from plait.engine.gpu.signals import Signal, Verdict
from plait.engine.gpu.streams import Mark, Stream

T = TypeVar("T")
Waits = Generator[Signal, None, T]

_breaking = threading.Lock()


class Resident(NamedTuple):
    """One of a task's arrays that is on a GPU."""

    block: Block
    offset: int
    needs_old_data: bool


class Skipped(Exception):
    """The task depends on failures that were found only after it had its variables."""

    def __init__(self, failures: Sequence[_core.Failure]) -> None:
        self.failures = failures


class DeviceTask:
    def __init__(self, job: _core.Job, devices: Sequence[Device]) -> None:
        self.job = job
        self.devices = devices
        self.inputs: list[Any] = []
        """Residents, and NumPy views of host arrays. They are let go when the task is launched."""
        self.outputs: list[Any] = []
        self.is_writing = False
        """Set once an error could leave an existing array half written."""
        self.last_mark: Mark | None = None
        self._verdicts: list[Verdict] = []
        self._own_verdict: Verdict | None = None

    def begin(self) -> None:
        self.check_devices()
        self.inputs, self.outputs = (
            [Resident(*item) if isinstance(item, tuple) else item for item in views]
            for views in (self.job.read_views(), self.job.write_views())
        )
        used = [item for item in self.inputs + self.outputs if isinstance(item, Resident)]
        verdicts = {item.block.verdict: None for item in used if item.needs_old_data}
        self._verdicts = [each for each in verdicts if each and (each.failure or not each.done)]

    def is_skipped(self) -> bool:
        return self.job.failure is not None or any(each.failure for each in self._verdicts)

    def await_verdicts(self) -> Waits[None]:
        """Waits until the inputs are known to be sound, and otherwise skips the task."""
        yield from self._verdicts
        # How a write fails depends on whether its array was sound, so the core must know that.
        for number, output in enumerate(self.outputs):
            if isinstance(output, Resident) and (verdict := output.block.verdict):
                yield verdict
                if verdict.failure and self.job.is_running:
                    self.job.ruin(number, verdict.failure)
                output.block.verdict = None
        if self.is_skipped():
            raise Skipped([verdict.failure for verdict in self._verdicts if verdict.failure])
        self._verdicts = []

    def allocate(self, device: Device, blocks: Iterable[Block], stream: Stream) -> Waits[None]:
        line, sequence, is_oldest = device.line, self.job.sequence, False
        try:
            for block in blocks:
                while block.allocation is None:
                    try:
                        obstacle = line.ahead_of(sequence) or device.pool.fill(block, stream)
                    except AllocationError:
                        if is_oldest:
                            raise
                        # The device is idle, but a task may have yet to start, or to let go.
                        obstacle, is_oldest = end_of_earlier_work(sequence), True
                    if obstacle is not None:
                        line.join(sequence)
                        yield obstacle
        except DeviceFault as error:
            self._break_down(device, error)
            raise
        finally:
            line.leave(sequence)

    def issue(
        self,
        device: Device,
        stream: Stream,
        reads: Sequence[Block],
        writes: Sequence[Block],
        work: Callable[[], None],
        staging: object = None,
    ) -> Mark:
        """Has `work` put things on `stream`, in order with all other uses of the blocks."""
        read, written = [b.memory for b in reads], [b.memory for b in writes]
        on_fault = partial(self._break_down, device)
        try:
            stream.follow(read, written)
            self.job.trace_launch(stream.name)
            try:
                work()
            finally:  # whatever it did put there still uses them
                mark = self.last_mark = stream.mark(read, written, on_fault, staging)
        except DeviceFault as error:
            on_fault(error)
            raise
        return mark

    def launched(self, may_fail: bool = False) -> None:
        """Lets the task's successors be launched. Its outputs carry any doubt about its inputs."""
        verdict = self._verdicts[0] if self._verdicts else None
        if may_fail or len(self._verdicts) > 1:
            verdict = self._own_verdict = Verdict()
        for output in self.outputs:
            output.block.verdict = verdict
        self.inputs, self.outputs = [], []
        self.job.launched()

    def check_devices(self) -> None:
        if failures := [device.failure for device in self.devices if device.failure]:
            raise Skipped(failures)

    def conclude(self, error: BaseException) -> _core.Failure:
        """Records why the task stopped."""
        if isinstance(error, DeviceFault):
            if not any(device.failure for device in self.devices):
                self._break_down(self.devices[-1], error)
            error = Skipped([device.failure for device in self.devices if device.failure])
        if isinstance(error, Skipped):
            self.job.skip(error.failures)
        elif self.job.failure is None:
            self.job.fault(*self._describe(error), self.is_writing)
        else:
            self.job.skip(())
        assert self.job.failure is not None
        return self.job.failure

    def drive(self, work: Waits[None]) -> None:
        """Runs `work` until it must wait, and has it resumed then. At its end the task finishes."""
        try:
            if self.job.is_running:
                for signal in work:
                    if not signal.done:
                        signal.then(lambda: self.drive(work))
                        return
                self.check_devices()
        except BaseException as error:
            self.conclude(error)
            if not isinstance(error, Exception):  # from a signal handler, and meant for the caller
                self._finish()
                raise
        self._finish()

    def _finish(self) -> None:
        if self._own_verdict is not None:
            self._own_verdict.failure = self.job.failure
            self._own_verdict.fire()
        self.inputs, self.outputs = [], []
        self.job.finish()

    def _describe(self, error: BaseException) -> tuple[str, str]:
        if (kind := late_class_of(error)) and kind != "AllocationError":
            return kind, str(error)
        return (
            kind or "DeviceError",
            f"on {self.devices[-1].name}: {str(error) or type(error).__name__}",
        )

    def _break_down(self, device: Device, error: BaseException) -> None:
        """The first task to meet a fault fails with it, and all others are skipped for that."""
        with _breaking:
            if device.failure is None and self.job.is_running:
                device.failure = self.job.failure or self.job.fault(
                    "DeviceError",
                    f"{device.name} has failed, and cannot be used again in this process: {error}. "
                    "The cause may be an earlier task. To find it, run with PLAIT_ENGINE=sync",
                    self.is_writing,
                )
