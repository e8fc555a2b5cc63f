"""Pooling. Windows are unfolded to (taps, places), so that all the arithmetic is on long rows."""

import math
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.axes import inverse_order
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import (
    FLOATS,
    DType,
    float16,
    float32,
    float64,
    int32,
    int64,
    largest_exact_integer,
)
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Composition, Plan, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.core.steps import Steps
from plait.ops.library.nn import windows
from plait.ops.library.nn.layer_checks import float_dtype
from plait.ops.library.nn.windows import Window, per_axis

KINDS = ("max", "sum", "avg", "avg_inside")
"""The last is an average that does not count the padding."""


def _lowest(dtype: DType) -> float:
    """What MXNet gives for a window with no finite number to take."""
    return float(np.finfo(dtype).min)


def _bits(data: Spec) -> Spec:
    dtype = int32 if data.dtype == float32 else int64
    return Spec(data.shape, data.strides, dtype, data.context, data.slot, data.offset)


def _largest(steps: Steps, rows: Spec, floor: float) -> Spec:
    """The maximum of `floor` and the rows, leaving out NaN."""
    count = rows.shape[0]
    best = steps.scratch((-(-count // 2), rows.shape[1]), rows.dtype)
    if count % 2:
        steps.copy(rows.row(count // 2), best.row(count // 2))
    while half := count // 2:
        pair = rows.narrow(0, 0, half), rows.narrow(0, count - half, half)
        steps.elementwise("fmax", pair, best.narrow(0, 0, half))
        rows, count = best, count - half
    steps.elementwise("fmax", (best.row(0), steps.constant(floor, rows.dtype)), best.row(0))
    return best.row(0)


class _Pool:
    """One kind of pooling over one window, of arrays of one dtype."""

    def __init__(self, window: Window, kind: str, dtype: DType) -> None:
        self.window, self.kind, self.dtype = window, kind, dtype
        is_narrow = dtype != float64 and window.taps <= largest_exact_integer(float32)
        self.wide = float32 if is_narrow else float64
        self.is_whole = window.kernel == window.sizes == window.padded

    @property
    def counted(self) -> Window:
        """The same window, over just the elements that an average counts."""
        window = self.window
        if self.kind == "avg_inside":
            return window
        sizes = tuple(size + 2 * pad for size, pad in zip(window.sizes, window.pad, strict=True))
        return window._replace(sizes=sizes, pad=(0,) * len(sizes))

    def parts(self, steps: Steps, *arrays: Spec) -> Iterator[list[Spec]]:
        """The arrays, a few planes at a time, each as (1, planes, ...)."""
        count = math.prod(arrays[0].shape[:2])
        planes = [steps.contiguous(each).reshape(1, count, *each.shape[2:]) for each in arrays]
        for part in windows.parts(steps, arrays[-1], count, self.window.footprint):
            yield [each.narrow(1, *part) for each in planes]

    def rows(self, steps: Steps, planes: Spec, fill: float = 0) -> Spec:
        columns = windows.unfold(steps, planes, self.window, self.wide, fill)
        return columns.reshape(self.window.taps, columns.size // self.window.taps)

    def total(self, steps: Steps, rows: Spec, shape: Shape) -> Spec:
        total = steps.scratch((1, 1, rows.shape[1]), self.wide)
        steps.sum(rows.reshape(1, *rows.shape), total)
        return total.reshape(*shape)

    def reduce_planes(self, steps: Steps, function: str, planes: Spec) -> Spec:
        """For a window that is the whole plane, which needs no unfolding."""
        count = planes.shape[1]
        rows = steps.contiguous(planes, self.wide).reshape(count, self.window.taps, 1)
        result = steps.scratch((count, 1, 1), self.wide)
        steps.reduce(function, rows, result)
        return result

    def divisor(self, steps: Steps) -> Spec | None:
        if self.kind in ("max", "sum"):
            return None
        counted, one = self.counted, steps.constant(1, self.wide)
        if counted.padded == counted.sizes:
            return steps.constant(counted.taps, self.wide)
        ones = windows.unfold(steps, one.broadcast_to((1, 1, *counted.sizes)), counted, self.wide)
        rows = ones.reshape(counted.taps, math.prod(counted.places))
        counts = self.total(steps, rows, counted.places)
        steps.elementwise("fmax", (counts, one), counts)
        return counts

    def keep_winners(self, steps: Steps, data: Spec, values: Spec) -> Spec:
        """Rows that have `values` at the first maximum of each window of `data`, and else 0."""
        rows, taps = self.rows(steps, data, math.nan), self.window.taps
        steps.elementwise("equal", (rows, _largest(steps, rows, _lowest(self.dtype))), rows)
        ranks = steps.scratch((taps,), self.wide)
        steps.arange(steps.constant(taps, int64), steps.constant(-1, int64), ranks)
        steps.elementwise("multiply", (rows, ranks.reshape(taps, 1)), rows)
        # As integers, because 0 times an infinite value would not be 0.
        bits = _bits(rows)
        steps.elementwise("equal", (bits, _bits(_largest(steps, rows, 1))), bits)
        steps.elementwise("multiply", (bits, _bits(values)), bits)
        return rows

    def reference_divisor(self, xp: ModuleType) -> Any:
        if self.kind in ("max", "sum"):
            return 1
        ones = windows.unfolded(xp, xp.ones((1, 1, *self.counted.sizes)), self.counted)
        return xp.maximum(ones.sum(axis=2), 1)

    def reference_ranked(self, xp: ModuleType, data: Any) -> Any:
        columns = windows.unfolded(xp, data, self.window, -math.inf)
        return xp.where(xp.isnan(columns), -math.inf, columns)

    def reference_winners(self, xp: ModuleType, data: Any, values: Any) -> Any:
        ranked = self.reference_ranked(xp, data)
        ties = (ranked == ranked.max(axis=2, keepdims=True)) & (ranked > -math.inf)
        return xp.where(ties & (xp.cumsum(ties, axis=2) == 1), values, 0)

    def gradient(self, of: Spec, operator: str, *maxima_of: Spec) -> list[Gradient]:
        def compute(F: Any, head: Any, *data: Any) -> Any:
            return getattr(F, operator)(head, self.window, self.kind, *data)

        return [Gradient(of, compute, *maxima_of)]


def _maxima(data: Spec, window: Window) -> Plan:
    how = _Pool(window, "max", data.dtype)
    lowest = _lowest(data.dtype)

    def reference(xp: ModuleType, data: Any) -> Any:
        return xp.maximum(how.reference_ranked(xp, data).max(axis=2), lowest).astype(how.dtype)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        for planes, target in how.parts(steps, data, out):
            if how.is_whole:
                best = how.reduce_planes(steps, "nanmax", planes)
                steps.elementwise("fmax", (best, steps.constant(lowest, how.wide)), best)
            else:
                best = _largest(steps, how.rows(steps, planes, math.nan), lowest)
            steps.copy(best.reshape(*target.shape), target)

    outputs = [Output(data.shape[:2] + window.places, data.dtype)]
    return Plan([data], outputs, reference, kernel, gradients=how.gradient(data, "unpool", data))


_EXAMPLES: list[tuple[Shape, Window, DType]] = [
    ((2, 2), Window((5, 4), (3, 2), (2, 2), (1, 1), (1, 0), (3, 2)), float32),
    ((1, 3), Window((6,), (3,), (2,), (1,), (1,), (4,)), float16),
    ((2, 1), Window((2, 3, 2), (2, 3, 2), (1, 1, 1), (1, 1, 1), (0, 0, 0), (1, 1, 1)), float64),
    ((0, 2), Window((4,), (2,), (2,), (1,), (0,), (2,)), float32),
]


def _linear_samples(field: str) -> Callable[[], Iterator[Call]]:
    def samples() -> Iterator[Call]:
        for planes, window, dtype in _EXAMPLES:
            values = Data(planes + getattr(window, field), dtype, tame=True)
            yield call(values, window, "max", Data(planes + window.sizes, dtype))
            yield from (call(values, window, kind) for kind in KINDS[1:])

    return samples


@declare(_linear_samples("sizes"), spellings="", epsilons=8)
def pool(values: Spec, window: Any, kind: str, *maxima_of: Spec) -> Plan:
    """Sums or averages windows. For "max", it takes the value where `maxima_of` has its maximum."""
    window = Window(*window)
    how = _Pool(window, kind, values.dtype)

    def reference(xp: ModuleType, values: Any, *data: Any) -> Any:
        columns = windows.unfolded(xp, values, window)
        columns = how.reference_winners(xp, data[0], columns) if data else columns
        return (columns.sum(axis=2) / how.reference_divisor(xp)).astype(how.dtype)

    def kernel(steps: Steps, *arrays: Spec) -> None:
        divisor = how.divisor(steps)
        for planes, *data, target in how.parts(steps, *arrays):
            if how.is_whole and not data:
                total = how.reduce_planes(steps, "sum", planes).reshape(*target.shape)
            else:
                rows = how.rows(steps, planes)
                rows = how.keep_winners(steps, data[0], rows) if data else rows
                total = how.total(steps, rows, target.shape)
            if divisor:
                steps.elementwise("divide", (total, divisor), total)
            steps.copy(total, target)

    outputs = [Output(values.shape[:2] + window.places, values.dtype)]
    gradients = how.gradient(values, "unpool", *maxima_of)
    return Plan([values, *maxima_of], outputs, reference, kernel, gradients=gradients)


@declare(_linear_samples("places"), spellings="", epsilons=8)
def unpool(head: Spec, window: Any, kind: str, *maxima_of: Spec) -> Plan:
    """The transpose of `pool`."""
    window = Window(*window)
    how = _Pool(window, kind, head.dtype)

    def reference(xp: ModuleType, head: Any, *data: Any) -> Any:
        shares = (head.astype(float64) / how.reference_divisor(xp))[:, :, None]
        columns = xp.broadcast_to(shares, (*head.shape[:2], window.taps, *window.places))
        columns = how.reference_winners(xp, data[0], columns) if data else columns
        return windows.folded(xp, columns, window).astype(how.dtype)

    def kernel(steps: Steps, *arrays: Spec) -> None:
        divisor = how.divisor(steps)
        for planes, *data, target in how.parts(steps, *arrays):
            shares = steps.copy_of(planes, how.wide)
            if divisor:
                steps.elementwise("divide", (shares, divisor), shares)
            if data:
                rows = how.keep_winners(steps, data[0], shares.reshape(shares.size))
                windows.fold(steps, rows, window, target)
            elif how.is_whole:
                steps.copy(shares, target)
            else:
                windows.fold(steps, shares.row(0), window, target)

    outputs = [Output(head.shape[:2] + window.sizes, head.dtype)]
    gradients = how.gradient(head, "pool", *maxima_of)
    return Plan([head, *maxima_of], outputs, reference, kernel, gradients=gradients)


def _window(sizes: Shape, kernel: Any, stride: Any, pad: Any, convention: str) -> Window:
    rank = len(sizes)
    kernel = per_axis("kernel", kernel, rank, 1, optional=False)
    stride, pad = per_axis("stride", stride, rank, 1), per_axis("pad", pad, rank, 0)
    if convention == "same":
        if any(pad):
            raise ArgumentError(f"pooling_convention='same' pads by itself, but pad is {pad}")
        room = tuple(size - 1 for size in sizes)
    else:
        room = windows.room_to_slide(sizes, kernel, pad)
    places = tuple(
        1 + (-(-length // step) if convention == "full" else length // step)
        for length, step in zip(room, stride, strict=True)
    )
    return Window(sizes, kernel, stride, (1,) * rank, pad, places)


def _norms(F: Any, data: Any, window: Window, p: int) -> Any:
    total = F.pool(math.prod([data] * (p - 1), start=data), window, "sum")
    if p == 1:
        return total
    is_zero = total == 0  # where the root has no finite slope
    return (F.sqrt if p == 2 else F.cbrt)(total + is_zero) - is_zero


def _channels_last(data: Spec, window: Window, *options: Any) -> Composition:
    """`Pooling` with those options, between two transposes."""
    order = (0, data.ndim - 1, *range(1, data.ndim - 1))

    def compute(F: Any, data: Any) -> Any:
        return F.transpose(F.Pooling(F.transpose(data, order), *options), inverse_order(order))

    shape = (data.shape[0], *window.places, data.shape[-1])
    return Composition([data], [Output(shape, data.dtype)], compute)


def _samples() -> Iterator[Call]:
    for dtype in FLOATS:
        yield call(Data((2, 2, 5, 6), dtype), (3, 2), stride=(2, 2), pad=(1, 0))
        yield call(Data((2, 2, 3, 3), dtype, tame=True), pool_type="avg", global_pool=True)
    yield call(Data((2, 2, 3, 3)), global_pool=True)
    yield call(Data((0, 2, 4)), 2)
    yield call(Data((1, 2, 5)), 1, stride=1, pooling_convention="same")
    data = Data((1, 4, 3, 2), tame=True)
    yield call(data, (2, 2), "avg", pad=(1, 1), count_include_pad=False, layout="NHWC")
    yield call(data, (2, 2), "sum", pooling_convention="full", stride=(2, 2))
    yield from (call(data, (2, 1), "lp", p_value=p) for p in (1, 2, 3))


@declare(_samples, name="Pooling", epsilons=8)
def pooling(
    data: Spec,
    kernel: Any = None,
    pool_type: Any = "max",
    global_pool: Any = False,
    cudnn_off: Any = False,
    pooling_convention: Any = "valid",
    stride: Any = None,
    pad: Any = None,
    p_value: Any = None,
    count_include_pad: Any = None,
    layout: Any = None,
) -> RuleResult:
    """The "max", "avg", "sum" or "lp" norm of each window, or with `global_pool` of each plane.

    `data` is (batch, channels, ...) with 1 to 3 spatial axes, unless `layout` puts channels last.
    A window that overhangs the end is dropped by the "valid" convention and kept by "full", and
    "same" has one for each `stride` elements. "max" skips NaN, and its gradient goes to the first
    of equals. "avg" counts the padding unless `count_include_pad` is False.
    """
    dtype, rank = float_dtype(data), windows.spatial_rank(data)
    kind = attributes.choice("pool_type", pool_type, ("max", "avg", "sum", "lp"))
    ends = attributes.choice("pooling_convention", pooling_convention, ("valid", "full", "same"))
    layouts = windows.LAYOUTS[rank]
    is_last = not attributes.is_none(layout) and (
        attributes.choice("layout", layout, layouts) == layouts[1]
    )
    sizes = data.shape[1:-1] if is_last else data.shape[2:]
    if 0 in sizes:
        raise ArgumentError(f"data of shape {data.shape} has nothing to pool")
    if attributes.flag("global_pool", global_pool):
        window = _window(sizes, sizes, None, None, "valid")
    else:
        window = _window(sizes, kernel, stride, pad, ends)
    if kind == "avg" and not attributes.is_none(count_include_pad):
        kind = "avg" if attributes.flag("count_include_pad", count_include_pad) else "avg_inside"
    if kind == "lp" and attributes.integer("p_value", p_value) not in (1, 2, 3):
        raise ArgumentError(f"p_value must be 1, 2 or 3, not {p_value}")

    if is_last:
        options = kernel, pool_type, global_pool, False, ends, stride, pad, p_value
        return _channels_last(data, window, *options, count_include_pad)
    if kind == "lp":
        inputs = [data, window, attributes.integer("p_value", p_value)]
        outputs = [Output(data.shape[:2] + window.places, dtype)]
        return Composition(inputs, outputs, _norms, widens=True)
    return _maxima(data, window) if kind == "max" else pool.rule(data, window, kind)
