"""The backward pass. It only calls operators, so it returns as soon as they are queued.

For a small network this code takes longer than the kernels do, so its loops are written for speed.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from plait.autograd._graph import F, Node, Origin
from plait.engine._errors import AutogradError
from plait.ops.core.dtypes import float16, float32
from plait.ops.core.specs import Shape, Spec, pad_rank


class BackwardPass:
    """Finds and checks the part of the graph between `roots` and the nodes that are goals."""

    def __init__(self, roots: Sequence[Origin], is_goal: Callable[[Node], bool]) -> None:
        self._roots = roots
        self.nodes = _ancestry(node for node, _ in roots)
        self.goals: list[Node] = []
        self._wanted: dict[Node, list[int]] = {}  # the sources that lead to a goal, oldest first
        wanted = self._wanted
        for node in self.nodes:
            if node.is_spent:
                raise _used_up(node)
            useful = []
            for at, (source, _) in enumerate(node.sources):
                if source in wanted:
                    useful.append(at)
            if useful:
                node.check(useful)
                wanted[node] = useful
            if is_goal(node):
                self.goals.append(node)
                wanted[node] = useful

    def run(self, heads: Sequence[Any]) -> dict[Node, list[Any]]:
        """The gradient of each result of each goal, or None where it is zero.

        Nodes go newest first, so gradients add up in the same order on every run (P5).
        """
        totals: dict[Node, list[Any]] = {}
        for root, head in zip(self._roots, heads, strict=True):
            _add(totals, root, head)
        found: dict[Node, list[Any]] = {goal: [None] * len(goal.results) for goal in self.goals}
        may_be_stale = False
        for node, wanted in reversed(self._wanted.items()):
            sums = totals.pop(node, None)
            if sums is None:
                continue
            if len(sums) > 1 or node.results[0].dtype is float16:
                sums = list(map(_complete, sums, node.results))
            if node in found:
                found[node] = sums
            if not wanted:
                continue
            if may_be_stale:
                node.check(wanted)
            may_be_stale |= node.may_write
            gradients = () if node.is_spent else node.pull(sums, wanted)
            if node.is_spent:  # by a pass inside this one, or on another thread
                raise _used_up(node)
            for i, gradient in enumerate(gradients):
                if gradient is not None:
                    _add(totals, node.sources[wanted[i]], gradient)
        return found

    def spend(self) -> None:
        for node in self.nodes:
            node.spend()


def _used_up(node: Node) -> AutogradError:
    return AutogradError(
        f"backward: an earlier backward pass has used up the graph, at {node.name}. "
        "Give that one retain_graph=True, or pass all the heads in one call"
    )


def _ancestry(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they come from, oldest first."""
    nodes = list(dict.fromkeys(roots))
    seen = set(nodes)
    for node in nodes:  # which grows
        for source, _ in node.sources:
            if source not in seen:
                seen.add(source)
                nodes.append(source)
    nodes.sort(key=attrgetter("number"))
    return nodes


def _add(totals: dict[Node, list[Any]], origin: Origin, gradient: Any) -> None:
    node, at = origin
    spec = node.results[at]
    sums = totals.get(node) or totals.setdefault(node, [None] * len(node.results))
    total = sums[at]
    if gradient.shape != spec.shape:
        axes = _broadcast_axes(spec.shape, gradient.shape) if gradient.size != spec.size else ()
        gradient = F.view(F.sum(gradient, axes) if axes else gradient, spec.shape)
    if gradient.context is not spec.context:
        gradient = F.as_in_context(gradient, spec.context)
    dtype = float32 if total is not None and spec.dtype is float16 else spec.dtype  # adds up wide
    if gradient._dtype is not dtype:
        gradient = F.cast(gradient, dtype)
    if total is not None:
        gradient = F.add(total if total._dtype is dtype else F.cast(total, dtype), gradient)
    sums[at] = gradient


@lru_cache(1024)
def _broadcast_axes(shape: Shape, stretched: Shape) -> Shape:
    sizes = pad_rank(shape, len(stretched))[-len(stretched) :]
    return tuple(axis for axis, size in enumerate(sizes) if size != stretched[axis])


def _complete(total: Any, spec: Spec) -> Any:
    if total is None:
        return F.zeros(spec.shape, spec.context, spec.dtype)
    return total if total._dtype is spec.dtype else F.cast(total, spec.dtype)
