"""The cells that are made of other cells."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from plait import ndarray as nd
from plait._upper import symbol
from plait._upper.gluon.parameter import ParameterDict
from plait._upper.gluon.rnn._base import Creator, HybridRecurrentCell, RecurrentCell, StateInfo
from plait._upper.gluon.rnn._timeline import Timeline, is_merged
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError


class _Group(RecurrentCell):
    """Its states are those of its children, one after another."""

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return [info for cell in self._children.values() for info in cell.state_info(batch_size)]

    def begin_state(
        self, batch_size: int = 0, func: Creator = nd.zeros, **kwargs: Any
    ) -> list[Any]:
        kwargs.update(batch_size=batch_size, func=func)
        return [state for cell in self._children.values() for state in cell.begin_state(**kwargs)]

    def _shares(self, states: Any) -> Iterator[tuple[Any, list[Any]]]:
        """Each child, with its own states."""
        if is_merged(states) or len(states) != len(self.state_info()):
            raise ArgumentError(
                f"{type(self).__name__}: states must be a list of {len(self.state_info())}, "
                "as begin_state gives"
            )
        left = iter(states)
        for cell in self._children.values():
            yield cell, list(islice(left, len(cell.state_info())))


class _Stack(_Group):
    def add(self, cell: RecurrentCell) -> None:
        """Put a cell on top."""
        if not isinstance(cell, RecurrentCell):
            raise ArgumentTypeError(f"Only a cell can be added, not {type(cell).__name__}")
        self.register_child(cell)

    def __len__(self) -> int:
        return len(self._children)

    def __getitem__(self, i: int) -> Any:
        return list(self._children.values())[i]

    def forward(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        following = []
        for cell, own in self._shares(states):
            inputs, own = cell(inputs, own)
            following += own
        return inputs, following

    def _unroll(
        self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None
    ) -> tuple[Any, Any]:
        last = []
        for at, (cell, own) in enumerate(self._shares(states), 1):
            merges = merge if at == len(self) else None
            inputs, own = cell.unroll(
                timeline.length, inputs, own, layout, merges, timeline.lengths
            )
            last += own
        return inputs, last


class SequentialRNNCell(_Stack):
    """A stack of cells, each of which takes the output of the one before."""


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A `SequentialRNNCell` that can be part of a `HybridBlock`."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        return self.forward(inputs, states)


class BidirectionalCell(_Group, HybridRecurrentCell):
    """Runs `l_cell` forwards and `r_cell` backwards, and joins their outputs. Use `unroll`."""

    def __init__(self, l_cell: Any, r_cell: Any, output_prefix: str = "bi_") -> None:
        super().__init__(prefix="")
        self.register_child(l_cell, "l_cell")
        self.register_child(r_cell, "r_cell")
        self._output_prefix = output_prefix

    def _settings(self) -> str:
        return "forward={l_cell}, backward={r_cell}".format(**self._children)

    def forward(self, inputs: Any, states: Any) -> Any:
        raise NotImplementedError("A BidirectionalCell needs the whole sequence. Use unroll")

    def _unroll(
        self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None
    ) -> tuple[Any, Any]:
        (left, left_states), (right, right_states) = self._shares(states)
        F, count, lengths = timeline.F, timeline.length, timeline.lengths
        steps = timeline.arranged(inputs, False)
        ahead, left_states = left.unroll(count, steps, left_states, layout, merge, lengths)
        steps = timeline.reversed(steps)
        back, right_states = right.unroll(count, steps, right_states, layout, False, lengths)
        back = timeline.arranged(timeline.reversed(back), is_merged(ahead))
        if is_merged(ahead):
            outputs = F.concat(ahead, back, dim=2, name=f"{self._output_prefix}out")
        else:
            outputs = [
                F.concat(*pair, dim=1, name=f"{self._output_prefix}t{at}")
                for at, pair in enumerate(zip(ahead, back, strict=True))
            ]
        return timeline.masked(outputs), [*left_states, *right_states]


class ModifierCell(HybridRecurrentCell):
    """The base of cells that change how `base_cell` works, and have its parameters and states."""

    def __init__(self, base_cell: Any) -> None:
        if base_cell._modified:
            raise PlaitError(f"{base_cell.name} is already inside a modifier cell")
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell = base_cell
        base_cell._modified = True

    @property
    def params(self) -> ParameterDict:
        shared: ParameterDict = self.base_cell.params
        return shared

    def _settings(self) -> str:
        return repr(self.base_cell)

    def state_info(self, batch_size: int = 0) -> StateInfo:
        info: StateInfo = self.base_cell.state_info(batch_size)
        return info

    def begin_state(  # type: ignore[override]
        self, func: Creator = symbol.zeros, **kwargs: Any
    ) -> list[Any]:
        """As in MXNet, these are symbols unless `func` says otherwise, as `nd.zeros` does."""
        if self._modified:
            raise PlaitError(f"{self.name} is inside a modifier cell. Call that one instead")
        return list(self._call_base(self.base_cell.begin_state, func=func, **kwargs))

    def _call_base(self, method: Creator, *args: Any, **kwargs: Any) -> Any:
        self.base_cell._modified = False
        try:
            return method(*args, **kwargs)
        finally:
            self.base_cell._modified = True


class ZoneoutCell(ModifierCell):
    """In training, each element of the output and the states may keep its previous value."""

    def __init__(
        self, base_cell: Any, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        if isinstance(base_cell, BidirectionalCell):
            raise ArgumentError("A BidirectionalCell has no steps. Apply zoneout to its two cells")
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def _alias(self) -> str:
        return "zoneout"

    def _settings(self) -> str:
        return f"p_out={self.zoneout_outputs}, p_state={self.zoneout_states}, {self.base_cell}"

    def reset(self) -> None:
        super().reset()
        self._prev_output: Any = None

    def hybridize(self, active: bool = True, backend: str | None = None, **kwargs: Any) -> None:
        """Hybridizes only the base cell, since a graph of one step has no previous output."""
        self.base_cell.hybridize(active, backend=backend, **kwargs)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        def mixed(p: float, new: Any, old: Any) -> Any:
            return F.where(F.Dropout(F.ones_like(new), p), new, old) if p else new

        output, following = self.base_cell(inputs, states)
        previous = self._prev_output
        if previous is None or isinstance(previous, symbol.Symbol) != (F is symbol):
            previous = F.zeros_like(output)
        self._prev_output = mixed(self.zoneout_outputs, output, previous)
        pairs = zip(following, states, strict=True)
        return self._prev_output, [mixed(self.zoneout_states, *pair) for pair in pairs]


class ResidualCell(ModifierCell):
    """Adds the input to the output of `base_cell`."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        output, states = self.base_cell(inputs, states)
        return F.elemwise_add(output, inputs), states

    def _unroll(
        self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None
    ) -> tuple[Any, Any]:
        options = states, layout, merge, timeline.lengths
        outputs, states = self._call_base(self.base_cell.unroll, timeline.length, inputs, *options)
        inputs = timeline.masked(timeline.arranged(inputs, is_merged(outputs)))
        add = timeline.F.elemwise_add
        return add(outputs, inputs) if is_merged(outputs) else [*map(add, outputs, inputs)], states
