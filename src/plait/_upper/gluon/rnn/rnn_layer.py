"""Recurrent layers, which run a whole sequence with one call of `nd.RNN`."""

from typing import Any

from plait import ndarray as nd
from plait._upper.gluon.block import HybridBlock
from plait._upper.gluon.parameter import Parameter
from plait._upper.gluon.rnn._base import Creator, StateInfo, new_state
from plait._upper.gluon.rnn._timeline import batch_of_zeros, is_merged
from plait._upper.symbol import _internal
from plait.engine._errors import ArgumentError
from plait.ops.core.attributes import choice, integer
from plait.ops.core.cells import GATES

__all__ = ["GRU", "LSTM", "RNN"]

_PARTS = ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias", "h2r_weight")


class _RNNLayer(HybridBlock):
    """`layer(inputs)` gives the outputs, and `layer(inputs, states)` the last states too."""

    def __init__(
        self,
        mode: str,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        initializers: tuple[Any, ...],
        dtype: Any,
        options: dict[str, Any],
        /,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        """`initializers` are in the order of _PARTS, and `options` go to the operator."""
        super().__init__(**kwargs)
        self._mode, self._hidden_size = mode, integer("hidden_size", hidden_size, 1)
        self._num_layers, self._dir = integer("num_layers", num_layers, 1), 1 + bool(bidirectional)
        self._layout, self._dropout = choice("layout", layout, ("TNC", "NTC")), dropout
        self._input_size, self._dtype, self._options = input_size, dtype, options
        self._use_sequence_length = use_sequence_length
        projection = options.get("projection_size")
        self._width, rows = projection or hidden_size, GATES[mode] * hidden_size
        for layer in range(num_layers):
            fed = self._dir * self._width if layer else input_size
            shapes = [(rows, fed), (rows, self._width), (rows,), (rows,)]
            shapes += [(projection, hidden_size)] if projection else []
            for side in "lr"[: self._dir]:
                for part, shape, init in zip(_PARTS, shapes, initializers, strict=False):
                    name = f"{side}{layer}_{part}"
                    form = {"shape": shape, "dtype": dtype, "allow_deferred_init": True}
                    setattr(self, name, self.params.get(name, init=init, **form))

    def _settings(self) -> str:
        fed = self._reg_params["l0_i2h_weight"].shape[1]
        parts = [f"{fed if fed > 0 else None} -> {self._hidden_size}", self._layout]
        parts += [f"num_layers={self._num_layers}"] * (self._num_layers > 1)
        parts += [f"dropout={self._dropout}"] * bool(self._dropout)
        return ", ".join(parts + ["bidirectional"] * (self._dir - 1))

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """MXNet's files name the parameters as if the layer were a stack of cells."""
        found = {}
        for name, parameter in self._reg_params.items():
            layer, part = name[1:].split("_", 1)
            side = f"{name[0]}_cell" if self._dir == 2 else ""
            found[".".join(filter(None, [prefix, "_unfused", layer, side, part]))] = parameter
        return found

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._dtype = dtype

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The shape, the layout and the dtype of each state."""
        sizes = [self._width, self._hidden_size] if self._mode == "lstm" else [self._width]
        shapes = [(self._num_layers * self._dir, batch_size, size) for size in sizes]
        return [{"shape": shape, "__layout__": "LNC", "dtype": self._dtype} for shape in shapes]

    def begin_state(
        self, batch_size: int = 0, func: Creator = nd.zeros, **kwargs: Any
    ) -> list[Any]:
        """The states before the first step, each made by `func` with `kwargs`, such as `ctx`."""
        described = enumerate(self.state_info(batch_size))
        return [new_state(func, f"{self.prefix}h0_{at}", info, kwargs) for at, info in described]

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        if self._use_sequence_length != (sequence_length is not None):
            raise ArgumentError(
                f"{self.name}: give sequence_length if, and only if, use_sequence_length is set"
            )
        if states is not None:
            states = [states] if is_merged(states) else states
            if len(states) != len(self.state_info()):
                raise ArgumentError(
                    f"{self.name} has {len(self.state_info())} states, but was given {len(states)}"
                )
        return super().__call__(inputs, states, *[sequence_length] * self._use_sequence_length)

    def hybrid_forward(  # type: ignore[override]
        self, F: Any, inputs: Any, states: Any = None, sequence_length: Any = None, **params: Any
    ) -> Any:
        inputs = F.swapaxes(inputs, 0, 1) if self._layout == "NTC" else inputs
        first = states
        if first is None and F is nd:
            first = self.begin_state(inputs.shape[1], dtype=inputs.dtype)
        elif first is None:
            first = [batch_of_zeros(inputs, 1, info["shape"]) for info in self.state_info()]
        names = sorted(self._reg_params, key=lambda name: name.endswith("bias"))
        join = F.concat if F is nd else _internal._rnn_param_concat
        outputs, *last = F.RNN(
            inputs,
            join(*(params[name].reshape(-1) for name in names), dim=0),
            *first,
            sequence_length=sequence_length,
            use_sequence_length=self._use_sequence_length,
            state_size=self._hidden_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            mode=self._mode,
            p=self._dropout,
            state_outputs=True,
            **self._options,
        )
        outputs = F.swapaxes(outputs, 0, 1) if self._layout == "NTC" else outputs
        return outputs if states is None else (outputs, last)


class RNN(_RNNLayer):
    """Layers of plain recurrence, whose `activation` is "relu" or "tanh"."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        mode = "rnn_" + choice("activation", activation, ("relu", "tanh"))
        form = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__(mode, *form, weights + biases, dtype, {}, **kwargs)


class LSTM(_RNNLayer):
    """Layers of long short-term memory. The states are the output and the memory.

    With `projection_size`, a further weight maps each output to that size. The memory is clipped
    to `state_clip_min` and `state_clip_max`, if they are given.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        form = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        weights = i2h_weight_initializer, h2h_weight_initializer
        others = i2h_bias_initializer, h2h_bias_initializer, h2r_weight_initializer
        options = {
            "projection_size": projection_size or None,
            "lstm_state_clip_min": state_clip_min,
            "lstm_state_clip_max": state_clip_max,
            "lstm_state_clip_nan": state_clip_nan,
        }
        super().__init__("lstm", *form, weights + others, dtype, options, **kwargs)


class GRU(_RNNLayer):
    """Layers of gated recurrent units."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        form = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__("gru", *form, weights + biases, dtype, {}, **kwargs)
