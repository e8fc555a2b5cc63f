"""Modules that share their parameters, with a graph for each length of sequence."""

import logging
from collections.abc import Callable, Hashable
from typing import Any

from plait._upper import model
from plait._upper.module._base import BaseModule
from plait._upper.module._module import Module
from plait._upper.name import NameManager
from plait.engine._errors import ArgumentError

_OF_THE_CURRENT = """symbol data_names output_names data_shapes label_shapes output_shapes backward
    update_metric get_outputs get_input_grads get_states set_states""".split()  # noqa: SIM905
_OF_THE_DEFAULT = """init_params get_params init_optimizer save_optimizer_states
    load_optimizer_states binded for_training inputs_need_grad params_initialized
    optimizer_initialized""".split()  # noqa: SIM905


class BucketingModule(BaseModule):
    """`sym_gen(key)` returns the symbol, data names and label names for a batch's `bucket_key`.

    The symbol of `default_bucket_key` must have all the parameters. The other arguments are those
    of Module.
    """

    __module__ = "plait.module"

    def __init__(
        self,
        sym_gen: Callable[[Any], Any],
        default_bucket_key: Hashable = None,
        logger: Any = logging,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if default_bucket_key is None:
            raise ArgumentError("BucketingModule: default_bucket_key is required")

        def make_module(key: Hashable) -> Module:
            with NameManager():  # so that unnamed layers have the same names in every bucket
                symbol, data_names, label_names = sym_gen(key)
            return Module(symbol, data_names, label_names, logger, *args, **kwargs)

        self.logger, self._make_module, self._default_key = logger, make_module, default_bucket_key
        self._default = self._current = make_module(default_bucket_key)
        self._buckets = {default_bucket_key: self._default}

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_THE_CURRENT + _OF_THE_DEFAULT:
            raise AttributeError(f"BucketingModule has no attribute {name!r}")
        return getattr(self._current if name in _OF_THE_CURRENT else self._default, name)

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: Any = "write",
    ) -> None:
        """Binds the default bucket. The others are bound when their first batch comes."""
        if force_rebind or not self.binded:
            self._current, self._buckets = self._default, {self._default_key: self._default}
            self._grad_req = grad_req
        modes = for_training, inputs_need_grad, force_rebind
        self._default.bind(data_shapes, label_shapes, *modes, shared_module, grad_req)

    def switch_bucket(
        self, bucket_key: Hashable, data_shapes: Any, label_shapes: Any = None
    ) -> None:
        self._default._require(params=True)
        if bucket_key not in self._buckets:
            module = self._make_module(bucket_key)
            modes = self.for_training, self.inputs_need_grad
            module.bind(data_shapes, label_shapes, *modes, False, self._default, self._grad_req)
            self._buckets[bucket_key] = module
        self._current = self._buckets[bucket_key]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self.switch_bucket(data_batch.bucket_key, data_batch.provide_data, data_batch.provide_label)
        self._current.forward(data_batch, is_train)

    def update(self) -> None:
        self._current.borrow_optimizer(self._default)
        self._current.update()

    def save_checkpoint(self, prefix: str, epoch: int, remove_amp_cast: bool = False) -> None:
        """Saves the parameters, and each bucket's graph as `prefix-key-symbol.json`."""
        for key, module in self._buckets.items():
            module.symbol.save(f"{prefix}-{key}-symbol.json", remove_amp_cast)
        model.save_checkpoint(prefix, epoch, None, *self.get_params())

    @staticmethod
    def load(
        prefix: str, epoch: int, sym_gen: Any, default_bucket_key: Hashable, **kwargs: Any
    ) -> "BucketingModule":
        """A module with a checkpoint's parameters, and the graphs of `sym_gen`."""
        module = BucketingModule(sym_gen, default_bucket_key, **kwargs)
        module._default._loaded = model.load_params(prefix, epoch)
        module._default.params_initialized = True
        return module
