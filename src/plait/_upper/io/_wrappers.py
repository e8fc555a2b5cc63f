"""Iterators over other iterators."""

from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from plait._upper._host import as_list
from plait._upper.io._base import DataBatch, DataDesc, DataIter
from plait.engine._errors import ArgumentError


class _Wrapper(DataIter):
    current_batch: Any = None

    def next(self) -> Any:
        if not self.iter_next():
            raise StopIteration
        return self.current_batch

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> Any:
        return self.current_batch.index

    def getpad(self) -> Any:
        return self.current_batch.pad


class ResizeIter(_Wrapper):
    """Gives `size` batches in each epoch, and restarts `data_iter` whenever that runs out."""

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, size, reset_internal
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key
        self.cur = 0

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def iter_next(self) -> bool:
        if self.cur >= self.size:
            return False
        self.current_batch = _next_or_none(self.data_iter)
        if self.current_batch is None:
            self.data_iter.reset()
            self.current_batch = self.data_iter.next()
        self.cur += 1
        return True


def _next_or_none(iterator: Any) -> Any:
    try:
        return iterator.next()
    except StopIteration:
        return None


class PrefetchingIter(_Wrapper):
    """Joins the batches of iterators, each of which reads one batch ahead on a thread.

    `rename_data` and `rename_label` have a dict of new names for each iterator.
    """

    def __init__(self, iters: Any, rename_data: Any = None, rename_label: Any = None) -> None:
        self.iters = as_list(iters)
        self.rename_data, self.rename_label = rename_data, rename_label
        super().__init__(self.provide_data[0][1][0])
        self._threads = ThreadPoolExecutor(len(self.iters), "plait-prefetch")
        self._read_ahead()

    @property
    def provide_data(self) -> list[Any]:
        """The descriptions of all the iterators' data."""
        return self._describe("provide_data", self.rename_data)

    @property
    def provide_label(self) -> list[Any]:
        """The descriptions of all the iterators' labels."""
        return self._describe("provide_label", self.rename_label)

    def reset(self) -> None:
        wait(self._ahead)
        for each in self.iters:
            each.reset()
        self._read_ahead()

    def iter_next(self) -> bool:
        batches = [future.result() for future in self._ahead]
        if all(batch is None for batch in batches):
            return False
        if any(batch is None or batch.pad != batches[0].pad for batch in batches):
            raise ArgumentError("the iterators have different numbers of examples")
        self.current_batch = DataBatch(
            [array for batch in batches for array in batch.data],
            [array for batch in batches for array in batch.label or ()],
            batches[0].pad,
            batches[0].index,
            provide_data=self.provide_data,
            provide_label=self.provide_label,
        )
        self._read_ahead()
        return True

    def _read_ahead(self) -> None:
        self._ahead = [self._threads.submit(_next_or_none, each) for each in self.iters]

    def _describe(self, attribute: str, renames: Any) -> list[Any]:
        lists = [getattr(each, attribute) or [] for each in self.iters]
        if renames is None:
            return [desc for descs in lists for desc in descs]
        return [
            DataDesc(names[desc[0]], desc[1], **getattr(desc, "__dict__", {}))
            for names, descs in zip(renames, lists, strict=True)
            for desc in descs
        ]
