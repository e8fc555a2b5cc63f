"""Reductions and running sums. `kernels/reducing.cu` and `scanning.cu` explain the kernels."""

from plait.ops.backends.gpu.commands import COUNTER_BYTES, COUNTER_SLOT, CommandSteps
from plait.ops.backends.gpu.sources import kernel, struct_name, type_name
from plait.ops.backends.gpu.tiling import tiling_of
from plait.ops.core.dtypes import int64, uint8, uint32, uint64
from plait.ops.core.specs import Spec
from plait.ops.core.steps import REDUCTIONS

CANDIDATE_BYTES = 16  # `FirstBest::Total`


class ReducingSteps(CommandSteps):
    def reduce(self, function: str, data: Spec, out: Spec) -> None:
        if data.size:
            self._launch_reduction(struct_name(function), data, out.dtype.itemsize, out)
        elif out.size:
            self.copy(self.constant(REDUCTIONS[function] == "prod", out.dtype), out)

    def arg_extreme(self, data: Spec, largest: bool, positions: Spec) -> None:
        self._launch_reduction("Argmax" if largest else "Argmin", data, CANDIDATE_BYTES, positions)

    def cumsum(self, data: Spec, backwards: bool, out: Spec) -> None:
        outer, _, inner = data.shape
        tiling = tiling_of(data.shape)
        scan = kernel(f"scanning::cumsum<{type_name(uint64 if out.dtype == int64 else out.dtype)}>")
        common = scan, tiling.blocks, tiling.threads, tiling.argument, backwards, data
        totals: Spec | int = 0
        if tiling.segments > 1:
            totals = self.scratch((outer, tiling.segments, inner), out.dtype)
            self.launch(*common, totals, 0)
        self.launch(*common, totals, out)

    def _launch_reduction(self, reduction: str, data: Spec, total_bytes: int, out: Spec) -> None:
        tiling, element = tiling_of(data.shape), type_name(data.dtype)
        partials: Spec | int = 0
        arrivals: Spec | int = 0
        if tiling.segments > 1:
            partials = self.scratch((out.size, tiling.segments, total_bytes), uint8)
            arrivals = Spec((tiling.groups,), (uint32.itemsize,), uint32, out.context, COUNTER_SLOT)
            assert arrivals.bytes <= COUNTER_BYTES
        fold = kernel(f"reducing::reduce<reducing::{reduction}<{element}>, {element}>")
        arguments = tiling.argument, data, partials, arrivals, out
        self.launch(fold, tiling.blocks, tiling.threads, *arguments)
