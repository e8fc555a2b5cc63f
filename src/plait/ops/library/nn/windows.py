"""A window that slides over images, and the copies that convolution and pooling are made of.

*Unfolding* lays out what each tap of the window sees at each place. *Folding* is its transpose.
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
from plait.ops.core.steps import Steps

LAYOUTS = {1: ("NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
"""For each number of spatial axes: with the channels first, and with them last."""


class Window(NamedTuple):
    """Each field has a number for each spatial axis. A rule receives it as a plain tuple."""

    sizes: Shape
    kernel: Shape
    stride: Shape
    dilate: Shape
    pad: Shape
    """Before the image. After it there is as much as the last place needs."""
    places: Shape

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def padded(self) -> Shape:
        extents = extents_of(self.kernel, self.dilate)
        axes = zip(self.sizes, self.pad, self.places, self.stride, extents, strict=True)
        return tuple(max(pad + size, (n - 1) * step + span) for size, pad, n, step, span in axes)

    @property
    def footprint(self) -> int:
        """The most elements that one plane takes, padded or unfolded."""
        return max(math.prod(self.padded), self.taps * math.prod(self.places))


def extents_of(kernel: Shape, dilate: Shape) -> Shape:
    return tuple((taps - 1) * gap + 1 for taps, gap in zip(kernel, dilate, strict=True))


def spatial_rank(data: Spec) -> int:
    if data.ndim - 2 not in LAYOUTS:
        raise ArgumentError(
            f"data needs a batch axis, a channel axis and 1 to 3 more, but has shape {data.shape}"
        )
    return data.ndim - 2


def per_axis(name: str, value: object, rank: int, lowest: int, optional: bool = True) -> Shape:
    """A number for each spatial axis. If there are none, each is the lowest."""
    given = attributes.optional_integers(name, value, lowest)
    if not given and optional:
        return (lowest,) * rank
    if len(given) != rank:
        raise ArgumentError(f"{name} needs {rank} numbers, one for each spatial axis, not {given}")
    return given


def room_to_slide(sizes: Shape, extents: Shape, pad: Shape) -> Shape:
    """How far a window can move along each axis."""
    padded = tuple(size + 2 * each for size, each in zip(sizes, pad, strict=True))
    room = tuple(size - extent for size, extent in zip(padded, extents, strict=True))
    if min(room) < 0:
        raise ArgumentError(f"the kernel spans {extents}, but the padded data only {padded}")
    return room


def parts(
    steps: Steps, out: Spec, count: int, elements: int, at_least: int = 0
) -> Iterator[tuple[int, int]]:
    """Cuts `count` items of so many `elements` into runs, and yields each start and length.

    A run may have `at_least` elements. The scratch that it takes is used again for the next.
    """
    length = max(steps.min_tile_size, at_least) // max(elements, 1)
    for tile in steps.tiles((count,), length):
        yield tile.start[0], tile.shape[0]


def unfold(steps: Steps, images: Spec, window: Window, dtype: DType, fill: float = 0) -> Spec:
    """From (a, b, *sizes) with any strides, to contiguous (a, *kernel, b, *places)."""
    if window.padded != window.sizes:
        padded = steps.scratch(images.shape[:2] + window.padded, dtype)
        steps.copy(steps.constant(fill, dtype), padded)
        steps.copy(images, _interior(padded, window))
        images = padded
    return steps.copy_of(_taps(images, window), dtype)


def fold(steps: Steps, columns: Spec, window: Window, out: Spec) -> None:
    """Adds up (a, *kernel, b, *places) into (a, b, *sizes) with any strides.

    `columns` is contiguous, with that many elements, or else with those of one tap for all.
    """
    is_direct = window.padded == window.sizes and out.dtype == columns.dtype
    total = out if is_direct else steps.scratch(out.shape[:2] + window.padded, columns.dtype)
    taps = _taps(total, window)
    is_tiled = (
        window.kernel == window.stride and max(window.dilate) == 1 and taps.size == total.size
    )
    if not is_tiled:
        steps.clear(total)
    columns = columns.reshape(*taps.shape) if columns.size == taps.size else columns
    columns = columns.broadcast_to(taps.shape)

    # One step must not write an element twice, so taps that may meet take turns.
    turns = map(_runs_apart, window.kernel, window.dilate, window.stride, window.places)
    for turn, ranges in enumerate(product(*turns)):
        source, target = columns, taps
        for axis, (start, length) in enumerate(ranges, 1):
            source, target = source.narrow(axis, start, length), target.narrow(axis, start, length)
        if turn == 0:
            steps.copy(source, target)
        else:
            steps.elementwise("add", (target, source), target)
    if not is_direct:
        steps.copy(_interior(total, window), out)


def _runs_apart(taps: int, gap: int, stride: int, places: int) -> list[tuple[int, int]]:
    """Cuts an axis of the kernel into runs that are shorter than its stride."""
    run = -(-stride // gap) if places > 1 else taps
    return [(start, min(run, taps - start)) for start in range(0, taps, run)]


def _interior(padded: Spec, window: Window) -> Spec:
    for axis, (pad, size) in enumerate(zip(window.pad, window.sizes, strict=True), 2):
        padded = padded.narrow(axis, pad, size)
    return padded


def _taps(padded: Spec, window: Window) -> Spec:
    """A view of (a, b, *padded) as (a, *kernel, b, *places)."""

    def strides(counts: Shape, gaps: Shape) -> Iterator[int]:
        axes = zip(counts, gaps, padded.strides[2:], strict=True)
        return (stride * (gap if count > 1 else 1) for count, gap, stride in axes)

    (a, b), (a_stride, b_stride) = padded.shape[:2], padded.strides[:2]
    within, between = strides(window.kernel, window.dilate), strides(window.places, window.stride)
    return padded.view(
        (a, *window.kernel, b, *window.places), (a_stride, *within, b_stride, *between)
    )


# The same for references.


def unfolded(xp: ModuleType, images: Any, window: Window, fill: float = 0) -> Any:
    """From (batch, channels, *sizes) to float64 (batch, channels, taps, *places)."""
    padded = xp.full(images.shape[:2] + window.padded, fill, "float64")
    padded[_interior_key(window)] = images
    return xp.stack([padded[key] for key in _tap_keys(window)], axis=2)


def folded(xp: ModuleType, columns: Any, window: Window) -> Any:
    padded = xp.zeros(columns.shape[:2] + window.padded, "float64")
    for tap, key in enumerate(_tap_keys(window)):
        padded[key] += columns[:, :, tap]
    return padded[_interior_key(window)]


def _interior_key(window: Window) -> tuple[Any, ...]:
    return ..., *(slice(pad, pad + n) for pad, n in zip(window.pad, window.sizes, strict=True))


def _tap_keys(window: Window) -> Iterator[tuple[Any, ...]]:
    axes = zip(window.kernel, window.dilate, window.stride, window.places, strict=True)
    slices = [
        [slice(tap * gap, tap * gap + places * stride, stride) for tap in range(count)]
        for count, gap, stride, places in axes
    ]
    return ((..., *key) for key in product(*slices))
