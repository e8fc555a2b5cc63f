"""A hybrid block's graph, with the parameters that it reads."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from plait import ndarray as nd
from plait._upper import symbol
from plait._upper.gluon._nesting import leaves, mapped, refilled
from plait._upper.gluon.parameter import ParameterDict, _Path
from plait.engine._errors import ArgumentError, ArgumentTypeError


class Graph:
    """`outputs` is what the block returned for variables named `input_names`."""

    def __init__(self, input_names: Sequence[str], outputs: Any, params: ParameterDict) -> None:
        heads = [leaf for leaf in leaves(outputs) if leaf is not None]
        for head in heads:
            if not isinstance(head, symbol.Symbol):
                raise ArgumentTypeError(
                    f"hybrid_forward must return symbols when F is sym, not {type(head).__name__}"
                )
        self.input_names, self.symbol = list(input_names), symbol.Group(heads)
        self._layout = mapped(_placeholder, outputs)
        names = [n for n in dict.fromkeys(self.symbol.list_inputs()) if n not in self.input_names]
        if unknown := [name for name in names if name not in params]:
            raise ArgumentError(
                f"The graph needs {unknown}, which are neither inputs nor parameters of the block. "
                "Assign each block to an attribute, or pass it to register_child"
            )
        self.parameters = [params[name] for name in names]
        self._names = self.input_names + names

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_program"}

    @cached_property
    def _program(self) -> Any:
        return symbol._compile(self.symbol, self._names)

    def deduce_shapes(self, inputs: Sequence[Any]) -> None:
        """Fills in the parameters' unknown sizes."""
        shapes = {each.name: each._shape for each in self.parameters if each._has_shape()}
        dtypes = {each.name: each.dtype for each in self.parameters}
        for name, array in zip(self.input_names, inputs, strict=True):
            shapes[name], dtypes[name] = array.shape, array.dtype
        found = symbol._deduce_shapes(self.symbol, shapes, dtypes)
        for parameter in self.parameters:
            if parameter.name in found:
                parameter.shape = found[parameter.name]

    def __call__(self, inputs: list[Any]) -> Any:
        if any(parameter._data is None for parameter in self.parameters):
            self.deduce_shapes(inputs)
            for parameter in self.parameters:
                parameter._finish_deferred_init()
        ctx = inputs[0].context
        values = [parameter.data(ctx).as_nd_ndarray() for parameter in self.parameters]
        return refilled(self._layout, iter(self._program(inputs + values)))

    def save(self, symbol_file: _Path, param_file: _Path, remove_amp_cast: bool) -> None:
        states = set(self.symbol.list_auxiliary_states())
        arrays = {
            f"{'aux' if parameter.name in states else 'arg'}:{parameter.name}": parameter._reduce()
            for parameter in self.parameters
        }
        nd.save(param_file, arrays)
        self.symbol.save(symbol_file, remove_amp_cast)


def _placeholder(output: Any) -> Any:
    """A symbol with several outputs, such as that of `split`, stands for a list of arrays."""
    if output is None:
        return None
    return True if len(output) == 1 else [True] * len(output)
