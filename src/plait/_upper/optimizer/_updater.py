"""An optimizer together with its states, and the pickle in which MXNet saves them."""

import io
import pickle
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from plait import autograd
from plait import ndarray as nd
from plait._upper._host import as_list, as_nd
from plait._upper.optimizer._base import Optimizer
from plait._upper.optimizer._batches import Batch
from plait.engine._errors import ArgumentError

_MODULES = {
    "mxnet.lr_scheduler": "plait._upper.lr_scheduler",
    "mxnet.ndarray.ndarray": "plait.ndarray",
    "mxnet.optimizer": "plait._upper.optimizer",
    "mxnet.optimizer.contrib": "plait._upper.optimizer.contrib",
    "mxnet.optimizer.optimizer": "plait._upper.optimizer",
}


class _Unpickler(pickle.Unpickler):
    """Reads MXNet's classes as Plait's, whether or not `mxnet` can be imported."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MODULES.get(module, module), name)


class Updater:
    """Call it with an index, a gradient and a weight, or lists of them. It creates the states."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Any, Any] = {}
        self.states_synced: dict[Any, bool] = {}

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        if autograd.is_recording():
            with autograd.pause():
                return self(index, grad, weight)
        updates = zip(as_list(index), as_list(grad), as_list(weight), strict=True)
        for device, group in groupby(updates, lambda each: as_nd(each[2]).context.device_id):
            self._update(device, group)
        return None

    def _update(
        self, device: int, updates: Iterable[tuple[Any, Any, Any]], together: bool = True
    ) -> None:
        """Takes an index, a gradient and a weight for each. `device` selects the update counts."""
        optimizer, states, synced = self.optimizer, self.states, self.states_synced
        optimizer._set_current_context(device)
        batch = Batch(optimizer, together)
        try:
            for index, grad, weight in updates:
                if type(weight) is not nd.NDArray or type(grad) is not nd.NDArray:
                    weight, grad = as_nd(weight), as_nd(grad)
                if index not in states:
                    states[index] = optimizer.create_state_multi_precision(index, weight)
                elif not synced.get(index):
                    states[index] = self.sync_state_context(states[index], weight.context)
                synced[index] = True
                batch.add(index, weight, grad, states[index])
        finally:
            batch.flush()

    def sync_state_context(self, state: Any, context: Any) -> Any:
        """The state, with its arrays on `context`."""
        if isinstance(state, tuple | list):
            moved = [self.sync_state_context(each, context) for each in state]
            return tuple(moved) if isinstance(state, tuple) else moved
        return state.as_in_context(context) if isinstance(state, nd.NDArray) else state

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """A pickle of the states, and if asked of the optimizer with its counts and scheduler."""
        return pickle.dumps((self.states, self.optimizer) if dump_optimizer else self.states)

    def set_states(self, states: bytes) -> None:
        """Restores what `get_states` gave, here or in MXNet. A pickle can run code: trust it."""
        try:
            loaded = _Unpickler(io.BytesIO(states)).load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise ArgumentError(f"these are not an optimizer's saved states: {error}") from error
        match loaded:
            case dict():
                self.states = loaded
            case (dict(), Optimizer()):
                self.states, self.optimizer = loaded
            case _:
                kind = type(loaded).__name__
                raise ArgumentError(f"these are not an optimizer's saved states, but a {kind}")
        self.states_synced = {}


def get_updater(optimizer: Optimizer) -> Updater:
    """An `Updater` with no states yet."""
    return Updater(optimizer)
