"""Batches of sequences that differ in length. Time is axis 0 or 1, and the batch is the other."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import NUMERIC, int32, int64
from plait.ops.core.plans import Composition, RuleResult
from plait.ops.core.samples import Call, Data, Indices, call
from plait.ops.core.specs import Operand, Output, Spec, remove_at, replace_at
from plait.ops.library.indexing.points import along_axis
from plait.ops.library.shape.arranging import flip
from plait.ops.library.shape.copies import copy_plan


class Batch(NamedTuple):
    data: Spec
    lengths: Spec | None
    axis: int

    def times(self, F: Any) -> Any:
        """The number of each time step, in a shape that broadcasts to that of the data."""
        count = self.data.shape[self.axis]
        return self._along(F, self.axis, F.arange(count, ctx=self.data.context, dtype=int64))

    def ends(self, F: Any, lengths: Any) -> Any:
        """The lengths, clipped to the number of steps, in a shape that broadcasts likewise."""
        integers = F.maximum(F.cast(lengths, int64), 0)
        return self._along(F, 1 - self.axis, F.minimum(integers, self.data.shape[self.axis]))

    def _along(self, F: Any, axis: int, vector: Any) -> Any:
        return F.view(vector, replace_at((1,) * self.data.ndim, axis, vector.size))


def _checked_batch(data: Spec, lengths: Spec | None, use_lengths: Any, axis: Any) -> Batch:
    axis = attributes.integer("axis", axis)
    if data.ndim < 2 or axis not in (0, 1):
        raise ArgumentError(
            f"time and batch must be axes 0 and 1, in either order, but axis is {axis} "
            f"and data has shape {data.shape}"
        )
    if attributes.flag("use_sequence_length", use_lengths) != (lengths is not None):
        raise ArgumentError("give sequence_length and use_sequence_length=True, or neither")
    if lengths is not None:
        attributes.array("sequence_length", lengths)
        attributes.check_dtype("sequence_length", lengths.dtype, NUMERIC)
        if lengths.shape != (wanted := (data.shape[1 - axis],)):
            raise ArgumentError(f"sequence_length must have shape {wanted}, not {lengths.shape}")
    return Batch(data, lengths, axis)


def _samples() -> Iterator[Call]:
    yield from (call(Data((4, 3, 2), dtype), Indices((3,), 6), True) for dtype in NUMERIC)
    yield call(Data((3, 4)), Indices((3,), 5, int32), True, axis=1)
    yield call(Data((3, 0, 2)), Indices((0,), 3), True)
    yield from (call(Data((3, 2, 2)), axis=axis) for axis in (0, 1))


@declare(_samples, name="SequenceMask")
def sequence_mask(
    data: Spec,
    sequence_length: Spec | None = None,
    use_sequence_length: Any = False,
    value: Operand = 0,
    axis: Any = 0,
) -> RuleResult:
    """A copy with `value` beyond the length of each sequence. Time runs along `axis`."""
    batch = _checked_batch(data, sequence_length, use_sequence_length, axis)
    filler = attributes.scalar("value", value, data.dtype).source
    if batch.lengths is None:
        return copy_plan(data, data.shape, data.dtype)._replace(crosses_devices=False)

    def compute(F: Any, data: Any, lengths: Any, value: float) -> Any:
        return F.where(F.lesser(batch.times(F), batch.ends(F, lengths)), data, value)

    return Composition([data, batch.lengths, filler], [Output(data.shape, data.dtype)], compute)


@declare(_samples, name="SequenceLast")
def sequence_last(
    data: Spec, sequence_length: Spec | None = None, use_sequence_length: Any = False, axis: Any = 0
) -> RuleResult:
    """The last step of each sequence. Time runs along `axis`, and lengths are clipped to it."""
    batch = _checked_batch(data, sequence_length, use_sequence_length, axis)
    if data.shape[batch.axis] == 0:
        raise ArgumentError(f"data of shape {data.shape} has no steps along axis {batch.axis}")
    points = tuple(
        along_axis(data.shape, batch.axis, replace_at(data.shape, batch.axis, 1), "clip")
    )

    def compute(F: Any, data: Any, lengths: Any) -> Any:
        if lengths is None:
            return F.slice_axis(data, batch.axis, -1, None)
        return F.read_points(data, [batch.ends(F, lengths) - 1], points)

    outputs = [Output(remove_at(data.shape, batch.axis), data.dtype)]
    return Composition([data, batch.lengths], outputs, compute)


@declare(_samples, name="SequenceReverse")
def sequence_reverse(
    data: Spec, sequence_length: Spec | None = None, use_sequence_length: Any = False, axis: Any = 0
) -> RuleResult:
    """Each sequence backwards, with whatever is beyond its length left in place.

    Time runs along `axis`, and lengths are clipped to it.
    """
    batch = _checked_batch(data, sequence_length, use_sequence_length, axis)
    if batch.lengths is None:
        return flip.rule(data, batch.axis)
    points = tuple(along_axis(data.shape, batch.axis, data.shape, "clip"))

    def compute(F: Any, data: Any, lengths: Any) -> Any:
        times, ends = batch.times(F), batch.ends(F, lengths)
        return F.read_points(data, [F.where(times < ends, ends - 1 - times, times)], points)

    return Composition([data, batch.lengths], [Output(data.shape, data.dtype)], compute)
