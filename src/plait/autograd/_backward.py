"""The backward pass. It only calls operators, so it returns as soon as they are queued.

For a small network this code takes longer than the kernels do, so its loops are written for speed.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from plait.arrays._array import NDArray
from plait.autograd._graph import Buffer, F, Node, Origin, ViewNode, WriteNode, view_like
from plait.engine._errors import AutogradError
from plait.ops.core.dtypes import accumulation_dtype, float16, float32
from plait.ops.core.gradients import SparseGradient, as_class, as_dtype
from plait.ops.core.specs import Shape, Spec, pad_rank


class BackwardPass:
    """Finds and checks the part of the graph between `heads` and the requested nodes."""

    def __init__(self, heads: Sequence[Origin], is_requested: Callable[[Node], bool]) -> None:
        self._heads = heads
        self._nodes = _ancestors(node for node, _ in heads)
        self.requested: list[Node] = []
        # For each node that leads to a requested one, oldest first: which of its sources do.
        self._needed: dict[Node, list[int]] = {}
        needed_by = self._needed
        for node in self._nodes:
            if node.is_released:
                raise _released_error(node)
            needed = []
            for at, (source, _) in enumerate(node.sources):
                if source in needed_by:
                    needed.append(at)
            if needed:
                node.check(needed)
                needed_by[node] = needed
            if is_requested(node):
                self.requested.append(node)
                needed_by[node] = needed

    def run(self, head_grads: Sequence[Any]) -> dict[Node, list[Any]]:
        """Returns the gradient of each result of each requested node, or None where it is zero.

        A head's gradient is all ones if None is given for it.

        Nodes are visited newest first, so gradients add up in the same order on every run (P5).
        """
        totals = _Totals(skips_views=ViewNode not in map(type, self.requested))
        versions = [(each, each._version) for each in head_grads if each is not None]
        for head, given in zip(self._heads, head_grads, strict=True):
            spec = head[0].results[head[1]]
            if given is None:
                totals.add(head, F.ones(spec.shape, spec.context, spec.dtype))
            else:
                totals.add(head, as_class(given, NDArray))
        found: dict[Node, list[Any]] = {node: [None] * len(node.results) for node in self.requested}
        for node, needed in reversed(self._needed.items()):
            output_grads = totals.pop(node)
            if output_grads is None:
                continue
            if node in found:
                found[node] = output_grads
                if type(node) is WriteNode:  # which is about to change its buffer
                    found[node] = [F.cast(output_grads[0], node.results[0].dtype)]
            if not needed:
                continue
            sources = node.sources
            gradients = () if node.is_released else node.backward(output_grads, needed)
            if node.is_released:  # by a pass inside this one, or on another thread
                raise _released_error(node)
            for i, gradient in enumerate(gradients):
                if gradient is not None:
                    totals.add(sources[needed[i]], gradient)
        for given, version in versions:
            if given._version != version:
                raise AutogradError(
                    f"backward: {given._last_writer} wrote to a head gradient during the pass"
                )
        return found

    def release_graph(self) -> None:
        for node in self._nodes:
            node.release()


class _Totals:
    """The sum so far of the gradients that have reached each origin.

    A total starts as the first gradient itself, which other nodes may share. Before a slice, a
    lookup or a write changes a part of it, it becomes a *buffer*: a contiguous array of its own, in
    the dtype for accumulation. So a loop over n rows costs one whole array and n rows.
    """

    def __init__(self, skips_views: bool) -> None:
        """With `skips_views`, a sparse gradient of a view goes straight to the view's root."""
        self._totals: dict[Node, list[Any]] = {}
        self._buffers: set[Origin] = set()
        self._skips_views = skips_views

    def add(self, origin: Origin, gradient: Any) -> None:
        if type(gradient) is SparseGradient:
            return self._add_sparse(origin, gradient)
        node, at = origin
        totals = self._totals.get(node) or self._totals.setdefault(node, [None] * len(node.results))
        total, spec = totals[at], node.results[at]
        if type(gradient) is Buffer:
            totals[at] = gradient.array
            self._buffers.add(origin)
            return None if total is None else self.add(origin, total)

        if gradient.shape != spec.shape:
            axes = _broadcast_axes(spec.shape, gradient.shape) if gradient.size != spec.size else ()
            gradient = F.view(F.sum(gradient, axes) if axes else gradient, spec.shape)
        if gradient.context is not spec.context:
            gradient = F.as_in_context(gradient, spec.context)
        if total is None:
            totals[at] = gradient if gradient._dtype is spec.dtype else F.cast(gradient, spec.dtype)
        elif self._buffers and origin in self._buffers:
            F.add(total, as_dtype(F, gradient, total._dtype), out=total)
        elif total._dtype is gradient._dtype is spec.dtype is not float16:
            totals[at] = F.add(total, gradient)
        else:
            dtype = float32 if spec.dtype is float16 else spec.dtype
            totals[at] = F.add(as_dtype(F, total, dtype), as_dtype(F, gradient, dtype))
        return None

    def pop(self, node: Node) -> list[Any] | None:
        """The output gradients as `node.backward` takes them, or None if they are all zero."""
        if type(node) is WriteNode and node in self._totals:
            self._buffer((node, 0))
            return self._totals.pop(node)
        totals = self._totals.pop(node, None)
        if totals is None or (len(totals) == 1 and totals[0]._dtype is node.results[0].dtype):
            return totals
        return list(map(_output_gradient, totals, node.results))

    def _add_sparse(self, origin: Origin, gradient: SparseGradient) -> None:
        shape, values, add_to = gradient
        node, at = origin
        if type(node) is ViewNode and self._skips_views and _is_part_of_root(node, shape):
            total = view_like(self._buffer(node.root), node.results[at], node.offset)
        else:
            total = self._buffer(origin)
            if total.shape != shape:
                total = F.view(total, shape)
        add_to(total, as_dtype(F, values, total._dtype))

    def _buffer(self, origin: Origin) -> Any:
        node, at = origin
        totals = self._totals.setdefault(node, [None] * len(node.results))
        if origin not in self._buffers:
            spec = node.results[at]
            dtype = accumulation_dtype(spec.dtype)
            if totals[at] is None:
                totals[at] = F.zeros(spec.shape, spec.context, dtype)
            else:
                totals[at] = F.cast(totals[at], dtype)
            self._buffers.add(origin)
        return totals[at]


def _is_part_of_root(node: ViewNode, shape: Shape) -> bool:
    """Whether a gradient of `shape` for the view matches a strided part of its root's buffer."""
    (view,), (root, at) = node.results, node.root
    return view.shape == shape and root.results[at].is_contiguous and not view.repeats_elements


def _released_error(node: Node) -> AutogradError:
    return AutogradError(
        f"backward: an earlier backward pass has used up the graph, at {node.name}. "
        "Give that one retain_graph=True, or pass all the heads in one call"
    )


def _ancestors(heads: Iterable[Node]) -> list[Node]:
    """The heads and all the nodes that they were computed from, oldest first."""
    nodes = list(dict.fromkeys(heads))
    seen = set(nodes)
    for node in nodes:  # the list grows during the loop
        for source, _ in node.sources:
            if source not in seen:
                seen.add(source)
                nodes.append(source)
    nodes.sort(key=attrgetter("sequence_number"))
    return nodes


@lru_cache(1024)
def _broadcast_axes(shape: Shape, broadcast_shape: Shape) -> Shape:
    sizes = pad_rank(shape, len(broadcast_shape))[-len(broadcast_shape) :]
    return tuple(axis for axis, size in enumerate(sizes) if size != broadcast_shape[axis])


def _output_gradient(total: Any, spec: Spec) -> Any:
    if total is None:
        return F.zeros(spec.shape, spec.context, spec.dtype)
    return as_dtype(F, total, spec.dtype)
