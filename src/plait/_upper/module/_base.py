"""The loops over a data iterator, which every kind of module shares."""

import itertools
import logging
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from plait import ndarray as nd
from plait._upper._host import as_list
from plait._upper.initializer import Uniform
from plait._upper.io import DataBatch
from plait._upper.metric import EvalMetric, create
from plait._upper.model import BatchEndParam, _read_params, _write_params
from plait.engine._errors import ArgumentError
from plait.ndarray import NDArray

DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_OPTIMIZER_PARAMS = (("learning_rate", 0.01),)


def _notify(callbacks: Any, *args: Any) -> None:
    for callback in () if callbacks is None else as_list(callbacks):
        callback(*args)


def _as_metric(given: Any) -> Any:
    return given if isinstance(given, EvalMetric) else create(given)


class BaseModule:
    """A subclass has `bind`, `init_params`, `get_params`, `init_optimizer`, `forward`, `backward`,
    `update`, `update_metric`, `get_outputs` and `symbol`.

    `sparse_row_id_fn` is never called, since every row of a parameter is always present.
    """

    __module__ = "plait.module"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.for_training = self.inputs_need_grad = False
        self.params_initialized = self.optimizer_initialized = False

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Called before each batch."""

    def forward_backward(self, data_batch: Any) -> None:
        self.forward(data_batch, is_train=True)
        self.backward()

    def set_params(
        self,
        arg_params: Any,
        aux_params: Any,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copies these arrays in. With `allow_missing`, the other parameters keep their values."""
        self.init_params(None, arg_params, aux_params, allow_missing, force_init, allow_extra)

    def save_params(self, fname: str) -> None:
        _write_params(fname, *self.get_params())

    def load_params(self, fname: str) -> None:
        self.set_params(*_read_params(fname))

    def _run_batches(self, data: Any, count: int | None, reset: bool) -> Iterator[tuple[int, Any]]:
        if reset:
            data.reset()
        for number, batch in enumerate(itertools.islice(data, count)):
            self.prepare(batch)
            self.forward(batch, is_train=False)
            yield number, batch

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        score_end_callback: Any = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """The metric's names and values on `eval_data`. As in MXNet, padding counts too."""
        eval_metric = _as_metric(eval_metric)
        eval_metric.reset()
        nbatch = -1
        for nbatch, eval_batch in self._run_batches(eval_data, num_batch, reset):
            self.update_metric(eval_metric, eval_batch.label)
            _notify(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        _notify(score_end_callback, BatchEndParam(epoch, nbatch + 1, eval_metric, locals()))
        return eval_metric.get_name_value()

    def iter_predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        reset: bool = True,
        sparse_row_id_fn: Any = None,
    ) -> Iterator[tuple[list[NDArray], int, Any]]:
        """For each batch: its outputs without padding, its number, and the batch itself."""
        for number, batch in self._run_batches(eval_data, num_batch, reset):
            pad = getattr(batch, "pad", None) or 0
            yield [each[: len(each) - pad].copy() for each in self.get_outputs()], number, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """The outputs for an iterator's batches, joined, or the first output for one array."""
        if isinstance(eval_data, NDArray | np.ndarray):
            self.forward(DataBatch([eval_data]), is_train=False)
            return self.get_outputs()[0].copy()
        batches = [outputs for outputs, _, _ in self.iter_predict(eval_data, num_batch, reset)]
        if not merge_batches or not batches:
            return batches
        merged = [nd.concat(*parts, dim=0) for parts in zip(*batches, strict=True)]
        return merged[0] if len(merged) == 1 and not always_output_list else merged

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: Any = None,
    ) -> None:
        """Binds and initializes the module if need be, and trains until epoch `num_epoch`."""
        if num_epoch is None:
            raise ArgumentError("fit: num_epoch is required")
        if monitor is not None:
            raise ArgumentError("fit: Plait has no monitor. Bind symbol.get_internals() instead")
        self.bind(train_data.provide_data, train_data.provide_label, force_rebind=force_rebind)
        self.init_params(initializer, arg_params, aux_params, allow_missing, force_init)
        self.init_optimizer(kvstore, optimizer, optimizer_params)
        validation_metric = eval_metric if validation_metric is None else validation_metric
        eval_metric = _as_metric(eval_metric)
        for epoch in range(begin_epoch, num_epoch):
            start = time.perf_counter()
            eval_metric.reset()
            for nbatch, data_batch in enumerate(train_data):
                self.prepare(data_batch)
                self.forward_backward(data_batch)
                self.update()
                self.update_metric(eval_metric, data_batch.label)
                _notify(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
            for name, value in eval_metric.get_global_name_value():
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - start)
            params = self.get_params()
            self.set_params(*params)  # gives every device the mean of the auxiliary states
            _notify(epoch_end_callback, epoch, self.symbol, *params)
            if eval_data is not None:
                callbacks = eval_batch_end_callback, eval_end_callback
                for score in self.score(
                    eval_data, validation_metric, None, *callbacks, epoch=epoch
                ):
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, *score)
            train_data.reset()
