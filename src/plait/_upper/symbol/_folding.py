"""Finds the nodes that inference can fold into the convolution before them.

A chain is a convolution, then a BatchNorm, then a sum with another array, and then a ReLU or a
clip. Each but the first is optional. Nothing is computed ahead: the chain's one task reads all the
parameters at each call, so it follows every change to them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait._upper.symbol._graph import Entry, Node
from plait.engine._errors import PlaitError
from plait.ndarray import NDArray
from plait.ops.core.attributes import flag, real
from plait.ops.core.plans import Composition, RuleResult
from plait.ops.core.specs import Spec
from plait.ops.dispatch.binding import bind
from plait.ops.library.nn.convolution import read_layer
from plait.ops.library.nn.folded_convolution import folded_convolution


class Chain(NamedTuple):
    convolution: Node
    normalisation: Node | None
    addition: Node | None
    activation: Node | None

    @property
    def nodes(self) -> list[Node]:
        return [node for node in self if node]

    @property
    def inputs(self) -> list[Entry]:
        """Those of its nodes, in order, that come from outside it."""
        return [entry for node in self.nodes for entry in node.inputs if entry[0] not in self]

    def function(self, separately: Callable[..., Any]) -> Callable[..., Any]:
        """A function of `inputs`. For arrays that it cannot take, such as a sum that broadcasts,
        it calls `separately(F, *arrays)`. So an error still comes from the node at fault."""

        def rule(*arrays: Any) -> RuleResult:
            try:
                return self._plan(*arrays)
            except PlaitError:
                return Composition(arrays, None, separately)

        return bind(
            folded_convolution._replace(name="Convolution", rule=rule, takes_out=False), NDArray
        )

    def _plan(self, data: Spec, weight: Spec, *rest: Spec) -> RuleResult:
        layer, others = read_layer(data, weight, **self.convolution.options), list(rest)
        options: dict[str, Any] = {}
        if "bias" in self.convolution.roles:
            options["bias"] = others.pop(0)
        if self.addition:
            options["residual"] = others.pop()
        if node := self.normalisation:
            options.update(zip(node.roles[1:], others, strict=True))
            options["eps"] = node.options.get("eps", 1e-3)
            options["fix_gamma"] = flag("fix_gamma", node.options.get("fix_gamma", True))
        if (node := self.activation) and node.kind == "clip":
            options["bounds"] = tuple(
                real(key, node.options.get(key)) for key in ("a_min", "a_max")
            )
        elif node:
            options["bounds"] = 0, math.inf
        return folded_convolution.rule(data, weight, layer.window, layer.groups, **options)


def find_chains(nodes: Sequence[Node], heads: Sequence[Entry]) -> list[Chain]:
    """No node is in two of them, and only a chain's last result is used outside it."""
    users: dict[Node, list[Node | None]] = {node: [] for node in nodes}
    for source, _ in heads:
        users[source].append(None)
    for node in nodes:
        for source, _ in node.inputs:
            users[source].append(node)
    chains, taken = [], set[Node]()
    for first in nodes:
        if first.kind != "Convolution":
            continue
        last, followers = first, list[Node | None]()
        for fits in (_is_normalisation, _is_addition, _is_activation):
            user = users[last][0] if len(users[last]) == 1 else None
            if user and user not in taken and fits(user, last):
                taken.add(last := user)
            followers.append(last if last is user else None)
        if last is not first:
            chains.append(Chain(first, *followers))
    return chains


def _is_normalisation(node: Node, source: Node) -> bool:
    is_plain = node.kind == "BatchNorm" and len(node.outputs) == 1
    return is_plain and node.options.get("axis", 1) == 1 and node.inputs[0][0] is source


def _is_addition(node: Node, source: Node) -> bool:
    return node.kind in ("elemwise_add", "broadcast_add")


def _is_activation(node: Node, source: Node) -> bool:
    if node.kind == "Activation":
        return node.options.get("act_type") == "relu"
    return node.kind in ("relu", "clip")
