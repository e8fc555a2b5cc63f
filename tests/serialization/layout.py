"""Files put together by hand, with no help from Plait."""

import struct
from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).parent / "samples"
"""MXNet 1.9.1 wrote these, except `plait_*` and `assembled_*`. Each must open for ever."""

V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA


def shape_of(*sizes):
    return struct.pack(f"<i{len(sizes)}q", len(sizes), *sizes)


def dense(shape, data=b"", *, version=V2, storage=0, device=(1, 0), flag=0):
    return (
        struct.pack("<Ii", version, storage)
        + shape_of(*shape)
        + struct.pack("<3i", *device, flag)
        + data
    )


def sparse(shape, values, *indices, index_flag=6):
    """Row-sparse with one index, and CSR with two."""
    values = np.asarray(values, "f4")
    parts = [struct.pack("<Ii", V2, len(indices)), shape_of(*values.shape), shape_of(*shape)]
    parts.append(struct.pack("<3i", 1, 0, 0))
    parts += [struct.pack("<i", index_flag) + shape_of(len(index)) for index in indices]
    parts.append(values.tobytes())
    parts += [np.array(index, "i4" if index_flag == 4 else "i8").tobytes() for index in indices]
    return b"".join(parts)


def file_of(*records, names=(), count=None):
    head = struct.pack("<3Q", 0x112, 0, len(records) if count is None else count)
    tail = [struct.pack("<Q", len(name)) + name for name in names]
    return b"".join([head, *records, struct.pack("<Q", len(names)), *tail])


def described(loaded):
    """All there is to compare in a list or dict of arrays, NumPy's or Plait's."""
    items = loaded.items() if isinstance(loaded, dict) else enumerate(loaded)
    arrays = [(key, np.asarray(array)) for key, array in items]
    return [(key, array.shape, array.dtype, array.tobytes()) for key, array in arrays]
