"""Borders around images and volumes."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import DTYPES, FLOATS, accumulation_dtype, int32
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Operand, Output, Shape, Sizes, Spec, merge_around_axis, replace_at
from plait.ops.core.steps import Steps


class Margin(NamedTuple):
    """The padding before and after one axis, whose unpadded length is `size`."""

    axis: int
    size: int
    before: int
    after: int

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    def interior(self, array: Spec) -> Spec:
        return array.narrow(self.axis, self.before, self.size)

    def borders(self, array: Spec, mode: str) -> Iterator[tuple[Spec, Spec]]:
        """Each border of a padded array, with the part of the interior that it repeats."""
        first, last = self.before, self.before + self.size - 1
        for start, width, edge, nearest in [
            (0, self.before, first, first + self.before),
            (last + 1, self.after, last, last - 1),
        ]:
            if not width:
                continue
            if mode == "reflect":
                source = array.narrow(self.axis, nearest - width + 1, width).flip([self.axis])
            else:
                source = array.narrow(self.axis, edge, 1)
            yield array.narrow(self.axis, start, width), source

    def sources(self, xp: ModuleType, mode: str) -> Any:
        """For references: the position in the data that each padded position repeats."""
        positions, last = xp.arange(self.padded) - self.before, self.size - 1
        if mode == "reflect":
            return last - xp.abs(last - xp.abs(positions))
        return xp.clip(positions, 0, last)


def _margins(shape: Shape, widths: Shape) -> list[Margin]:
    pairs = (
        Margin(axis, size, *widths[2 * axis : 2 * axis + 2]) for axis, size in enumerate(shape)
    )
    return [margin for margin in pairs if margin.before or margin.after]


def _padded_shape(shape: Shape, widths: Shape) -> Shape:
    return tuple(map(sum, zip(shape, widths[::2], widths[1::2], strict=True)))


def _interior(array: Spec, margins: list[Margin]) -> Spec:
    for margin in margins:
        array = margin.interior(array)
    return array


def _check_widths(shape: Shape, widths: Shape, mode: str) -> None:
    if len(shape) not in (4, 5):
        raise ArgumentError(f"data must have 4 or 5 axes, not shape {shape}")
    if len(widths) != 2 * len(shape) or any(widths[:4]):
        raise ArgumentError(
            f"pad_width needs two numbers for each axis of shape {shape}, and zeros for the first "
            f"two axes, but is {widths}"
        )
    for axis, size, *both in _margins(shape, widths):
        lowest = -size if mode == "constant" else 0
        is_too_wide = {"constant": False, "edge": size == 0, "reflect": max(both) >= size}[mode]
        if is_too_wide or min(*both, sum(both)) < lowest:
            raise ArgumentError(
                f"in mode {mode!r}, axis {axis} of size {size} cannot be padded by {tuple(both)}"
            )


_CASES = (
    ((2, 1, 3, 4), (0, 0, 0, 0, 2, 1, 0, 3)),
    ((1, 2, 2, 3, 2), (0,) * 4 + (1, 1, 2, 0, 1, 1)),
)


def _samples() -> Iterator[Call]:
    for mode in ("constant", "edge", "reflect"):
        yield from (call(Data(shape), mode, widths, 1.5) for shape, widths in _CASES)
        yield from (call(Data((2, 1, 3, 4), dtype), mode, _CASES[0][1]) for dtype in DTYPES)
        yield call(Data((0, 1, 3, 4)), mode, _CASES[0][1])
    yield call(Data((1, 2, 3, 4)), "constant", (0, 0, 0, 0, -1, 2, 1, -2))
    yield call(Data((1, 2, 0, 4)), "constant", (0, 0, 0, 0, 1, 2, 0, 0))


@declare(_samples, spellings="pad Pad", methods="pad")
def pad(data: Spec, mode: Any, pad_width: Sizes, constant_value: Operand = 0) -> Plan:
    """An array of 4 or 5 axes, with a border around all but the first two.

    `pad_width` has the widths before and after each axis in turn. The mode "constant" fills the
    border with `constant_value`, and cuts the array where a width is negative. "edge" repeats the
    outermost elements, and "reflect" mirrors the array about them.
    """
    mode = attributes.choice("mode", mode, ["constant", "edge", "reflect"])
    widths = attributes.integers("pad_width", pad_width)
    _check_widths(data.shape, widths, mode)
    value = attributes.scalar("constant_value", constant_value, data.dtype)
    shape = _padded_shape(data.shape, widths)
    cuts = tuple(max(-width, 0) for width in widths)
    kept = _padded_shape(data.shape, tuple(-cut for cut in cuts))
    margins = _margins(kept, tuple(max(width, 0) for width in widths))

    def reference(xp: ModuleType, data: Any, value: Any) -> Any:
        for margin in _margins(data.shape, widths):
            if mode != "constant":
                data = xp.take(data, margin.sources(xp, mode), margin.axis)
                continue
            axis, size, before, after = margin
            ends = [
                xp.broadcast_to(value, replace_at(data.shape, axis, max(n, 0))) for n in margin[2:]
            ]
            middle = xp.take(data, xp.arange(max(-before, 0), size + min(after, 0)), axis)
            data = xp.concatenate([ends[0], middle, ends[1]], axis)
        return data

    def kernel(steps: Steps, data: Spec, value: Spec, out: Spec) -> None:
        steps.copy(_interior(data, _margins(kept, cuts)), _interior(out, margins))
        for done, margin in enumerate(margins, 1):
            for border, source in margin.borders(_interior(out, margins[done:]), mode):
                steps.copy(value if mode == "constant" else source, border)

    def gradient(F: Any, head: Any) -> Any:
        if mode == "constant":
            return F.pad(head, mode, tuple(-width for width in widths))
        return F.fold_borders(head, mode, widths, data.shape)

    outputs, gradients = [Output(shape, data.dtype)], [Gradient(data, gradient)]
    return Plan([data, value], outputs, reference, kernel, gradients=gradients)


def _fold_samples() -> Iterator[Call]:
    for shape, widths in _CASES:
        padded = _padded_shape(shape, widths)
        for mode in ("edge", "reflect"):
            for dtype in (*FLOATS, int32):
                yield call(Data(padded, dtype, tame=True), mode, widths, shape)


# The few terms of each sum are added in another order than the reference's.
@declare(_fold_samples, spellings="", epsilons=4)
def fold_borders(data: Spec, mode: str, widths: Sizes, shape: Shape) -> Plan:
    """The gradient of `pad`: each element of a border is added to the one that it repeats."""
    margins, wide = _margins(shape, widths), accumulation_dtype(data.dtype)

    def reference(xp: ModuleType, data: Any) -> Any:
        totals = data.astype(wide)
        for margin in margins:
            terms, totals = totals, xp.zeros(replace_at(totals.shape, *margin[:2]), wide)
            xp.add.at(totals, (*[slice(None)] * margin.axis, margin.sources(xp, mode)), terms)
        return totals.astype(data.dtype)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        totals = steps.copy_of(data, wide)
        for margin in margins:
            for border, source in margin.borders(totals, mode):
                if border.shape != source.shape:
                    terms = steps.contiguous(border).reshape(
                        *merge_around_axis(border.shape, margin.axis)
                    )
                    border = steps.scratch(source.shape, wide)
                    steps.sum(terms, border.reshape(*merge_around_axis(border.shape, margin.axis)))
                steps.elementwise("add", (source, border), source)
            totals = margin.interior(totals)
        steps.copy(totals, out)

    outputs = [Output(shape, data.dtype)]
    gradients = [Gradient(data, lambda F, head: F.pad(head, mode, widths))]
    return Plan([data], outputs, reference, kernel, reference_needs_host=True, gradients=gradients)
