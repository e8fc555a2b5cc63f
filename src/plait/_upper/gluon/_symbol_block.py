"""SymbolBlock: a graph, such as that of an exported model, as a block."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait._upper import symbol
from plait._upper.gluon._graph import Graph
from plait._upper.gluon._hybrid_block import HybridBlock
from plait._upper.gluon._loading import FilePath
from plait._upper.gluon._nesting import leaves, refilled
from plait._upper.gluon._parameter import Contexts
from plait._upper.gluon.parameter import ParameterDict
from plait.engine._errors import ArgumentError


class SymbolBlock(HybridBlock):
    """Computes the symbols `outputs` from the variables `inputs`.

    The graph's other variables are its parameters, which it shares with `params` by name.
    """

    def __init__(self, outputs: Any, inputs: Any, params: ParameterDict | None = None) -> None:
        super().__init__()
        self._prefix, self._params = "", ParameterDict("", params)
        variables = [each for group in leaves(inputs) for each in group]
        if not all(isinstance(v, symbol.Symbol) and v.get_children() is None for v in variables):
            raise ArgumentError("SymbolBlock: each of inputs must be a variable, from sym.var")
        names = [variable.name for variable in variables]
        if isinstance(outputs, list | tuple) and len(outputs) == 1:
            outputs = outputs[0]
        self._add_parameters(symbol.Group(leaves(outputs)), names)
        self._graph = Graph(names, outputs, self._params)
        common = os.path.commonprefix(list(self._params))  # noqa: RUF071 (they are not paths)
        self._reg_params = {name[len(common) :]: each for name, each in self._params.items()}

    def _add_parameters(self, graph: Any, input_names: Sequence[str]) -> None:
        arguments, states = graph.list_arguments(), graph.list_auxiliary_states()
        argument_types, _, state_types = graph.infer_type()
        for name, dtype in zip(arguments + states, argument_types + state_types, strict=True):
            if name not in input_names and self._params._find(name) is None:
                request = "null" if name in states else "write"
                self._params.get(name, grad_req=request, dtype=dtype, allow_deferred_init=True)

    @staticmethod
    def imports(
        symbol_file: FilePath,
        input_names: str | Sequence[str],
        param_file: FilePath | None = None,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> "SymbolBlock":
        """The model in the files that `export` or a module's checkpoint wrote."""
        names = [input_names] if isinstance(input_names, str) else input_names
        block = SymbolBlock(symbol.load(symbol_file), [symbol.var(name) for name in names])
        if param_file is not None:
            block.params.load(
                param_file, ctx, allow_missing, ignore_extra, cast_dtype=True, dtype_source="saved"
            )
        return block

    def _flat_inputs(self, args: tuple[Any, ...]) -> list[Any]:
        inputs, names = leaves(args), self._graph.input_names
        if len(inputs) != len(names):
            raise ArgumentError(f"{self.name} takes the inputs {names}, but got {len(inputs)}")
        return inputs

    def _on_symbols(self, args: tuple[Any, ...]) -> Any:
        graph = self._graph
        given = dict(zip(graph.input_names, self._flat_inputs(args), strict=True))
        given |= {parameter.name: parameter.var() for parameter in graph.parameters}
        composed = graph.symbol(**{name: given[name] for name in graph.symbol.list_inputs()})
        return refilled(graph._layout, iter(composed))

    def _on_arrays(self, args: tuple[Any, ...], first: Any) -> Any:
        return self._graph([array.as_nd_ndarray() for array in self._flat_inputs(args)])

    def _graph_to_export(self) -> Graph:
        return self._graph

    def cast(self, dtype: Any) -> None:
        """As for any block, except that float16 leaves BatchNorm's parameters in float32."""
        states = self._graph.symbol.list_auxiliary_states()
        kept = set()
        if np.dtype(dtype) == np.float16:
            for output in self._graph.symbol.get_internals():
                children = output.get_children()
                names = [child.name for child in children] if children is not None else []
                if any(name in states for name in names):
                    kept.update(names[1:])
        for name, parameter in self._params.items():
            parameter.cast("float32" if name in kept else dtype)

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move its parameters to other devices."""
        self.params.reset_ctx(ctx)
