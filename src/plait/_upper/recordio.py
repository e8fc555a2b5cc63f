"""`mx.recordio`: reads and writes `.rec` files, and packs an image and its labels as a record."""

import io
import os
from collections.abc import Callable
from typing import IO, Any, Self

import numpy as np

from plait import _mxnet
from plait._upper import _records
from plait._upper._records import IRHeader, pack, unpack
from plait._upper.image._decoding import import_pillow, open_image, pixels_of
from plait.engine._errors import ArgumentError, PlaitError
from plait.ops.core.attributes import choice

__all__ = [
    "IRHeader",
    "MXIndexedRecordIO",
    "MXRecordIO",
    "pack",
    "pack_img",
    "unpack",
    "unpack_img",
]


class MXRecordIO:
    """A file of records, each of any bytes. `flag` is "r" to read it or "w" to write it."""

    def __init__(self, uri: str | os.PathLike[str], flag: str) -> None:
        self._outputs: list[IO[Any]] = []
        self.uri, self.flag = os.fspath(uri), choice("flag", flag, ("r", "w"))
        self.writable = flag == "w"
        self.open()

    def open(self) -> None:
        """Goes to the start of the file. For writing, this empties it."""
        self.close()
        if self.writable:
            self._outputs.append(open(self.uri, "wb"))  # noqa: SIM115
        else:  # each read opens the file, so that threads and processes can share this object
            self._path = os.path.realpath(self.uri, strict=True)
        self._position, self.is_open = 0, True

    def close(self) -> None:
        """Finishes writing."""
        self.is_open = False
        while self._outputs:
            self._outputs.pop().close()

    def reset(self) -> None:
        """The same as `open`."""
        self.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def write(self, buf: bytes) -> None:
        """Appends a record."""
        self._require("w")
        self._position += self._outputs[0].write(_records.framed(buf))

    def read(self) -> bytes | None:
        """The next record, or None at the end of the file."""
        self._require("r")
        is_at_end = self._position == os.path.getsize(self._path)
        return None if is_at_end else self._read_at(self._position)

    def _read_at(self, offset: int) -> bytes:
        record, self._position = _records.read_at(self._path, offset)
        return record

    def _require(self, flag: str) -> None:
        if not self.is_open or self.flag != flag:
            raise PlaitError(f"{self.uri} is not open with the flag {flag!r}")


class MXIndexedRecordIO(MXRecordIO):
    """Records by key. The text file `idx_path` has each key's offset, and `keys` lists them."""

    def __init__(
        self,
        idx_path: str | os.PathLike[str],
        uri: str | os.PathLike[str],
        flag: str,
        key_type: Callable[[Any], Any] = int,
    ) -> None:
        self.idx_path, self.key_type = idx_path, key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        super().open()
        if self.writable:
            self._outputs.append(open(self.idx_path, "w", encoding="utf-8"))  # noqa: SIM115
        self.idx = {} if self.writable else _records.read_index(self.idx_path, self.key_type)
        self.keys = list(self.idx)

    def seek(self, idx: Any) -> None:
        """Makes the record with this key the next one that `read` gives."""
        self._require("r")
        self._position = self.idx[idx]

    def tell(self) -> int:
        """The offset of the next record."""
        return self._position

    def read_idx(self, idx: Any) -> bytes:
        """The record with this key. Threads may call this at the same time."""
        self._require("r")
        return self._read_at(self.idx[idx])

    def write_idx(self, idx: Any, buf: bytes) -> None:
        """Appends a record with this key."""
        key, offset = self.key_type(idx), self._position
        self.write(buf)
        self._outputs[1].write(f"{key}\t{offset}\n")
        self.idx[key] = offset
        self.keys.append(key)


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """`pack` for a NumPy image that is grey, BGR or BGRA, as in OpenCV. `quality` is for JPEG."""
    is_png = choice("img_fmt", img_fmt.lower(), (".jpg", ".jpeg", ".png")) == ".png"
    pixels = np.atleast_3d(img)
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        raise ArgumentError(f"an image has 1, 3 or 4 channels, last, not the shape {pixels.shape}")
    pixels = np.rint(pixels).clip(0, 255).astype(np.uint8)
    image = import_pillow().fromarray(_in_other_order(pixels if is_png else pixels[..., :3]))
    encoded = io.BytesIO()
    image.save(encoded, "PNG" if is_png else "JPEG", quality=quality)
    return pack(header, encoded.getvalue())


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, Any]:
    """The header and a NumPy image: BGR if `iscolor` is 1, grey if 0, and as it is stored if -1."""
    header, encoded = unpack(s)
    image = open_image(encoded, "the record")
    mode = "RGB" if iscolor else "L"
    if iscolor < 0 and image.has_transparency_data:
        mode = "RGBA"
    elif iscolor < 0 and image.mode.startswith(("1", "L", "I")):
        mode = "L"
    return header, _in_other_order(pixels_of(image, mode, "the record")).copy()


def _in_other_order(pixels: Any) -> Any:
    """Swaps red and blue, or drops the axis of a single channel."""
    channels = pixels.shape[2]
    return pixels[..., 0] if channels == 1 else pixels[..., [2, 1, 0, 3][:channels]]


__getattr__ = _mxnet.module_getattr(__name__)
