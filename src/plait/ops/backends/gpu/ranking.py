"""Top-k and sorting. `kernels/ranking.cu` explains the kernels."""

from typing import NamedTuple

from plait.ops.backends.gpu.commands import (
    MAX_THREADS,
    Address,
    Argument,
    CommandSteps,
    blocks_for,
    words,
)
from plait.ops.backends.gpu.sources import kernel, type_name
from plait.ops.backends.gpu.tiling import BUSY_BLOCKS, WARP, ceil_div, next_power_of_two
from plait.ops.core.dtypes import float32, int32, int64, uint32
from plait.ops.core.specs import Spec

POSITION_TYPES = (int64, int32, float32)  # `ranking::PositionType`
MAX_SORTED = 2048  # by one block: `ranking::kMaxSorted`

SHORT_ROW = 128  # up to this length, each element is compared with all the others
MIN_SEGMENT = 8192  # the shortest part of a row that is worth a block of its own
WHOLE_ROW = 4 * MIN_SEGMENT  # splitting a shorter row would not repay the second launch
MAX_SEGMENT = 2**30  # within the kernel's 32-bit counts
SHRINK = 4  # an intermediate selection must shrink the row by this factor to be worth a launch
MERGED_RUNS = 4  # in each launch


class Rows(NamedTuple):
    """Contiguous (outer, length, inner) values, and where each was in the original row."""

    values: Spec
    positions: Spec | None

    @property
    def length(self) -> int:
        return self.values.shape[1]

    @property
    def lines(self) -> int:
        return self.values.shape[0] * self.values.shape[2]

    @property
    def argument(self) -> Argument:
        positions = Address(self.positions) if self.positions else bytes(8)
        kind = POSITION_TYPES.index(self.positions.dtype) if self.positions else 0
        sizes = words(kind, self.lines, *self.values.shape[1:])
        return [Address(self.values), positions, sizes]


class RankingSteps(CommandSteps):
    def topk(self, data: Spec, ascending: bool, values: Spec, positions: Spec | None) -> None:
        if values.size == 0:
            return
        rows, out = Rows(data, None), Rows(values, positions)
        k = out.length
        if rows.length <= SHORT_ROW:
            self._merge(rows, 1, rows.length, ascending, out)
            return
        if data.shape[2] > 1:  # a block reads one line several times, so that must be contiguous
            transposed = self.copy_of(data.transpose(0, 2, 1))
            rows = Rows(transposed.reshape(rows.lines, rows.length, 1), None)
        while rows.length >= SHRINK * k and SHRINK * k <= MAX_SEGMENT // 2:
            span = _segment_length(rows, k)
            if span >= rows.length and k <= MAX_SORTED:
                break
            whole, rest = divmod(rows.length, span)
            kept = self._scratch_rows(whole * k + min(rest, k), out)
            self._select(rows, span, k, ascending, kept)
            rows = kept
        if k <= MAX_SORTED:
            self._select(rows, rows.length, k, ascending, out)
        else:
            self._sort(rows, ascending, out)

    def topk_values(self, data: Spec, ascending: bool, values: Spec) -> None:
        self.topk(data, ascending, values, None)

    def topk_indices(self, data: Spec, ascending: bool, values: Spec, indices: Spec) -> None:
        if indices.dtype in POSITION_TYPES:
            self.topk(data, ascending, values, indices)
        else:
            super().topk_indices(data, ascending, values, indices)

    def _sort(self, rows: Rows, ascending: bool, out: Rows) -> None:
        """Sorts rows that are too long for one block, and keeps as much as `out` has room for."""
        run, source = MAX_SORTED, self._scratch_rows(rows.length, out)
        self._select(rows, run, run, ascending, source)
        spare = None
        while run * MERGED_RUNS < rows.length:
            target = spare or self._scratch_rows(rows.length, out)
            self._merge(source, run, run * MERGED_RUNS, ascending, target)
            source, spare, run = target, source, run * MERGED_RUNS
        self._merge(source, run, rows.length, ascending, out)

    def _select(self, rows: Rows, span: int, k: int, ascending: bool, out: Rows) -> None:
        # Sorting some spare candidates is quicker than another pass over a long segment.
        spare = max(k // 4, min(span // WARP, MAX_THREADS))
        room = max(k, min(next_power_of_two(k + spare), MAX_SORTED))
        segments = ceil_div(rows.length, span)
        unsorted = self.scratch((rows.lines, segments, k), uint32) if k > MAX_SORTED else 0
        self.launch(
            kernel(f"ranking::select<{type_name(rows.values.dtype)}>"),
            blocks_for(rows.lines * segments, 1),
            MAX_THREADS,
            *(rows.argument, out.argument, span, segments, k, room, ascending, unsorted),
        )

    def _merge(self, rows: Rows, run: int, merged: int, ascending: bool, out: Rows) -> None:
        self.launch(
            kernel(f"ranking::merge<{type_name(rows.values.dtype)}>"),
            blocks_for(rows.values.size),
            MAX_THREADS,
            *(rows.argument, out.argument, run, merged, ascending),
        )

    def _scratch_rows(self, length: int, out: Rows) -> Rows:
        """Scratch for an intermediate result. Its rows are contiguous even if the data's aren't."""
        shape = out.lines, length, 1
        positions = self.scratch(shape, int64) if out.positions else None
        return Rows(self.scratch(shape, out.values.dtype), positions)


def _segment_length(rows: Rows, k: int) -> int:
    """How much of a row one block selects from."""
    if rows.length <= WHOLE_ROW:
        return rows.length
    worthwhile = rows.length // max(MIN_SEGMENT, SHRINK * k)
    segments = max(min(worthwhile, BUSY_BLOCKS // rows.lines), 1)
    # In whole warps, so that each segment of a row is as well aligned as the first.
    return min(ceil_div(rows.length, segments * WARP) * WARP, MAX_SEGMENT)
