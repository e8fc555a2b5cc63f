"""Operations whose gradient the user writes."""

import threading
from collections.abc import Sequence
from typing import Any

from plait import _core
from plait.autograd._graph import F, Origin, origin_of, origin_without_gradient, refuse_overwritten
from plait.engine._errors import AutogradError
from plait.engine._modes import Modes
from plait.ops.core.gradients import as_class


class Function:
    """A step with a gradient of your own. Define `forward` and `backward`, and call an instance.

    `forward(*inputs)` returns an array or a tuple of them, and is not recorded. `backward` gets a
    gradient for each of those, and returns one for each input, or None for zero. An instance serves
    one recorded call.
    """

    __module__ = "plait.autograd"

    saved_tensors: tuple[Any, ...] = ()
    """What `save_for_backward` was given."""

    _is_recorded = False

    def forward(self, *inputs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def backward(self, *output_grads: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define backward")

    def save_for_backward(self, *values: Any) -> None:
        """Keep values for `backward`, which is refused if an array among them is overwritten."""
        self.saved_tensors = values

    def __call__(self, *inputs: Any) -> Any:
        name = type(self).__name__
        tracked = {at: origin for at, each in enumerate(inputs) if (origin := origin_of(each))}
        is_recorded = bool(tracked) and _core.is_recording()
        if self._is_recorded:
            raise AutogradError(f"{name}: an instance serves one recorded call. Make another")
        listed = (item for each in inputs if isinstance(each, list | tuple) for item in each)
        if _core.is_recording() and any(map(origin_of, listed)):
            raise AutogradError(
                f"{name}: no gradient would reach an array inside a list. "
                "Pass each array as an argument of its own"
            )
        with Modes(recording=False):
            returned = self.forward(*inputs)
        if not is_recorded:
            return returned

        # A result that shared an input's elements would miss later writes to that input.
        storages = {each._storage for each in inputs if isinstance(each, _core.Array)}
        aliases = map(_core.alias, _arrays(returned, f"{name}.forward"))
        results = [each.copy() if each._storage in storages else each for each in aliases]
        self._is_recorded = True
        step = BackwardStep(self, inputs, tracked, results)
        node = _core.autograd.make_node(name, (*results,), step.sources, [], step)
        for at, result in enumerate(results):
            result._origin = node, at
        return tuple(results) if isinstance(returned, tuple | list) else results[0]


class BackwardStep:
    """What the backward pass calls for a Function's node. The node drops it when it is released."""

    def __init__(
        self,
        function: Function,
        inputs: Sequence[Any],
        tracked: dict[int, Origin],
        results: Sequence[_core.Array],
    ) -> None:
        self.function, self.name = function, type(function).__name__
        self.sources, self.positions = [*tracked.values()], [*tracked]
        self.input_shapes = [
            each.shape if at in tracked else None for at, each in enumerate(inputs)
        ]
        self.result_classes = [*map(type, results)]
        arrays = (each for each in function.saved_tensors if isinstance(each, _core.Array))
        storages = {result._storage for result in results}
        self.saved = [(each, each._version, each._storage in storages) for each in arrays]

    def check(self, allowed_thread: int | None = None) -> None:
        """Raises if a saved array has been overwritten, unless that thread wrote it last."""
        for array, version, is_result in self.saved:
            if array._version != version and array._last_writer_thread != allowed_thread:
                refuse_overwritten(self.name, array, is_result)

    def backward(self, output_grads: list[Any], needed: Sequence[int]) -> Sequence[Any]:
        """Returns the gradient for the sources at those positions, or None where it is zero."""
        what, shapes = f"{self.name}.backward", self.input_shapes
        self.check()
        with Modes(recording=False):
            # Other nodes may share the output gradients, and users do change them in place.
            copies = map(F.copy, output_grads)
            returned = self.function.backward(*map(as_class, copies, self.result_classes))
        self.check(threading.get_ident())  # it may overwrite its own saved arrays

        gradients = _arrays(returned, what, or_none=True)
        if len(gradients) != len(shapes):
            raise AutogradError(
                f"{what} returned {len(gradients)} gradients for {len(shapes)} inputs"
            )
        chosen = {self.positions[at]: gradients[self.positions[at]] for at in needed}
        for at, gradient in chosen.items():
            if gradient is not None and gradient.shape != shapes[at]:
                raise AutogradError(
                    f"{what} returned shape {gradient.shape} for input {at}, "
                    f"which has shape {shapes[at]}"
                )
        return [
            None if each is None else self._copy(each, output_grads) for each in chosen.values()
        ]

    def _copy(self, gradient: Any, output_grads: list[Any]) -> Any:
        """A copy that refuses a second-order pass, since the user's `backward` was not recorded."""
        gradient = F.copy(_core.alias(gradient))
        if _core.is_recording():
            sources = [*self.sources, *filter(None, map(origin_of, output_grads))]
            gradient._origin = origin_without_gradient(f"{self.name}.backward", gradient, sources)
        return gradient


def _arrays(returned: Any, what: str, or_none: bool = False) -> list[Any]:
    items = list(returned) if isinstance(returned, tuple | list) else [returned]
    for item in items:
        if not (isinstance(item, _core.Array) or (or_none and item is None)):
            raise AutogradError(f"{what} must return arrays, not {type(item).__name__}")
    return items
