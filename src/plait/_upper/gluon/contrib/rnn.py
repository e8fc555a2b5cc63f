"""Recurrent cells with a projection, with convolutions, and with one dropout mask for all steps."""

from collections.abc import Sequence
from typing import Any, ClassVar

from plait._upper.gluon.parameter import ParameterDict
from plait._upper.gluon.rnn import BidirectionalCell, HybridRecurrentCell, ModifierCell
from plait._upper.symbol import Symbol
from plait.engine._errors import ArgumentError

__all__ = [
    "Conv1DGRUCell",
    "Conv1DLSTMCell",
    "Conv1DRNNCell",
    "Conv2DGRUCell",
    "Conv2DLSTMCell",
    "Conv2DRNNCell",
    "Conv3DGRUCell",
    "Conv3DLSTMCell",
    "Conv3DRNNCell",
    "LSTMPCell",
    "VariationalDropoutCell",
]

_Sizes = int | Sequence[int]


class VariationalDropoutCell(ModifierCell):
    """Dropout on the inputs, the first state and the outputs, whose masks last until `reset`."""

    def __init__(
        self,
        base_cell: Any,
        drop_inputs: float = 0,
        drop_states: float = 0,
        drop_outputs: float = 0,
    ) -> None:
        if isinstance(base_cell, BidirectionalCell):
            raise ArgumentError("A BidirectionalCell has no steps. Apply dropout to its two cells")
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states = drop_inputs, drop_states
        self.drop_outputs = drop_outputs

    def _alias(self) -> str:
        return "vardrop"

    def reset(self) -> None:
        super().reset()
        self._masks: dict[tuple[str, bool], Any] = {}

    def hybridize(self, active: bool = True, backend: str | None = None, **kwargs: Any) -> None:
        """Hybridizes only the base cell, since a graph of one step would draw new masks."""
        self.base_cell.hybridize(active, backend=backend, **kwargs)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        def dropped(role: str, rate: float, x: Any) -> Any:
            key = role, isinstance(x, Symbol)
            if rate and key not in self._masks:
                self._masks[key] = F.Dropout(F.ones_like(x), p=rate)
            return F.elemwise_mul(x, self._masks[key]) if rate else x

        states = [dropped("states", self.drop_states, states[0]), *states[1:]]
        output, states = self.base_cell(dropped("inputs", self.drop_inputs, inputs), states)
        return dropped("outputs", self.drop_outputs, output), states


def _lstm_step(F: Any, gates: Any, memory: Any, activation: Any) -> list[Any]:
    write, keep, new, show = F.split(gates, num_outputs=4)
    memory = F.sigmoid(keep) * memory + F.sigmoid(write) * activation(new)
    return [F.sigmoid(show) * activation(memory), memory]


class LSTMPCell(HybridRecurrentCell):
    """An LSTM cell whose output is projected to `projection_size` units."""

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size, self._projection_size = hidden_size, projection_size

        def get(name: str, init: Any, *shape: int) -> Any:
            return self.params.get(name, shape=shape, init=init, allow_deferred_init=True)

        rows = 4 * hidden_size
        self.i2h_weight = get("i2h_weight", i2h_weight_initializer, rows, input_size)
        self.h2h_weight = get("h2h_weight", h2h_weight_initializer, rows, projection_size)
        self.h2r_weight = get("h2r_weight", h2r_weight_initializer, projection_size, hidden_size)
        self.i2h_bias = get("i2h_bias", i2h_bias_initializer, rows)
        self.h2h_bias = get("h2h_bias", h2h_bias_initializer, rows)

    def _alias(self) -> str:
        return "lstmp"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        sizes = self._projection_size, self._hidden_size
        return [{"shape": (batch_size, size), "__layout__": "NC"} for size in sizes]

    def hybrid_forward(self, F: Any, inputs: Any, states: Any, **params: Any) -> Any:  # type: ignore[override]
        fed, own = (
            F.FullyConnected(x, params[f"{at}_weight"], params[f"{at}_bias"], 4 * self._hidden_size)
            for at, x in (("i2h", inputs), ("h2h", states[0]))
        )
        hidden, memory = _lstm_step(F, fed + own, states[1], F.tanh)
        output = F.FullyConnected(hidden, params["h2r_weight"], None, self._projection_size, True)
        return output, [output, memory]


class _ConvCell(HybridRecurrentCell):
    _rank: ClassVar[int]
    _kind: ClassVar[str]

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: _Sizes,
        h2h_kernel: _Sizes,
        i2h_pad: _Sizes = 0,
        i2h_dilate: _Sizes = 1,
        h2h_dilate: _Sizes = 1,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        """`input_shape` is that of one sample at one step, with the channels first."""
        super().__init__(prefix, params)
        self._layout, self._activation = "NC" + "DHW"[-self._rank :], activation
        if conv_layout not in (None, self._layout):
            raise ArgumentError(f"{self.name}: conv_layout must be {self._layout}")
        kernel, own_kernel, pad, dilate, own_dilate = (
            tuple(sizes) if isinstance(sizes, Sequence) else (sizes,) * self._rank
            for sizes in (i2h_kernel, h2h_kernel, i2h_pad, i2h_dilate, h2h_dilate)
        )
        if not all(size % 2 for size in own_kernel):
            raise ArgumentError(f"{self.name}: h2h_kernel must be odd, not {h2h_kernel}")
        own_pad = tuple(d * (k // 2) for d, k in zip(own_dilate, own_kernel, strict=True))
        axes = zip(input_shape[1:], kernel, pad, dilate, strict=True)
        self._state_shape = hidden_channels, *(n + 2 * p - d * (k - 1) for n, k, p, d in axes)
        rows = hidden_channels * {"rnn": 1, "gru": 3, "lstm": 4}[self._kind]
        self._convolutions = {
            "i2h": {"kernel": kernel, "pad": pad, "dilate": dilate, "num_filter": rows},
            "h2h": {"kernel": own_kernel, "pad": own_pad, "dilate": own_dilate, "num_filter": rows},
        }

        def get(name: str, init: Any, *shape: int) -> Any:
            return self.params.get(name, shape=(rows, *shape), init=init, allow_deferred_init=True)

        self.i2h_weight = get("i2h_weight", i2h_weight_initializer, input_shape[0], *kernel)
        self.h2h_weight = get("h2h_weight", h2h_weight_initializer, hidden_channels, *own_kernel)
        self.i2h_bias = get("i2h_bias", i2h_bias_initializer)
        self.h2h_bias = get("h2h_bias", h2h_bias_initializer)

    def _alias(self) -> str:
        return f"conv_{self._kind}"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        info = {"shape": (batch_size, *self._state_shape), "__layout__": self._layout}
        return [dict(info) for _ in range(2 if self._kind == "lstm" else 1)]

    def hybrid_forward(self, F: Any, inputs: Any, states: Any, **params: Any) -> Any:  # type: ignore[override]
        def activation(x: Any) -> Any:
            return self._get_activation(F, x, self._activation)

        fed, own = (
            F.Convolution(x, params[f"{at}_weight"], params[f"{at}_bias"], **self._convolutions[at])
            for at, x in (("i2h", inputs), ("h2h", states[0]))
        )
        if self._kind == "lstm":
            states = _lstm_step(F, fed + own, states[1], activation)
        elif self._kind == "gru":
            fed, own = F.split(fed, num_outputs=3), F.split(own, num_outputs=3)
            reset, keep = (F.sigmoid(fed[at] + own[at]) for at in (0, 1))
            states = [(1 - keep) * activation(fed[2] + reset * own[2]) + keep * states[0]]
        else:
            states = [activation(fed + own)]
        return states[0], states


class Conv1DRNNCell(_ConvCell):
    """`rnn.RNNCell` with 1-d convolutions in place of its dense layers."""

    _rank, _kind = 1, "rnn"


class Conv2DRNNCell(_ConvCell):
    """`rnn.RNNCell` with 2-d convolutions in place of its dense layers."""

    _rank, _kind = 2, "rnn"


class Conv3DRNNCell(_ConvCell):
    """`rnn.RNNCell` with 3-d convolutions in place of its dense layers."""

    _rank, _kind = 3, "rnn"


class Conv1DLSTMCell(_ConvCell):
    """`rnn.LSTMCell` with 1-d convolutions in place of its dense layers."""

    _rank, _kind = 1, "lstm"


class Conv2DLSTMCell(_ConvCell):
    """`rnn.LSTMCell` with 2-d convolutions in place of its dense layers."""

    _rank, _kind = 2, "lstm"


class Conv3DLSTMCell(_ConvCell):
    """`rnn.LSTMCell` with 3-d convolutions in place of its dense layers."""

    _rank, _kind = 3, "lstm"


class Conv1DGRUCell(_ConvCell):
    """`rnn.GRUCell` with 1-d convolutions in place of its dense layers."""

    _rank, _kind = 1, "gru"


class Conv2DGRUCell(_ConvCell):
    """`rnn.GRUCell` with 2-d convolutions in place of its dense layers."""

    _rank, _kind = 2, "gru"


class Conv3DGRUCell(_ConvCell):
    """`rnn.GRUCell` with 3-d convolutions in place of its dense layers."""

    _rank, _kind = 3, "gru"
