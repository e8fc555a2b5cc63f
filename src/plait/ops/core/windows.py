"""The shapes of a window that slides over images, and of a convolution.

A *tap* is one position within the kernel.
"""

import math
from typing import NamedTuple

from plait.ops.core.specs import Shape, Spec
from plait.ops.core.tiles import Tile

MAX_FOLD_STEPS = 2048
"""Folding takes several steps for each tile, so this limits the number of its tiles."""


class Window(NamedTuple):
    """Each field has a number for each spatial axis. A rule receives it as a plain tuple."""

    input_size: Shape
    kernel: Shape
    stride: Shape
    dilate: Shape
    pad: Shape
    """The padding before the image. After it there is as much as the last output needs."""
    output_size: Shape

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def padded_size(self) -> Shape:
        extents = extents_of(self.kernel, self.dilate)
        axes = zip(self.input_size, self.pad, self.output_size, self.stride, extents, strict=True)
        return tuple(max(pad + size, (n - 1) * step + span) for size, pad, n, step, span in axes)

    @property
    def elements_per_output(self) -> int:
        """The scratch that one output position needs, for the padded copy or the unfolded one."""
        return max(self.taps, math.prod(self.padded_size) // math.prod(self.output_size))

    @property
    def max_fold_tiles(self) -> int:
        runs = map(disjoint_taps, self.kernel, self.dilate, self.stride, self.output_size)
        steps = math.prod(-(-taps // run) for taps, run in zip(self.kernel, runs, strict=True))
        return max(MAX_FOLD_STEPS // steps, 1)

    def crop(self, outputs: Tile) -> tuple["Window", Tile]:
        """The window that computes just these outputs, and the tile of the input that it reads."""
        starts, sizes, pads = [], [], []
        for axis, extent in enumerate(extents_of(self.kernel, self.dilate)):
            first = outputs.start[axis] * self.stride[axis] - self.pad[axis]
            end = first + (outputs.shape[axis] - 1) * self.stride[axis] + extent
            start, stop = (min(max(edge, 0), self.input_size[axis]) for edge in (first, end))
            starts.append(start)
            sizes.append(stop - start)
            pads.append(max(min(end, 0) - first, 0))
        window = self._replace(input_size=tuple(sizes), pad=tuple(pads), output_size=outputs.shape)
        return window, Tile(tuple(starts), tuple(sizes))


def extents_of(kernel: Shape, dilate: Shape) -> Shape:
    """How many input elements a dilated kernel spans along each axis."""
    return tuple((taps - 1) * gap + 1 for taps, gap in zip(kernel, dilate, strict=True))


def disjoint_taps(taps: int, dilation: int, stride: int, outputs: int) -> int:
    """How many consecutive taps along one axis never cover the same input element."""
    return -(-stride // dilation) if outputs > 1 else taps


class Convolution:
    """The shapes of one convolution. Each group multiplies a (filters, depth) matrix of weights by
    a (depth, output positions) matrix of unfolded input."""

    def __init__(self, window: Window, groups: int, batch: int, channels: int, filters: int):
        self.window, self.groups, self.batch = window, groups, batch
        self.input_shape = (batch, channels, *window.input_size)
        self.weight_shape = (filters, channels // groups, *window.kernel)
        self.output_shape = (batch, filters, *window.output_size)
        self.channels, self.filters = channels // groups, filters // groups  # of one group
        self.depth, self.positions = self.channels * window.taps, math.prod(window.output_size)


class Epilogue(NamedTuple):
    """What follows a convolution's sums: `clip(sums * scale + bias + residual, *bounds)`.

    A part that is None is left out. `scale` and `bias` have an element for each channel of the
    result, and `residual` has its shape. They may have any floating dtype and any strides.
    """

    scale: Spec | None = None
    bias: Spec | None = None
    residual: Spec | None = None
    bounds: tuple[float, float] | None = None
    """They are (0, inf) for ReLU. NaN stays NaN."""
