"""Data sets: anything with a length, and an example for each index."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from plait import ndarray as nd
from plait._upper._records import Records
from plait._upper.gluon.data.sampler import FilterSampler
from plait.engine._errors import ArgumentError

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]


class Dataset:
    """Subclasses define `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def filter(self, fn: Callable[[Any], Any]) -> "Dataset":
        """The examples for which `fn` is true."""
        return self.sample(FilterSampler(fn, self))

    def shard(self, num_shards: int, index: int) -> "Dataset":
        """One of `num_shards` runs of examples, of which the first may be longer by one."""
        if not 0 <= index < num_shards:
            raise ArgumentError(f"index {index} is not one of {num_shards} shards")
        size, longer = divmod(len(self), num_shards)
        return _Selection(self, range(*(i * size + min(i, longer) for i in (index, index + 1))))

    def take(self, count: int | None) -> "Dataset":
        """The first `count` examples, or all if there are fewer or it is None."""
        return _Selection(self, range(len(self))[:count])

    def sample(self, sampler: Any) -> "Dataset":
        """The examples at the sampler's indices, which are drawn once, now."""
        return _Selection(self, list(iter(sampler)))

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> "Dataset":
        """`fn` of each example, or of the items of a tuple. Unless `lazy`, it is computed now."""
        transformed = _Transformed(self, fn)
        return transformed if lazy else SimpleDataset([transformed[i] for i in range(len(self))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> "Dataset":
        """The same for the first item only, which leaves the labels as they are."""
        return self.transform(partial(_on_first, fn), lazy)


def _on_first(fn: Callable[[Any], Any], first: Any, *rest: Any) -> Any:
    return (fn(first), *rest) if rest else fn(first)


class SimpleDataset(Dataset):
    """A list or an array, as a data set."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class _Transformed(SimpleDataset):
    def __init__(self, data: Dataset, fn: Callable[..., Any]) -> None:
        super().__init__(data)
        self._fn = fn

    def __getitem__(self, idx: Any) -> Any:
        example = self._data[idx]
        return self._fn(*example) if isinstance(example, tuple) else self._fn(example)


class _Selection(Dataset):
    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self._dataset, self._indices = dataset, indices

    def __getitem__(self, idx: Any) -> Any:
        return self._dataset[self._indices[idx]]

    def __len__(self) -> int:
        return len(self._indices)


class ArrayDataset(Dataset):
    """Tuples with an item from each array or data set, or the items themselves if there is one."""

    def __init__(self, *args: Any) -> None:
        lengths = [len(each) for each in args]
        if len(set(lengths)) != 1:
            raise ArgumentError(f"ArrayDataset needs arrays of one length, not of {lengths}")
        # The items of an NDArray with one axis would be arrays of shape (1,), and not numbers.
        self._data = [x.asnumpy() if isinstance(x, nd.NDArray) and x.ndim == 1 else x for x in args]

    def __getitem__(self, idx: Any) -> Any:
        items = tuple(each[idx] for each in self._data)
        return items if len(items) > 1 else items[0]

    def __len__(self) -> int:
        return len(self._data[0])


class RecordFileDataset(SimpleDataset):
    """The bytes of each record in a `.rec` file, in the order of any `.idx` file beside it."""

    def __init__(self, filename: str | os.PathLike[str]) -> None:
        self.filename, self.idx_file = filename, os.path.splitext(filename)[0] + ".idx"
        super().__init__(
            Records(filename, self.idx_file if os.path.exists(self.idx_file) else None)
        )
