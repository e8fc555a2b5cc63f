"""What every operator that takes arrays of indices is built on, and its gradient."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from plait.engine._errors import BoundsError
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import DTYPES, accumulation_dtype, convert, float64, int32, int64
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, Indices, call
from plait.ops.core.specs import Output, Shape, Spec, replace_at
from plait.ops.core.steps import Steps

# The references raise for a bad index, so they need its value. On a GPU, the kernels are what run.
indexed_plan = partial(Plan, reference_needs_host=True)

CONFINING = ("clip", "wrap")


class Points(NamedTuple):
    """A selection from an array of `shape`, by one array of indices for each of `axes`.

    The indices broadcast to `block`, whose axes go in at position `at` among the other axes.
    Errors call the indexed axes by `labels`.
    """

    shape: Shape
    axes: Shape
    labels: Shape
    block: Shape
    at: int
    mode: str = "checked"
    """An index outside its axis fails, and with "raise" so does one that counts from the end. With
    "clip" or "wrap", which are for one axis only, it is brought inside."""
    stacked: bool = False
    """Whether the indices come as the rows of one array."""
    aligned: bool = False
    """See `along`."""

    @property
    def selected(self) -> Shape:
        return self.block if self.aligned else self._merge(self.shape, self.block)

    def locate(self, steps: Steps, array: Spec, indices: Sequence[Spec]) -> tuple[Spec, Spec]:
        """Checks the indices. Returns the array and the offsets into it, in the selected shape."""
        if self.stacked:
            indices = [indices[0].row(axis) for axis in self.axes]
        if self._needs_reshaping(indices[0]):
            indices = [steps.contiguous(indices[0]).reshape(*self.block)]
        array = array.broadcast_to(self.shape)  # it may have no axes
        offsets = steps.scratch(indices[0].shape if self.aligned else self.block, int64)
        for index, axis, label in zip(indices, self.axes, self.labels, strict=True):
            size, stride, add = self.shape[axis], array.strides[axis], axis != self.axes[0]
            if self.mode in CONFINING:
                steps.clamped_offsets(index, self.mode == "wrap", max(size, 1), stride, offsets)
            else:
                steps.index_offsets(index, label, size, stride, offsets, add, self.mode != "raise")
        if self.aligned:
            strides = replace_at(array.strides, self.axes[0], 0)
            return array.view(self.block, strides), offsets.broadcast_to(self.block)
        return (
            array.view(self.selected, self._merge(array.strides, (0,) * len(self.block))),
            offsets.view(self.selected, self._merge((0,) * array.ndim, offsets.strides)),
        )

    def flat_positions(self, xp: ModuleType, indices: Sequence[Any]) -> Any:
        """For references: where each selected element is in the flattened array."""
        if self.stacked:
            indices = list(indices[0])
        if self._needs_reshaping(indices[0]):
            indices = [indices[0].reshape(self.block)]
        inside = [
            self._inside(xp, xp.broadcast_to(index, self.block), label, self.shape[axis])
            for index, axis, label in zip(indices, self.axes, self.labels, strict=True)
        ]
        numbered = xp.arange(math.prod(self.shape)).reshape(self.shape)
        if self.aligned:
            (axis,) = self.axes
            corner = numbered[tuple(map(slice, replace_at(self.block, axis, self.shape[axis])))]
            return xp.take_along_axis(corner, inside[0], axis)
        found = xp.moveaxis(numbered, self.axes, range(len(self.axes)))[tuple(inside)]
        rank = len(self.block)
        return xp.moveaxis(found, range(rank), range(self.at, self.at + rank))

    def _needs_reshaping(self, index: Any) -> bool:
        return self.aligned and index.shape != self.block and index.size == math.prod(self.block)

    def _inside(self, xp: ModuleType, given: Any, axis: int, size: int) -> Any:
        if self.mode in CONFINING:
            index = convert(xp, given, int64)
            return index % size if self.mode == "wrap" else xp.clip(index, 0, size - 1)
        index = xp.trunc(given.astype(float64))
        valid = (index >= (0 if self.mode == "raise" else -size)) & (index < size)
        if not valid.all():
            raise BoundsError(
                f"index {given[~valid][0]} is out of range for axis {axis} of size {size}"
            )
        return index.astype(int64)

    def _merge(self, per_axis: Shape, for_block: Shape) -> Shape:
        rest = [value for axis, value in enumerate(per_axis) if axis not in self.axes]
        return (*rest[: self.at], *for_block, *rest[self.at :])


def along(shape: Shape, axis: int, selected: Shape, mode: str = "checked") -> Points:
    """Points whose index gives the position along `axis`, and that keep theirs along the others.

    The one array of indices broadcasts to `selected`, or has as many elements.
    """
    return Points(shape, (axis,), (axis,), selected, 0, mode, aligned=True)


def gathering(
    data: Spec, indices: Sequence[Spec], points: Points, shape: Shape | None = None
) -> Plan:
    """The plan that reads `points`, into the selected shape or another of its size."""
    result = (points.selected or (1,)) if shape is None else shape
    if points.mode in CONFINING and points.shape[points.axes[0]] == 0 < math.prod(points.block):
        raise BoundsError(f"nothing can be taken from axis {points.axes[0]} of shape {data.shape}")

    def reference(xp: ModuleType, data: Any, *indices: Any) -> Any:
        return data.reshape(-1)[points.flat_positions(xp, indices)].reshape(result)

    def kernel(steps: Steps, data: Spec, *specs: Spec) -> None:
        *indices, out = specs
        steps.gather(*points.locate(steps, data, indices), out.reshape(*points.selected))

    fields = tuple(points)
    gradient = Gradient(data, lambda F, head, *at: F.add_points(head, at, fields), *indices)
    outputs = [Output(result, data.dtype)]
    return indexed_plan([data, *indices], outputs, reference, kernel, gradients=[gradient])


def _adding(data: Spec, indices: Sequence[Spec], points: Points) -> Plan:
    wide = accumulation_dtype(data.dtype)

    def reference(xp: ModuleType, data: Any, *indices: Any) -> Any:
        totals = xp.zeros(math.prod(points.shape), wide)
        xp.add.at(totals, points.flat_positions(xp, indices).reshape(-1), data.astype(wide).ravel())
        return totals.astype(data.dtype).reshape(points.shape)

    def kernel(steps: Steps, data: Spec, *specs: Spec) -> None:
        *indices, out = specs
        with steps.staged(out, wide) as totals:
            places, offsets = points.locate(steps, totals, indices)
            steps.clear(totals)
            terms = steps.contiguous(data, wide).reshape(*points.selected)
            steps.scatter_add(terms, offsets, places)

    fields = tuple(points)
    gradient = Gradient(data, lambda F, head, *at: F.read_points(head, at, fields), *indices)
    outputs = [Output(points.shape, data.dtype)]
    return indexed_plan([data, *indices], outputs, reference, kernel, gradients=[gradient])


def _cases() -> Iterator[tuple[tuple[Any, ...], Points]]:
    rows = Points((4, 3), (0,), (0,), (9,), 0)
    yield (Indices((9,), 4),), rows
    yield from (((Data((9,), int32),), rows._replace(mode=mode)) for mode in CONFINING)
    yield (Indices((2, 30), 3),), Points((3, 4, 2), (0, 1), (0, 1), (30,), 0, stacked=True)
    yield (Indices((5, 1), 3),), along((3, 2), 0, (5, 2))
    yield (Indices((0,), 4),), rows._replace(block=(0,))


@declare(lambda: (call(Data(p.shape), at, tuple(p)) for at, p in _cases()), spellings="")
def read_points(data: Spec, indices: Sequence[Spec], points: tuple[Any, ...]) -> Plan:
    """The elements of `data` at `Points`, which are given as a plain tuple."""
    return gathering(data, indices, Points(*points))


def _addition_samples() -> Iterator[Call]:
    for indices, points in _cases():
        yield from (call(Data(points.selected, dtype), indices, tuple(points)) for dtype in DTYPES)
    many = Points((50, 67), (0,), (0,), (1501,), 0)
    yield call(Data(many.selected, tame=True), (Indices(many.block, 50),), tuple(many))


@declare(_addition_samples, spellings="")
def add_points(data: Spec, indices: Sequence[Spec], points: tuple[Any, ...]) -> Plan:
    """Zeros, to which `data` is added at `Points`: the gradient of `read_points`.

    Repeats add up in row-major order, with the same bits on every device, and float16 in float32.
    """
    return _adding(data, indices, Points(*points))
