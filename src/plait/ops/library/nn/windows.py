"""A window that slides over images, and the copies that convolution and pooling are made of.

A *tap* is one position within the kernel. *Unfolding* (im2col) copies out the input element that
each tap covers, for each output position. *Folding* (col2im) is its transpose.
"""

import math
from collections.abc import Iterator
from itertools import product
from types import ModuleType
from typing import Any, NamedTuple

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.dtypes import DType
from plait.ops.core.specs import Shape, Spec
from plait.ops.core.steps import MAX_TILES, Steps
from plait.ops.core.tiles import Tile

LAYOUTS = {1: ("NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
"""For each number of spatial axes: with the channels first, and with them last."""

MAX_FOLD_STEPS = 2048
"""Folding takes several steps for each tile, so this limits its tiles more than MAX_TILES does."""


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
        runs = map(_disjoint_taps, self.kernel, self.dilate, self.stride, self.output_size)
        steps = math.prod(-(-taps // run) for taps, run in zip(self.kernel, runs, strict=True))
        return min(max(MAX_FOLD_STEPS // steps, 1), MAX_TILES)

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


def spatial_rank(data: Spec) -> int:
    if data.ndim - 2 not in LAYOUTS:
        raise ArgumentError(
            f"data needs a batch axis, a channel axis and 1 to 3 more, but has shape {data.shape}"
        )
    return data.ndim - 2


def per_axis(name: str, value: object, rank: int, lowest: int, optional: bool = True) -> Shape:
    """Reads an attribute with a number for each spatial axis. Each defaults to `lowest`."""
    given = attributes.optional_integers(name, value, lowest)
    if not given and optional:
        return (lowest,) * rank
    if len(given) != rank:
        raise ArgumentError(f"{name} needs {rank} numbers, one for each spatial axis, not {given}")
    return given


def sliding_range(sizes: Shape, extents: Shape, pad: Shape) -> Shape:
    """How far a window can move along each axis."""
    padded = tuple(size + 2 * each for size, each in zip(sizes, pad, strict=True))
    room = tuple(size - extent for size, extent in zip(padded, extents, strict=True))
    if min(room) < 0:
        raise ArgumentError(f"the kernel spans {extents}, but the padded data only {padded}")
    return room


def unfold(
    steps: Steps,
    images: Spec,
    window: Window,
    outputs: Tile,
    at: int,
    dtype: DType,
    fill: float = 0,
) -> Spec:
    """Unfolds (..., *input_size), with any strides, to contiguous (..., *outputs.shape).

    The axes of the kernel are inserted at axis `at`, and the padding has the value `fill`.
    """
    window, inputs = window.crop(outputs)
    images = inputs.of(images, _spatial_axes(images, window))
    if window.padded_size != window.input_size:
        padded = _padded_scratch(steps, images, window, dtype)
        steps.copy(steps.constant(fill, dtype), padded)
        steps.copy(images, _interior(padded, window))
        images = padded
    return steps.copy_of(_unfolded_view(images, window, at), dtype)


class Fold:
    """Adds up unfolded values of `dtype` into images of the shape of `out`.

    `result` is `out` itself if that needs neither padding nor conversion, and otherwise scratch.
    Each tap must be added exactly once for each output position.
    """

    def __init__(self, steps: Steps, window: Window, at: int, dtype: DType, out: Spec) -> None:
        self._steps, self._window, self._at = steps, window, at
        is_direct = window.padded_size == window.input_size and out.dtype == dtype
        total = out if is_direct else _padded_scratch(steps, out, window, dtype)
        self.result = out if is_direct else _interior(total, window)
        self._unfolded = _unfolded_view(total, window, at)
        self._is_one_to_one = (
            window.kernel == window.stride
            and max(window.dilate) == 1
            and self._unfolded.size == total.size
        )
        self._is_empty = True
        if not self._is_one_to_one:
            steps.clear(total)

    def add(self, values: Spec, taps: Tile, outputs: Tile) -> None:
        """`values` is contiguous with the size of those tiles unfolded, or broadcasts to them."""
        window, kernel_axes = self._window, range(self._at, self._at + len(taps.shape))
        targets = outputs.of(self._unfolded, _spatial_axes(self._unfolded, window))
        targets = taps.of(targets, kernel_axes)
        values = values.reshape(*targets.shape) if values.size == targets.size else values
        values = values.broadcast_to(targets.shape)

        # A step must not write an element twice, so taps that can overlap are added in turn.
        runs = [*map(_disjoint_taps, taps.shape, window.dilate, window.stride, outputs.shape)]
        for start in product(*map(range, [0] * len(runs), taps.shape, runs)):
            lengths = (min(run, n - i) for i, run, n in zip(start, runs, taps.shape, strict=True))
            turn = Tile(start, tuple(lengths))
            source, target = turn.of(values, kernel_axes), turn.of(targets, kernel_axes)
            if self._is_empty or self._is_one_to_one:
                self._steps.copy(source, target)
            else:
                self._steps.elementwise("add", (target, source), target)
            self._is_empty = False


def _disjoint_taps(taps: int, dilation: int, stride: int, outputs: int) -> int:
    """How many consecutive taps along one axis never cover the same input element."""
    return -(-stride // dilation) if outputs > 1 else taps


def _spatial_axes(images: Spec, window: Window) -> range:
    return range(images.ndim - len(window.kernel), images.ndim)


def _padded_scratch(steps: Steps, images: Spec, window: Window, dtype: DType) -> Spec:
    return steps.scratch(images.shape[: -len(window.kernel)] + window.padded_size, dtype)


def _interior(padded: Spec, window: Window) -> Spec:
    return Tile(window.pad, window.input_size).of(padded, _spatial_axes(padded, window))


def _unfolded_view(padded: Spec, window: Window, at: int) -> Spec:
    """(..., *padded_size) as (..., *output_size), with the kernel's axes inserted at axis `at`."""
    rank = len(window.kernel)

    def strides(counts: Shape, gaps: Shape) -> Iterator[int]:
        axes = zip(counts, gaps, padded.strides[-rank:], strict=True)
        return (stride * (gap if count > 1 else 1) for count, gap, stride in axes)

    of_taps = strides(window.kernel, window.dilate)
    of_outputs = strides(window.output_size, window.stride)
    return padded.view(
        (*padded.shape[:at], *window.kernel, *padded.shape[at:-rank], *window.output_size),
        (*padded.strides[:at], *of_taps, *padded.strides[at:-rank], *of_outputs),
    )


def reference_unfold(xp: ModuleType, images: Any, window: Window, fill: float = 0) -> Any:
    """From (batch, channels, *input_size) to float64 (batch, channels, taps, *output_size)."""
    padded = xp.full(images.shape[:2] + window.padded_size, fill, "float64")
    padded[_interior_key(window)] = images
    return xp.stack([padded[key] for key in _tap_keys(window)], axis=2)


def reference_fold(xp: ModuleType, columns: Any, window: Window) -> Any:
    """The transpose of `reference_unfold`."""
    padded = xp.zeros(columns.shape[:2] + window.padded_size, "float64")
    for tap, key in enumerate(_tap_keys(window)):
        padded[key] += columns[:, :, tap]
    return padded[_interior_key(window)]


def _interior_key(window: Window) -> tuple[Any, ...]:
    axes = zip(window.pad, window.input_size, strict=True)
    return ..., *(slice(pad, pad + size) for pad, size in axes)


def _tap_keys(window: Window) -> Iterator[tuple[Any, ...]]:
    axes = zip(window.kernel, window.dilate, window.stride, window.output_size, strict=True)
    slices = [
        [slice(tap * gap, tap * gap + outputs * stride, stride) for tap in range(count)]
        for count, gap, stride, outputs in axes
    ]
    return ((..., *key) for key in product(*slices))
