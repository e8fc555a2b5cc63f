"""What Gluon needs of a Symbol. The package's docstring describes these."""

from collections.abc import Mapping, Sequence
from typing import Any

from plait._upper.symbol._evaluation import Program
from plait._upper.symbol._graph import labels_of, nodes_of
from plait._upper.symbol._shapes import Inference
from plait._upper.symbol._symbol import Symbol


def compile_symbol(symbol: Symbol, names: Sequence[str] | None = None) -> Program:
    return Program(symbol._heads, symbol.list_inputs() if names is None else names)


def deduce_shapes(
    symbol: Symbol, shapes: Mapping[str, Any], dtypes: Mapping[str, Any] | None = None
) -> dict[str, tuple[int, ...]]:
    layouts = Inference(nodes_of(symbol._heads), shapes, dtypes or {}).layouts
    return {node.name: layout.shape for (node, _), layout in layouts.items() if not node.operator}


def label_names(symbol: Symbol) -> set[str]:
    return labels_of(symbol._heads)
