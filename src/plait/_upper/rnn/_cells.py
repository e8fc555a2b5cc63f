"""Gluon's cells, with the older arguments. Their parameters have the same names and layouts."""

from collections.abc import Iterator, Mapping
from typing import Any

from plait import ndarray as nd
from plait._upper import symbol
from plait._upper.gluon import rnn
from plait._upper.initializer import LSTMBias


class _Symbolic(rnn.RecurrentCell):
    _gates: tuple[str, ...] = ()  # what a checkpoint calls them

    def begin_state(self, func: Any = symbol.zeros, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        """The states before the first step, made by `func`: by default zeros of any batch size."""
        return super().begin_state(func=func, **kwargs)

    def unpack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of `args` in which each of its parameters is an array for each gate."""
        args = dict(args)
        for whole, parts in self._gate_names():
            gates = args.pop(whole).reshape((-4, len(parts), -1, -2))
            args |= {name: gates[at].copy() for at, name in enumerate(parts)}
        return args

    def pack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of `unpack_weights`."""
        args = dict(args)
        for whole, parts in self._gate_names():
            args[whole] = nd.concat(*map(args.pop, parts), dim=0)
        return args

    def _gate_names(self) -> Iterator[tuple[str, list[str]]]:
        cells: list[Any] = []
        self.apply(cells.append)
        gates = {name: c._gates for c in cells if c._gates for name in c.params}
        for name, suffixes in gates.items():
            layer, _, kind = name.rpartition("_")
            yield name, [f"{layer}{suffix}_{kind}" for suffix in suffixes]


# Without an initializer of its own, a bias is left to that of the module.
_PLAIN_BIASES: dict[str, Any] = {"i2h_bias_initializer": None, "h2h_bias_initializer": None}


class RNNCell(_Symbolic, rnn.RNNCell):
    """`activation(i2h(input) + h2h(state))`."""

    _gates = ("",)

    def __init__(
        self, num_hidden: int, activation: Any = "tanh", prefix: str = "rnn_", params: Any = None
    ) -> None:
        super().__init__(num_hidden, activation, prefix=prefix, params=params, **_PLAIN_BIASES)


class LSTMCell(_Symbolic, rnn.LSTMCell):
    """A step of an LSTM, whose forget gate starts with the bias `forget_bias`."""

    _gates = ("_i", "_f", "_c", "_o")

    def __init__(
        self, num_hidden: int, prefix: str = "lstm_", params: Any = None, forget_bias: float = 1.0
    ) -> None:
        super().__init__(num_hidden, prefix=prefix, params=params, **_PLAIN_BIASES)
        self.i2h_bias.init = LSTMBias(forget_bias)


class GRUCell(_Symbolic, rnn.GRUCell):
    """A step of a gated recurrent unit."""

    _gates = ("_r", "_z", "_o")

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: Any = None) -> None:
        super().__init__(num_hidden, prefix=prefix, params=params, **_PLAIN_BIASES)


class DropoutCell(_Symbolic, rnn.DropoutCell):
    """Applies dropout to its input."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: Any = None) -> None:
        super().__init__(dropout, prefix=prefix, params=params)


class SequentialRNNCell(_Symbolic, rnn.SequentialRNNCell):  # type: ignore[misc]
    """A stack of cells, each of which takes the output of the one before."""

    def __init__(self) -> None:
        super().__init__(prefix="")


class BidirectionalCell(_Symbolic, rnn.BidirectionalCell):  # type: ignore[misc]
    """Runs `l_cell` forwards and `r_cell` backwards, and joins their outputs."""

    def __init__(self, l_cell: Any, r_cell: Any, *, output_prefix: str = "bi_") -> None:
        super().__init__(l_cell, r_cell, output_prefix)

    def unroll(self, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """As for other cells, but the states are a list for each direction."""
        outputs, states = super().unroll(*args, **kwargs)
        return outputs, [own for _, own in self._shares(states)]


class ResidualCell(_Symbolic, rnn.ResidualCell):
    """Adds the input to the output of `base_cell`."""


class ZoneoutCell(_Symbolic, rnn.ZoneoutCell):
    """In training, each element of the output and the states may keep its previous value."""
