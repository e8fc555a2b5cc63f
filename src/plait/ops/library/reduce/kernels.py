"""Emits reductions of arrays with any strides and dtype, in bounded scratch.

The back ends reduce only the middle axis of a contiguous array. Any other input is copied into that
form, one tile at a time, and the tiles' partial results are then reduced in turn.
"""

import math
from collections.abc import Iterator, Sequence

from plait import _core
from plait.ops.core.dtypes import DType, int64
from plait.ops.core.specs import Shape, Spec, collapse_axes, merge_around_axis, replace_at
from plait.ops.core.steps import REDUCTIONS, Steps, reduction_dtype
from plait.ops.core.tiles import Tile, split_into_tiles

MIN_COLUMNS = 1024  # in a tile of a reduction down columns, so that copies have long rows


def reduce_axes(
    steps: Steps, function: str, data: Spec, axes: Shape, out: Spec, casts: Sequence[DType] = ()
) -> None:
    """`Steps.reduce` over any axes of `data`, after converting it to each of `casts` in turn.

    `out` is contiguous, has the `reduction_dtype`, and may have any shape of the right size.
    """
    casts = [*casts, steps.reduce_input_dtype(function, casts[-1] if casts else data.dtype)]
    assert out.dtype == reduction_dtype(function, casts[-1])
    if data.size == 0:
        empty = steps.contiguous(data, casts[-1]).reshape(out.size, 0, 1)
        steps.reduce(function, empty, out.reshape(out.size, 1, 1))
        return
    out = out.reshape(*collapse_axes(data.shape, axes))
    if order := data.memory_order():  # so that only the smaller result is transposed
        data, out = data.transpose(*order), out.transpose(*order)
        axes = tuple(map(order.index, axes))

    if data.size <= steps.min_tile_size or _needs_little_scratch(steps, data, axes, out, casts):
        _reduce_contiguous(steps, function, _converted(steps, data, casts), axes, out)
        return
    for group, result, tiles in _groups(steps, data, axes, out):
        if len(tiles) == 1:
            _reduce_contiguous(steps, function, _converted(steps, group, casts), axes, result)
            continue
        partials = steps.scratch((len(tiles), *result.shape), out.dtype)
        for index, tile in enumerate(tiles):
            with steps.scratch_scope():
                terms = _converted(steps, tile.of(group, sorted(axes)), casts)
                _reduce_contiguous(steps, function, terms, axes, partials.row(index))
        stacked = result.broadcast_to((1, *result.shape))
        _reduce_contiguous(steps, REDUCTIONS[function], partials, (0,), stacked)


def find_extremes(steps: Steps, data: Spec, axes: Shape, largest: bool, out: Spec) -> None:
    """`Steps.arg_extreme` over consecutive axes of `data`, which count as one flat axis.

    `out` is contiguous int64, and may have any shape of the right size, which is not 0.
    """
    dtype = steps.reduce_input_dtype("arg_extreme", data.dtype)

    def rows_of(tile: Spec) -> Spec:
        start, end = (axes[0], axes[-1] + 1) if axes else (0, 0)
        sizes = tile.shape[:start], tile.shape[start:end], tile.shape[end:]
        return steps.contiguous(tile, dtype).reshape(*map(math.prod, sizes))

    def search(rows: Spec, positions: Spec) -> None:
        steps.arg_extreme(rows, largest, positions.reshape(rows.shape[0], 1, rows.shape[2]))

    if data.is_contiguous and data.dtype == dtype:
        search(rows_of(data), out)
        return
    out = out.reshape(*collapse_axes(data.shape, axes))
    for group, result, tiles in _groups(steps, data, axes, out):
        if len(tiles) == 1:
            search(rows_of(group), result)
            continue
        function, shape = "max" if largest else "min", (len(tiles), result.size)
        positions = steps.scratch(shape, int64)
        values = steps.scratch(shape, reduction_dtype(function, dtype))
        skipped = 0
        for index, tile in enumerate(tiles):
            with steps.scratch_scope():
                rows, found = rows_of(tile.of(group, axes)), positions.row(index)
                search(rows, found)
                steps.elementwise("add", (found, steps.constant(skipped, int64)), found)
                best = values.row(index).reshape(*replace_at(rows.shape, 1, 1))
                steps.reduce(function, rows, best)
            skipped += tile.size
        # The first tile with the best value has the answer.
        offsets = steps.scratch((result.size,), int64)
        search(values.reshape(1, *shape), offsets)
        row_bytes = steps.constant(positions.strides[0], int64)
        steps.elementwise("multiply", (offsets, row_bytes), offsets)
        steps.gather(positions.row(0), offsets, result.reshape(result.size))


def _groups(
    steps: Steps, data: Spec, axes: Shape, out: Spec
) -> Iterator[tuple[Spec, Spec, list[Tile]]]:
    """Splits the axes that are kept. Each group has a `scratch_scope` of its own.

    It yields a group's data, its part of `out`, and the tiles that split its reduced axes.
    """
    kept = [axis for axis in range(data.ndim) if axis not in axes]
    reduced_shape = tuple(data.shape[axis] for axis in sorted(axes))
    tile_size = steps.tile_size(data.size)
    columns = math.prod(data.shape[max(axes, default=-1) + 1 :])
    group_size = max(tile_size // math.prod(reduced_shape), min(columns, MIN_COLUMNS))
    for group in steps.tiles(tuple(data.shape[axis] for axis in kept), group_size):
        tiles = split_into_tiles(reduced_shape, tile_size // group.size)
        yield group.of(data, kept), group.of(out, kept), tiles


def _needs_little_scratch(
    steps: Steps, data: Spec, axes: Shape, out: Spec, casts: Sequence[DType]
) -> bool:
    """Whether `data` needs no copy, and the first pass over it leaves a small result."""
    if not data.is_contiguous or any(dtype != data.dtype for dtype in casts):
        return False
    sizes, passes = _plan_passes(data, axes)
    return data.size // sizes[passes[0]] <= max(out.size, steps.min_tile_size)


def _converted(steps: Steps, data: Spec, casts: Sequence[DType]) -> Spec:
    for dtype in casts:
        if dtype != data.dtype:
            data = steps.copy_of(data, dtype)
    return steps.contiguous(data)


def _plan_passes(data: Spec, axes: Shape) -> tuple[Shape, list[int]]:
    """The merged shape of contiguous `data`, and which of its axes to reduce, the longest first.

    That order leaves the least work for the later passes. There is always at least one pass.
    """
    result_strides = tuple([0 if a in axes else stride for a, stride in enumerate(data.strides)])
    merged = _core.merged_axes(data, data.view(data.shape, result_strides))
    sizes = (*[size for size, _ in merged], 1)
    passes = [axis for axis, (_, strides) in enumerate(merged) if strides[1] == 0]
    return sizes, sorted(passes, key=sizes.__getitem__)[::-1] or [len(merged)]


def _reduce_contiguous(steps: Steps, function: str, data: Spec, axes: Shape, out: Spec) -> None:
    """`out` has the rank of `data`, and any strides."""
    sizes, passes = _plan_passes(data, axes)
    for axis in passes:
        outer, length, inner = merge_around_axis(sizes, axis)
        is_final = axis == passes[-1] and out.is_contiguous
        totals = out if is_final else steps.scratch((outer, inner), out.dtype)
        steps.reduce(function, data.reshape(outer, length, inner), totals.reshape(outer, 1, inner))
        function, data, sizes = REDUCTIONS[function], totals, replace_at(sizes, axis, 1)
    if data is not out:
        steps.copy(data.reshape(*out.shape), out)
