"""Selections by arrays of indices, on which indexing operators and gradients are built."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from plait import _core
from plait.engine._errors import BoundsError
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import DTYPES, accumulation_dtype, convert, float64, int32, int64
from plait.ops.core.gradients import Gradient, InPlaceGradient, SparseGradient, identity_gradient
from plait.ops.core.plans import Plan, Writes
from plait.ops.core.samples import Call, Data, Indices, call
from plait.ops.core.specs import Output, Shape, Sizes, Spec, Target, replace_at
from plait.ops.core.steps import Steps

# A reference raises for a bad index, so it needs the values on the host. A GPU runs the kernel.
indexed_plan = partial(Plan, reference_needs_host=True)

UNCHECKED_MODES = ("clip", "wrap")


class Points(NamedTuple):
    """A selection from an array of `shape`, by one array of indices for each of `axes`.

    The indices broadcast to `index_shape`. In the selection, those axes replace the indexed ones,
    and stand at `position` among the others. Errors refer to the indexed axes as `labels`.
    """

    shape: Shape
    axes: Shape
    labels: Shape
    index_shape: Shape
    position: int
    mode: str = "checked"
    """With "checked", an index outside its axis fails. With "raise", so does a negative one. "clip"
    and "wrap" bring an index into range, and are for one indexed axis only."""
    stacked: bool = False
    """Whether the indices are given as the rows of one array."""
    aligned: bool = False
    """Whether each point keeps its own position along the other axes. See `along_axis`."""

    @property
    def selected(self) -> Shape:
        return self.index_shape if self.aligned else self._combine(self.shape, self.index_shape)

    def locate(self, steps: Steps, array: Spec, indices: Sequence[Spec]) -> tuple[Spec, Spec]:
        """Checks the indices, and returns the operands of a gather or scatter step.

        Those are a view of `array` and the byte offsets from it, both in the selected shape.
        """
        if self.stacked:
            indices = [indices[0].row(axis) for axis in self.axes]
        if self._needs_reshaping(indices[0]):
            indices = [steps.contiguous(indices[0]).reshape(*self.index_shape)]
        array = array.broadcast_to(self.shape)  # it may have no axes
        offsets = steps.scratch(indices[0].shape if self.aligned else self.index_shape, int64)
        for index, axis, label in zip(indices, self.axes, self.labels, strict=True):
            size, stride, add = self.shape[axis], array.strides[axis], axis != self.axes[0]
            if self.mode in UNCHECKED_MODES:
                steps.clamped_offsets(index, self.mode == "wrap", max(size, 1), stride, offsets)
            else:
                steps.index_offsets(index, label, size, stride, offsets, add, self.mode != "raise")
        if self.aligned:
            strides = replace_at(array.strides, self.axes[0], 0)
            return array.view(self.index_shape, strides), offsets.broadcast_to(self.index_shape)
        return (
            array.view(self.selected, self._combine(array.strides, (0,) * len(self.index_shape))),
            offsets.view(self.selected, self._combine((0,) * array.ndim, offsets.strides)),
        )

    def flat_positions(self, xp: ModuleType, indices: Sequence[Any]) -> Any:
        """For references: where each selected element is in the flattened array."""
        if self.stacked:
            indices = list(indices[0])
        if self._needs_reshaping(indices[0]):
            indices = [indices[0].reshape(self.index_shape)]
        checked = [
            self._checked_index(
                xp, xp.broadcast_to(index, self.index_shape), label, self.shape[axis]
            )
            for index, axis, label in zip(indices, self.axes, self.labels, strict=True)
        ]
        numbered = xp.arange(math.prod(self.shape)).reshape(self.shape)
        if self.aligned:
            (axis,) = self.axes
            corner = numbered[
                tuple(map(slice, replace_at(self.index_shape, axis, self.shape[axis])))
            ]
            return xp.take_along_axis(corner, checked[0], axis)
        found = xp.moveaxis(numbered, self.axes, range(len(self.axes)))[tuple(checked)]
        rank = len(self.index_shape)
        return xp.moveaxis(found, range(rank), range(self.position, self.position + rank))

    def keep_last_writes(self, F: Any, values: Any, indices: Sequence[Any]) -> Any:
        """`values` in the selected shape, with zero at each point that a later one repeats."""
        count = math.prod(self.index_shape)
        if count <= 1:
            return values
        if self.stacked:
            indices = list(indices[0])
        # Each point writes its number to its place, and the last one reads its own number back.
        # The table is never cleared, so the cost does not depend on its size.
        context, axes = indices[0].context, tuple(range(len(self.axes)))
        table = F.empty(tuple(self.shape[axis] for axis in self.axes), context, int64)
        numbers = F.view(F.arange(count, ctx=context, dtype=int64), self.index_shape)
        getattr(F, "index assignment")(table, numbers, indices, axes, self.labels, 0)
        is_last = F.equal(F.index(table, indices, axes, self.labels, 0), numbers)
        mask_shape = self._combine((1,) * len(self.shape), self.index_shape)
        return F.where(F.view(is_last, mask_shape), values, 0)

    def _needs_reshaping(self, index: Any) -> bool:
        return (
            self.aligned
            and index.shape != self.index_shape
            and index.size == math.prod(self.index_shape)
        )

    def _checked_index(self, xp: ModuleType, given: Any, axis: int, size: int) -> Any:
        if self.mode in UNCHECKED_MODES:
            index = convert(xp, given, int64)
            return index % size if self.mode == "wrap" else xp.clip(index, 0, size - 1)
        index = xp.trunc(given.astype(float64))
        valid = (index >= (0 if self.mode == "raise" else -size)) & (index < size)
        if not valid.all():
            raise BoundsError(_core.bad_index_message(str(given[~valid][0]), axis, size))
        return index.astype(int64)

    def _combine(self, per_axis: Shape, for_indices: Shape) -> Shape:
        rest = [value for axis, value in enumerate(per_axis) if axis not in self.axes]
        return (*rest[: self.position], *for_indices, *rest[self.position :])


def along_axis(shape: Shape, axis: int, selected: Shape, mode: str = "checked") -> Points:
    """The points of `take_along_axis`: the index gives only the position along `axis`.

    The one array of indices broadcasts to `selected`, or has as many elements.
    """
    return Points(shape, (axis,), (axis,), selected, 0, mode, aligned=True)


def gather_plan(
    data: Spec, indices: Sequence[Spec], points: Points, shape: Shape | None = None
) -> Plan:
    """The plan that reads `points`. The result has the selected shape, or `shape` if given."""
    result = (points.selected or (1,)) if shape is None else shape
    if points.mode in UNCHECKED_MODES and points.shape[points.axes[0]] == 0 < math.prod(
        points.index_shape
    ):
        raise BoundsError(f"nothing can be taken from axis {points.axes[0]} of shape {data.shape}")

    def reference(xp: ModuleType, data: Any, *indices: Any) -> Any:
        return data.reshape(-1)[points.flat_positions(xp, indices)].reshape(result)

    def kernel(steps: Steps, data: Spec, *specs: Spec) -> None:
        *indices, out = specs
        steps.gather(*points.locate(steps, data, indices), out.reshape(*points.selected))

    def gradient(F: Any, head: Any, *indices: Any) -> SparseGradient:
        return SparseGradient(points.shape, head, F.add_points, (indices, fields))

    fields = tuple(points)
    outputs, gradients = [Output(result, data.dtype)], [Gradient(data, gradient, *indices)]
    return indexed_plan([data, *indices], outputs, reference, kernel, gradients=gradients)


def _cases() -> Iterator[tuple[tuple[Any, ...], Points]]:
    rows = Points((4, 3), (0,), (0,), (9,), 0)
    yield (Indices((9,), 4),), rows
    yield from (((Data((9,), int32),), rows._replace(mode=mode)) for mode in UNCHECKED_MODES)
    yield (Indices((2, 30), 3),), Points((3, 4, 2), (0, 1), (0, 1), (30,), 0, stacked=True)
    yield (Indices((5, 1), 3),), along_axis((3, 2), 0, (5, 2))
    yield (Indices((0,), 4),), rows._replace(index_shape=(0,))


@declare(lambda: (call(Data(p.shape), at, tuple(p)) for at, p in _cases()), spellings="")
def read_points(data: Spec, indices: Sequence[Spec], points: Sizes) -> Plan:
    """The elements of `data` at `Points`, which are given as a plain tuple."""
    return gather_plan(data, indices, Points(*points))


def _add_points_samples() -> Iterator[Call]:
    for indices, points in _cases():
        for dtype in DTYPES:
            yield call(
                Data(points.shape, dtype), Data(points.selected, dtype), indices, tuple(points)
            )
    many = Points((50, 67), (0,), (0,), (1501,), 0)
    arrays = Data(many.shape, tame=True), Data(many.selected, tame=True)
    yield call(*arrays, (Indices(many.index_shape, 50),), tuple(many))


@declare(_add_points_samples, spellings="", takes_out=False)
def add_points(target: Target, values: Spec, indices: Sequence[Spec], points: Sizes) -> Plan:
    """Adds `values` to `target` at `Points`, in place. It is the gradient of every lookup.

    Repeats add up in row-major order, with the same bits on every device, and float16 in float32.
    """
    places, wide = Points(*points), accumulation_dtype(target.dtype)

    def reference(xp: ModuleType, target: Any, values: Any, *indices: Any) -> Any:
        totals = target.astype(wide).flatten()
        positions = places.flat_positions(xp, indices).reshape(-1)
        xp.add.at(totals, positions, values.astype(wide).ravel())
        return totals.astype(target.dtype).reshape(target.shape)

    def kernel(steps: Steps, target: Spec, values: Spec, *specs: Spec) -> None:
        *indices, out = specs
        totals = out if out.dtype == wide else steps.copy_of(target, wide)
        view, offsets = places.locate(steps, totals, indices)
        steps.scatter_add(steps.contiguous(values, wide).reshape(*places.selected), offsets, view)
        if totals is not out:
            steps.copy(totals, out)

    gradients = [
        Gradient(values, lambda F, head, *indices: F.read_points(head, indices, points), *indices),
        InPlaceGradient(target, identity_gradient),
    ]
    inputs, outputs = [target, values, *indices], [Output(target.shape, target.dtype)]
    return indexed_plan(
        inputs, outputs, reference, kernel, Writes.SOME, into=target, gradients=gradients
    )
