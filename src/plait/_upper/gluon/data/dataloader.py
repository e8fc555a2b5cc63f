"""Batches of a data set, which are prepared while the previous ones are in use."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from multiprocessing.reduction import ForkingPickler as ForkingPickler  # for GluonNLP
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper._host import as_current, as_nd, is_array, like
from plait._upper.gluon.data.dataset import ArrayDataset
from plait._upper.gluon.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from plait.context import cpu_pinned
from plait.engine._errors import ArgumentError, WaitTimeoutError

__all__ = ["DataLoader", "default_batchify_fn", "default_mp_batchify_fn"]


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stacks examples along a new first axis. Tuples give a list, with an array for each item."""
    if isinstance(data[0], tuple):
        return [default_batchify_fn(items) for items in zip(*data, strict=True)]
    if is_array(data[0]):
        return as_current(like(data[0], nd.stack(*map(as_nd, data))))
    return as_current(as_nd(data))


default_mp_batchify_fn = default_batchify_fn


class DataLoader:
    """Iterates over batches, and keeps `prefetch` more of them in preparation.

    Reading a batch only queues its decoding, transforms and stacking, which the engine then runs
    beside the training step. The Python code of the data set runs on `num_workers` threads, or
    with none on the caller's. Workers are never processes, whatever `thread_pool` says, and they
    last for one epoch, so `auto_reload` has nothing to release. `prefetch` is by default twice
    their number, or 1. `timeout` is how many seconds to wait for a worker.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float = 120,
        auto_reload: bool = False,
    ) -> None:
        if batch_sampler is None:
            if batch_size is None:
                raise ArgumentError("DataLoader needs batch_size or batch_sampler")
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            elif shuffle:
                raise ArgumentError("shuffle and sampler exclude each other")
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        elif shuffle or any(each is not None for each in (batch_size, sampler, last_batch)):
            raise ArgumentError(
                "batch_sampler excludes batch_size, shuffle, sampler and last_batch"
            )
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._batchify_fn = batchify_fn or default_batchify_fn
        self._num_workers, self._timeout = max(num_workers, 0), timeout
        self._prefetch = max(2 * num_workers, 1) if prefetch is None else max(prefetch, 0)
        self._pinned = cpu_pinned(pin_device_id) if pin_memory else None

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        workers = None
        if self._num_workers:
            workers = ThreadPoolExecutor(self._num_workers, "plait-loader")
        start: Callable[..., Future[Any]] = workers.submit if workers else _call_now
        futures = (start(self._load, indices) for indices in self._batch_sampler)
        try:
            ahead = deque(islice(futures, self._prefetch))
            while True:
                ahead.extend(islice(futures, 1))
                if not ahead:
                    return
                if workers and not wait([ahead[0]], self._timeout).done:
                    raise WaitTimeoutError(f"no batch came within the timeout, {self._timeout} s")
                yield ahead.popleft().result()
        finally:
            if workers:
                workers.shutdown(wait=False, cancel_futures=True)

    def _load(self, indices: Any) -> Any:
        if self._can_gather():
            arrays = [as_current(_gather(each, indices)) for each in self._dataset._data]
            batch = arrays if len(arrays) > 1 else arrays[0]
        else:
            batch = self._batchify_fn([self._dataset[index] for index in indices])
        return batch if self._pinned is None else _as_in_context(batch, self._pinned)

    def _can_gather(self) -> bool:
        """Whether one call for each array gives the batch, instead of one for each example."""
        return (
            type(self._dataset) is ArrayDataset
            and self._batchify_fn is default_batchify_fn
            and all(
                is_array(each) or (type(each) is np.ndarray and each.dtype != object)
                for each in self._dataset._data
            )
        )


class _MultiWorkerIter:
    """GluonCV subclasses MXNet's private class of this name as soon as it is imported."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise ArgumentError(
            "this loader needs MXNet's worker processes, which Plait does not have. "
            "Use gluon.data.DataLoader, or num_workers=0"
        )


def _gather(array: Any, indices: Any) -> Any:
    rows = array[np.asarray(indices)]
    return rows if is_array(rows) else as_nd(rows)


def _call_now(function: Callable[[Any], Any], argument: Any) -> Future[Any]:
    """Keeps an error until its batch is due, as a worker would."""
    future: Future[Any] = Future()
    try:
        future.set_result(function(argument))
    except Exception as error:
        future.set_exception(error)
    return future


def _as_in_context(batch: Any, context: Any) -> Any:
    """GluonNLP imports it by this name."""
    if isinstance(batch, list | tuple):
        return [_as_in_context(each, context) for each in batch]
    return like(batch, as_nd(batch).as_in_context(context)) if is_array(batch) else batch
