"""Callbacks for `Module.fit`. Those that report write to the root logger, at the level INFO."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from plait import _mxnet
from plait._upper.model import BatchEndParam, save_checkpoint

__all__ = [
    "LogValidationMetricsCallback",
    "ProgressBar",
    "Speedometer",
    "do_checkpoint",
    "log_train_metric",
    "module_checkpoint",
]


def do_checkpoint(prefix: str, period: int = 1) -> Callable[..., None]:
    """For `epoch_end_callback`: saves a checkpoint after every `period` epochs."""

    def save(epoch: int, symbol: Any, arg_params: Any, aux_params: Any) -> None:
        if (epoch + 1) % max(1, int(period)) == 0:
            save_checkpoint(prefix, epoch + 1, symbol, arg_params, aux_params)

    return save


def module_checkpoint(
    mod: Any, prefix: str, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """As `do_checkpoint`, and it can save the optimizer's states too."""

    def save(epoch: int, *unused: Any) -> None:
        if (epoch + 1) % max(1, int(period)) == 0:
            mod.save_checkpoint(prefix, epoch + 1, save_optimizer_states)

    return save


def _scores(param: BatchEndParam) -> list[tuple[str, float]]:
    return [] if param.eval_metric is None else param.eval_metric.get_name_value()


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """For `batch_end_callback`: logs the metric after every `period` batches."""

    def log(param: BatchEndParam) -> None:
        if param.nbatch % period == 0 and param.eval_metric is not None:
            for name, value in _scores(param):
                logging.info("Iter[%d] Batch[%d] Train-%s=%f", *param[:2], name, value)
            if auto_reset:
                param.eval_metric.reset_local()

    return log


class Speedometer:
    """For `batch_end_callback`: logs the speed and the metric after every `frequent` batches."""

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self._batch, self._start = math.inf, 0.0

    def __call__(self, param: BatchEndParam) -> None:
        is_first, self._batch = param.nbatch <= self._batch, param.nbatch
        if is_first:
            self._start = time.perf_counter()
        elif param.nbatch % self.frequent == 0:
            # Reading the metric waits for the work, so it comes before reading the clock.
            scores = "".join(f"\t{name}={value:f}" for name, value in _scores(param))
            start, self._start = self._start, time.perf_counter()
            speed = self.frequent * self.batch_size / (self._start - start)
            first = param.nbatch - self.frequent if self.auto_reset else 0
            message = "Epoch[%d] Batch [%d-%d]\tSpeed: %.2f samples/sec%s"
            logging.info(message, param.epoch, first, param.nbatch, speed, scores)
            if self.auto_reset and param.eval_metric is not None:
                param.eval_metric.reset_local()


class ProgressBar:
    """For `batch_end_callback`: logs a bar that is full after `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        bar = "=" * round(self.bar_len * param.nbatch / self.total)
        percent = math.ceil(100 * param.nbatch / self.total)
        logging.info("[%s] %d%%\r", bar.ljust(self.bar_len, "-"), percent)


class LogValidationMetricsCallback:
    """For `eval_end_callback`: logs the metric."""

    def __call__(self, param: BatchEndParam) -> None:
        for name, value in _scores(param):
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)


__getattr__ = _mxnet.module_getattr(__name__)
