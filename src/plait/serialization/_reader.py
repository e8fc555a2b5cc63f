"""Reads array files, and checks every field of them. `_format.py` has the layout.

The first pass checks the whole structure and skips the values. Only then are arrays
allocated, so a bad file costs no more memory than a few times its own size.
"""

import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from plait import _core
from plait.arrays._array import HostArray, NDArray
from plait.engine._context import Context, cpu, gpu
from plait.engine._errors import FormatError, RangeError
from plait.engine.gpu.device import num_gpus
from plait.ops.core.attributes import warn
from plait.ops.core.dtypes import DType, float32, int64
from plait.ops.core.specs import Output, Shape, contiguous_strides
from plait.serialization._format import BFLOAT16, DTYPES, MAGIC, V1, V2, V3, Storage, pieces

Fetch = Callable[[int, memoryview], int]
"""Fills a buffer from an offset of the source, and returns how many bytes there were."""

MIN_RECORD_BYTES = 20

_BFLOAT16_BITS = np.dtype("V2")
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, as from numpy.savez, torch.save or MXNet 2 (see npx.load)",
    b"\x93NUMPY": "a .npy file",
    b"\x1f\x8b": "a gzip file",
    b"\x89HDF": "an HDF5 file",
    b"version ": "a Git LFS pointer",
    b"\x80": "a pickle",
    b"{": "JSON",
    b"<": "HTML or XML",
}


class Extent(NamedTuple):
    """Contiguous elements, all of which lie inside the source."""

    offset: int
    shape: Shape
    dtype: DType


class Record(NamedTuple):
    shape: Shape
    dtype: DType
    gpu_id: int | None
    values: Extent
    indices: tuple[HostArray, ...] | None
    """For a sparse array, the indices at which its values belong in the dense one."""


class Reader:
    def __init__(self, label: str, fetch: Fetch, size: int, sparse_limit: int) -> None:
        self._label, self._fetch, self._size = label, fetch, size
        self._sparse_limit, self._zero_bytes = sparse_limit, 0
        self._offset = 0
        self._field_offset = 0
        """The offset of the field that was read last, which errors report."""
        self._part = "the header"

    def read_file(self) -> list[NDArray] | dict[str, NDArray]:
        count = self._read_header()
        records = []
        for number in range(count):
            self._part = f"array {number}"
            records.append(self._scan_record())
        names = self._read_names(count)
        arrays = []
        for number, record in enumerate(records):
            self._part = f"array {number}"
            arrays.append(self._load_array(record).as_in_context(_context_for(record.gpu_id)))
        self._warn_of_conversions(records, names)
        return dict(zip(names, arrays, strict=True)) if names else arrays

    def read_record(self) -> NDArray:
        """Reads a single record with no header, as MXNet's pickles hold, into a host array."""
        self._part = "the array"
        return self._load_array(self._scan_record())

    # The first pass

    def _read_header(self) -> int:
        start = self._read_bytes(8, "the magic number")
        if int.from_bytes(start, "little") != MAGIC:
            kinds = (kind for prefix, kind in _OTHER_FORMATS.items() if start.startswith(prefix))
            self._refuse(
                f"this is not a file of nd.save. It starts like {next(kinds, repr(bytes(start)))}"
            )
        self._read_number("Q", "a reserved field")
        count = self._read_number("Q", "the count of arrays")
        if count * MIN_RECORD_BYTES > (left := self._size - self._offset):
            self._refuse(f"it claims {count} arrays, but only {left} bytes follow")
        return count

    def _scan_record(self) -> Record:
        version = self._read_number("I", "the version")
        storage = self._read_storage() if version in (V2, V3) else Storage.dense
        stored_shape = self._read_shape() if storage else ()
        shape_offset = self._offset
        if version in (V1, V2, V3):
            shape = self._read_shape()
        elif version <= _core.MAX_AXES:
            shape = self._read_numbers("I", version, "the shape")
        else:
            self._refuse(f"{version:#x} is not a known version")
        # MXNet cannot read a V2 record of rank 0, but it does write one, with the value.
        if not shape and version not in (V2, V3):
            self._refuse("it is a placeholder, with no shape or values")

        device_type = self._read_number("i", "the device type")
        if device_type not in Context.devtype2str:
            self._refuse(f"{device_type} is not a known device type")
        device_id = self._read_number("i", "the device number")
        gpu_id = device_id if Context.devtype2str[device_type] == "gpu" else None
        stored = self._read_dtype()
        dtype = float32 if stored == _BFLOAT16_BITS else stored
        self._check_size(shape, dtype, shape_offset)
        if not storage:
            return Record(
                shape, dtype, gpu_id, self._skip_elements(shape, stored, "the values"), None
            )

        is_csr = storage is Storage.csr
        if is_csr:
            fits = len(shape) == 2 and len(stored_shape) == 1
        else:
            fits = len(stored_shape) == len(shape) > 0 and stored_shape[1:] == shape[1:]
        if not fits or math.prod(stored_shape) > math.prod(shape):
            cause = f"a {storage.name} array of shape {shape} cannot hold {stored_shape} values"
            self._refuse(cause, shape_offset)
        self._check_size(stored_shape, dtype, shape_offset)
        self._count_zeros(shape, stored_shape, dtype, shape_offset)
        values, indices = self._read_sparse_contents(is_csr, shape, stored_shape, stored)
        return Record(shape, dtype, gpu_id, values, indices)

    def _read_storage(self) -> Storage:
        storage = self._read_number("i", "the storage type")
        if storage not in list(Storage):
            self._refuse(f"{storage} is not a known storage type")
        return Storage(storage)

    def _read_shape(self) -> Shape:
        rank = self._read_number("i", "the rank")
        if not 0 <= rank <= _core.MAX_AXES:
            self._refuse(f"the rank must be from 0 to {_core.MAX_AXES}, not {rank}")
        shape = self._read_numbers("q", rank, "the shape")
        if any(size < 0 for size in shape):
            self._refuse(f"shape {shape} has a negative size")
        return shape

    def _read_dtype(self) -> DType:
        flag = self._read_number("i", "the dtype")
        if flag != BFLOAT16 and flag not in DTYPES:
            self._refuse(f"{flag} is not the flag of a supported dtype")
        return DTYPES.get(flag, _BFLOAT16_BITS)

    def _check_size(self, shape: Shape, dtype: DType, offset: int) -> None:
        try:
            contiguous_strides(shape, dtype)
        except RangeError as error:
            self._refuse(str(error), offset)

    def _read_names(self, arrays: int) -> list[str]:
        self._part = "the names"
        count = self._read_number("Q", "their count")
        if count not in (0, arrays):
            self._refuse(f"there are {count} names for {arrays} arrays")
        names: dict[str, None] = {}
        for number in range(count):
            length = self._read_number("Q", f"the length of name {number}")
            try:
                name = self._read_bytes(length, f"name {number}").decode()
            except UnicodeDecodeError as error:
                self._refuse(f"name {number} is not UTF-8", self._field_offset + error.start)
            if name in names:
                self._refuse(f"two arrays are named {name[:100]!r}")
            names[name] = None
        return list(names)

    # Sparse records

    def _count_zeros(self, shape: Shape, stored_shape: Shape, dtype: DType, offset: int) -> None:
        """A small, valid file can describe any number of zeros, so they have their own limit."""
        self._zero_bytes += (math.prod(shape) - math.prod(stored_shape)) * dtype.itemsize
        if self._zero_bytes > self._sparse_limit:
            self._refuse(
                f"it is sparse, with shape {shape}. Loading it as dense brings the zeros to fill "
                f"in to {self._zero_bytes} bytes. If that is right, pass a sparse_limit above "
                f"the present {self._sparse_limit}",
                offset,
            )

    def _read_sparse_contents(
        self, is_csr: bool, shape: Shape, stored_shape: Shape, dtype: DType
    ) -> tuple[Extent, tuple[HostArray, ...]]:
        count = stored_shape[0]
        if not is_csr:
            row_layout = self._read_index_layout(count)
            values = self._skip_elements(stored_shape, dtype, "the values")
            rows = self._skip_elements(*row_layout, "the row numbers")
            return values, (self._read_positions(rows, shape[0], "row"),)

        # With no values, MXNet may leave the pointers out.
        pointer_layout = self._read_index_layout(shape[0] + 1, may_be_empty=count == 0)
        column_layout = self._read_index_layout(count)
        values = self._skip_elements(stored_shape, dtype, "the values")
        pointers = self._skip_elements(*pointer_layout, "the row pointers")
        columns = self._skip_elements(*column_layout, "the column numbers")
        in_row = self._read_rows(pointers, count)
        return values, (in_row, self._read_positions(columns, shape[1], "column", in_row))

    def _read_index_layout(self, length: int, may_be_empty: bool = False) -> tuple[Shape, DType]:
        dtype = self._read_dtype()
        if dtype.kind != "i":
            self._refuse("a sparse index must be of signed integers")
        shape = self._read_shape()
        if shape != (length,) and not (may_be_empty and shape == (0,)):
            self._refuse(f"this sparse index must have shape {(length,)}, not {shape}")
        return shape, dtype

    def _read_rows(self, extent: Extent, count: int) -> HostArray:
        """Returns the row of each value, given CSR's row pointers."""
        pointers = self._read_elements(extent).astype(int64, copy=False)
        wrong = np.zeros(pointers.size, bool)
        wrong[:1] = pointers[:1] != 0
        wrong[1:] = pointers[1:] < pointers[:-1]
        wrong[-1:] |= pointers[-1:] != count
        cause = f"row pointers must rise from 0 to {count}, but here is {{}}"
        self._refuse_if_any(wrong, pointers, extent, cause)
        lengths = np.diff(pointers)
        return np.repeat(np.arange(lengths.size), lengths)

    def _read_positions(
        self, extent: Extent, size: int, axis: str, in_row: HostArray | int = 0
    ) -> HostArray:
        positions = self._read_elements(extent).astype(int64, copy=False)
        outside = (positions < 0) | (positions >= size)
        self._refuse_if_any(outside, positions, extent, f"{axis} {{}} is out of range for {size}")
        repeated = np.ones(positions.size, bool)
        repeated[np.unique(in_row * size + positions, return_index=True)[1]] = False
        self._refuse_if_any(repeated, positions, extent, f"{axis} {{}} is given twice")
        return positions

    # The second pass

    def _load_array(self, record: Record) -> NDArray:
        array = _core.allocate(NDArray, Output(record.shape, record.dtype).as_spec(cpu(), 0))
        dense = _core.expose(array)
        if record.indices is None:
            self._decode(record.values, dense)
        else:
            values = np.empty(record.values.shape, record.dtype)
            self._decode(record.values, values)
            dense.fill(0)
            dense[record.indices] = values
        return array

    def _decode(self, extent: Extent, out: HostArray) -> None:
        if extent.dtype == _BFLOAT16_BITS:  # the upper half of a float32
            np.left_shift(
                self._read_elements(extent).view("u2"), 16, out=out.view("u4"), dtype="u4"
            )
            return
        self._fill(extent.offset, out)
        if extent.dtype == bool and (raw := out.reshape(-1).view(np.uint8)).max(initial=0) > 1:
            self._refuse_if_any(raw > 1, raw, extent, "a bool must be 0 or 1, not {}")

    def _warn_of_conversions(self, records: list[Record], names: list[str]) -> None:
        labels = [repr(name) for name in names] or [f"array {n}" for n in range(len(records))]
        for conversion, applies in {
            "sparse arrays are loaded as dense": [r.indices is not None for r in records],
            "bfloat16 is loaded as float32": [r.values.dtype != r.dtype for r in records],
        }.items():
            if changed := [label for label, does in zip(labels, applies, strict=True) if does]:
                more = f" and {len(changed) - 5} more" if len(changed) > 5 else ""
                warn(f"{self._label}: {conversion}: {', '.join(changed[:5])}{more}")

    # Bytes

    def _skip(self, size: int, what: str) -> int:
        """Moves past a field without reading it, and returns its offset."""
        self._field_offset = self._offset
        if size > (left := self._size - self._offset):
            self._refuse(
                f"it is cut short: {size} bytes are needed for {what}, but {left} are left"
            )
        self._offset += size
        return self._field_offset

    def _skip_elements(self, shape: Shape, dtype: DType, what: str) -> Extent:
        size = math.prod(shape) * dtype.itemsize
        return Extent(self._skip(size, f"{what}, of shape {shape}"), shape, dtype)

    def _read_number(self, code: str, what: str) -> int:
        return self._read_numbers(code, 1, what)[0]

    def _read_numbers(self, code: str, count: int, what: str) -> tuple[int, ...]:
        layout = f"<{count}{code}"
        return struct.unpack(layout, self._read_bytes(struct.calcsize(layout), what))

    def _read_bytes(self, size: int, what: str) -> bytearray:
        offset = self._skip(size, what)
        data = bytearray(size)
        self._fill_exactly(offset, memoryview(data))
        return data

    def _read_elements(self, extent: Extent) -> HostArray:
        elements = np.empty(extent.shape, extent.dtype)
        self._fill(extent.offset, elements)
        return elements

    def _fill(self, offset: int, out: HostArray) -> None:
        for piece in pieces(out):
            self._fill_exactly(offset, piece.data)
            offset += piece.size

    def _fill_exactly(self, offset: int, out: memoryview) -> None:
        if (found := self._fetch(offset, out)) < out.nbytes:
            self._refuse("it became shorter while it was being read", offset + found)

    def _refuse_if_any(self, wrong: Any, elements: HostArray, extent: Extent, cause: str) -> None:
        if wrong.any():
            first = int(wrong.argmax())
            offset = extent.offset + first * extent.dtype.itemsize
            self._refuse(cause.format(elements[first]), offset)

    def _refuse(self, cause: str, offset: int | None = None) -> NoReturn:
        offset = self._field_offset if offset is None else offset
        raise FormatError(f"{self._label}: at offset {offset}, in {self._part}: {cause}") from None


def _context_for(gpu_id: int | None) -> Context:
    return gpu(gpu_id) if gpu_id is not None and 0 <= gpu_id < num_gpus() else cpu()
