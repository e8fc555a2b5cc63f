"""The default steps of convolution, which unfold a tile of the images and multiply matrices."""

import math
from collections.abc import Iterator, Sequence

from plait.ops.core.dtypes import accumulation_dtype
from plait.ops.core.specs import Spec
from plait.ops.core.steps import MAX_TILES, Steps
from plait.ops.core.tiles import Tile
from plait.ops.core.unfolding import Fold, unfold
from plait.ops.core.windows import Convolution, Epilogue

LARGE_TILE = 2**22
"""Up to this many elements are unfolded at once if that saves splitting an image or a kernel."""

# Images are viewed as (groups, channels of a group, batch, ...), since a matrix product needs the
# axes in that order. They are split into tiles of (batch, groups, ...).
_BATCH, _GROUPS = 2, 0


class UnfoldingSteps(Steps):
    """A back end inherits these, and overrides them for the layers that it has kernels for."""

    def convolve(
        self, layer: Convolution, data: Spec, weight: Spec, epilogue: Epilogue, out: Spec
    ) -> None:
        tiling = _Tiling(self, layer)
        weights = tiling.weight_matrices(tiling.for_matmul(weight))
        epilogue = tiling.with_columns(epilogue, out)
        for planes, outputs in tiling.tiles():
            columns = tiling.input_matrices(data, planes, outputs)
            result = tiling.product(_groups_of(planes, weights), columns)
            tiling.store(result, epilogue, out, planes, outputs)

    def convolve_backward_data(
        self, layer: Convolution, head: Spec, weight: Spec, bias: Spec | None, out: Spec
    ) -> None:
        tiling, window = _Tiling(self, layer), layer.window
        weight = tiling.for_matmul(weight).reshape(layer.groups, layer.filters, *weight.shape[1:])
        epilogue = tiling.with_columns(Epilogue(bias=bias), out)
        # A large kernel allows few tiles of the outputs, so its taps are split into tiles as well.
        max_outputs = tiling.tile_size(window.max_fold_tiles) // tiling.elements_per_output
        max_columns = max(tiling.tile_size(), LARGE_TILE) // max(layer.channels, 1)
        for planes in self.tiles((layer.batch, layer.groups), max_outputs // layer.positions):
            target = tiling.select(out, planes)
            fold = Fold(self, window, _BATCH, accumulation_dtype(out.dtype), target)
            for outputs in self.tiles(window.output_size, max_outputs):
                rows = tiling.output_matrices(head, planes, outputs)
                for taps in self.tiles(window.kernel, max_columns // planes.size // outputs.size):
                    weights = taps.of(_groups_of(planes, weight), range(3, weight.ndim))
                    shape = (*weights.shape[:2], layer.channels * taps.size)
                    weights = self.contiguous(weights).reshape(*shape).transpose(0, 2, 1)
                    fold.add(tiling.product(weights, rows), taps, outputs)
            if bias or fold.result is not target:
                tiling.store(fold.result, epilogue, out, planes)

    def convolve_backward_weight(
        self, layer: Convolution, data: Spec, head: Spec, out: Spec
    ) -> None:
        tiling = _Tiling(self, layer)
        with self.staged(out, accumulation_dtype(out.dtype)) as result:
            if layer.batch == 0:
                self.clear(result)
            for planes, outputs in tiling.tiles():
                rows = tiling.output_matrices(head, planes, outputs)
                columns = tiling.input_matrices(data, planes, outputs).transpose(0, 2, 1)
                total = _groups_of(planes, tiling.weight_matrices(result))
                if planes.start[0] == 0 and not any(outputs.start):  # these groups' first tile
                    tiling.product(rows, columns, total)
                else:
                    self.elementwise("add", (total, tiling.product(rows, columns)), total)

    def apply_in_turn(
        self, sums: Spec, calls: Sequence[tuple[str, Sequence[Spec]]], out: Spec
    ) -> None:
        """Applies each function to the last result and its operands. It may overwrite `sums`."""
        for count, (function, operands) in enumerate(calls, 1):
            result = out if count == len(calls) and out.dtype == sums.dtype else sums
            self.elementwise(function, (sums, *operands), result)
            sums = result
        if sums is not out:
            self.copy(sums, out)


class _Tiling:
    """Cuts one convolution into tiles, and emits the steps for a tile."""

    def __init__(self, steps: UnfoldingSteps, layer: Convolution) -> None:
        self.steps, self.layer = steps, layer
        unfolded = layer.channels * layer.window.elements_per_output
        self.elements_per_output = max(unfolded, layer.filters, 1)

    def tile_size(self, max_tiles: int = MAX_TILES) -> int:
        """How many elements to unfold at a time."""
        layer, window = self.layer, self.layer.window
        image = layer.groups * layer.positions * self.elements_per_output
        # Each tile reads all the weights, and copies the rows that a dilated kernel steps over.
        skipped_rows = (window.kernel[0] - 1) * (window.dilate[0] - 1)
        overhead = 2 * layer.channels * skipped_rows * math.prod(window.padded_size[1:])
        at_least = max(math.prod(layer.weight_shape), overhead, min(image, LARGE_TILE))
        return max(self.steps.tile_size(layer.batch * image, max_tiles), at_least)

    def tiles(self) -> Iterator[tuple[Tile, Tile]]:
        """Yields tiles of (batch, groups), each with a tile of the output positions."""
        shape = (self.layer.batch, self.layer.groups, *self.layer.window.output_size)
        for tile in self.steps.tiles(shape, self.tile_size() // self.elements_per_output):
            yield tile.split_axes(2)

    def select(self, images: Spec, planes: Tile, positions: Tile | None = None) -> Spec:
        """A tile of (batch, channels, ...), as (groups, channels of a group, batch, ...)."""
        (batch, channels, *size), (per_image, per_channel, *strides) = images.shape, images.strides
        count = channels // self.layer.groups
        grouped = images.view(
            (self.layer.groups, count, batch, *size),
            (count * per_channel, per_channel, per_image, *strides),
        )
        tile = planes.of(grouped, (_BATCH, _GROUPS))
        return positions.of(tile, range(3, tile.ndim)) if positions else tile

    def for_matmul(self, data: Spec) -> Spec:
        return self.steps.contiguous(data, self.steps.matmul_input_dtype(data.dtype))

    def weight_matrices(self, weight: Spec) -> Spec:
        return weight.reshape(self.layer.groups, self.layer.filters, self.layer.depth)

    def input_matrices(self, data: Spec, planes: Tile, outputs: Tile) -> Spec:
        images, dtype = self.select(data, planes), self.steps.matmul_input_dtype(data.dtype)
        columns = unfold(self.steps, images, self.layer.window, outputs, _BATCH, dtype)
        batch, groups = planes.shape
        return columns.reshape(groups, self.layer.depth, batch * outputs.size)

    def output_matrices(self, head: Spec, planes: Tile, outputs: Tile) -> Spec:
        rows = self.for_matmul(self.select(head, planes, outputs))
        batch, groups = planes.shape
        return rows.reshape(groups, self.layer.filters, batch * outputs.size)

    def product(self, a: Spec, b: Spec, out: Spec | None = None) -> Spec:
        out = out or self.steps.scratch((*a.shape[:2], b.shape[2]), accumulation_dtype(a.dtype))
        if a.size and b.size:
            self.steps.matmul(a, b, out)
        else:
            self.steps.clear(out)
        return out

    def with_columns(self, epilogue: Epilogue, out: Spec) -> Epilogue:
        """With its vectors in the form that broadcasts against `select`."""
        groups, wide = self.layer.groups, accumulation_dtype(out.dtype)
        shape = (groups, out.shape[1] // groups, *[1] * (out.ndim - 1))
        scale, bias = (
            vector and self.steps.contiguous(vector, wide).reshape(*shape)
            for vector in (epilogue.scale, epilogue.bias)
        )
        return epilogue._replace(scale=scale, bias=bias)

    def store(
        self, sums: Spec, epilogue: Epilogue, out: Spec, planes: Tile, positions: Tile | None = None
    ) -> None:
        """Applies the epilogue to `sums`, which it may overwrite, and writes a tile of `out`."""
        steps, out = self.steps, self.select(out, planes, positions)
        sums = sums if sums.shape == out.shape else sums.reshape(*out.shape)
        scale, bias, residual, bounds = epilogue
        calls: list[tuple[str, list[Spec]]] = []
        if scale:
            calls.append(("multiply", [_groups_of(planes, scale)]))
        if bias:
            calls.append(("add", [_groups_of(planes, bias)]))
        if residual:
            part = self.select(residual, planes, positions)
            part = part if part.dtype == sums.dtype else steps.copy_of(part, sums.dtype)
            calls.append(("add", [part]))
        if bounds:
            calls.append(("clip", [steps.constant(each, sums.dtype) for each in bounds]))
        steps.apply_in_turn(sums, calls, out)


def _groups_of(planes: Tile, array: Spec) -> Spec:
    """The part of (groups, ...) that a tile of (batch, groups) uses."""
    return planes.split_axes(1)[1].of(array)
