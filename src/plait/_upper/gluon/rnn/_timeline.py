"""A batch of sequences is one array or symbol with a time axis, or a list of steps."""

from typing import Any

from plait import _core
from plait import ndarray as nd
from plait._upper import symbol
from plait._upper.gluon._nesting import mapped
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.ops.core.gradients import as_class


def is_merged(sequence: Any) -> bool:
    return not isinstance(sequence, list | tuple)


class Timeline:
    """Works on sequences that have the length, the layout and the class of `inputs`."""

    def __init__(self, length: int | None, inputs: Any, layout: str, lengths: Any) -> None:
        if sorted(layout[:2]) != ["N", "T"]:
            raise ArgumentError(f"unroll: layout must start with NT or TN, not {layout!r}")
        self.axis, self.lengths = layout.index("T"), lengths
        first: Any = inputs if is_merged(inputs) else next(iter(inputs), None)
        if not isinstance(first, _core.Array | symbol.Symbol):
            raise ArgumentTypeError(
                f"unroll: inputs must be an array, a symbol or a list of them, not {inputs!r}"
            )
        self._first: Any = first
        self.F: Any = symbol if isinstance(first, symbol.Symbol) else nd
        self.batch, found = 0, length if is_merged(inputs) else len(inputs)
        if self.F is nd and is_merged(inputs):
            self.batch, found = first.shape[1 - self.axis], first.shape[self.axis]
        elif self.F is nd:
            self.batch = first.shape[0]
        if not found or length not in (None, found):
            raise ArgumentError(f"unroll: length is {length}, but the inputs have {found} steps")
        self.length = found

    def first_states(self, cell: Any, given: Any) -> Any:
        if given is not None:
            return given
        if self.F is symbol:
            return cell.begin_state(func=symbol.zeros, batch_size=0)
        with self._first.context:
            states = cell.begin_state(func=nd.zeros, batch_size=self.batch)
        return self._in_own_class([each.astype(self._first.dtype, copy=False) for each in states])

    def arranged(self, sequence: Any, merge: bool | None) -> Any:
        """The sequence merged or as a list, or with None, as it is."""
        if merge and not is_merged(sequence):
            sequence = self.F.stack(*sequence, axis=self.axis)
        elif merge is not None and not merge and is_merged(sequence):
            parts = self.F.split(sequence, self.length, axis=self.axis, squeeze_axis=True)
            sequence = list(parts) if self.length > 1 else [parts]
        return self._in_own_class(sequence)

    def masked(self, sequence: Any) -> Any:
        """The sequence with zeros beyond each length."""
        if self.lengths is None:
            return sequence
        merged = self.F.SequenceMask(
            self.arranged(sequence, True), self.lengths, True, axis=self.axis
        )
        return self.arranged(merged, is_merged(sequence))

    def reversed(self, sequence: Any) -> Any:
        """The steps of each sequence backwards, with those beyond its length left in place."""
        steps = self.arranged(sequence, False)
        if self.lengths is None:
            return steps[::-1]
        merged = self.F.SequenceReverse(self.F.stack(*steps), self.lengths, True)
        return self.arranged(self.F.swapaxes(merged, 0, 1) if self.axis else merged, False)

    def last(self, history: list[Any]) -> Any:
        """The states at the end of each sequence, given those after every step."""
        if self.lengths is None:
            return history[-1]
        stacks = (self.F.stack(*each) for each in zip(*history, strict=True))
        return self._in_own_class([self.F.SequenceLast(x, self.lengths, True) for x in stacks])

    def _in_own_class(self, value: Any) -> Any:
        return mapped(lambda x: as_class(x, type(self._first)), value) if self.F is nd else value
