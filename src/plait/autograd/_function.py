"""Steps whose gradient the user writes."""

from collections.abc import Sequence
from typing import Any

from plait import _core
from plait.autograd._graph import F, Node, Origin, origin_of, spec_of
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

        results = [_core.alias(each) for each in _arrays(returned, f"{name}.forward")]
        self._is_recorded = True
        node = _FunctionNode(self, inputs, tracked, results)
        for at, result in enumerate(results):
            result._origin = node, at
        return tuple(results) if isinstance(returned, tuple | list) else results[0]


class _FunctionNode(Node):
    __slots__ = ("count", "function", "kinds", "positions", "saved")

    may_write = True

    def __init__(
        self,
        function: Function,
        inputs: Sequence[Any],
        tracked: dict[int, Origin],
        results: Sequence[_core.Array],
    ) -> None:
        super().__init__(type(function).__name__, [*tracked.values()], [*map(spec_of, results)])
        self.function, self.positions, self.count = function, [*tracked], len(inputs)
        self.kinds = [*map(type, results)]
        kept = (each for each in function.saved_tensors if isinstance(each, _core.Array))
        at = {result._storage: at for at, result in enumerate(results)}
        self.saved = [(each, each._version, at.get(each._storage, -1)) for each in kept]

    def check(self, wanted: Sequence[int]) -> None:
        if wanted:
            self.check_saved(self.saved)

    def pull(self, heads: list[Any], wanted: Sequence[int]) -> Sequence[Any]:
        what = f"{self.name}.backward"
        with Modes(recording=False):
            # Copies, since a head may serve other nodes too, and users do change them in place.
            returned = self.function.backward(*map(as_class, map(F.copy, heads), self.kinds))
        gradients = _arrays(returned, what, or_none=True)
        if len(gradients) != self.count:
            raise AutogradError(
                f"{what} returned {len(gradients)} gradients for {self.count} inputs"
            )
        chosen = [gradients[self.positions[at]] for at in wanted]
        for at, gradient in zip(wanted, chosen, strict=True):
            node, position = self.sources[at]
            if gradient is not None and gradient.shape != node.results[position].shape:
                raise AutogradError(
                    f"{what} returned shape {gradient.shape} for input {self.positions[at]}, "
                    f"which has shape {node.results[position].shape}"
                )
        return [None if each is None else self._sealed(each, heads) for each in chosen]

    def spend(self) -> None:
        super().spend()
        self.saved = []
        del self.function

    def _sealed(self, gradient: Any, heads: list[Any]) -> Any:
        """What `backward` computes from saved values is not recorded, so no second order exists."""
        gradient = F.copy(_core.alias(gradient))
        if _core.is_recording():
            sources = [*self.sources, *filter(None, map(origin_of, heads))]
            gradient._origin = _Unrecorded(f"{self.name}.backward", sources, [spec_of(gradient)]), 0
        return gradient


class _Unrecorded(Node):
    __slots__ = ()

    def check(self, wanted: Sequence[int]) -> None:
        if wanted:
            raise AutogradError(f"backward: {self.name} cannot be differentiated")


def _arrays(returned: Any, what: str, or_none: bool = False) -> list[Any]:
    items = list(returned) if isinstance(returned, tuple | list) else [returned]
    for item in items:
        if not (isinstance(item, _core.Array) or (or_none and item is None)):
            raise AutogradError(f"{what} must return arrays, not {type(item).__name__}")
    return items
