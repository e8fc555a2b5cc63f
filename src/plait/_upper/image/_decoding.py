"""Decodes images with Pillow. The header is read at the call, and the pixels in a task."""

import importlib
import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from plait import engine
from plait import ndarray as nd
from plait._upper._host import as_current, as_nd, as_numpy, is_array
from plait.context import cpu
from plait.engine._errors import ArgumentError, ArgumentTypeError, FormatError, MissingFileError

# Pillow has others, of which some are programs that it would run, such as EPS.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF", "JPEG2000")


def imread(
    filename: str | os.PathLike[str], flag: int = 1, to_rgb: bool = True, out: Any = None
) -> Any:
    """`imdecode` of a file's contents."""
    try:
        data = Path(filename).read_bytes()
    except FileNotFoundError as error:
        raise MissingFileError(error.errno, error.strerror, error.filename) from None
    return _decode(data, os.fspath(filename), flag, to_rgb, out)


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    """An image of uint8 from encoded bytes: RGB, or BGR without `to_rgb`, or grey if `flag` is 0.

    An orientation in the metadata is ignored. Damage after the header is a late failure.
    """
    if is_array(buf) or isinstance(buf, np.ndarray):
        buf = as_numpy(buf).astype(np.uint8).tobytes()
    if not isinstance(buf, bytes | bytearray | memoryview):
        raise ArgumentTypeError(f"imdecode needs bytes or an array, not {type(buf).__name__}")
    return _decode(bytes(buf), "the buffer", flag, to_rgb, out)


def import_pillow() -> Any:
    try:
        return importlib.import_module("PIL.Image")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("reading images needs Pillow: pip install pillow") from error


def open_image(data: bytes, source: str) -> Any:
    """Pillow's image, of which only the header has been read."""
    pillow = import_pillow()
    try:
        return pillow.open(io.BytesIO(data), formats=_FORMATS)
    except (OSError, ValueError, pillow.DecompressionBombError) as error:
        raise FormatError(f"{source} is not an image that can be read: {error}") from error


def pixels_of(image: Any, mode: str, source: str) -> Any:
    """A NumPy array of uint8, whose last axis has the channels of Pillow's `mode`."""
    try:
        if image.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them
            image = import_pillow().fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if mode != "RGBA":
            image.info.pop("transparency", None)
        return np.atleast_3d(np.asarray(image.convert(mode)))
    except (OSError, ValueError, SyntaxError) as error:
        raise FormatError(f"{source} is a damaged image: {error}") from error


def _decode(data: bytes, source: str, flag: int, to_rgb: bool, out: Any) -> Any:
    if flag not in (0, 1):
        raise ArgumentError(f"flag must be 0 for grey or 1 for colour, not {flag!r}")
    image = open_image(data, source)

    def decode(pixels: Any) -> None:
        values = pixels_of(image, "RGB" if flag else "L", source)
        pixels[...] = values if to_rgb else values[..., ::-1]

    result = nd.empty((image.height, image.width, 3 if flag else 1), cpu(), "uint8")
    engine.push(decode, writes=[result], name="imdecode")
    if out is None:
        return as_current(result)
    result.copyto(as_nd(out))
    return out
