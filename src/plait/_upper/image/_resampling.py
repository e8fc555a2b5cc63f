"""Resizes and rotates images, in tasks.

Resizing follows OpenCV, as MXNet does, because trained models expect its pixels. Pillow's filters
give others, since they blur what they shrink.
"""

import math
import random
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from plait import engine
from plait import ndarray as nd
from plait._upper._host import as_nd, as_numpy, like
from plait.context import cpu
from plait.engine._errors import ArgumentError, ArgumentTypeError

_NEAREST, _LINEAR, _CUBIC, _AREA, _LANCZOS, _AUTO, _RANDOM = 0, 1, 2, 3, 4, 9, 10


def on_host(name: str, compute: Callable[[Any], Any], src: Any, shape: tuple[int, ...]) -> Any:
    """Queues a NumPy function of an image, whose result has this shape."""
    image = as_nd(src)
    result = nd.empty(shape, cpu(), image.dtype)

    def run(pixels: Any, out: Any) -> None:
        out[...] = compute(pixels)

    engine.push(run, [image.detach().as_in_context(cpu())], [result], name=name)
    return like(src, result.as_in_context(image.context))


def size_of(src: Any) -> tuple[int, int]:
    """The width and height of an image, or of a batch of them."""
    if src.ndim not in (3, 4) or not src.size:
        raise ArgumentError(f"an image has a height, a width and channels, not shape {src.shape}")
    return src.shape[-2], src.shape[-3]


def imresize(src: Any, w: int, h: int, interp: int = 1, out: Any = None) -> Any:
    """The image with this width and height.

    `interp` is 0 for nearest, 1 for linear, 2 for cubic, 3 for area or 4 for Lanczos. 9 chooses
    cubic to enlarge, area to shrink and linear for a mixture, and 10 chooses at random.
    """
    width, height = size_of(src)
    if w < 1 or h < 1:
        raise ArgumentError(f"an image cannot be resized to {w} by {h}")
    interp = choose_interpolation(interp, (height, width, h, w))
    shape = *src.shape[:-3], h, w, src.shape[-1]

    def resize(pixels: Any) -> Any:
        # Each row is one flat axis, since NumPy is slow over an axis of three channels.
        shrinks, channels = w <= width and h <= height, pixels.shape[-1]
        rows, weights = _taps(height, h, interp, shrinks)
        values = _blend(pixels.reshape(-1, height, width * channels), 1, rows, weights[..., None])
        columns, weights = _taps(width, w, interp, shrinks)
        columns = (columns[..., None] * channels + np.arange(channels)).reshape(len(columns), -1)
        values = _blend(values, 2, columns, weights.repeat(channels, 1)).reshape(shape)
        if pixels.dtype.kind not in "iu":
            return values
        limits = np.iinfo(pixels.dtype)
        return np.floor(values + 0.5).clip(limits.min, limits.max)

    result = on_host("imresize", resize, src, shape)
    return result if out is None else result.copyto(out)


def choose_interpolation(interp: int, sizes: tuple[int, ...] = ()) -> int:
    """One of the five methods. `sizes` are the old height and width, and then the new ones."""
    if interp == _AUTO:
        if not sizes:
            return _CUBIC
        height, width, h, w = sizes
        grows, shrinks = w > width and h > height, w < width and h < height
        return _CUBIC if grows else _AREA if shrinks else _LINEAR
    if interp == _RANDOM:
        return random.randint(_NEAREST, _LANCZOS)
    if interp not in range(5):
        raise ArgumentError(f"interp must be from 0 to 4, or 9 or 10, not {interp!r}")
    return interp


def _blend(values: Any, axis: int, sources: Any, weights: Any) -> Any:
    total = values.take(sources[0], axis) * weights[0]
    for positions, weight in zip(sources[1:], weights[1:], strict=True):
        total += values.take(positions, axis) * weight
    return total


@lru_cache(256)
def _taps(old: int, new: int, interp: int, shrinks: bool) -> tuple[Any, Any]:
    """The positions that are blended and their weights, with a column for each new pixel."""
    scale, at = 1 / (new / old), np.arange(new)
    sources: Any = np.floor(at * scale)[None]
    if interp == _NEAREST:
        weights = np.ones_like(sources)
    elif interp == _AREA and shrinks:
        sources = sources + np.arange(math.ceil(scale) + 1)[:, None]
        overlap = np.minimum(sources + 1, (at + 1) * scale) - np.maximum(sources, at * scale)
        weights = overlap.clip(0)
    elif interp == _AREA:
        beyond = (at + 1 - (sources[0] + 1) * (new / old)).clip(0) % 1
        sources, weights = sources + np.arange(2)[:, None], np.stack([1 - beyond, beyond])
    else:
        radius, centres = {_LINEAR: 1, _CUBIC: 2, _LANCZOS: 4}[interp], (at + 0.5) * scale - 0.5
        sources = np.floor(centres) + np.arange(1 - radius, 1 + radius)[:, None]
        weights = _kernel(interp, abs(sources - centres))
    return sources.clip(0, old - 1).astype(int), (weights / weights.sum(0)).astype(np.float32)


def _kernel(interp: int, distance: Any) -> Any:
    if interp == _LINEAR:
        return 1 - distance
    if interp == _LANCZOS:
        return np.sinc(distance) * np.sinc(distance / 4)
    near = (1.25 * distance - 2.25) * distance**2 + 1
    return np.where(distance <= 1, near, -0.75 * (distance - 1) * (distance - 2) ** 2)


def imrotate(src: Any, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> Any:
    """Rotates float32 images whose channels come first. A batch may have an angle for each.

    The corners are filled with zeros. `zoom_in` leaves none of those, and `zoom_out` keeps the
    whole image in view.
    """
    if zoom_in and zoom_out:
        raise ArgumentError("zoom_in and zoom_out exclude each other")
    if src.dtype != np.float32:
        raise ArgumentTypeError(f"only float32 can be rotated, not {np.dtype(src.dtype)}")
    if src.ndim not in (3, 4):
        raise ArgumentError(f"an image has channels, a height and a width, not shape {src.shape}")
    count, angles = math.prod(src.shape[:-3]), np.radians(as_numpy(rotation_degrees).ravel())
    if len(angles) not in (1, count):
        raise ArgumentError(f"there are {len(angles)} angles for {count} images")

    def rotate(pixels: Any) -> Any:
        images = zip(pixels.reshape(-1, *pixels.shape[-3:]), np.resize(angles, count), strict=True)
        return np.reshape([_rotated(*each, zoom_in, zoom_out) for each in images], pixels.shape)

    return on_host("imrotate", rotate, src, src.shape)


def _rotated(image: Any, angle: float, zoom_in: bool, zoom_out: bool) -> Any:
    _, height, width = image.shape
    cos, sin = math.cos(angle), math.sin(angle)
    growth = abs(cos) + abs(sin) * max(height / width, width / height)
    zoom = growth if zoom_out else 1 / growth if zoom_in else 1
    y, x = np.ogrid[:height, :width]
    y, x = zoom * (y - (height - 1) / 2), zoom * (x - (width - 1) / 2)
    rows, columns = x * sin + y * cos + (height - 1) / 2, x * cos - y * sin + (width - 1) / 2
    framed = np.pad(image, [(0, 0), (1, 1), (1, 1)])
    return sum(
        framed[:, (row + 1).clip(0, height + 1), (column + 1).clip(0, width + 1)]
        * ((1 - abs(rows - row)) * (1 - abs(columns - column)))
        for row in (np.floor(rows).astype(int) + step for step in (0, 1))
        for column in (np.floor(columns).astype(int) + step for step in (0, 1))
    )


def random_rotate(
    src: Any, angle_limits: tuple[float, float], zoom_in: bool = False, zoom_out: bool = False
) -> Any:
    """`imrotate` by a uniform angle for each image, from NumPy's global generator."""
    angles = np.random.uniform(*angle_limits, size=src.shape[:-3])  # noqa: NPY002
    return imrotate(src, angles, zoom_in, zoom_out)
