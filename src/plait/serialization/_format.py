"""The layout of MXNet's array files. Numbers are little-endian, and nothing is padded.

    file    u64 magic, u64 reserved, u64 count, the records, u64 count of names or 0, the names
    name    u64 length, UTF-8
    shape   i32 rank, an i64 for each axis
    record  u32 version, i32 storage, [shape of the values], shape, i32 device type,
            i32 device number, i32 dtype, [i32 dtype and shape of each index],
            the values in C order, [each index]

The parts in brackets are for sparse storage. V1 has no storage field. Before V1 there was no
version either: a record starts with its shape, in u32s. V3 differs from V2 in that a rank may be 0.
"""

import enum
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from plait.arrays._array import HostArray
from plait.engine._context import Context
from plait.ops.core import dtypes

MAGIC = 0x112
V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA

DTYPES: dict[int, dtypes.DType] = {
    0: dtypes.float32,
    1: dtypes.float64,
    2: dtypes.float16,
    3: dtypes.uint8,
    4: dtypes.int32,
    5: dtypes.int8,
    6: dtypes.int64,
    7: dtypes.bool_,
    8: dtypes.int16,
    9: dtypes.uint16,
    10: dtypes.uint32,
    11: dtypes.uint64,
}
BFLOAT16 = 12

PIECE_BYTES = 2**22
"""Values are read and written in pieces, between which Ctrl-C can act."""

_FLAGS = {dtype: flag for flag, dtype in DTYPES.items()}


class Storage(enum.IntEnum):
    dense = 0
    row_sparse = 1
    csr = 2


def encode(
    arrays: Sequence[HostArray], contexts: Sequence[Context], names: Sequence[bytes]
) -> Iterator[bytes | memoryview]:
    """Yields the bytes of a file, in pieces."""
    # MXNet reads V3 only under `np_shape` and V2 only outside it, so a file must not mix them.
    version = V3 if any(values.ndim == 0 for values in arrays) else V2
    yield struct.pack("<QQQ", MAGIC, 0, len(arrays))
    for values, context in zip(arrays, contexts, strict=True):
        yield struct.pack(f"<Iii{values.ndim}q", version, Storage.dense, values.ndim, *values.shape)
        yield struct.pack("<iii", context.device_typeid, context.device_id, _FLAGS[values.dtype])
        for piece in pieces(np.ascontiguousarray(values)):
            # A bool that was never initialised can hold any byte.
            yield (piece != 0 if values.dtype == bool else piece).data
    yield struct.pack("<Q", len(names))
    for name in names:
        yield struct.pack("<Q", len(name)) + name


def pieces(values: HostArray) -> Iterator[HostArray]:
    """Cuts the bytes of a contiguous array into views of at most PIECE_BYTES."""
    flat = values.reshape(-1).view(np.uint8)
    return (flat[start : start + PIECE_BYTES] for start in range(0, flat.size, PIECE_BYTES))
