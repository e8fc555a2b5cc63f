"""Where a user's closure runs: on the host, or on a stream of a GPU."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from plait import _core
from plait.engine._context import Context
from plait.engine._devices.device import Device, open_device
from plait.engine._devices.driver import DeviceFault
from plait.engine._devices.streams import Mark
from plait.engine._devices.tasks import DeviceTask, Skipped
from plait.engine._errors import ArgumentError
from plait.engine._views import View


class Stage:
    """The host."""

    xp: Any = np

    def enter(self, job: _core.Job) -> tuple[list[View], list[View]]:
        """The views to read, and those to write."""
        return job.read_views(), job.write_views()

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args)

    def leave(self) -> None:
        """Returns once what was run has been done."""

    def own_failure(self, error: BaseException) -> _core.Failure | None:
        """The task's failure, if `error` is not the closure's doing."""
        return None


class GpuStage(Stage):
    """A closure has a thread to itself, so here its waits simply block."""

    def __init__(self, device: Device, arrays: Sequence[_core.Array], has_vars: bool) -> None:
        self.xp = device.driver.xp
        self._device = device
        self._layouts = [(array.shape, array._strides, array._dtype) for array in arrays]
        self._has_vars = has_vars
        self._mark: Mark | None = None

    def enter(self, job: _core.Job) -> tuple[list[View], list[View]]:
        task = self._task = DeviceTask(job, [self._device])
        task.begin()
        for verdict in task.await_verdicts():
            verdict.wait()
        used = task.inputs + task.outputs
        self._stream = self._device.choose_stream(item.block for item in used)
        views = [
            self._device.driver.view(item.block.memory.buffer, item.offset, *layout)
            for item, layout in zip(used, self._layouts, strict=True)
        ]
        for view, item in zip(views, used, strict=True):
            weakref.finalize(view, id, item.block).atexit = False  # holds the block for the view
        return views[: len(task.inputs)], views[len(task.inputs) :]

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        task, driver, results = self._task, self._device.driver, []
        reads, writes = ([item.block for item in items] for items in (task.inputs, task.outputs))
        buffers = ([block.memory.buffer for block in blocks] for blocks in (reads, writes))

        def work() -> None:
            results.append(driver.call(self._stream.handle, partial(function, *args), *buffers))

        task.is_writing = True
        self._mark = task.issue(self._device, self._stream, reads, writes, work)
        return results[0]

    def leave(self) -> None:
        if not self._has_vars:  # a Var has no marks, so only finishing can order what follows on it
            self._task.launched()
        if self._mark is not None:
            self._mark.wait()
        self._task.check_devices()

    def own_failure(self, error: BaseException) -> _core.Failure | None:
        is_ours = isinstance(error, Skipped | DeviceFault) or self._task.job.failure is not None
        failure = self._task.conclude(error) if is_ours else None
        self._task.inputs, self._task.outputs = [], []
        return failure


_HOST = Stage()


def stage_for(variables: Sequence[_core.Array | _core.Var], ctx: Context | None) -> Stage:
    arrays = [item for item in variables if isinstance(item, _core.Array)]
    contexts = [array.context for array in arrays] + ([ctx] if ctx else [])
    devices = {open_device(context): context for context in contexts}
    if len(devices) > 1:
        first, second, *_ = devices.values()
        raise ArgumentError(
            f"push: a closure runs on one device, but this one names {first} and {second}. "
            "Move its arrays with as_in_context"
        )
    device = next(iter(devices), None)
    return _HOST if device is None else GpuStage(device, arrays, len(arrays) < len(variables))
