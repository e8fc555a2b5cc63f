"""Readers of the files that data sets come in: MNIST's IDX, and MXNet's RecordIO."""

import gzip
import math
import os
import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from plait.engine._errors import ArgumentError

_RECORD_MAGIC = struct.pack("<I", 0xCED7230A)
_IMAGE_HEADER = struct.Struct("<IfQQ")  # the number of labels, or 0 and the only label; two ids


def read_idx(path: str | os.PathLike[str], ndim: int) -> Any:
    """The bytes of an IDX file, which may be compressed, in their shape."""
    data = Path(path).read_bytes()
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ArgumentError(f"{path} is damaged: {error}") from error
    start = 4 + 4 * ndim
    if len(data) < start or data[:4] != bytes([0, 0, 8, ndim]):
        raise ArgumentError(f"{path} is not an IDX file of bytes with {ndim} axes")
    shape = struct.unpack_from(f">{ndim}I", data, 4)
    if len(data) - start != math.prod(shape):
        raise ArgumentError(f"{path} has {len(data) - start} values, but claims the shape {shape}")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape).copy()


class Records:
    """The records of a `.rec` file, by position. Threads and processes may share it."""

    def __init__(self, path: str | os.PathLike[str], index: str | os.PathLike[str] | None) -> None:
        self.path, self.size = os.path.abspath(path), os.path.getsize(path)
        if index is None:
            self.offsets = dict(enumerate(self._scan()))
        else:
            try:
                lines = [line.split() for line in Path(index).read_text().splitlines()]
                self.offsets = {int(key): int(offset) for key, offset in filter(None, lines)}
            except ValueError as error:
                raise ArgumentError(f"{index} must have a key and an offset a line") from error
        self.keys = list(self.offsets)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, position: int) -> bytes:
        return self.by_key(self.keys[position])

    def by_key(self, key: int) -> bytes:
        if key not in self.offsets:
            raise ArgumentError(f"{self.path} has no record with the key {key}")
        with open(self.path, "rb") as file:
            file.seek(self.offsets[key])
            return self._read(file)

    def _scan(self) -> list[int]:
        offsets = []
        with open(self.path, "rb") as file:
            while file.tell() < self.size:
                offsets.append(file.tell())
                self._read(file)
        return offsets

    def _read(self, file: BinaryIO) -> bytes:
        """A record is cut into parts wherever it contains the magic number."""
        parts = []
        while True:
            offset, header = file.tell(), file.read(8)
            kind, length = divmod(int.from_bytes(header[4:], "little"), 1 << 29)
            if header[:4] != _RECORD_MAGIC or offset + 8 + length > self.size:
                raise ArgumentError(f"{self.path} has no whole record at offset {offset}")
            parts.append(file.read(length))
            file.seek(-length % 4, os.SEEK_CUR)
            if kind in (0, 3):  # the only part, or the last
                return _RECORD_MAGIC.join(parts)


def unpack_image(record: bytes) -> tuple[Any, bytes]:
    """The label, which is a number or a vector, and the encoded image."""
    count = int.from_bytes(record[:4], "little")
    start = _IMAGE_HEADER.size + 4 * count
    if len(record) < start:
        raise ArgumentError(f"a record of {len(record)} bytes is too short to hold an image")
    labels = np.frombuffer(record[_IMAGE_HEADER.size : start], "<f4").copy()
    return labels if count else _IMAGE_HEADER.unpack_from(record)[1], record[start:]
