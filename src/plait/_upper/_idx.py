"""The IDX format, of MNIST's files."""

import gzip
import math
import os
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from plait.engine._errors import FormatError


def read_idx(path: str | os.PathLike[str], ndim: int) -> Any:
    """The bytes of an IDX file, which may be compressed, in their shape."""
    data = Path(path).read_bytes()
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise FormatError(f"{path} is damaged: {error}") from error
    start = 4 + 4 * ndim
    if len(data) < start or data[:4] != bytes([0, 0, 8, ndim]):
        raise FormatError(f"{path} is not an IDX file of bytes with {ndim} axes")
    shape = struct.unpack_from(f">{ndim}I", data, 4)
    if len(data) - start != math.prod(shape):
        raise FormatError(f"{path} has {len(data) - start} values, but claims the shape {shape}")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape).copy()
