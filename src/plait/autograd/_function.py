"""Operations whose gradient the user writes."""

import threading
from collections.abc import Sequence
from typing import Any

from plait import _core
from plait.autograd._graph import ErrorNode, F, Node, Origin, origin_of
from plait.engine._errors import AutogradError
from plait.engine._modes import Modes
from plait.ops.core.gradients import as_class, spec_of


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
        node = _FunctionNode(self, inputs, tracked, results)
        for at, result in enumerate(results):
            result._origin = node, at
        return tuple(results) if isinstance(returned, tuple | list) else results[0]


class _FunctionNode(Node):
    __slots__ = ("function", "input_count", "positions", "result_classes", "saved")

    def __init__(
        self,
        function: Function,
        inputs: Sequence[Any],
        tracked: dict[int, Origin],
        results: Sequence[_core.Array],
    ) -> None:
        super().__init__(type(function).__name__, [*tracked.values()], [*map(spec_of, results)])
        self.function: Function | None = function
        self.positions, self.input_count = [*tracked], len(inputs)
        self.result_classes = [*map(type, results)]
        arrays = (each for each in function.saved_tensors if isinstance(each, _core.Array))
        position = {result._storage: at for at, result in enumerate(results)}
        self.saved = [(each, each._version, position.get(each._storage, -1)) for each in arrays]

    def check(self, needed: Sequence[int]) -> None:
        self.check_versions(self.saved)

    def backward(self, output_grads: list[Any], needed: Sequence[int]) -> Sequence[Any]:
        what, function, sources = f"{self.name}.backward", self.function, self.sources
        if function is None:  # another thread has released the node, which the pass then reports
            return []
        self.check_versions(self.saved)
        with Modes(recording=False):
            # Other nodes may share the output gradients, and users do change them in place.
            copies = map(F.copy, output_grads)
            returned = function.backward(*map(as_class, copies, self.result_classes))
        # It may overwrite its own saved arrays, but no other thread may.
        thread = threading.get_ident()
        self.check_versions([each for each in self.saved if each[0]._last_writer_thread != thread])

        gradients = _arrays(returned, what, or_none=True)
        if len(gradients) != self.input_count:
            raise AutogradError(
                f"{what} returned {len(gradients)} gradients for {self.input_count} inputs"
            )
        chosen = [gradients[self.positions[at]] for at in needed]
        for at, gradient in zip(needed, chosen, strict=True):
            node, position = sources[at]
            if gradient is not None and gradient.shape != node.results[position].shape:
                raise AutogradError(
                    f"{what} returned shape {gradient.shape} for input {self.positions[at]}, "
                    f"which has shape {node.results[position].shape}"
                )
        return [None if each is None else self._copy(each, output_grads) for each in chosen]

    def release(self) -> None:
        super().release()
        self.saved, self.function = [], None

    def _copy(self, gradient: Any, output_grads: list[Any]) -> Any:
        """A copy that refuses a second-order pass, since the user's `backward` was not recorded."""
        gradient = F.copy(_core.alias(gradient))
        if _core.is_recording():
            sources = [*self.sources, *filter(None, map(origin_of, output_grads))]
            gradient._origin = ErrorNode(f"{self.name}.backward", sources, [spec_of(gradient)]), 0
        return gradient


def _arrays(returned: Any, what: str, or_none: bool = False) -> list[Any]:
    items = list(returned) if isinstance(returned, tuple | list) else [returned]
    for item in items:
        if not (isinstance(item, _core.Array) or (or_none and item is None)):
            raise AutogradError(f"{what} must return arrays, not {type(item).__name__}")
    return items
