"""A batch of sequences is one array or symbol with a time axis, or a list of steps."""

from functools import partial
from typing import Any

from plait import _core
from plait import ndarray as nd
from plait._upper import symbol
from plait._upper.gluon._nesting import mapped
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.ops.core.gradients import as_class


def is_merged(sequence: Any) -> bool:
    return not isinstance(sequence, list | tuple)


def batch_of_zeros(source: Any, axis: int, shape: Any, **options: Any) -> Any:
    """A symbol of zeros, for which the 0 in `shape` is the size of `source` along `axis`.

    `sym.zeros` would leave that size to be inferred, and one graph can have several batch sizes.
    """
    F: Any = symbol
    if list(shape).count(0) != 1:
        return F.zeros(shape, **options)
    line = F.zeros_like(F.sum(source, axis=axis, exclude=True))
    return F.broadcast_to(line.reshape([1 if size else -1 for size in shape]), shape=shape)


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
        if is_merged(inputs):
            self._batch_axis = 1 - self.axis
            found = self._first.shape[self.axis] if self.F is nd else length
        else:
            self._batch_axis, found = 0, len(inputs)
        if not found or length not in (None, found):
            raise ArgumentError(f"unroll: length is {length}, but the inputs have {found} steps")
        self.length = found

    def first_states(self, cell: Any, given: Any) -> Any:
        if given is not None:
            return given
        if self.F is symbol:
            zeros = partial(batch_of_zeros, self._first, self._batch_axis)
            return cell.begin_state(func=zeros, batch_size=0)
        with self._first.context:
            states = cell.begin_state(func=nd.zeros, batch_size=self._first.shape[self._batch_axis])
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
