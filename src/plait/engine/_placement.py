"""Where a user's closure runs: on the host, or on a stream of a GPU."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from plait import _core
from plait.engine._context import Context
from plait.engine._errors import ArgumentError
from plait.engine._views import Layout, View
from plait.engine.gpu.device import Device, open_device


class Placement:
    """The host."""

    xp: Any = np
    awaits_checks = False
    """Whether a skipped task must still call `enter`, to wait for its inputs' index checks."""

    def enter(self, job: _core.Job) -> tuple[list[View], list[View]]:
        """Returns the views to read, and those to write."""
        return job.read_views(), job.write_views()

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args)

    def leave(self, succeeded: bool) -> bool:
        """Waits for all that the closure started.

        Returns False if the task was skipped or its device failed. That is then its outcome.
        """
        return True


class SkippedError(Exception):
    """A closure's inputs have turned out to be invalid, or its device has failed."""


class GpuPlacement(Placement):
    """A stream of a GPU. A closure has a thread to itself, so the waits here simply block."""

    awaits_checks = True

    def __init__(self, device: Device, arrays: Sequence[_core.Array], has_vars: bool) -> None:
        self._device, self._library = device, device.library
        self.xp = self._library.xp
        self._layouts = [Layout(a.shape, a._strides, a._dtype, a._offset) for a in arrays]
        self._has_vars = has_vars
        self._task: _core.gpu.ClosureTask | None = None
        self._stream: _core.gpu.StreamAccess | None = None
        self._views: tuple[list[View], list[View]] = [], []

    def enter(self, job: _core.Job) -> tuple[list[View], list[View]]:
        self._task = _core.gpu.ClosureTask(job, self._device.native)
        if not self._task.await_inputs():
            raise SkippedError
        reads = job.read_views()
        views = [
            self._library.view(address, layout, owner)
            for (address, owner), layout in zip(
                reads + job.write_views(), self._layouts, strict=True
            )
        ]
        self._stream = self._task.enter()
        self._views = views[: len(reads)], views[len(reads) :]
        return self._views

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        assert self._stream is not None
        # The block does not see an error: it would assign its traceback, which some classes forbid.
        with closing(ExitStack()) as block:
            block.enter_context(self._library.running(self._stream, *self._views))
            return function(*args)

    def leave(self, succeeded: bool) -> bool:
        self._views = [], []
        if self._task is None:  # Ctrl-C came before `enter`
            return True
        if self._stream is not None:
            self._task.leave()
            # A Var has no uses on the device, so only finishing can order what follows on it.
            if succeeded and not self._has_vars:
                self._task.launched()
            self._task.wait()
        return not self._task.conclude()


HOST = Placement()


def choose_placement(
    variables: Sequence[_core.Array | _core.Var], ctx: Context | None
) -> Placement:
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
    return HOST if device is None else GpuPlacement(device, arrays, len(arrays) < len(variables))
