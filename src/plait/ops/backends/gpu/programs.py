"""Builds the staged program of one plan, from the steps laid on its GPUs and on the host."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any

import numpy as np

from plait import _core
from plait.engine._views import Layout, array_at
from plait.engine.gpu.device import Device
from plait.engine.gpu.library import reporting_errors
from plait.ops.backends.cpu.steps import CpuSteps
from plait.ops.backends.gpu.loading import loaded
from plait.ops.backends.gpu.records import IndexCheck, LibraryCall
from plait.ops.backends.gpu.simulated_steps import FaultCheck, SimulatedSteps
from plait.ops.backends.gpu.steps import GpuSteps
from plait.ops.core.references import HostArray, read_scalars
from plait.ops.core.specs import Spec
from plait.ops.core.steps import ScalarArguments, Steps

HOST = _core.gpu.ON_HOST
"""In place of the number of a site, which is one of the program's GPUs."""

LARGE_HOST_WORK = 128 * 1024
"""Beyond this many bytes, the host's steps are left to another thread than the caller's."""


class ProgramBuilder:
    def __init__(self, cells: ScalarArguments, *sites: tuple[Device, _core.gpu.StreamKind]) -> None:
        self.host_steps = CpuSteps(cells)
        self.steps = [(SimulatedSteps if d.simulated else GpuSteps)(cells) for d, _ in sites]
        self._sites = sites
        self._program = _core.gpu.Program()
        self._is_first = True
        """Whether nothing has written on a GPU yet. A simulated one then poisons new memory."""

    def play(self, site: int, *, speculative: bool = False) -> None:
        """Adds what has been laid on a site since the last call.

        An index check is read before the records after it are played, unless the program is
        `speculative`: this is its only part, and it writes only new arrays.
        """
        laid: list[Any] = self.steps[site].emitted
        calls = [at for at, record in enumerate(laid) if isinstance(record, LibraryCall)]
        self._program.is_speculative = speculative and not calls
        start = 0
        for at in calls:
            self._play_checked(site, laid[start:at])
            self._call_library(site, laid[at])
            start = at + 1
        if laid[start:] or not calls:
            self._play_checked(site, laid[start:])
        laid.clear()

    def steps_at(self, site: int) -> Steps:
        return self.host_steps if site == HOST else self.steps[site]

    def add_laid(self, site: int, size: int) -> None:
        """`play`, or its like for the host. The steps move about `size` bytes."""
        if site != HOST:
            self.play(site)
        elif self.host_steps.emitted:
            self._program.run_on_host(self.host_steps.emitted, size > LARGE_HOST_WORK)
            self.host_steps.emitted = []

    def call_on_host(
        self, function: Callable[[list[HostArray], bytes], object], arrays: Sequence[Spec]
    ) -> None:
        """`function` gets a view of each of these arrays on the host, and the task's scalars."""

        def call(slots: list[int], scalars: bytes, _: None) -> None:
            function([array_at(*_layout(a, slots), None) for a in arrays], scalars)

        self._program.call_python(HOST, call)

    def copy(self, from_site: int, source: Spec, to_site: int, out: Spec) -> None:
        """Both are contiguous, and of one size."""
        self._is_first &= to_site == HOST
        if out.size:
            self._program.copy(from_site, source, to_site, out, out.bytes)

    def synchronize(self) -> None:
        self._program.synchronize()

    def finish(self, new_bytes: int) -> _core.gpu.Program:
        program = self._program
        for (device, stream), steps in zip(self._sites, self.steps, strict=True):
            program.add_site(device.native, stream, steps.scratch_bytes)
        program.host_scratch_bytes = self.host_steps.scratch_bytes
        scratch = sum(steps.scratch_bytes for steps in (*self.steps, self.host_steps))
        program.bytes_allocated = min(new_bytes + scratch, 2**62)
        return program

    def _play_checked(self, site: int, records: list[Any]) -> None:
        checks = [at for at, r in enumerate(records) if isinstance(r, IndexCheck | FaultCheck)]
        if checks and not self._program.is_speculative:
            self._play(site, records[: checks[-1] + 1])
            self.synchronize()
            records = records[checks[-1] + 1 :]
        self._play(site, records)

    def _play(self, site: int, records: list[Any]) -> None:
        device, played = self._sites[site][0], []
        for check in records:
            if isinstance(check, IndexCheck):
                self._program.add_check(_core.gpu.index_check(check.report.offset, *check[1:]))
            elif isinstance(check, FaultCheck):
                self._program.add_check(_core.gpu.fault_check())
        work = [r for r in records if not isinstance(r, IndexCheck | FaultCheck)]
        if device.simulated and self._is_first and not work:
            played.append(_core.gpu.simulated_kernels([], True))
        for are_host_kernels, run in groupby(work, lambda r: isinstance(r, _core.Step)):
            if are_host_kernels:
                played.append(_core.gpu.simulated_kernels(list(run), self._is_first))
                self._is_first = False
            else:
                played += [loaded(record, device) for record in run]
        self._is_first = False
        self._program.play(site, played)

    def _call_library(self, site: int, record: LibraryCall) -> None:
        device = self._sites[site][0]
        library = device.library

        def call(slots: list[int], scalars: bytes, stream: _core.gpu.StreamAccess) -> None:
            def view(spec: Spec) -> Any:
                if spec.slot == _core.SCALAR_SLOT:
                    return read_scalars(spec, scalars)
                address, shape, strides, dtype = _layout(spec, slots)
                return library.view(address, Layout(shape, strides, dtype), None)

            reads, writes = [*map(view, record.reads)], [*map(view, record.writes)]
            on_device = [each for each in reads if isinstance(each, library.xp.ndarray)]
            with (
                closing(stream),
                reporting_errors(device.name),
                library.running(stream, on_device, writes, record.blocks),
                np.errstate(all="ignore"),
            ):
                record.function(library.xp, *reads, *writes)

        if record.blocks or device.simulated:  # so that it holds up its thread only briefly
            self.synchronize()
        self._program.call_python(site, call)


def _layout(spec: Spec, slots: list[int]) -> tuple[int, tuple[int, ...], tuple[int, ...], Any]:
    return slots[spec.slot] + spec.offset, spec.shape, spec.strides, spec.dtype
