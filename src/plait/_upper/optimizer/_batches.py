"""Gathers the updates of small parameters, so that many of them are one task."""

from typing import Any

from plait import _core
from plait import ndarray as nd
from plait._upper.optimizer._base import Optimizer
from plait._upper.optimizer._scripts import Trace, run_scripts

# A larger parameter has tasks of its own. They cost little beside its work, they are fused, and
# they can start while the backward pass is still running.
MAX_ELEMENTS = 2**16
MAX_PARAMETERS = 64  # in one task

_METHODS = frozenset(name for name, value in vars(Optimizer).items() if callable(value))


class Batch:
    """`add` counts an update at once, but it may be queued only by `flush`."""

    def __init__(self, optimizer: Optimizer, together: bool) -> None:
        self._optimizer = optimizer
        # A user's code, and settings that are arrays, expect real arrays.
        self._is_traced = (
            together
            and optimizer._can_be_traced
            and type(optimizer).__module__.startswith("plait.")
            and _METHODS.isdisjoint(vars(optimizer))
            and nd.NDArray not in map(type, vars(optimizer).values())
            and _core.checks() == _core.Checks.none
        )
        self._clear()

    def add(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        optimizer = self._optimizer
        if not self._is_traced or weight.size > MAX_ELEMENTS or not weight.shape:
            optimizer.update_multi_precision(index, weight, grad, state)
            return
        arrays = [weight]
        key = optimizer._settings_key(index), weight._dtype, _flatten(state, arrays)
        if found := self._traced.get(key):  # an earlier parameter's script and numbers serve
            optimizer._update_count(index)
        else:
            start, trace = len(self._numbers), Trace(self._numbers)
            of_grad, of_weight = trace.placeholder(grad._dtype), trace.placeholder(weight._dtype)
            optimizer.update_multi_precision(index, of_weight, of_grad, _traced(state, trace))
            found = self._traced[key] = trace.finish(), start
        self._scripts.append(found[0])
        self._starts.append(found[1])
        self._grads.append(grad)
        self._written += arrays
        if len(self._grads) == MAX_PARAMETERS:
            self.flush()

    def flush(self) -> None:
        if self._grads:
            pending = self._scripts, self._starts, self._grads, self._written, self._numbers
            self._clear()
            run_scripts(*pending)

    def _clear(self) -> None:
        self._traced: dict[Any, tuple[int, int]] = {}
        self._scripts: list[int] = []
        self._starts: list[int] = []
        self._grads: list[Any] = []
        self._written: list[Any] = []
        self._numbers: list[Any] = []


def _flatten(state: Any, arrays: list[Any]) -> Any:
    """Adds the state's arrays to the list, and returns its structure."""
    if isinstance(state, tuple | list):
        return tuple([_flatten(each, arrays) for each in state])
    if state is None:
        return None
    arrays.append(state)
    return True


def _traced(state: Any, trace: Trace) -> Any:
    if isinstance(state, tuple | list):
        return tuple([_traced(each, trace) for each in state])
    return None if state is None else trace.placeholder(state._dtype)
