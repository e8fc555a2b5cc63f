"""The equations of recurrent cells, and the arrays of one pass over a sequence.

The equations take any values that have arithmetic: NumPy's arrays in a reference, Plait's in a
composition, and terms that emit steps in a kernel function.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait.ops.core.specs import Spec

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}

KEPT = {"rnn_relu": 0, "rnn_tanh": 0, "lstm": 5, "gru": 4}
"""How many values each step keeps for its gradient: the gates, and then an LSTM's cell or the
state's share of a GRU's last gate."""

MAX_TIMES = 256
"""A plan may have steps for each time, so a longer sequence is cut into several calls."""


class Equations(NamedTuple):
    mode: str
    sigmoid: Callable[[Any], Any]
    tanh: Callable[[Any], Any]
    relu: Callable[[Any], Any]
    relu_backward: Callable[[Any, Any], Any]
    """Of the head and the result."""
    limit_cell: Callable[[Any], Any] = lambda cell: cell

    def advance(
        self, fed: Sequence[Any], own: Sequence[Any], state: Any, cell: Any
    ) -> tuple[Any, list[Any]]:
        """The next state and the kept values, from the input's and state's shares of each gate."""
        if self.mode == "gru":
            reset, update = self.sigmoid(fed[0] + own[0]), self.sigmoid(fed[1] + own[1])
            new = self.tanh(fed[2] + reset * own[2])
            return new + update * (state - new), [reset, update, new, own[2]]
        totals = [a + b for a, b in zip(fed, own, strict=True)]
        if self.mode != "lstm":
            return (self.relu if self.mode == "rnn_relu" else self.tanh)(totals[0]), []
        admit, retain, emit = (self.sigmoid(totals[gate]) for gate in (0, 1, 3))
        new = self.tanh(totals[2])
        cell = self.limit_cell(retain * cell + admit * new)
        return emit * self.tanh(cell), [admit, retain, new, emit, cell]

    def retreat(
        self, head: Any, cell_head: Any, state: Any, cell: Any, result: Any, kept: Sequence[Any]
    ) -> tuple[list[Any], list[Any], Any]:
        """The gradients of `advance` for `fed` and `own`, and for an LSTM's cell or a GRU's state.

        `head` and `cell_head` are those of `result` and of the next cell. No cell is limited.
        """
        if self.mode == "gru":
            reset, update, new, share = kept
            of_new = head * (1 - update) * (1 - new * new)
            of_reset = of_new * share * reset * (1 - reset)
            of_update = head * (state - new) * update * (1 - update)
            of_own = [of_reset, of_update, of_new * reset]
            return [of_reset, of_update, of_new], of_own, head * update
        if self.mode != "lstm":
            is_relu = self.mode == "rnn_relu"
            gates = [self.relu_backward(head, result) if is_relu else head * (1 - result * result)]
            return gates, gates, None
        admit, retain, new, emit, next_cell = kept
        squashed = self.tanh(next_cell)
        of_cell = cell_head + head * emit * (1 - squashed * squashed)
        gates = [
            of_cell * new * admit * (1 - admit),
            of_cell * cell * retain * (1 - retain),
            of_cell * admit * (1 - new * new),
            head * squashed * emit * (1 - emit),
        ]
        return gates, gates, of_cell * retain


class Recurrence(NamedTuple):
    """One layer's pass over a sequence, from its first time to its last, of at most MAX_TIMES.

    The arrays are contiguous, and all float32 or all float64. Only `kept` may be empty.
    """

    mode: str
    weight: Spec
    """(gates * size, size), which multiplies the state."""
    state: Spec
    """(batch, size), before the first time."""
    cell: Spec | None
    """The same, for an LSTM."""
    states: Spec
    """(time, batch, size), after each time."""
    kept: Spec
    """(time, KEPT[mode], batch, size)."""

    def during(self, start: int, length: int) -> "Recurrence":
        part = self._replace(
            states=self.states.narrow(0, start, length), kept=self.kept.narrow(0, start, length)
        )
        if start == 0:
            return part
        cell = self.cell and self.kept.row(start - 1).row(KEPT["lstm"] - 1)
        return part._replace(state=self.states.row(start - 1), cell=cell)


class RecurrenceGradients(NamedTuple):
    """The gradients of a `Recurrence`, with its dtype and contiguous too."""

    head: Spec
    """That of `states`, which is given."""
    fed: Spec
    """(time, batch, gates * size), for the input's share of the gates."""
    own: Spec
    """The same for the state's share. Except for a GRU, it is `fed` itself."""
    state: Spec
    """It starts as what later times add to the last state's gradient, and ends as the first's."""
    cell: Spec | None
    """Likewise for an LSTM's cell."""

    def during(self, start: int, length: int) -> "RecurrenceGradients":
        head, fed, own = (each.narrow(0, start, length) for each in self[:3])  # type: ignore[union-attr]
        return self._replace(head=head, fed=fed, own=own)
