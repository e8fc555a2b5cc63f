"""What convolution and pooling share: reading a window's attributes, and unfolding in NumPy."""

from collections.abc import Iterator
from itertools import product
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.specs import Shape, Spec
from plait.ops.core.windows import Window

LAYOUTS = {1: ("NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
"""For each number of spatial axes: with the channels first, and with them last."""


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
