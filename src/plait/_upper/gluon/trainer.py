"""Applies an optimizer to parameters, after summing their gradients over devices and ranks."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from plait import autograd
from plait._atomic import write_atomically
from plait._upper._host import as_nd
from plait._upper.gluon.parameter import Parameter, ParameterDict
from plait._upper.kvstore import KVStore
from plait._upper.optimizer import Optimizer, Updater, create
from plait.engine._errors import ArgumentError, ArgumentTypeError

__all__ = ["Trainer"]

_BACKWARD_WRITES = {"write": "assign", "add": "add"}  # the operator, for each `grad_req`


class _Slot:
    """A parameter, and what the trainer knows of its gradients."""

    def __init__(self, index: int, param: Parameter) -> None:
        self.index, self.param = index, param
        self.is_replicated = False
        self.grads: list[Any] = []
        self.versions: list[int] = []  # those of `grads` after the last update
        self.fresh: list[bool] = []
        self.is_summed = False
        self.total: Any = None  # the sum, if it has not replaced `grads`

    def inspect(self, grad_req: str) -> None:
        """Finds out which gradients a backward pass has written since the last update.

        Autograd keeps no such flag, so this goes by the count of writes. One write by another
        operator, as in clipping, leaves a gradient stale. Several are taken to include a pass.
        """
        # A parameter replaces its list of gradients, and never changes it.
        if self.param._grad is not self.grads:
            count = len(self.param.list_grad())
            self.grads, self.is_summed = self.param._grad or [], False
            self.versions, self.fresh = [0] * count, [False] * count
        if not self.is_summed:
            writer = _BACKWARD_WRITES[grad_req]
            for device, grad in enumerate(self.grads):
                writes = grad._version - self.versions[device]
                self.fresh[device] = writes > (grad._last_writer != writer)

    def retire(self) -> None:
        for device, grad in enumerate(self.grads):
            self.versions[device] = grad._version
        self.is_summed, self.total = False, None


class Trainer:
    """Updates `params` with an optimizer, or with the name of one and its `optimizer_params`.

    `kvstore` sums the gradients over devices, and with "dist_sync" over the ranks of `plait.dist`
    too, which all start from rank 0's weights. With None each device uses its own gradient.
    The first device updates its weights and the others copy them, unless `update_on_kvstore` is
    False, which makes each do its own update.
    """

    def __init__(
        self,
        params: Any,
        optimizer: Optimizer | str,
        optimizer_params: dict[str, Any] | None = None,
        kvstore: KVStore | str | None = "device",
        compression_params: Any = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        if isinstance(params, dict | ParameterDict):
            params = [params[name] for name in sorted(params)]
        if not isinstance(params, list | tuple) or not all(
            isinstance(p, Parameter) for p in params
        ):
            raise ArgumentTypeError("params must be a list or a dict of Parameters")
        self._params = list(dict.fromkeys(params))
        self._slots = [_Slot(*each) for each in enumerate(self._params)]

        if not isinstance(optimizer, Optimizer):
            optimizer = create(optimizer, **optimizer_params or {})
        elif optimizer_params:
            raise ArgumentError("optimizer_params needs the name of an optimizer, not an instance")
        self._scale = float((optimizer_params or {}).get("rescale_grad", 1))
        self._updaters = [Updater(optimizer)]
        self._adopt(optimizer)

        if not isinstance(kvstore, KVStore | str | None):
            raise ArgumentTypeError(f"kvstore must be a name, a KVStore or None, not {kvstore!r}")
        self._kvstore = KVStore(kvstore) if isinstance(kvstore, str) else kvstore
        if compression_params:
            KVStore().set_gradient_compression(compression_params)
        self._updates_once = self._kvstore is not None and update_on_kvstore is not False
        self._is_distributed = self._kvstore is not None and self._kvstore.num_workers > 1

    @property
    def optimizer(self) -> Optimizer:
        """The optimizer, which `load_states` replaces."""
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        """The optimizer's current rate."""
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        """Sets the optimizer's rate, unless a scheduler decides it."""
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Sums the gradients and updates the weights. It waits for nothing.

        The sum of the gradients is divided by `batch_size`, so to average them, count the examples
        of all devices and ranks. Each device keeps its own gradient, unless `update_on_kvstore` is
        False, which replaces it by the sum.
        """
        slots = self._prepare_update(batch_size, ignore_stale_grad)
        with autograd.pause():
            self._sum_gradients(slots, in_place=not self._updates_once)
            self._apply(slots)

    def allreduce_grads(self) -> None:
        """Replaces each gradient by its sum over devices and ranks, to which stale ones add 0."""
        with autograd.pause():
            self._sum_gradients(self._trained(), in_place=True)

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Updates the weights from the gradients as they are, divided by `batch_size`.

        A gradient is stale if no backward pass has written it since the last update. That is an
        error, unless `ignore_stale_grad` is set: the parameter is then skipped.
        """
        slots = self._prepare_update(batch_size, ignore_stale_grad)
        with autograd.pause():
            self._apply(slots)

    def save_states(self, fname: str | os.PathLike[str]) -> None:
        """Saves the optimizer with its states, counts and scheduler: as in MXNet, in a pickle."""
        states = self._updaters[0].get_states(dump_optimizer=True)
        write_atomically(fname, lambda file: file.write(states))

    def load_states(self, fname: str | os.PathLike[str]) -> None:
        """Loads such a file, or MXNet's. A pickle can run code, so load only files you trust."""
        loaded = Updater(self._optimizer)
        loaded.set_states(Path(fname).read_bytes())
        if extra := loaded.states.keys() - range(len(self._params)):
            raise ArgumentError(
                f"{fname} has a state for parameter {extra.pop()!r}, but this trainer has only "
                f"{len(self._params)} parameters"
            )
        counts = loaded.optimizer._index_update_count
        loaded.optimizer._all_index_update_counts = {0: counts}
        self._updaters = [loaded]
        self._adopt(loaded.optimizer)

    def _adopt(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        optimizer.param_dict = dict(enumerate(self._params))

    def _trained(self) -> list[_Slot]:
        slots = []
        for slot in self._slots:
            if (grad_req := slot.param.grad_req) != "null":
                slot.inspect(grad_req)
                slots.append(slot)
        return slots

    def _prepare_update(self, batch_size: float, ignore_stale_grad: bool) -> list[_Slot]:
        """Makes every check before any weight changes."""
        if not batch_size > 0:
            raise ArgumentError(f"batch_size must be above 0, not {batch_size}")
        slots = self._trained()
        for slot in slots:
            if False in slot.fresh and not ignore_stale_grad:
                raise UserWarning(
                    f"no backward pass has written the gradient of {slot.param.name!r} on "
                    f"{slot.grads[slot.fresh.index(False)].context} since the last step. If the "
                    "network is meant to leave it unused, pass ignore_stale_grad=True"
                )
        self._optimizer.rescale_grad = self._scale / float(batch_size)
        return slots

    def _sum_gradients(self, slots: list[_Slot], in_place: bool) -> None:
        if self._kvstore is None:
            return
        if self._is_distributed:
            self._replicate_weights(self._kvstore)
        # The backward pass finishes the last layers first. Their sums overlap with the rest of it.
        for slot in reversed(slots):
            if not slot.is_summed and (self._is_distributed or len(slot.grads) > 1):
                total, *others = grads = [as_nd(grad) for grad in slot.grads]
                for grad, is_fresh in zip(grads, slot.fresh, strict=True):
                    if not is_fresh:
                        grad[...] = 0
                if not in_place:
                    total = slot.total = total.copy()
                self._kvstore._sum_into(total, others)
                for other in others if in_place else ():
                    total.copyto(other)
                slot.is_summed = True

    def _replicate_weights(self, kvstore: KVStore) -> None:
        for slot in self._slots:
            if not slot.is_replicated and slot.param._data is not None:
                kvstore._replicate([as_nd(array) for array in slot.param.list_data()])
                slot.is_replicated = True

    def _apply(self, slots: list[_Slot]) -> None:
        updates: defaultdict[int, list[Any]] = defaultdict(list)  # for each device
        copies = []
        for slot in slots:
            weights, due = slot.param._data or [], slot.fresh
            if slot.is_summed:  # whether another rank's gradient was fresh is not known here
                due = [self._is_distributed or any(due)] * len(due)
            for device, weight in enumerate(weights):
                if due[device] and device and self._updates_once and slot.is_summed:
                    copies.append((weights[0], weight))
                elif due[device]:
                    grad = slot.grads[device] if slot.total is None else slot.total
                    updates[device].append((slot.index, grad, weight))
        self._add_updaters(max(updates, default=0) + 1)
        for device, each in updates.items():
            # One task for many parameters would wait for the last of their sums over the ranks.
            self._updaters[device]._update(device, each, together=not self._is_distributed)
        for first, other in copies:
            as_nd(first).copyto(as_nd(other))
        for slot in slots:  # only now, since a user's optimizer may write to the gradients
            slot.retire()

    def _add_updaters(self, devices: int) -> None:
        """A further device starts from the first one's states, which may have been loaded."""
        counts = self._optimizer._all_index_update_counts
        while len(self._updaters) < devices:
            counts[len(self._updaters)] = dict(counts[0])
            self._updaters.append(Updater(self._optimizer))
            self._updaters[-1].set_states(self._updaters[0].get_states())
