"""Pooling, and the linear operators that its gradients are made of."""

import math
import operator
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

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
)
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Composition, Plan, RuleResult
from plait.ops.core.pooling import KINDS, Pooler, lowest_finite
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Sizes, Spec
from plait.ops.core.steps import Steps
from plait.ops.core.windows import Window
from plait.ops.library.nn import windows
from plait.ops.library.nn.layer_checks import float_dtype
from plait.ops.library.nn.windows import per_axis
from plait.ops.library.reduce.kernels import reduce_axes


class _Pool(Pooler):
    """The parts of pooling that are not steps."""

    def reduce_planes(self, steps: Steps, function: str, data: Spec, out: Spec) -> None:
        """Global pooling, which needs no unfolding."""
        reduce_axes(steps, function, data, tuple(range(2, data.ndim)), out, [self.wide])

    def reference_divisor(self, xp: ModuleType) -> Any:
        if self.kind in ("max", "sum"):
            return 1
        ones = windows.reference_unfold(xp, xp.ones((1, 1, *self.counted.input_size)), self.counted)
        return xp.maximum(ones.sum(axis=2), 1)

    def reference_candidates(self, xp: ModuleType, data: Any) -> Any:
        columns = windows.reference_unfold(xp, data, self.window, -math.inf)
        return xp.where(xp.isnan(columns), -math.inf, columns)

    def reference_winners(self, xp: ModuleType, data: Any, values: Any) -> Any:
        candidates = self.reference_candidates(xp, data)
        ties = (candidates == candidates.max(axis=2, keepdims=True)) & (candidates > -math.inf)
        return xp.where(ties & (xp.cumsum(ties, axis=2) == 1), values, 0)

    def gradient(self, of: Spec, transpose: str, *maxima_of: Spec) -> list[Gradient]:
        def compute(F: Any, head: Any, *data: Any) -> Any:
            return getattr(F, transpose)(head, self.window, self.kind, *data)

        return [Gradient(of, compute, *maxima_of)]


def _max_pooling(data: Spec, window: Window) -> Plan:
    pooler = _Pool(window, "max", data.dtype)
    lowest = lowest_finite(data.dtype)

    def reference(xp: ModuleType, data: Any) -> Any:
        return xp.maximum(pooler.reference_candidates(xp, data).max(axis=2), lowest).astype(
            pooler.dtype
        )

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        if pooler.is_global:
            with steps.staged(out, pooler.wide) as best:
                pooler.reduce_planes(steps, "nanmax", data, best)
                steps.elementwise("fmax", (best, steps.constant(lowest, pooler.wide)), best)
        else:
            steps.max_pool(window, data, out)

    outputs = [Output(data.shape[:2] + window.output_size, data.dtype)]
    return Plan([data], outputs, reference, kernel, gradients=pooler.gradient(data, "unpool", data))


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
            yield call(values, window, "max", Data(planes + window.input_size, dtype))
            yield from (call(values, window, kind) for kind in KINDS[1:])

    return samples


@declare(_linear_samples("input_size"), spellings="", epsilons=8)
def pool(values: Spec, window: Sizes, kind: str, *maxima_of: Spec) -> Plan:
    """Sums or averages windows. For "max", it takes the value where `maxima_of` has its maximum."""
    window = Window(*window)
    pooler = _Pool(window, kind, values.dtype)

    def reference(xp: ModuleType, values: Any, *data: Any) -> Any:
        columns = windows.reference_unfold(xp, values, window)
        columns = pooler.reference_winners(xp, data[0], columns) if data else columns
        return (columns.sum(axis=2) / pooler.reference_divisor(xp)).astype(pooler.dtype)

    def kernel(steps: Steps, values: Spec, *rest: Spec) -> None:
        *data, out = rest
        if data or not pooler.is_global:
            steps.pool(window, kind, values, data[0] if data else None, out)
            return
        with steps.staged(out, pooler.wide) as total:
            pooler.reduce_planes(steps, "sum", values, total)
            if divisor := pooler.divisor(steps):
                steps.elementwise("divide", (total, divisor), total)

    outputs = [Output(values.shape[:2] + window.output_size, values.dtype)]
    gradients = pooler.gradient(values, "unpool", *maxima_of)
    return Plan([values, *maxima_of], outputs, reference, kernel, gradients=gradients)


@declare(_linear_samples("output_size"), spellings="", epsilons=8)
def unpool(head: Spec, window: Sizes, kind: str, *maxima_of: Spec) -> Plan:
    """The transpose of `pool`, and so its gradient."""
    window = Window(*window)
    pooler = _Pool(window, kind, head.dtype)

    def reference(xp: ModuleType, head: Any, *data: Any) -> Any:
        shares = (head.astype(float64) / pooler.reference_divisor(xp))[:, :, None]
        columns = xp.broadcast_to(shares, (*head.shape[:2], window.taps, *window.output_size))
        columns = pooler.reference_winners(xp, data[0], columns) if data else columns
        return windows.reference_fold(xp, columns, window).astype(pooler.dtype)

    def kernel(steps: Steps, head: Spec, *rest: Spec) -> None:
        *data, out = rest
        steps.unpool(window, kind, head, data[0] if data else None, out)

    outputs = [Output(head.shape[:2] + window.input_size, head.dtype)]
    gradients = pooler.gradient(head, "pool", *maxima_of)
    return Plan([head, *maxima_of], outputs, reference, kernel, gradients=gradients)


def _read_window(sizes: Shape, kernel: Any, stride: Any, pad: Any, convention: str) -> Window:
    rank = len(sizes)
    kernel = per_axis("kernel", kernel, rank, 1, optional=False)
    # As in MXNet, numbers beyond the last spatial axis are ignored.
    stride = per_axis("stride", attributes.optional_integers("stride", stride)[:rank], rank, 1)
    pad = per_axis("pad", attributes.optional_integers("pad", pad)[:rank], rank, 0)
    if convention == "same":
        if any(pad):
            raise ArgumentError(f"pooling_convention='same' pads by itself, but pad is {pad}")
        ranges = tuple(size - 1 for size in sizes)
    else:
        ranges = windows.sliding_range(sizes, kernel, pad)
    output_size = tuple(
        1 + (-(-length // step) if convention == "full" else length // step)
        for length, step in zip(ranges, stride, strict=True)
    )
    return Window(sizes, kernel, stride, (1,) * rank, pad, output_size)


def _lp_norms(F: Any, data: Any, window: Window, p: int) -> Any:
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

    shape = (data.shape[0], *window.output_size, data.shape[-1])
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
    maximum. "avg" counts the padding unless `count_include_pad` is False. For these two, `pad` must
    be below `kernel`.
    """
    dtype, rank = float_dtype(data), windows.spatial_rank(data)
    kind = attributes.choice("pool_type", pool_type, ("max", "avg", "sum", "lp"))
    convention = attributes.choice(
        "pooling_convention", pooling_convention, ("valid", "full", "same")
    )
    layouts = windows.LAYOUTS[rank]
    has_channels_last = not attributes.is_none(layout) and (
        attributes.choice("layout", layout, layouts) == layouts[1]
    )
    sizes = data.shape[1:-1] if has_channels_last else data.shape[2:]
    if 0 in sizes:
        raise ArgumentError(f"data of shape {data.shape} has nothing to pool")
    if attributes.flag("global_pool", global_pool):
        window = _read_window(sizes, sizes, None, None, "valid")
    else:
        window = _read_window(sizes, kernel, stride, pad, convention)
    if kind in ("max", "avg") and any(map(operator.ge, window.pad, window.kernel)):
        raise ArgumentError(
            f"pad {window.pad} must be below kernel {window.kernel}, "
            "or some windows would hold nothing but padding"
        )
    if kind == "avg" and not attributes.is_none(count_include_pad):
        kind = "avg" if attributes.flag("count_include_pad", count_include_pad) else "avg_inside"
    if kind == "lp" and attributes.integer("p_value", p_value) not in (1, 2, 3):
        raise ArgumentError(f"p_value must be 1, 2 or 3, not {p_value}")

    if has_channels_last:
        options = kernel, pool_type, global_pool, False, convention, stride, pad, p_value
        return _channels_last(data, window, *options, count_include_pad)
    if kind == "lp":
        inputs = [data, window, attributes.integer("p_value", p_value)]
        outputs = [Output(data.shape[:2] + window.output_size, dtype)]
        return Composition(inputs, outputs, _lp_norms, widens=True)
    return _max_pooling(data, window) if kind == "max" else pool.rule(data, window, kind)
