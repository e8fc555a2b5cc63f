"""Crops and pads. A size is a width and a height, and chance comes from Python's `random`."""

import math
import random
from typing import Any

import numpy as np

from plait._upper.image._resampling import imresize, on_host, size_of
from plait.engine._errors import ArgumentError

Size = tuple[int, int]
Cropped = tuple[Any, tuple[int, int, int, int]]  # the image, and its x, y, width and height

_BORDERS = ("constant", "edge", "symmetric", "wrap", "reflect")


def scale_down(src_size: Size, size: Size) -> Size:
    """`size`, shrunk in proportion as far as is needed to fit in `src_size`."""
    width: float
    height: float
    width, height = size
    if height > src_size[1]:
        width, height = width * src_size[1] / height, src_size[1]
    if width > src_size[0]:
        width, height = src_size[0], height * src_size[0] / width
    return int(width), int(height)


def resize_short(src: Any, size: int, interp: int = 2) -> Any:
    """The image in proportion, with `size` as its shorter side."""
    width, height = size_of(src)
    short = min(width, height)
    return imresize(src, size * width // short, size * height // short, interp)


def fixed_crop(
    src: Any, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2
) -> Any:
    """A copy of this rectangle, resized to `size` if that is given."""
    width, height = size_of(src)
    if not (0 <= x0 < x0 + w <= width and 0 <= y0 < y0 + h <= height):
        raise ArgumentError(
            f"a crop of {w} by {h} at ({x0}, {y0}) is not inside an image of {width} by {height}"
        )
    crop = src[..., y0 : y0 + h, x0 : x0 + w, :]
    return crop.copy() if size is None or tuple(size) == (w, h) else imresize(crop, *size, interp)


def center_crop(src: Any, size: Size, interp: int = 2) -> Cropped:
    """The middle of the image, and its rectangle. An image that is too small is enlarged."""
    width, height = size_of(src)
    w, h = scale_down((width, height), size)
    box = (width - w) // 2, (height - h) // 2, w, h
    return fixed_crop(src, *box, size, interp), box


def random_crop(src: Any, size: Size, interp: int = 2) -> Cropped:
    """The same at a random position."""
    return _crop_anywhere(src, *scale_down(size_of(src), size), size, interp)


def random_size_crop(
    src: Any, size: Size, area: Any, ratio: tuple[float, float], interp: int = 2
) -> Cropped:
    """A random rectangle resized to `size`, or `center_crop` if ten tries do not fit.

    `area` bounds its share of the image, from below or with a pair. `ratio` bounds its width over
    its height.
    """
    width, height = size_of(src)
    least, most = area if np.ndim(area) else (area, 1.0)
    for _ in range(10):
        pixels = random.uniform(least, most) * width * height
        aspect = math.exp(random.uniform(math.log(ratio[0]), math.log(ratio[1])))
        w, h = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < w <= width and 0 < h <= height:
            return _crop_anywhere(src, w, h, size, interp)
    return center_crop(src, size, interp)


def _crop_anywhere(src: Any, w: int, h: int, size: Size, interp: int) -> Cropped:
    width, height = size_of(src)
    box = random.randint(0, width - w), random.randint(0, height - h), w, h
    return fixed_crop(src, *box, size, interp), box


def copyMakeBorder(
    src: Any,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Any = (),
) -> Any:
    """The image with margins, filled as OpenCV's border `type` says.

    0 uses `value`, or `values` with one for each channel. 1 repeats the edge, 2 mirrors, 3 wraps
    around, and 4 mirrors without repeating the edge.
    """
    width, height = size_of(src)
    if type not in range(len(_BORDERS)) or min(top, bot, left, right) < 0:
        raise ArgumentError("type must be from 0 to 4, and no margin may be negative")
    shape = *src.shape[:-3], top + height + bot, left + width + right, src.shape[-1]
    colour = [*values, *[0] * shape[-1]][: shape[-1]] if len(values) else value

    def pad(pixels: Any) -> Any:
        if type:
            margins = [(0, 0), (top, bot), (left, right), (0, 0)][-pixels.ndim :]
            return np.pad(pixels, margins, _BORDERS[type])  # type: ignore[call-overload]
        padded = np.full(shape, colour, pixels.dtype)
        padded[..., top : top + height, left : left + width, :] = pixels
        return padded

    return on_host("copyMakeBorder", pad, src, shape)
