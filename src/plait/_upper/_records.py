"""MXNet's RecordIO format, of `.rec` files and their `.idx` files.

A record is stored in parts, each of which has the magic number, its kind and length, and its bytes
padded to a multiple of four. A record is cut wherever it contains the aligned magic number.
"""

import os
import struct
from collections.abc import Callable, Iterator
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from plait.engine._errors import ArgumentError, FormatError

_MAGIC = 0xCED7230A
_PART_HEADER = struct.Struct("<II")
_LENGTH_BITS = 29
_ONLY, _FIRST, _MIDDLE, _LAST = range(4)
_IMAGE_HEADER = struct.Struct("<IfQQ")


def framed(record: bytes) -> bytes:
    """The record as it is stored."""
    if len(record) >> _LENGTH_BITS:
        raise ArgumentError(f"a record must have under 512 MiB, not {len(record)} bytes")
    cuts = 4 * np.flatnonzero(np.frombuffer(record, "<u4", len(record) // 4) == _MAGIC)
    parts = [record[start + 4 : end] for start, end in pairwise([-4, *cuts, len(record)])]
    kinds = [_FIRST, *[_MIDDLE] * (len(cuts) - 1), _LAST] if len(cuts) else [_ONLY]
    return b"".join(
        _PART_HEADER.pack(_MAGIC, kind << _LENGTH_BITS | len(part)) + part + bytes(-len(part) % 4)
        for kind, part in zip(kinds, parts, strict=True)
    )


def _parts(file: BinaryIO) -> Iterator[int]:
    """Moves to the bytes of each of a record's parts and yields their length, then past them."""
    size, kind = os.fstat(file.fileno()).st_size, _FIRST
    while kind not in (_ONLY, _LAST):
        offset, header = file.tell(), file.read(_PART_HEADER.size)
        magic, word = _PART_HEADER.unpack(header.ljust(_PART_HEADER.size, b"\0"))
        kind, length = divmod(word, 1 << _LENGTH_BITS)
        end = offset + _PART_HEADER.size + length
        if magic != _MAGIC or end > size:
            raise FormatError(f"{file.name} has no whole record at offset {offset}")
        yield length
        file.seek(end + -length % 4)


def read_at(path: str, offset: int) -> tuple[bytes, int]:
    """The record at `offset`, and the offset of the next one."""
    with open(path, "rb") as file:
        file.seek(offset)
        return struct.pack("<I", _MAGIC).join(map(file.read, _parts(file))), file.tell()


def _find_offsets(path: str) -> Iterator[int]:
    with open(path, "rb") as file:
        while file.peek(1):
            yield file.tell()
            list(_parts(file))


def read_index(path: str | os.PathLike[str], key_type: Callable[[str], Any]) -> dict[Any, int]:
    """The offset for each key."""
    try:
        lines = filter(str.strip, Path(path).read_text("utf-8-sig").splitlines())
        rows = (line.rsplit(None, 1) for line in lines)
        return {key_type(key): int(offset) for key, offset in rows}
    except ValueError as error:
        raise FormatError(f"{path} must have a key and an offset a line: {error}") from error


class Records:
    """The records of a file, by position. Threads and processes may share it."""

    def __init__(self, path: str | os.PathLike[str], index: str | os.PathLike[str] | None) -> None:
        self.path = os.path.realpath(path, strict=True)
        self.offsets = (
            read_index(index, int) if index else dict(enumerate(_find_offsets(self.path)))
        )
        if not self.offsets and os.path.getsize(path):
            raise FormatError(f"{index} lists none of the records of {path}")
        self.keys = list(self.offsets)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, position: int) -> bytes:
        return self.by_key(self.keys[position])

    def by_key(self, key: int) -> bytes:
        if key not in self.offsets:
            raise ArgumentError(f"{self.path} has no record with the key {key}")
        return read_at(self.path, self.offsets[key])[0]


class IRHeader(NamedTuple):
    """What comes before an image. `flag` is the length of `label`, or 0 if that is one number."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, s: bytes) -> bytes:
    """A record of an `IRHeader`, whose `flag` is worked out here, and an encoded image."""
    _, label, *ids = header
    if isinstance(label, Real):
        return _IMAGE_HEADER.pack(0, label, *ids) + s
    labels = np.asarray(label, "<f4")
    return _IMAGE_HEADER.pack(labels.size, 0, *ids) + labels.tobytes() + s


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The header of a record, and the encoded image."""
    start = _IMAGE_HEADER.size + 4 * int.from_bytes(s[:4], "little")
    if len(s) < start:
        raise FormatError(f"a record of {len(s)} bytes is too short to hold an image")
    header = IRHeader(*_IMAGE_HEADER.unpack_from(s))
    if header.flag:
        header = header._replace(label=np.frombuffer(s[_IMAGE_HEADER.size : start], "<f4").copy())
    return header, s[start:]
