"""Reductions and running sums. `kernels/reducing.cu` and `scanning.cu` explain the kernels."""

from collections.abc import Sequence
from typing import NamedTuple

from plait.ops.backends.gpu.commands import (
    COUNTER_BYTES,
    COUNTER_SLOT,
    Argument,
    CommandSteps,
    CudaKernel,
)
from plait.ops.backends.gpu.expressions import Expression, generate_code
from plait.ops.backends.gpu.mapping import map_arguments
from plait.ops.backends.gpu.sources import joined, kernel, struct_name, type_name
from plait.ops.backends.gpu.tiling import tiling_of
from plait.ops.core.dtypes import int64, uint8, uint32, uint64
from plait.ops.core.specs import Shape, Spec
from plait.ops.core.steps import REDUCTIONS

CANDIDATE_BYTES = 16  # `FirstBest::Total`


class Reduction(NamedTuple):
    """One launch that reduces."""

    struct: str
    """Its name in `reducing.cu`."""
    data: Spec
    partials: Spec | None
    """None if no line is cut into segments."""
    out: Spec

    @property
    def template_arguments(self) -> str:
        element = type_name(self.data.dtype)
        return f"reducing::{self.struct}<{element}>, {element}"


class ReducingSteps(CommandSteps):
    opening_reduction: Reduction | None = None
    """For fusion: the first command, if that is a reduction."""

    def reduce(self, function: str, data: Spec, out: Spec) -> None:
        if data.size:
            self._launch_reduction(struct_name(function), data, out.dtype.itemsize, out)
        elif out.size:
            self.copy(self.constant(REDUCTIONS[function] == "prod", out.dtype), out)

    def arg_extreme(self, data: Spec, largest: bool, positions: Spec) -> None:
        self._launch_reduction("Argmax" if largest else "Argmin", data, CANDIDATE_BYTES, positions)

    def reduce_mapped(
        self,
        reduction: Reduction,
        expression: Expression,
        arrays: Sequence[Spec],
        parameters: Sequence[Spec],
    ) -> None:
        """Reduces what the expression gives for the first array, which is never accessed.

        That has the elements of `reduction.data` in the same order. All the arrays have one shape.
        """
        code = generate_code(expression._replace(is_reduced=True))
        geometry, (_, *operands), packable = map_arguments(arrays, parameters, code.width)
        fold = kernel(
            f"fusing::reduce<{reduction.template_arguments}, {code.struct}, {geometry.type_name}>"
        )
        fold = fold._replace(source=joined([fold, CudaKernel(code.source, code.struct)]))
        source = geometry.argument, [bytes(8), *operands], packable  # the first has no address
        self.launch_fold(fold, reduction.data.shape, reduction.partials, reduction.out, *source)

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

    def partials_for(self, lines: Shape, total_bytes: int) -> Spec | None:
        """The scratch for reducing the middle axis of `lines`, if that is cut into segments."""
        (outer, _, inner), segments = lines, tiling_of(lines).segments
        return self.scratch((outer * inner, segments, total_bytes), uint8) if segments > 1 else None

    def launch_fold(
        self,
        fold: CudaKernel,
        lines: Shape,
        partials: Spec | None,
        out: Spec,
        *source: Argument | Spec | int,
    ) -> None:
        """Launches a kernel that calls `reducing::fold_lines` with elements from `source`."""
        tiling = tiling_of(lines)
        joining: tuple[Spec | int, ...] = 0, 0
        if tiling.segments > 1:
            arrivals = Spec((tiling.groups,), (uint32.itemsize,), uint32, out.context, COUNTER_SLOT)
            assert partials is not None
            assert arrivals.bytes <= COUNTER_BYTES
            joining = partials, arrivals
        self.launch(fold, tiling.blocks, tiling.threads, tiling.argument, *source, *joining, out)

    def _launch_reduction(self, struct: str, data: Spec, total_bytes: int, out: Spec) -> None:
        reduction = Reduction(struct, data, self.partials_for(data.shape, total_bytes), out)
        if not self.emitted:
            self.opening_reduction = reduction
        fold = kernel(f"reducing::reduce<{reduction.template_arguments}>")
        self.launch_fold(fold, data.shape, reduction.partials, out, data)
