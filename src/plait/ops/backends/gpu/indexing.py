"""Gather and scatter. `kernels/indexing.cu` and `scattering.cu` explain the kernels."""

from typing import NamedTuple

from plait.ops.backends.gpu.arguments import (
    geometry,
    geometry_of,
    index_dtype,
    input_of,
    merged_axes,
)
from plait.ops.backends.gpu.commands import (
    COUNTER_SLOT,
    MAX_CHECKS,
    MAX_THREADS,
    REPORT_BYTES,
    REPORT_SLOT,
    Address,
    Argument,
    CommandSteps,
    IndexCheck,
    Memset,
    blocks_for,
    words,
)
from plait.ops.backends.gpu.sources import kernel, type_name, word_name
from plait.ops.backends.gpu.tiling import BUSY_BLOCKS, ceil_div
from plait.ops.core.dtypes import int64, uint8, uint64
from plait.ops.core.specs import Spec

BAD_OFFSET = -(2**63)
"""The offset of a bad index. A gather gives zero there, and a scatter does nothing."""

MAX_LOOKUPS = 8  # in one launch: `indexing::kMaxLookups`
LOOKUP_BYTES = 56
PACK_BYTES = 16
SLOTS_PER_WRITER = 2  # a hash table that is half empty has short probes


class Lookup(NamedTuple):
    """One `index_offsets` step."""

    indices: Spec
    lowest: int
    stride: int
    check: IndexCheck

    @property
    def fields(self) -> Argument:
        numbers = words(self.lowest, self.check.size, self.stride)
        return [*input_of(self.indices), numbers, Address(self.check.report)]


class FusedLookups(NamedTuple):
    """`index_offsets` steps that share the launch `emitted[start]`, which their checks follow."""

    start: int
    lookups: tuple[Lookup, ...]
    offsets: Spec
    adds: bool


class IndexingSteps(CommandSteps):
    """The cost of a small lookup is its number of launches. So the `index_offsets` steps for all
    its axes are fused into one launch, with the following `gather` too where that is safe."""

    outputs_are_new = False
    """Whether the outputs are new arrays, which may be written before the indices are checked."""

    _fused: FusedLookups | None = None

    def index_offsets(
        self,
        indices: Spec,
        axis: int,
        size: int,
        stride: int,
        offsets: Spec,
        add: bool,
        negatives: bool = True,
    ) -> None:
        if offsets.size == 0:
            return
        number = sum(isinstance(command, IndexCheck) for command in self.emitted)
        assert number < MAX_CHECKS, "an array has no more axes than that"
        at = REPORT_BYTES * number
        report = Spec((2,), (int64.itemsize,), int64, offsets.context, REPORT_SLOT, at)
        check = IndexCheck(report, indices.dtype, axis, size)
        lookup = Lookup(indices.broadcast_to(offsets.shape), -size * negatives, stride, check)

        last = self._last_fused(offsets)
        if add and last and len(last.lookups) < MAX_LOOKUPS and _can_fuse(last.lookups[0], lookup):
            self._emit_fused(last._replace(lookups=(*last.lookups, lookup)))
        else:
            self._emit_fused(FusedLookups(len(self.emitted), (lookup,), offsets, add))

    def gather(self, source: Spec, offsets: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        source, offsets = source.broadcast_to(out.shape), offsets.broadcast_to(out.shape)
        if self.outputs_are_new and (last := self._last_fused(offsets)):
            self._emit_fused(last, source, out)
            return

        axes, item = merged_axes(source, offsets, out), out.dtype.itemsize
        length, strides = axes[-1]
        in_packs = strides == (item, 0, item) and length * item % PACK_BYTES == 0
        if in_packs:
            axes[-1] = length * item // PACK_BYTES, (PACK_BYTES, 0, PACK_BYTES)
        layout = geometry_of(axes, index_dtype(source, offsets, out))
        self._launch_over(
            out.bytes // PACK_BYTES if in_packs else out.size,
            f"indexing::gather<{word_name(out.dtype)}, {layout.type_name}>",
            *(layout.argument, in_packs, input_of(source), input_of(offsets), out),
        )

    def scatter(self, source: Spec, offsets: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        source, offsets = source.broadcast_to(out.shape), offsets.broadcast_to(out.shape)
        is_overwritten, is_refused = self._find_overwritten(offsets, out)
        layout = geometry(source, offsets, out, is_overwritten.broadcast_to(out.shape))
        self._launch_over(
            out.size,
            f"scattering::write<{word_name(out.dtype)}, {layout.type_name}>",
            *(
                layout.argument,
                input_of(source),
                input_of(offsets),
                out,
                is_overwritten,
                is_refused,
            ),
        )

    def scatter_add(self, source: Spec, offsets: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        source, offsets = source.broadcast_to(out.shape), offsets.broadcast_to(out.shape)
        together = _slice_axes(offsets, out)
        apart = [axis for axis in range(out.ndim) if axis not in together]
        count = _first_along(together, out).size
        places, ranked, order = (self.scratch((1, count, 1), int64) for _ in range(3))

        layout = geometry(_first_along(together, offsets), _first_along(together, out))
        name = f"scattering::list_places<{layout.type_name}>"
        self._launch_over(count, name, layout.argument, input_of(offsets), places)
        self.topk(places, True, ranked, order)

        writers = geometry(_first_along(together, source))
        slices = geometry(_first_along(apart, source), _first_along(apart, out))
        element = type_name(uint64 if out.dtype == int64 else out.dtype)
        self._launch_over(
            out.size,
            f"scattering::add<{element}, {writers.type_name}, {slices.type_name}>",
            *(writers.argument, slices.argument, input_of(source), ranked, order, out),
        )

    def _last_fused(self, offsets: Spec) -> FusedLookups | None:
        """The latest launch, if it computes exactly these offsets, ignoring axes of size 1."""
        last = self._fused
        if last is None or len(self.emitted) != last.start + 1 + len(last.lookups):
            return None
        a, b = _squeezed(last.offsets), _squeezed(offsets)
        is_same = (a.slot, a.offset, a.shape, a.strides) == (b.slot, b.offset, b.shape, b.strides)
        return last if is_same else None

    def _emit_fused(self, fused: FusedLookups, *gathered: Spec) -> None:
        """Replaces the commands from `fused.start` on. `gathered` is a source and an output."""
        start, lookups, offsets, adds = fused
        assert offsets.is_contiguous
        indices = lookups[0].indices
        layout = geometry(*map(_squeezed, (indices, *gathered)))
        table = [
            words(len(lookups), adds),
            *(field for lookup in lookups for field in lookup.fields),
            bytes(LOOKUP_BYTES * (MAX_LOOKUPS - len(lookups))),
        ]
        counters = Spec((MAX_LOOKUPS + 1,), (8,), uint64, offsets.context, COUNTER_SLOT)
        arguments: list[Argument | Spec] = [layout.argument, table, counters, offsets]
        name = f"locate<{type_name(indices.dtype)}"
        if gathered:
            source, out = gathered
            name = f"locate_and_gather<{type_name(indices.dtype)}, {word_name(out.dtype)}"
            arguments += [input_of(source), out]

        del self.emitted[start:]
        blocks = min(blocks_for(offsets.size), BUSY_BLOCKS)  # each ends with an atomic addition
        self.launch(
            kernel(f"indexing::{name}, {layout.type_name}>"), blocks, MAX_THREADS, *arguments
        )
        self.emitted += [lookup.check for lookup in lookups]
        self._fused = None if gathered else fused

    def _find_overwritten(self, offsets: Spec, out: Spec) -> tuple[Spec, Spec]:
        """Finds which writers are overwritten, and whether any has a bad offset."""
        together = _slice_axes(offsets, out)  # a whole slice wins or loses
        offsets, out = _first_along(together, offsets), _first_along(together, out)
        writers, slots = out.size, SLOTS_PER_WRITER * out.size

        # One allocation, so that one memset clears it all.
        cleared = self.scratch((1 + slots + ceil_div(writers, int64.itemsize),), int64)
        is_refused, table = cleared.narrow(0, 0, 1), cleared.narrow(0, 1, slots)
        flags = cleared.row(1 + slots)
        is_overwritten = Spec((writers,), (1,), uint8, flags.context, flags.slot, flags.offset)

        self.emitted.append(Memset(cleared, 0))
        layout = geometry(offsets, out)
        arguments = layout.argument, input_of(offsets), table, slots, is_overwritten, is_refused
        self._launch_over(writers, f"scattering::find_overwritten<{layout.type_name}>", *arguments)
        return is_overwritten.reshape(*out.shape), is_refused

    def _launch_over(self, items: int, name: str, *arguments: Argument | Spec | int) -> None:
        self.launch(kernel(name), blocks_for(items), MAX_THREADS, *arguments)


def _can_fuse(a: Lookup, b: Lookup) -> bool:
    """Whether both lookups can use the same kernel and geometry."""
    first, second = _squeezed(a.indices), _squeezed(b.indices)
    return (first.dtype, first.strides) == (second.dtype, second.strides)


def _squeezed(array: Spec) -> Spec:
    axes = [axis for axis, size in enumerate(array.shape) if size != 1]
    return array.transpose(*axes)


def _slice_axes(offsets: Spec, out: Spec) -> list[int]:
    """The axes along which `out` advances while the offset stays the same."""
    return [a for a in range(out.ndim) if offsets.strides[a] == 0 and out.strides[a] != 0]


def _first_along(axes: list[int], array: Spec) -> Spec:
    """A view of only the first position along each of `axes`."""
    return array.view(
        tuple(1 if a in axes else n for a, n in enumerate(array.shape)), array.strides
    )
