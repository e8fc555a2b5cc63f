"""Splits an index space into rectangular tiles, so that a kernel can work on one at a time."""

import math
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from plait.ops.core.specs import Shape, Spec


class Tile(NamedTuple):
    start: Shape
    shape: Shape

    @classmethod
    def whole(cls, shape: Shape) -> "Tile":
        return cls((0,) * len(shape), shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def of(self, array: Spec, axes: Iterable[int] | None = None) -> Spec:
        """The view of `array` in this tile. The tile's axes are `axes`, or else the first ones."""
        shape, offset = list(array.shape), 0
        axes = range(len(self.shape)) if axes is None else axes
        for axis, start, length in zip(axes, self.start, self.shape, strict=True):
            shape[axis] = length
            offset += start * array.strides[axis]
        return array.view(tuple(shape), array.strides, offset)

    def split_axes(self, count: int) -> tuple["Tile", "Tile"]:
        """The tile along its first `count` axes, and along the others."""
        return (
            Tile(self.start[:count], self.shape[:count]),
            Tile(self.start[count:], self.shape[count:]),
        )


def split_into_tiles(shape: Shape, max_size: int) -> list[Tile]:
    """Tiles of at most `max_size` elements, or of one. Each is a range of the row-major order."""
    size = math.prod(shape)
    if size <= max(max_size, 1):
        return [Tile.whole(shape)] if size else []
    # One axis is cut into nearly equal ranges. Those before it are taken one index at a time.
    axis, inner = 0, size // shape[0]
    while inner > max(max_size, 1):
        axis += 1
        inner //= shape[axis]
    length, rest = shape[axis], shape[axis + 1 :]
    count = -(-length // max(max_size // inner, 1))
    step = -(-length // count)
    return [
        Tile((*outer, start, *[0] * len(rest)), (*[1] * axis, min(step, length - start), *rest))
        for outer in product(*map(range, shape[:axis]))
        for start in range(0, length, step)
    ]
