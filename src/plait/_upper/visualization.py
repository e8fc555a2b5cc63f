"""`mx.viz`: a symbol as a table, or as a Graphviz graph."""

import importlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

from plait import _mxnet
from plait._upper.symbol import Symbol
from plait._upper.symbol._graph import Entry, Node, nodes_of
from plait._upper.symbol._shapes import Inference
from plait.engine._errors import ArgumentError, ArgumentTypeError

__all__ = ["plot_network", "print_summary"]

_SHOWN_OPTIONS = ("act_type", "pool_type", "kernel", "stride", "num_filter", "num_hidden")
_PARAMETER_ROLES = ("weight", "bias", "gamma", "beta", "parameters")


class _Network:
    """A symbol's nodes, with the shapes that follow from those of its inputs."""

    def __init__(self, symbol: Symbol, shapes: Mapping[str, Any] | None, dtypes: Any) -> None:
        if not isinstance(symbol, Symbol):
            raise ArgumentTypeError(f"expected a Symbol, not {type(symbol).__name__}")
        self.nodes = nodes_of(symbol._heads)
        self.shape_of = Inference(self.nodes, shapes or {}, dtypes or {}).shape_of
        if shapes and (unknown := [n for n in self.nodes if self.shape_of((n, 0)) is None]):
            raise ArgumentError(f"the shape of {unknown[0]} does not follow from {dict(shapes)}")
        self.parameters = {each for node in self.nodes for each in _parameters_of(node)}
        self.hidden = self.parameters | {each for node in self.nodes for each, _ in node.states}

    def sizes(self, entry: Entry) -> str:
        """The shape without the batch size."""
        return "x".join(map(str, (self.shape_of(entry) or ())[1:]))


def _parameters_of(node: Node) -> list[Node]:
    return [
        source
        for role, (source, _) in zip(node.roles, node.inputs, strict=True)
        if not source.operator
        and (role in _PARAMETER_ROLES or source.name.endswith(_PARAMETER_ROLES))
    ]


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Any] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Prints each layer's output shape and number of parameters. A shared one is counted once.

    `shape` has the inputs' shapes by name. `positions` are the ends of the four columns, as shares
    of the line or in characters.
    """
    network = _Network(symbol, shape, None)
    ends = [int(end * (line_length if positions[-1] <= 1 else 1)) for end in positions]

    def count(parameters: Any) -> int | str:
        shapes: list[Any] = [network.shape_of((each, 0)) for each in parameters]
        return "?" if None in shapes else sum(map(math.prod, shapes))

    def row(*fields: object) -> str:
        line = ""
        for field, end in zip(fields, ends, strict=True):
            line = f"{line}{field}"[:end].ljust(end)
        return line

    def is_shown(node: Node) -> bool:
        return bool(node.operator) or node is network.nodes[0]

    rows = []
    for node in filter(is_shown, network.nodes):
        first, *others = [source.name for source, _ in node.inputs if is_shown(source)] or [""]
        layer = f"{node.name}({node.kind})", network.sizes((node, 0)), count(_parameters_of(node))
        rows.append("\n".join([row(*layer, first), *(row("", "", "", name) for name in others)]))
    thin, thick = "_" * line_length, "=" * line_length
    heading = row("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    total = f"Total params: {count(network.parameters)}"
    print(thin, heading, thick, f"\n{thin}\n".join(rows), thick, total, thin, sep="\n")


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Any] | None = None,
    dtype: Mapping[str, Any] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """A `Digraph` of the package `graphviz`. With `shape`, its edges show the shapes."""
    network = _Network(symbol, shape, dtype)
    try:
        graphviz = importlib.import_module("graphviz")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("plot_network needs graphviz: pip install graphviz") from error
    graph = graphviz.Digraph(title, format=save_format)
    shown = [node for node in network.nodes if not (hide_weights and node in network.hidden)]
    ids = {node: str(at) for at, node in enumerate(shown)}  # names may be repeated
    for node in shown:
        options = [f"{key}={node.options[key]}" for key in _SHOWN_OPTIONS if key in node.options]
        lines = [node.name, node.kind, *options] if node.operator else [node.name]
        style = {"shape": "box" if node.operator else "oval", **(node_attrs or {})}
        graph.node(ids[node], "\n".join(lines), **style)
        for entry in node.inputs:
            if entry[0] in ids:
                graph.edge(ids[entry[0]], ids[node], network.sizes(entry))
    return graph


__getattr__ = _mxnet.module_getattr(__name__)
