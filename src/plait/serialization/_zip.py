"""Reads MXNet 2's files, which are zip archives of `.npy` files, with NumPy's reader."""

import math
import os
import zipfile
from typing import IO

import numpy as np
from numpy.lib import format as npy

from plait import _core
from plait.arrays._array import HostArray
from plait.engine._errors import FormatError
from plait.ops.core.dtypes import DTYPES
from plait.serialization._files import Path, as_path, as_plait_errors

_STARTS = (b"PK\x03\x04", b"PK\x05\x06")  # the second is that of an empty archive


def read_if_zip(fname: Path) -> dict[str, HostArray] | None:
    """The arrays by name, or None if it is a file of another kind. Nothing is unpickled."""
    path = as_path(fname, "load")
    if not os.path.isfile(path):  # looking into a pipe would consume it
        return None
    with as_plait_errors("load", path), open(path, "rb") as file:
        if file.read(4) not in _STARTS:
            return None
        arrays: dict[str, HostArray] = {}
        part = "the zip archive"
        try:
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    part, name = repr(member.filename), member.filename.removesuffix(".npy")
                    if name == member.filename:
                        raise ValueError("it is not a .npy file")
                    if name in arrays:
                        raise ValueError("the name occurs twice")
                    with archive.open(member) as contents:
                        arrays[name] = _read_array(contents, member.file_size)
        except MemoryError:
            raise
        except Exception as error:  # the readers and decompressors have many classes between them
            reason = str(error) or "it ends too soon"
            raise FormatError(f"load: {path!r}: cannot read {part}: {reason}") from None
    return arrays


def _read_array(contents: IO[bytes], size: int) -> HostArray:
    """Checks the header first, so that a damaged one allocates nothing."""
    is_first_version = npy.read_magic(contents) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, stored = read_header(contents)
    dtype = np.dtype(stored).newbyteorder("=")
    if dtype not in DTYPES:
        raise ValueError(f"Plait has no dtype {stored}")
    if len(shape) > _core.MAX_AXES:
        raise ValueError(f"an array has at most {_core.MAX_AXES} axes, not {len(shape)}")
    needed, left = math.prod(shape) * dtype.itemsize, size - contents.tell()
    if needed != left:
        raise ValueError(f"{dtype} of shape {shape} takes {needed} bytes, but it has {left}")
    contents.seek(0)
    return npy.read_array(contents, allow_pickle=False).astype(dtype, copy=False)
