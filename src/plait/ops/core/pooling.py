"""The default bodies of the steps for pooling.

Windows are unfolded to (taps, outputs), so that all the arithmetic is on long rows.
"""

import math
from collections.abc import Iterator

import numpy as np

from plait.ops.core.dtypes import DType, float32, float64, int32, int64, largest_exact_integer
from plait.ops.core.specs import Spec
from plait.ops.core.steps import MAX_TILES, Steps
from plait.ops.core.tiles import Tile
from plait.ops.core.unfolding import Fold, unfold
from plait.ops.core.windows import Window

KINDS = ("max", "sum", "avg", "avg_inside")
"""The last is an average that does not count the padding."""

MAX_POOLING_TILES = MAX_TILES // 2  # since each has many steps


class PoolingSteps(Steps):
    def max_pool(self, window: Window, data: Spec, out: Spec) -> None:
        pooler = Pooler(window, "max", data.dtype)
        for tile in pooler.tiles(self, out):
            rows = pooler.unfold(self, data, tile, math.nan)
            best = _column_maxima(self, rows, lowest_finite(data.dtype))
            self.copy(best.reshape(*tile.shape), tile.of(out))

    def pool(
        self, window: Window, kind: str, values: Spec, maxima_of: Spec | None, out: Spec
    ) -> None:
        pooler = Pooler(window, kind, values.dtype)
        divisor, ranks = pooler.divisor(self), maxima_of and pooler.ranks(self)
        for tile in pooler.tiles(self, out):
            rows = pooler.unfold(self, values, tile)
            if maxima_of and ranks:
                winners = pooler.winners(self, maxima_of, tile, ranks)
                rows = pooler.keep_winners(self, ranks, winners, rows)
            with self.staged(tile.of(out), pooler.wide) as total:
                self.sum(rows.reshape(1, *rows.shape), total.reshape(1, 1, tile.size))
                if divisor:
                    counts = tile.of(divisor.broadcast_to(out.shape))
                    self.elementwise("divide", (total, counts), total)

    def unpool(
        self, window: Window, kind: str, head: Spec, maxima_of: Spec | None, out: Spec
    ) -> None:
        pooler = Pooler(window, kind, head.dtype)
        divisor = pooler.divisor(self)
        per_plane = math.prod(window.output_size) * window.elements_per_output
        max_tiles = min(window.max_fold_tiles, MAX_POOLING_TILES)
        limit = self.tile_size(math.prod(head.shape[:2]) * per_plane, max_tiles)
        for planes in self.tiles(head.shape[:2], limit // per_plane):
            shares, target = self.copy_of(planes.of(head), pooler.wide), planes.of(out)
            if divisor:
                self.elementwise("divide", (shares, divisor), shares)
            if pooler.is_global and not maxima_of:
                self.copy(shares, target)
                continue
            fold = Fold(self, window, 0, pooler.wide, target)
            if maxima_of:
                tile_size = pooler.tile_size(self, head)
                pooler.add_at_winners(self, fold, shares, planes.of(maxima_of), tile_size)
            else:
                fold.add(shares, Tile.whole(window.kernel), Tile.whole(window.output_size))
            if fold.result is not target:
                self.copy(fold.result, target)


def lowest_finite(dtype: DType) -> float:
    """What MXNet gives for a window with no finite number to take."""
    return float(np.finfo(dtype).min)


def _reinterpret(data: Spec, dtype: DType) -> Spec:
    return Spec(data.shape, data.strides, dtype, data.context, data.slot, data.offset)


def _column_maxima(steps: Steps, rows: Spec, floor: float) -> Spec:
    """The maximum of each column and `floor`, leaving out NaN."""
    count = rows.shape[0]
    best = steps.scratch((-(-count // 2), rows.shape[1]), rows.dtype)
    if count % 2:
        steps.copy(rows.row(count // 2), best.row(count // 2))
    while half := count // 2:
        pair = rows.narrow(0, 0, half), rows.narrow(0, count - half, half)
        steps.elementwise("fmax", pair, best.narrow(0, 0, half))
        rows, count = best, count - half
    steps.elementwise("fmax", (best.row(0), steps.constant(floor, rows.dtype)), best.row(0))
    return best.row(0)


class Pooler:
    """One kind of pooling over one window, of arrays of one dtype.

    The *winner* of a window is its first maximum. A tap is identified by its *rank*, which counts
    down to 1 and is stored as a float, so that the winner is the maximum with the highest rank.
    """

    def __init__(self, window: Window, kind: str, dtype: DType) -> None:
        self.window, self.kind, self.dtype = window, kind, dtype
        fits_float32 = dtype != float64 and window.taps <= largest_exact_integer(float32)
        self.wide = float32 if fits_float32 else float64
        self.is_global = window.kernel == window.input_size == window.padded_size

    @property
    def counted(self) -> Window:
        """The same window, over just the elements that an average counts."""
        window = self.window
        if self.kind == "avg_inside":
            return window
        size = tuple(n + 2 * pad for n, pad in zip(window.input_size, window.pad, strict=True))
        return window._replace(input_size=size, pad=(0,) * len(size))

    def tile_size(self, steps: Steps, outputs: Spec) -> int:
        """How many elements to unfold at a time."""
        return steps.tile_size(outputs.size * self.window.elements_per_output, MAX_POOLING_TILES)

    def tiles(self, steps: Steps, outputs: Spec, tile_size: int | None = None) -> Iterator[Tile]:
        tile_size = tile_size or self.tile_size(steps, outputs)
        return steps.tiles(outputs.shape, tile_size // self.window.elements_per_output)

    def unfold(self, steps: Steps, data: Spec, tile: Tile, fill: float = 0) -> Spec:
        """The windows of a tile of the outputs, as (taps, outputs)."""
        planes, outputs = tile.split_axes(2)
        rows = unfold(steps, planes.of(data), self.window, outputs, 0, self.wide, fill)
        return rows.reshape(self.window.taps, tile.size)

    def divisor(self, steps: Steps) -> Spec | None:
        """For an average, how many elements each output counts."""
        if self.kind in ("max", "sum"):
            return None
        window = self.counted
        if window.padded_size == window.input_size:
            return steps.constant(window.taps, self.wide)
        counts = steps.scratch(window.output_size, self.wide)
        for axis, size in enumerate(counts.shape):
            with steps.scratch_scope():
                column = size, *[1] * (counts.ndim - 1 - axis)
                lengths = _lengths_inside(steps, window, axis).reshape(*column)
                if axis == 0:
                    steps.copy(lengths, counts)
                else:
                    steps.elementwise(
                        "multiply", (counts, steps.copy_of(lengths, self.wide)), counts
                    )
        steps.elementwise("fmax", (counts, steps.constant(1, self.wide)), counts)
        return counts

    def ranks(self, steps: Steps) -> Spec:
        """The rank of each tap, in the shape of the kernel."""
        ranks = steps.scratch((self.window.taps,), self.wide)
        steps.arange(steps.constant(ranks.size, int64), steps.constant(-1, int64), ranks)
        return ranks.reshape(*self.window.kernel)

    def winners(self, steps: Steps, data: Spec, tile: Tile, ranks: Spec) -> Spec:
        """The rank of the winner for each output in `tile`, or 0 if there is none."""
        rows = self.unfold(steps, data, tile, math.nan)
        steps.elementwise(
            "equal", (rows, _column_maxima(steps, rows, lowest_finite(self.dtype))), rows
        )
        steps.elementwise("multiply", (rows, ranks.reshape(ranks.size, 1)), rows)
        return _column_maxima(steps, rows, 0)

    def keep_winners(self, steps: Steps, ranks: Spec, winners: Spec, values: Spec) -> Spec:
        """(ranks, outputs), with `values` where a rank is the output's winner and 0 elsewhere."""
        # This multiplies the bits as integers, because 0 times an infinite value would not be 0.
        integers = int32 if self.wide == float32 else int64
        rows = steps.scratch((ranks.size, winners.size), integers)
        pair = ranks.reshape(ranks.size, 1), winners.reshape(winners.size)
        steps.elementwise("equal", tuple(_reinterpret(each, integers) for each in pair), rows)
        steps.elementwise("multiply", (rows, _reinterpret(values, integers)), rows)
        return _reinterpret(rows, self.wide)

    def add_at_winners(
        self, steps: Steps, fold: Fold, shares: Spec, data: Spec, tile_size: int
    ) -> None:
        ranks, winners = self.ranks(steps), steps.scratch(shares.shape, self.wide)
        for tile in self.tiles(steps, winners, tile_size):
            found = self.winners(steps, data, tile, ranks)
            steps.copy(found.reshape(*tile.shape), tile.of(winners))
        for taps in steps.tiles(self.window.kernel, tile_size // shares.size):
            rows = self.keep_winners(steps, taps.of(ranks), winners, shares.reshape(shares.size))
            fold.add(rows, taps, Tile.whole(self.window.output_size))


def _lengths_inside(steps: Steps, window: Window, axis: int) -> Spec:
    """For each output position along one axis, how many taps are not in the padding."""
    edges = steps.scratch((2, window.output_size[axis]), int64)
    starts, ends = edges.row(0), edges.row(1)
    stride = steps.constant(window.stride[axis] if starts.size > 1 else 0, int64)
    steps.arange(steps.constant(-window.pad[axis], int64), stride, starts)
    steps.elementwise("add", (starts, steps.constant(window.kernel[axis], int64)), ends)
    bounds = steps.constant(0, int64), steps.constant(window.input_size[axis], int64)
    steps.elementwise("clip", (edges, *bounds), edges)
    steps.elementwise("subtract", (ends, starts), ends)
    return ends
