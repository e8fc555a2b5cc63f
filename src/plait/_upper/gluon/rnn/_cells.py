"""The cells that compute a step themselves."""

from collections.abc import Sequence
from typing import Any

from plait._upper.gluon.parameter import ParameterDict
from plait._upper.gluon.rnn._base import HybridRecurrentCell, StateInfo
from plait._upper.gluon.rnn._timeline import Timeline, is_merged
from plait.engine._errors import ArgumentError


class _GatedCell(HybridRecurrentCell):
    """Its gates come from one dense layer on the input, and another on the first state."""

    _kind: str
    _gate_count = _state_count = 1

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size, self._input_size = hidden_size, input_size
        rows = self._gate_count * hidden_size

        def get(name: str, init: Any, *columns: int) -> Any:
            return self.params.get(
                name, shape=(rows, *columns), init=init, allow_deferred_init=True
            )

        self.i2h_weight = get("i2h_weight", i2h_weight_initializer, input_size)
        self.h2h_weight = get("h2h_weight", h2h_weight_initializer, hidden_size)
        self.i2h_bias = get("i2h_bias", i2h_bias_initializer)
        self.h2h_bias = get("h2h_bias", h2h_bias_initializer)

    def _alias(self) -> str:
        return self._kind

    def _settings(self) -> str:
        rows, columns = self.i2h_weight.shape
        return f"{columns if columns > 0 else None} -> {rows}"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        shape = batch_size, self._hidden_size
        return [{"shape": shape, "__layout__": "NC"} for _ in range(self._state_count)]

    def hybrid_forward(
        self,
        F: Any,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> tuple[Any, list[Any]]:
        if is_merged(states) or len(states) != self._state_count:
            raise ArgumentError(
                f"{self.name}: states must be a list of {self._state_count}, as begin_state gives"
            )
        rows, step = self._gate_count * self._hidden_size, f"t{self._counter}_"
        fed = F.FullyConnected(inputs, i2h_weight, i2h_bias, rows, name=f"{step}i2h")
        own = F.FullyConnected(states[0], h2h_weight, h2h_bias, rows, name=f"{step}h2h")
        states = self._next_states(F, fed, own, states)
        return states[0], states

    def _next_states(self, F: Any, fed: Any, own: Any, states: Any) -> list[Any]:
        raise NotImplementedError


class RNNCell(_GatedCell):
    """`activation(i2h(input) + h2h(state))`, which is both the output and the next state."""

    _kind = "rnn"

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__(hidden_size, *weights, *biases, input_size, prefix, params)
        self._activation = activation

    def _settings(self) -> str:
        return f"{super()._settings()}, {self._activation}"

    def _next_states(self, F: Any, fed: Any, own: Any, states: Any) -> list[Any]:
        return [self._get_activation(F, F.elemwise_add(fed, own), self._activation)]


class LSTMCell(_GatedCell):
    """A step of an LSTM, with gates as in `nd.RNN`. Its states are the output and the memory."""

    _kind, _gate_count, _state_count = "lstm", 4, 2

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__(hidden_size, *weights, *biases, input_size, prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation

    def _next_states(self, F: Any, fed: Any, own: Any, states: Any) -> list[Any]:
        write, keep, new, show = F.split(F.elemwise_add(fed, own), 4)
        write, keep, show = (
            self._get_activation(F, gate, self._recurrent_activation)
            for gate in (write, keep, show)
        )
        memory = keep * states[1] + write * self._get_activation(F, new, self._activation)
        return [show * self._get_activation(F, memory, self._activation), memory]


class GRUCell(_GatedCell):
    """A step of a gated recurrent unit. The reset gate is applied after the state's dense layer."""

    _kind, _gate_count = "gru", 3

    def _next_states(self, F: Any, fed: Any, own: Any, states: Any) -> list[Any]:
        fed, own = F.split(fed, 3), F.split(own, 3)
        reset, keep = (F.sigmoid(F.elemwise_add(fed[at], own[at])) for at in (0, 1))
        return [(1 - keep) * F.tanh(fed[2] + reset * own[2]) + keep * states[0]]


class DropoutCell(HybridRecurrentCell):
    """Applies dropout to its input, and has no states. One draw is shared along `axes`."""

    def __init__(
        self,
        rate: float,
        axes: Sequence[int] = (),
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._rate, self._axes = rate, axes

    def _alias(self) -> str:
        return "dropout"

    def _settings(self) -> str:
        return f"rate={self._rate}, axes={self._axes}"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return []

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        return F.Dropout(inputs, self._rate, axes=self._axes) if self._rate else inputs, states

    def _unroll(
        self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None
    ) -> tuple[Any, Any]:
        inputs = timeline.arranged(inputs, merge)
        if is_merged(inputs):
            return self.hybrid_forward(timeline.F, inputs, states)[0], states
        return [self(step, states)[0] for step in inputs], states
