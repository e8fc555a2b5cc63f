"""Where a user's closure runs: on the host, or on a stream of a GPU."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from plait import _core
from plait.engine._context import Context
from plait.engine._errors import ArgumentError
from plait.engine._views import View
from plait.engine.gpu.blocks import Block
from plait.engine.gpu.device import Device, open_device
from plait.engine.gpu.driver import DeviceFault
from plait.engine.gpu.signals import Signal
from plait.engine.gpu.tasks import DeviceTask, Skipped


class Stage:
    """The host."""

    xp: Any = np
    awaits_checks = False
    """Whether a task that is skipped must still enter, to learn of all its failures."""

    def enter(self, job: _core.Job) -> tuple[list[View], list[View]]:
        """The views to read, and those to write."""
        return job.read_views(), job.write_views()

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args)

    def leave(self, then: Callable[[], None], succeeded: bool, may_block: bool) -> None:
        """Calls `then` once all that the closure started has been done."""
        then()

    def own_failure(self, error: BaseException | None) -> _core.Failure | None:
        """The task's failure, if it has one that is not the closure's doing."""
        return None

    def finish(self, job: _core.Job) -> None:
        job.finish()


class GpuStage(Stage):
    """A closure has a thread to itself, so here its waits simply block."""

    def __init__(self, device: Device, arrays: Sequence[_core.Array], has_vars: bool) -> None:
        self.xp = device.driver.xp
        self._device = device
        self._layouts = [(array.shape, array._strides, array._dtype) for array in arrays]
        self._has_vars = has_vars
        self.awaits_checks = bool(arrays)
        self._finished = Signal()

    def enter(self, job: _core.Job) -> tuple[list[View], list[View]]:
        task = self._task = DeviceTask(job, [self._device])
        task.begin()
        for verdict in task.await_verdicts():
            verdict.wait()
        self._device.pool.trim()  # the closure may want memory from CuPy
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
        results = []

        def work() -> None:
            buffers = ([block.memory.buffer for block in blocks] for blocks in self._blocks())
            call = partial(function, *args)
            results.append(self._device.driver.call(self._stream.handle, call, *buffers))

        self._task.is_writing = True
        self._issue(work)
        return results[0]

    def leave(self, then: Callable[[], None], succeeded: bool, may_block: bool) -> None:
        task = self._task
        with suppress(DeviceFault):  # it is on record, and `own_failure` finds it
            if task.last_mark and not may_block:
                self._issue(lambda: None)  # covers what was launched while its Future was pending
            # A Var has no marks, so only finishing can order what follows on it.
            if succeeded and not self._has_vars:
                self._launched()
        if task.last_mark is None:
            then()
        elif may_block:  # better, since the Future's callbacks then run where they can wait
            task.last_mark.wait()
            then()
        else:
            task.last_mark.then(then)

    def own_failure(self, error: BaseException | None) -> _core.Failure | None:
        task = self._task
        task.inputs, task.outputs = [], []
        if self._device.failure is not None:
            error = Skipped([self._device.failure])
        if not isinstance(error, Skipped):
            return None
        return task.conclude(error.with_traceback(None))  # whose frames hold blocks

    def finish(self, job: _core.Job) -> None:
        job.finish()
        self._finished.fire()

    def _launched(self) -> None:
        for block in chain(*self._blocks()):
            block.closures = (*(c for c in block.closures if not c.done), self._finished)
        self._task.launched()

    def _blocks(self) -> tuple[list[Block], list[Block]]:
        task = self._task
        return [item.block for item in task.inputs], [item.block for item in task.outputs]

    def _issue(self, work: Callable[[], None]) -> None:
        self._task.issue(self._device, self._stream, *self._blocks(), work)


HOST = Stage()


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
    return HOST if device is None else GpuStage(device, arrays, len(arrays) < len(variables))
