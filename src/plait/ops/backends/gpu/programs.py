"""Builds the staged program of one plan, from the steps emitted for its GPUs and the host."""

import operator
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any

import numpy as np

from plait import _core
from plait.engine._views import Layout, array_at
from plait.engine.gpu.array_library import reporting_errors
from plait.engine.gpu.device import Device
from plait.ops.backends.cpu.steps import CpuSteps
from plait.ops.backends.gpu.commands import IndexCheck, LibraryCall
from plait.ops.backends.gpu.loading import load_command
from plait.ops.backends.gpu.steps import FaultCheck, GpuSteps, SimulatedSteps
from plait.ops.core.references import HostArray, read_scalars
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.sizes import Deferred
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Steps

Program = _core.gpu.Program

HOST = _core.gpu.ON_HOST
"""The host as a location. Any other location is the index of one of the program's GPUs."""

LARGE_HOST_WORK = 128 * 1024
"""Beyond this many bytes, the host's steps run on the copier thread, not the caller's."""


class ProgramBuilder:
    def __init__(
        self, cells: ScalarArguments, *locations: tuple[Device, _core.gpu.StreamKind]
    ) -> None:
        self.host_steps = CpuSteps(cells)
        self.steps = [(SimulatedSteps if d.simulated else GpuSteps)(cells) for d, _ in locations]
        self._locations = locations
        self._cells = cells
        self._program = cells.make(Program)
        self._changes: list[object] = []
        self._is_speculative = False
        self._is_first = True
        """Whether nothing has written on a GPU yet. A simulated one then poisons new memory."""

    def apply(self, function: Callable[..., object], *args: object) -> object:
        """Calls `function(program, *args)`. In a trace, it returns a Deferred."""
        self._changes.append(self._cells.make(function, self._program, *args))
        return self._changes[-1]

    def flush(self, location: int, *, speculative: bool = False) -> None:
        """Adds stages for the steps emitted at a GPU location since the last flush.

        An index check is read before the commands after it are enqueued, unless the program is
        `speculative`, which means that this is its only flush and it writes only new arrays.
        """
        emitted: list[Any] = self.steps[location].emitted
        calls = [at for at, command in enumerate(emitted) if isinstance(command, LibraryCall)]
        self._is_speculative = speculative and not calls
        start = 0
        for at in calls:
            self._enqueue_with_checks(location, emitted[start:at])
            self._call_library(location, emitted[at])
            start = at + 1
        if emitted[start:] or not calls:
            self._enqueue_with_checks(location, emitted[start:])
        emitted.clear()

    def split_off_first(self, location: int) -> None:
        """If several commands have been emitted, gives the first a stage of its own."""
        emitted: list[Any] = self.steps[location].emitted
        if len(emitted) > 1:
            self._enqueue(location, [emitted.pop(0)])

    def steps_at(self, location: int) -> Steps:
        return self.host_steps if location == HOST else self.steps[location]

    def flush_at(self, location: int, size: int) -> None:
        """Like `flush`, but the location may be the host. The steps move about `size` bytes."""
        if location != HOST:
            self.flush(location)
        elif self.host_steps.emitted:
            self.apply(Program.run_on_host, self.host_steps.emitted, size > LARGE_HOST_WORK)
            self.host_steps.emitted = []

    def call_on_host(
        self, function: Callable[[list[HostArray], bytes], object], arrays: Sequence[Spec]
    ) -> None:
        """`function` gets a view of each of these arrays on the host, and the task's scalars."""

        def call(slots: list[int], scalars: bytes, _: None) -> None:
            function([array_at(*_layout(a, slots), None) for a in arrays], scalars)

        self.apply(Program.call_python, HOST, call)

    def copy(self, from_location: int, source: Spec, to_location: int, out: Spec) -> None:
        """Both arrays are contiguous, and have the same size."""
        self._is_first &= to_location == HOST
        if out.size:
            self.apply(Program.copy, from_location, source, to_location, out, out.bytes)

    def synchronize(self) -> None:
        self.apply(Program.synchronize)

    def finish(self, new_bytes: int) -> Any:
        """The Program, or in a trace a Deferred that makes it."""
        for (device, stream), steps in zip(self._locations, self.steps, strict=True):
            self.apply(Program.add_location, device.native, stream, steps.scratch_bytes)
        scratch = sum(steps.scratch_bytes for steps in (*self.steps, self.host_steps))
        self.apply(setattr, "is_speculative", self._is_speculative)
        self.apply(setattr, "host_scratch_bytes", self.host_steps.scratch_bytes)
        self.apply(setattr, "bytes_allocated", min(new_bytes + scratch, 2**62))
        return self._cells.make(operator.getitem, (self._program, *self._changes), 0)

    def _enqueue_with_checks(self, location: int, commands: list[Any]) -> None:
        checks = [at for at, r in enumerate(commands) if isinstance(r, IndexCheck | FaultCheck)]
        if checks and not self._is_speculative:
            self._enqueue(location, commands[: checks[-1] + 1])
            self.synchronize()
            commands = commands[checks[-1] + 1 :]
        self._enqueue(location, commands)

    def _enqueue(self, location: int, commands: list[Any]) -> None:
        device, native, make = self._locations[location][0], [], self._cells.make
        for check in commands:
            if isinstance(check, IndexCheck):
                made = make(_core.gpu.index_check, check.report.offset, *check[1:])
                self.apply(Program.add_check, made)
            elif isinstance(check, FaultCheck):
                self.apply(Program.add_check, make(_core.gpu.fault_check))
        work = [r for r in commands if not isinstance(r, IndexCheck | FaultCheck)]
        if device.simulated and self._is_first and not work:
            native.append(make(_core.gpu.simulated_kernels, [], True))
        for are_host_kernels, run in groupby(work, is_host_kernel):
            if are_host_kernels:
                native.append(make(_core.gpu.simulated_kernels, list(run), self._is_first))
                self._is_first = False
            else:
                native += [load_command(command, device, make) for command in run]
        self._is_first = False
        self.apply(Program.enqueue, location, native)

    def _call_library(self, location: int, command: LibraryCall) -> None:
        device = self._locations[location][0]
        library = device.library

        def call(slots: list[int], scalars: bytes, stream: _core.gpu.StreamAccess) -> None:
            def view(spec: Spec) -> Any:
                if spec.slot == _core.SCALAR_SLOT:
                    return read_scalars(spec, scalars)
                address, shape, strides, dtype = _layout(spec, slots)
                return library.view(address, Layout(shape, strides, dtype), None)

            reads, writes = [*map(view, command.reads)], [*map(view, command.writes)]
            on_device = [each for each in reads if isinstance(each, library.xp.ndarray)]
            with (
                closing(stream),
                reporting_errors(device.name),
                library.running(stream, on_device, writes, command.blocks),
                np.errstate(all="ignore"),
            ):
                command.function(library.xp, *reads, *writes)

        if command.blocks or device.simulated:  # so that the call blocks its thread only briefly
            self.synchronize()
        self.apply(Program.call_python, location, call)


def is_host_kernel(emitted: object) -> bool:
    return isinstance(emitted, _core.Step | Deferred)


def _layout(spec: Spec, slots: list[int]) -> tuple[int, tuple[int, ...], tuple[int, ...], Any]:
    return slots[spec.slot] + spec.offset, spec.shape, spec.strides, spec.dtype
