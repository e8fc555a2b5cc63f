"""Iterators over data that is held in memory."""

from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper._host import as_list, as_nd, is_array
from plait._upper._idx import read_idx
from plait._upper.io._base import DataDesc, DataIter
from plait.engine._errors import ArgumentError, FormatError


def _named_arrays(arrays: Any, name: str) -> list[tuple[str, Any]]:
    if not isinstance(arrays, dict):
        listed = [] if arrays is None else as_list(arrays)
        names = [f"_{i}_{name}" for i in range(len(listed))] if len(listed) != 1 else [name]
        arrays = dict(zip(names, listed, strict=True))
    else:
        arrays = dict(sorted(arrays.items()))
    return [(key, as_nd(x) if is_array(x) else nd.array(x)) for key, x in arrays.items()]


def part_of(count: int, part_index: int, num_parts: int) -> range:
    """The indices in one of `num_parts` runs of about equal length."""
    if not 0 <= part_index < num_parts:
        raise ArgumentError(f"part_index {part_index} is not one of {num_parts} parts")
    return range(count * part_index // num_parts, count * (part_index + 1) // num_parts)


class Epochs:
    """Cuts the examples' indices into batches, epoch by epoch.

    With `round_batch`, the padding is the start of the next epoch, which goes on from there.
    """

    def __init__(
        self,
        count: int,
        batch_size: int,
        shuffle: bool,
        last_batch_handle: str,
        round_batch: bool = False,
        generator: np.random.Generator | None = None,
    ) -> None:
        if last_batch_handle not in ("pad", "discard", "roll_over"):
            raise ArgumentError(
                f"last_batch_handle must be pad, discard or roll_over, not {last_batch_handle!r}"
            )
        if batch_size < 1:
            raise ArgumentError(f"batch_size must be at least 1, not {batch_size}")
        self.batch_size, self.ending, self.round_batch = batch_size, last_batch_handle, round_batch
        self._shuffles, self._generator = shuffle, generator
        self._order, self._permutation = np.arange(count), np.arange(count)
        self._borrowed = 0  # how many of the next epoch's examples have been padding
        self.restart(forget=True)

    def restart(self, forget: bool = False) -> None:
        rolls = not forget and self.ending == "roll_over" and len(self._rest) < self.batch_size
        carried = self._rest if rolls else self._order[:0]
        if not self._borrowed:
            self._reorder()
        skipped = self._borrowed % len(self._order) if self._borrowed and not forget else 0
        self._rest: Any = np.concatenate([carried, self._order[skipped:]])
        self._carried, self._borrowed = len(carried), 0

    def advance(self) -> tuple[Any, int] | None:
        """The next batch's indices, and how many of them are padding or were rolled over."""
        missing = max(self.batch_size - len(self._rest), 0)
        if not len(self._rest) or (missing and self.ending != "pad"):
            return None
        indices, self._rest = self._rest[: self.batch_size], self._rest[self.batch_size :]
        if missing and self.round_batch:
            self._reorder()
            self._borrowed = missing
        if missing:
            indices = np.concatenate([indices, np.resize(self._order, missing)])
        pad, self._carried = missing or self._carried, 0
        return indices, pad

    def _reorder(self) -> None:
        if self._shuffles:
            # Scripts seed NumPy's global generator, and these two steps give MXNet's order for it.
            (self._generator or np.random).shuffle(self._permutation)
            self._order = self._order[self._permutation]


class NDArrayIter(DataIter):
    """Batches of an array, or of a list or dict of arrays. NumPy's become float32.

    A short last batch is filled up from the start ("pad"), dropped ("discard"), or kept for the
    next epoch ("roll_over"). `shuffle` draws from NumPy's global generator.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(batch_size)
        self.data, self.label = _named_arrays(data, data_name), _named_arrays(label, label_name)
        if not self.data:
            raise ArgumentError("data must have at least one array")
        lengths = {name: len(array) for name, array in self.data + self.label}
        if len(set(lengths.values())) > 1:
            raise ArgumentError(f"the arrays have different numbers of examples: {lengths}")
        self.num_data, self.layout = len(self.data[0][1]), layout
        self.shuffle, self.last_batch_handle = shuffle, last_batch_handle
        self._epochs = Epochs(self.num_data, batch_size, shuffle, last_batch_handle)
        self._current: tuple[Any, int] | None = None

    @property
    def provide_data(self) -> list[DataDesc]:
        """The name, shape and dtype of each array of a batch's data."""
        return self._describe(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """The same for its labels."""
        return self._describe(self.label)

    def reset(self) -> None:
        self._epochs.restart()
        self._current = None

    def hard_reset(self) -> None:
        """Starts the next epoch, without any examples that would roll over."""
        self._epochs.restart(forget=True)
        self._current = None

    def iter_next(self) -> bool:
        self._current = self._epochs.advance()
        return self._current is not None

    def getdata(self) -> Any:
        return self._gather(self.data)

    def getlabel(self) -> Any:
        return self._gather(self.label)

    def getpad(self) -> int:
        return self._current[1] if self._current else 0

    def _describe(self, arrays: list[tuple[str, Any]]) -> list[DataDesc]:
        size, layout = self.batch_size, self.layout
        return [DataDesc(name, (size, *x.shape[1:]), x.dtype, layout) for name, x in arrays]

    def _gather(self, arrays: list[tuple[str, Any]]) -> list[Any]:
        if self._current is None:
            raise ArgumentError("there is no current batch. Call iter_next first")
        return [nd.take(x, nd.array(self._current[0], x.context, "int64")) for _, x in arrays]


def _read_csv(path: str, shape: Any, dtype: Any) -> Any:
    try:
        rows = np.loadtxt(path, delimiter=",", ndmin=2, dtype=dtype, encoding="utf-8-sig")
    except ValueError as error:
        raise FormatError(f"{path} must have only numbers between commas: {error}") from error
    if rows.shape[1] != np.prod(shape):
        raise ArgumentError(f"{path} has {rows.shape[1]} columns, which is not the shape {shape}")
    return nd.array(rows.reshape(-1, *as_list(shape)), dtype=dtype)


class CSVIter(NDArrayIter):
    """Batches of the rows of CSV files, which are read whole. Without labels, they are 0.

    With `round_batch`, a short last batch is filled from the start, and the next epoch goes on
    from there.
    """

    def __init__(
        self,
        *,
        data_csv: str,
        data_shape: Any,
        batch_size: int,
        label_csv: str | None = None,
        label_shape: Any = (1,),
        round_batch: bool = True,
        dtype: Any = "float32",
        data_name: str = "data",
        label_name: str = "softmax_label",
    ) -> None:
        data = _read_csv(data_csv, data_shape, dtype)
        label = nd.zeros(len(data), dtype=dtype)
        if label_csv is not None:
            label = _read_csv(label_csv, label_shape, dtype)
            label = label.reshape(-1) if label.shape[1:] == (1,) else label
        super().__init__(data, label, batch_size, data_name=data_name, label_name=label_name)
        self._epochs.round_batch = round_batch


class MNISTIter(NDArrayIter):
    """Whole batches of MNIST's files, with pixels divided by 256. `shuffle` shuffles once."""

    def __init__(
        self,
        *,
        image: str = "./train-images-idx3-ubyte",
        label: str = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        silent: bool = False,
        num_parts: int = 1,
        part_index: int = 0,
        data_name: str = "data",
        label_name: str = "softmax_label",
    ) -> None:
        images, labels = read_idx(image, 3), read_idx(label, 1)
        if len(images) != len(labels):
            raise ArgumentError(f"there are {len(images)} images, but {len(labels)} labels")
        part = np.array(part_of(len(images), part_index, num_parts), int)
        if shuffle:
            np.random.default_rng(seed).shuffle(part)
        images = images[part].reshape(len(part), -1) if flat else images[part, None]
        pixels = images / np.float32(256)
        super().__init__(pixels, labels[part], batch_size, False, "discard", data_name, label_name)
