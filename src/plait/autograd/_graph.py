"""The graph that autograd records.

An array's `_origin` is the node that computed it, with the array's position among that node's
results. A node refers only to older nodes, so a graph is freed with its last array. Python frees a
chain of any length without recursing.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from plait import _core
from plait.arrays._array import NDArray
from plait.engine._errors import AutogradError
from plait.ops.core.gradients import Vjp, as_class, spec_of
from plait.ops.core.specs import Spec
from plait.ops.dispatch.binding import functions

F: Any = functions(NDArray, False)

Origin = tuple["Node", int]

Saved = tuple[Any, int, int]
"""A value saved for the backward pass, its version counter then, and its position as a result.

The version is -1 for a number, and the position is -1 for an input. An array is saved as a detached
alias. The array itself may refer to the node, if it is the result or is written later.
"""

SavedVjp = tuple[Vjp, list[Saved]]

_sequence_numbers = itertools.count()


class Node:
    """One recorded step. `sources` are the origins of the inputs that may get a gradient from it.

    Methods that take `needed` deal only with the sources at those positions.
    """

    __slots__ = ("is_released", "name", "results", "sequence_number", "sources")

    def __init__(self, name: str, sources: list[Origin], results: Sequence[Spec]) -> None:
        self.name, self.sources, self.results = name, sources, results
        self.sequence_number = next(_sequence_numbers)
        self.is_released = False

    def check(self, needed: Sequence[int]) -> None:
        """Raises if the gradients cannot be computed. It queues nothing."""

    def backward(self, output_grads: list[Any], needed: Sequence[int]) -> Sequence[Any]:
        """Returns the gradient for each needed source, or None where that is zero."""
        raise NotImplementedError

    def release(self) -> None:
        """Drops all that the backward pass needed. The node's results then count as constants."""
        self.is_released, self.sources = True, []

    def check_versions(self, saved: Sequence[Saved]) -> None:
        for value, version, result in saved:
            if version >= 0 and value._version != version:
                raise AutogradError(
                    f"backward: the gradient of {self.name} needs its "
                    f"{'input' if result < 0 else 'result'} of shape {value.shape}, but "
                    f"{value._last_writer} has written to that array since. Write to a copy, or "
                    "write after the backward pass"
                )


class Leaf(Node):
    """An array whose gradient is kept. MXNet calls it a variable."""

    __slots__ = ("grad", "grad_req")

    def __init__(self, array: _core.Array, grad: _core.Array, grad_req: str) -> None:
        super().__init__("a variable", [], [spec_of(array)])
        self.grad, self.grad_req = grad, grad_req

    def release(self) -> None:
        pass


class ErrorNode(Node):
    """A step that has no gradient, and refuses a backward pass that needs one."""

    __slots__ = ()

    def check(self, needed: Sequence[int]) -> None:
        raise AutogradError(f"backward: {self.name} cannot be differentiated")


class OperatorNode(Node):
    """An operator's call. `vjps[i]` is for `sources[i]`, and any further sources get zero."""

    __slots__ = ("vjps",)

    vjps: list[SavedVjp]

    def check(self, needed: Sequence[int]) -> None:
        for at in needed:
            if at < len(self.vjps):
                vjp, saved = self.vjps[at]
                if vjp.compute is None:
                    raise AutogradError(f"backward: {self.name} cannot be differentiated")
                if saved:
                    self.check_versions(saved)

    def backward(self, output_grads: list[Any], needed: Sequence[int]) -> Sequence[Any]:
        head = output_grads if len(output_grads) > 1 else output_grads[0]
        vjps = self.vjps
        gradients: list[Any] = []
        for at in needed:
            vjp, saved = vjps[at] if at < len(vjps) else (None, [])
            if vjp is None or vjp.compute is None:
                gradients.append(None)
            elif saved:
                gradients.append(vjp.compute(F, head, *map(self._unpack, vjp.needs, saved)))
                # Another thread may have written since `check`. If the versions are still right
                # now that our reads are queued, then any later write is queued after them.
                self.check_versions(saved)
            else:
                gradients.append(vjp.compute(F, head))
        return gradients

    def release(self) -> None:
        self.is_released, self.sources, self.vjps = True, [], []

    def _unpack(self, position: int, saved: Saved) -> Any:
        """The saved value. In a recorded pass, it has the origin that it had in the call."""
        value, version, result = saved
        if version < 0:
            return value
        if _core.is_recording():
            value = _core.alias(value)
            value._origin = (self, result) if result >= 0 else self._source_at(position)
        return value if type(value) is NDArray else as_class(value, NDArray)

    def _source_at(self, position: int) -> Origin | None:
        pairs = zip(self.vjps, self.sources, strict=False)
        return next((source for (vjp, _), source in pairs if vjp.position == position), None)


class ViewNode(OperatorNode):
    """A step that makes a view, which starts `shift` bytes after its source's first element.

    `root` is the origin of the array at the start of this chain of views, and `offset` is the
    distance in bytes from its first element to the view's.
    """

    __slots__ = ("offset", "root")

    root: Origin
    offset: int

    def __init__(self, name: str, source: Origin, view: Spec, shift: int, vjp: Vjp) -> None:
        Node.__init__(self, name, [source], (view,))
        self.vjps = [(vjp, [])]
        node = source[0]
        self.root, start = (node.root, node.offset) if type(node) is ViewNode else (source, 0)
        self.offset = start + shift


class Buffer(NamedTuple):
    """A gradient that nothing else refers to, so that the backward pass may change it in place."""

    array: Any


class WriteNode(OperatorNode):
    """A write to `target`, which is `base` or a view of it. Its result is the new value of `base`.

    Its output gradient must be a buffer. The vjps see the part of it that matches `target`. The one
    for the old value of `base` changes that part in place, and the buffer is then passed on.
    """

    __slots__ = ("offset", "target")

    def __init__(
        self,
        name: str,
        sources: list[Origin],
        vjps: list[SavedVjp],
        base: _core.Array,
        target: _core.Array,
    ) -> None:
        super().__init__(name, sources, [spec_of(base)])
        self.vjps = vjps
        self.target = None if has_same_layout(base, target) else spec_of(target)
        self.offset = target._offset - base._offset

    def backward(self, output_grads: list[Any], needed: Sequence[int]) -> Sequence[Any]:
        (buffer,) = output_grads
        part = buffer if self.target is None else view_like(buffer, self.target, self.offset)
        gradients = super().backward([part], needed)
        return [Buffer(buffer) if gradient is part else gradient for gradient in gradients]


def origin_of(value: object) -> Origin | None:
    """None for a constant. As in MXNet, that includes a result whose graph has been released."""
    origin: Origin | None = value._origin if isinstance(value, _core.Array) else None
    return None if origin is None or origin[0].is_released else origin


def is_tracked(value: object) -> bool:
    return origin_of(value) is not None


def base_of(array: _core.Array) -> _core.Array:
    """The array that a view was ultimately taken from, or the array itself if it is no view."""
    return array if array._base is None else array._base


def has_same_layout(a: _core.Array, b: _core.Array) -> bool:
    return a.shape == b.shape and a._offset == b._offset and a._strides == b._strides


def view_like(gradient: Any, view: Spec, offset: int) -> Any:
    """The part of a contiguous array's `gradient` that belongs to a view of that array.

    The view starts `offset` bytes into the array. The gradient is contiguous, and may be wider.
    """
    scale = gradient._dtype.itemsize // view.dtype.itemsize
    strides = tuple(scale * stride for stride in view.strides)
    return _core.strided_view(gradient, view.shape, strides, scale * offset)
