"""The graph that autograd records.

An array's `_origin` is a node and a position among that node's results. A node refers only to older
nodes, so a graph has no cycles and goes with its last array. Python frees a chain of any length
without recursing.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from plait import _core
from plait.arrays._array import NDArray
from plait.engine._errors import AutogradError
from plait.ops.core.gradients import Vjp, as_class
from plait.ops.core.specs import Spec
from plait.ops.dispatch.binding import functions

F: Any = functions(NDArray, False)

Origin = tuple["Node", int]

Saved = tuple[Any, int, int]
"""A value that a gradient needs, the version that its storage had, and which result it is, or -1.

A result is kept as an alias, since the array itself refers to the node.
"""

_numbers = itertools.count()


class Node:
    """One recorded step. Each of its `sources` may get a gradient from it."""

    __slots__ = ("is_spent", "name", "number", "results", "sources")

    may_write = False
    """Whether `pull` runs a user's code, which can undo what other nodes have checked."""

    def __init__(self, name: str, sources: list[Origin], results: Sequence[Spec]) -> None:
        self.name, self.sources, self.results = name, sources, results
        self.number = next(_numbers)
        self.is_spent = False

    def check(self, wanted: Sequence[int]) -> None:
        """Refuses, before anything is queued, if the gradients of those sources cannot be had."""

    def pull(self, heads: list[Any], wanted: Sequence[int]) -> Sequence[Any]:
        """The gradient for each of those sources, or None for zero."""
        raise NotImplementedError

    def spend(self) -> None:
        """Lets go of all that the backward pass needed."""
        self.sources, self.is_spent = [], True

    def check_saved(self, saved: Sequence[Saved]) -> None:
        for value, version, result in saved:
            if version >= 0 and value._version != version:
                raise AutogradError(
                    f"backward: the gradient of {self.name} needs its "
                    f"{'input' if result < 0 else 'result'} of shape {value.shape}, but "
                    f"{value._last_writer} has written to that array since. Write to a copy, or "
                    "write after the backward pass"
                )


class Variable(Node):
    """An array whose gradient is kept."""

    __slots__ = ("grad", "request")

    def __init__(self, array: _core.Array, grad: _core.Array, request: str) -> None:
        super().__init__("a variable", [], [spec_of(array)])
        self.grad, self.request = grad, request

    def spend(self) -> None:
        pass


class OperatorNode(Node):
    """Its first sources each have a link. The gradient of the rest is zero."""

    __slots__ = ("links",)

    links: list[tuple[Vjp, list[Saved]]]

    def check(self, wanted: Sequence[int]) -> None:
        for at in wanted:
            if at < len(self.links):
                partial, saved = self.links[at]
                if partial.compute is None:
                    raise AutogradError(f"backward: {self.name} cannot be differentiated")
                if saved:
                    self.check_saved(saved)

    def pull(self, heads: list[Any], wanted: Sequence[int]) -> Sequence[Any]:
        head = heads if len(heads) > 1 else heads[0]
        links = self.links
        gradients: list[Any] = []
        for at in wanted:
            partial, saved = links[at] if at < len(links) else (None, [])
            if partial is None or partial.compute is None:
                gradients.append(None)
            elif saved:
                needs = map(self._restored, partial.needs, saved)
                gradients.append(partial.compute(F, head, *needs))
            else:
                gradients.append(partial.compute(F, head))
        return gradients

    def spend(self) -> None:
        self.sources, self.links, self.is_spent = [], [], True

    def _restored(self, position: int, saved: Saved) -> Any:
        value, version, result = saved
        if version < 0:
            return value
        if _core.is_recording():
            value = _core.alias(value)
            value._origin = (self, result) if result >= 0 else self._source_of(position)
        return value if type(value) is NDArray else as_class(value, NDArray)

    def _source_of(self, position: int) -> Origin | None:
        """An argument's origin at the call, which `attach_grad` may have replaced since."""
        pairs = zip(self.links, self.sources, strict=False)
        return next((source for (link, _), source in pairs if link.position == position), None)


class LinearNode(Node):
    """A step that is no operator, with one source and a gradient that needs no values."""

    __slots__ = ("transpose",)

    def __init__(
        self, source: Origin, result: _core.Array, transpose: Callable[[Any], Any]
    ) -> None:
        super().__init__("index", [source], [spec_of(result)])
        self.transpose = transpose

    def pull(self, heads: list[Any], wanted: Sequence[int]) -> Sequence[Any]:
        return [self.transpose(heads[0])]


def origin_of(value: object) -> Origin | None:
    """As in MXNet, a result counts as a constant once a backward pass has used up its graph."""
    origin: Origin | None = value._origin if isinstance(value, _core.Array) else None
    return None if origin is None or origin[0].is_spent else origin


def spec_of(array: _core.Array) -> Spec:
    return Spec(array.shape, array._strides, array._dtype, array.context, 0)
