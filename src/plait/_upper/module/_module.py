"""The module for one symbol."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from plait import autograd
from plait import ndarray as nd
from plait._atomic import write_atomically
from plait._upper import model
from plait._upper import optimizer as optimizers
from plait._upper.initializer import InitDesc
from plait._upper.io import DataDesc
from plait._upper.kvstore import KVStore
from plait._upper.module._base import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from plait._upper.module._replicas import Replicas, Store, join, total
from plait._upper.symbol import Symbol, _compile, _label_names
from plait._upper.symbol._executor import copy_into, requests_of
from plait.context import Context, cpu
from plait.engine._errors import ArgumentError, PlaitError
from plait.ndarray import NDArray

_Params = dict[str, NDArray]


def _descriptions(shapes: Any) -> list[DataDesc]:
    given = [each if isinstance(each, DataDesc) else DataDesc(*each) for each in shapes or ()]
    return [DataDesc(each.name, tuple(each.shape), each.dtype, each.layout) for each in given]


class Module(BaseModule):
    """A symbol with its parameters. Several contexts share each batch, by `work_load_list`.

    Every variable is a parameter, except the data, the states and the labels. A loss layer's label
    may be left out, unless there is a backward pass.
    """

    __module__ = "plait.module"

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Context | Sequence[Context] | None = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        if group2ctxs or compression_params:
            raise ArgumentError("Module: Plait has neither group2ctxs nor compression_params")
        contexts = [context] if isinstance(context, Context) else list(context or [cpu()])
        loads = work_load_list or [1] * len(contexts)
        if len(loads) != len(contexts):
            raise ArgumentError("Module: work_load_list needs one number for each context")
        self.symbol, self._context = symbol, contexts
        self._loads = list(zip(contexts, loads, strict=True))
        self.data_names, self.label_names = list(data_names or ()), list(label_names or ())
        self.output_names = symbol.list_outputs()
        self._state_names, self._fixed = list(state_names or ()), list(fixed_param_names or ())
        arguments = symbol.list_arguments()
        for name in (*self.data_names, *self._state_names, *self._fixed):
            if name not in arguments:
                raise ArgumentError(f"Module: the symbol has no {name!r}, only {arguments}")
        self._loss_labels = _label_names(symbol)
        self._labels = {*self.label_names, *self._loss_labels}.intersection(arguments)
        inputs = {*self.data_names, *self._state_names, *self._labels}
        self._param_names = [name for name in arguments if name not in inputs]
        self._aux_names = symbol.list_auxiliary_states()
        self._program = _compile(symbol, arguments + self._aux_names)
        self._data_shapes: list[DataDesc] = []
        self._label_shapes: list[DataDesc] | None = None
        self._bound_labels: list[DataDesc] = []  # kept over batches that have no labels
        self._store, self._unfed = Store(), set(self._labels)
        self._loaded: tuple[_Params, _Params] | None = None
        self._states_file: str | None = None

    @staticmethod
    def load(
        prefix: str, epoch: int, load_optimizer_states: bool = False, **kwargs: Any
    ) -> "Module":
        """A module from a checkpoint. Optimizer states are a pickle, so load only trusted ones."""
        symbol, arg_params, aux_params = model.load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._loaded, module.params_initialized = (arg_params, aux_params), True
        if load_optimizer_states:
            module._states_file = f"{prefix}-{epoch:04d}.states"
        return module

    def save_checkpoint(
        self,
        prefix: str,
        epoch: int,
        save_optimizer_states: bool = False,
        remove_amp_cast: bool = True,
    ) -> None:
        model.save_checkpoint(prefix, epoch, self.symbol, *self.get_params(), remove_amp_cast)
        if save_optimizer_states:
            self.save_optimizer_states(f"{prefix}-{epoch:04d}.states")

    def _require(self, params: bool = False, optimizer: bool = False) -> None:
        if not self.binded:
            raise PlaitError("Module: call bind first")
        if params and not self.params_initialized:
            raise PlaitError("Module: call init_params or set_params first")
        if optimizer and not self.optimizer_initialized:
            raise PlaitError("Module: call init_optimizer first")

    @property
    def data_shapes(self) -> list[DataDesc]:
        self._require()
        return self._data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        self._require()
        return self._label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        self._require()
        return [(n, a.shape) for n, a in zip(self.output_names, self.get_outputs(), strict=True)]

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: "Module | None" = None,
        grad_req: Any = "write",
    ) -> None:
        """Makes the arrays. The shapes are DataDesc, or pairs of a name and a shape."""
        if self.binded and not force_rebind:
            self.logger.warning("The module is already bound. Pass force_rebind=True to bind again")
            return
        if inputs_need_grad and not for_training:
            raise ArgumentError("bind: inputs_need_grad needs for_training")
        if shared_module is not None:
            shared_module._require(params=True)
            if shared_module._context != self._context:
                raise ArgumentError("bind: shared_module has other contexts")
            if new := set(self._param_names) - shared_module._store.values.keys():
                raise ArgumentError(f"bind: shared_module lacks the parameters {sorted(new)}")
            self._store, self._loaded, self.params_initialized = shared_module._store, None, True
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)
        learned = [name for name in self._param_names if name not in self._fixed]
        learned += self.data_names * inputs_need_grad
        arguments = self.symbol.list_arguments()
        if isinstance(grad_req, Mapping):
            grad_req = dict.fromkeys(arguments, "write") | dict(grad_req)
        requests = requests_of(arguments, grad_req)
        self._requests = {name: requests[name] for name in learned if for_training}
        self._bind(data_shapes, label_shapes)
        self.for_training, self.inputs_need_grad, self.binded = for_training, inputs_need_grad, True
        if self._loaded:
            self.set_params(*self._loaded, allow_extra=True)
            self._loaded = None

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Binds inputs of other shapes. `forward` does this itself when it has to."""
        self._require()
        self._bind(data_shapes, label_shapes)

    def _bind(self, data_shapes: Any, label_shapes: Any) -> None:
        data, labels = _descriptions(data_shapes), _descriptions(label_shapes)
        if sorted(names := [each.name for each in data]) != sorted(self.data_names) or not data:
            raise ArgumentError(f"bind: the data are {names}, but data_names is {self.data_names}")
        parameters = [*self._param_names, *self._aux_names]
        if clash := [each.name for each in labels if each.name in parameters]:
            raise ArgumentError(f"bind: the label {clash[0]!r} is not in {self.label_names=}")
        self._replicas = Replicas(
            self.symbol,
            self._program,
            self._loads,
            data + labels,
            set(parameters),
            self._requests,
            self._store,
        )
        self._data_shapes, self._label_shapes = data, labels or None
        self._bound_labels = labels or self._bound_labels

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Fills the parameters from the dicts, and the rest with `initializer`.

        As in MXNet, a name that the symbol lacks is ignored, whatever `allow_extra` is.
        """
        if self.params_initialized and not force_init:
            if arg_params or aux_params:
                warnings.warn("the parameters are already set. Pass force_init=True", stacklevel=2)
            return
        self._require()
        groups = (self._param_names, arg_params), (self._aux_names, aux_params)
        missing = [
            n for names, given in groups if given is not None for n in names if n not in given
        ]
        if missing and not allow_missing:
            raise ArgumentError(f"there are no values for {missing}, and allow_missing is False")
        attributes = self.symbol.attr_dict() if initializer else {}
        with autograd.pause():
            for names, given in groups:
                for name in names:
                    first, *others = self._store.values[name]
                    if given and name in given:
                        copy_into(first, given[name], name)
                    elif initializer is not None:
                        initializer(InitDesc(name, attributes.get(name)), first)
                    for each in others:
                        first.copyto(each)
        self.params_initialized = True

    def get_params(self) -> tuple[_Params, _Params]:
        """Copies on the CPU of the arguments, and of the devices' mean auxiliary states."""
        if self._loaded:
            return self._loaded
        self._require(params=True)
        values = self._store.values
        return (
            {name: values[name][0].copyto(cpu()) for name in self._param_names},
            {n: (total(values[n]) / len(values[n])).as_in_context(cpu()) for n in self._aux_names},
        )

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """An optimizer that is given by name divides gradients by the batch size, by default.

        With "dist_sync" that counts every rank's examples, and all start from rank 0's weights.
        """
        self._require(params=True)
        if self.optimizer_initialized and not force_init:
            self.logger.warning("There is already an optimizer. Pass force_init=True to replace it")
            return
        kvstore = KVStore(kvstore or "local") if isinstance(kvstore, str | None) else kvstore
        self._kvstore, names = kvstore, dict(enumerate(self._param_names))
        with autograd.pause():
            for name in self._param_names:
                kvstore._replicate(self._store.values[name])
        scale = 1 / (self._replicas.batch_size * kvstore.num_workers)
        if isinstance(optimizer, str):
            options = {"rescale_grad": scale, **dict(optimizer_params)}
            optimizer = optimizers.create(
                optimizer, sym=self.symbol, param_idx2name=names, **options
            )
        elif optimizer.rescale_grad != scale:
            message = f"rescale_grad is {optimizer.rescale_grad}, and not 1 / batch size, {scale}"
            warnings.warn(message, stacklevel=2)
        optimizer.idx2name = optimizer.idx2name or names
        self._updater = optimizers.get_updater(optimizer)
        self._indices = {name: index for index, name in names.items()}
        self.optimizer_initialized = True
        if self._states_file:
            self.load_optimizer_states(self._states_file)
            self._states_file = None

    @property
    def _optimizer(self) -> Any:
        return self._updater.optimizer

    @property
    def _exec_group(self) -> SimpleNamespace:
        """MXNet's examples use this to reach the executors and, by device, the parameters."""
        self._require()
        store, names, missing = self._store, self._param_names, [None] * len(self._context)
        return SimpleNamespace(
            execs=self._replicas.executors,
            param_names=names,
            param_arrays=[store.values[name] for name in names],
            grad_arrays=[store.grads.get(name, missing) for name in names],
            aux_names=self._aux_names,
            aux_arrays=[store.values[name] for name in self._aux_names],
        )

    def borrow_optimizer(self, shared_module: "Module") -> None:
        shared_module._require(optimizer=True)
        self._updater, self._indices = shared_module._updater, shared_module._indices
        self._kvstore, self.optimizer_initialized = shared_module._kvstore, True

    def save_optimizer_states(self, fname: str) -> None:
        self._require(optimizer=True)
        states = self._updater.get_states()
        write_atomically(fname, lambda file: file.write(states))

    def load_optimizer_states(self, fname: str) -> None:
        """The file is a pickle, which can run code, so load only one that you trust."""
        self._require(optimizer=True)
        self._updater.set_states(Path(fname).read_bytes())
        states = self._updater.states  # by name, if MXNet trained on several devices
        self._updater.states = {self._indices.get(key, key): each for key, each in states.items()}

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Computes the outputs for `data_batch.data`, which may have new shapes."""
        self._require(params=True)
        data, labels = list(data_batch.data), list(getattr(data_batch, "label", None) or ())
        if len(data) != len(self._data_shapes):
            raise ArgumentError(f"the batch has {len(data)} arrays for {self.data_names}")
        data_shapes, label_shapes = _resized(self._data_shapes, data), self._label_shapes
        if labels or data_shapes != self._data_shapes:
            label_shapes = _resized(self._bound_labels, labels) or None
        if (data_shapes, label_shapes) != (self._data_shapes, self._label_shapes):
            self._bind(data_shapes, label_shapes)
        fed = zip([*self._data_shapes, *(self._label_shapes or ())], data + labels, strict=False)
        self._unfed = set(self._labels)
        for description, array in fed:
            self._replicas.load(description.name, array)
            self._unfed.discard(description.name)
        for executor in self._replicas.executors:
            executor.forward(self.for_training if is_train is None else is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._require(params=True)
        if not self.for_training:
            raise PlaitError("backward: the module was bound with for_training=False")
        if self._unfed:
            raise ArgumentError(
                f"backward: forward was given no {sorted(self._unfed)}. "
                "A label must be in label_shapes, under that name, and in the batch"
            )
        given = [out_grads] if isinstance(out_grads, NDArray) else out_grads or ()
        for device, executor in enumerate(self._replicas.executors):
            axes = zip(given, self._output_axes(), strict=False)
            executor.backward([self._replicas.part_of(each, axis, device) for each, axis in axes])

    def update(self) -> None:
        """Gives the optimizer the sums of the gradients of all devices and ranks."""
        self._require(params=True, optimizer=True)
        names = [name for name in self._param_names if self._requests.get(name, "null") != "null"]
        values = [self._store.values[name] for name in names]
        with autograd.pause():
            grads = [total(self._store.grads[name]) for name in names]
            if self._kvstore.num_workers > 1:
                grads = [each.copy() for each in grads]
                for each in reversed(grads):  # the order in which the backward pass finishes them
                    self._kvstore._sum_into(each, [])
            self._updater([self._indices[n] for n in names], grads, [each[0] for each in values])
            for first, *others in values:
                for each in others:
                    first.copyto(each)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """With `pre_sliced`, `labels` has a list for each device."""
        if pre_sliced:
            labels = [join(parts) for parts in zip(*labels, strict=True)]
        names = [each.name for each in self._label_shapes or ()] or self.label_names
        eval_metric.update_dict(
            dict(zip(names, labels or (), strict=False)),
            dict(zip(self.output_names, self.get_outputs(), strict=True)),
        )

    def _output_axes(self) -> list[int]:
        return [DataDesc.get_batch_axis(each.attr("__layout__")) for each in self.symbol]

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The last results, which the next `forward` may overwrite."""
        self._require()
        outputs = [each.outputs for each in self._replicas.executors]
        if merge_multi_context and len(outputs) == 1:
            return list(outputs[0])
        parts = [list(each) for each in zip(*outputs, strict=True)]
        return [*map(join, parts, self._output_axes())] if merge_multi_context else parts

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        self._require(params=True)
        if not self.inputs_need_grad:
            raise PlaitError("get_input_grads: bind with inputs_need_grad=True")
        parts = [[each.grad_dict[n] for each in self._replicas.executors] for n in self.data_names]
        axes = [self._replicas.axes[name] for name in self.data_names]
        return [*map(join, parts, axes)] if merge_multi_context else parts

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays of `state_names`."""
        self._require(params=True)
        parts = [[each.arg_dict[n] for each in self._replicas.executors] for n in self._state_names]
        return [*map(join, parts)] if merge_multi_context else parts

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Sets them to one number, or each to an array, or to a list with one for each device."""
        if (states is None) == (value is None):
            raise ArgumentError("set_states: give either states or value")
        for at, targets in enumerate(self.get_states(merge_multi_context=False)):
            for device, target in enumerate(targets):
                if value is not None:
                    source = nd.full(target.shape, value, target.context, target.dtype)
                elif isinstance(states[at], list | tuple):
                    source = states[at][device]
                else:
                    source = self._replicas.part_of(states[at], 0, device)
                copy_into(target, source, self._state_names[at])


def _resized(descriptions: Sequence[DataDesc], arrays: Sequence[Any]) -> list[DataDesc]:
    pairs = zip(descriptions, arrays, strict=False)
    return [DataDesc(old.name, array.shape, old.dtype, old.layout) for old, array in pairs]
