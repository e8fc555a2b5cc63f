"""Convolution, as a matrix product with unfolded images.

There are three internal operators: the forward pass, and the gradients for the data and for the
weight. The gradients of each are the other two. `Deconvolution` is the gradient for the data.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, accumulation_dtype, float32, float64
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.core.steps import MAX_TILES, Steps
from plait.ops.core.tiles import Tile
from plait.ops.library.linalg.products import LONGEST_BLAS_SIDE
from plait.ops.library.nn import windows
from plait.ops.library.nn.layer_checks import biases, check_shape, float_dtype
from plait.ops.library.nn.windows import Window, per_axis

LARGE_TILE = 2**22
"""Up to this many elements are unfolded at once if that saves splitting an image or a kernel."""

# Kernels view images as (groups, channels of a group, batch, ...), since a matrix product needs the
# axes in that order. They split them into tiles of (batch, groups, ...).
_BATCH, _GROUPS = 2, 0


class _Layer:
    """The shapes of one convolution. Each group multiplies a (filters, depth) matrix of weights by
    a (depth, output positions) matrix of unfolded input."""

    def __init__(self, window: Window, groups: int, batch: int, channels: int, filters: int):
        self.window, self.groups, self.batch = window, groups, batch
        self.input_shape = (batch, channels, *window.input_size)
        self.weight_shape = (filters, channels // groups, *window.kernel)
        self.output_shape = (batch, filters, *window.output_size)
        self.channels, self.filters = channels // groups, filters // groups  # of one group
        self.depth, self.positions = self.channels * window.taps, math.prod(window.output_size)
        self.elements_per_output = max(self.channels * window.elements_per_output, self.filters, 1)

    def tile_size(self, steps: Steps, max_tiles: int = MAX_TILES) -> int:
        """How many elements to unfold at a time."""
        window, image = self.window, self.groups * self.positions * self.elements_per_output
        # Each tile reads all the weights, and copies the rows that a dilated kernel steps over.
        skipped_rows = (window.kernel[0] - 1) * (window.dilate[0] - 1)
        overhead = 2 * self.channels * skipped_rows * math.prod(window.padded_size[1:])
        at_least = max(math.prod(self.weight_shape), overhead, min(image, LARGE_TILE))
        return max(steps.tile_size(self.batch * image, max_tiles), at_least)

    def tiles(self, steps: Steps) -> Iterator[tuple[Tile, Tile]]:
        """Yields tiles of (batch, groups), each with a tile of the output positions."""
        shape = (self.batch, self.groups, *self.window.output_size)
        for tile in steps.tiles(shape, self.tile_size(steps) // self.elements_per_output):
            yield tile.split_axes(2)

    def select(self, images: Spec, planes: Tile, positions: Tile | None = None) -> Spec:
        """A tile of (batch, channels, ...), as (groups, channels of a group, batch, ...)."""
        (batch, channels, *size), (per_image, per_channel, *strides) = images.shape, images.strides
        count = channels // self.groups
        grouped = images.view(
            (self.groups, count, batch, *size),
            (count * per_channel, per_channel, per_image, *strides),
        )
        tile = planes.of(grouped, (_BATCH, _GROUPS))
        return positions.of(tile, range(3, tile.ndim)) if positions else tile

    def weight_matrices(self, weight: Any) -> Any:
        return weight.reshape(self.groups, self.filters, self.depth)

    def input_matrices(self, steps: Steps, data: Spec, planes: Tile, outputs: Tile) -> Spec:
        images, dtype = self.select(data, planes), steps.matmul_input_dtype(data.dtype)
        columns = windows.unfold(steps, images, self.window, outputs, _BATCH, dtype)
        batch, groups = planes.shape
        return columns.reshape(groups, self.depth, batch * outputs.size)

    def output_matrices(self, steps: Steps, head: Spec, planes: Tile, outputs: Tile) -> Spec:
        rows = _for_matmul(steps, self.select(head, planes, outputs))
        batch, groups = planes.shape
        return rows.reshape(groups, self.filters, batch * outputs.size)

    def bias_columns(self, steps: Steps, bias: Sequence[Spec]) -> list[Spec]:
        """The bias, if there is one, in the form that broadcasts against `select`."""
        ones = [1] * (1 + len(self.window.kernel))
        wide = (steps.contiguous(each, accumulation_dtype(each.dtype)) for each in bias)
        return [each.reshape(self.groups, each.size // self.groups, *ones) for each in wide]

    def reference_input_matrices(self, xp: ModuleType, data: Any) -> Any:
        columns = windows.reference_unfold(xp, data, self.window)
        return columns.reshape(self.batch, self.groups, self.depth, self.positions)

    def reference_output_matrices(self, head: Any) -> Any:
        return head.astype(float64).reshape(self.batch, self.groups, self.filters, self.positions)

    def gradient(self, of: Spec, operator: str, other: Spec, head_first: bool = True) -> Gradient:
        def compute(F: Any, head: Any, other: Any) -> Any:
            operands = (head, other) if head_first else (other, head)
            return getattr(F, operator)(*operands, self.window, self.groups)

        return Gradient(of, compute, other)

    def plan(
        self,
        inputs: Sequence[Spec],
        shape: Shape,
        reference: Callable[..., Any],
        kernel: Callable[..., None],
        gradients: list[Gradient],
    ) -> Plan:
        """A third input is the bias. `reference` neither adds it, reshapes nor rounds."""
        dtype = float_dtype(*inputs)

        def full_reference(xp: ModuleType, first: Any, second: Any, *bias: Any) -> Any:
            result = reference(xp, first, second).reshape(shape)
            columns = (each.reshape(shape[1], *[1] * (len(shape) - 2)) for each in bias)
            return sum(columns, result).astype(dtype)

        of_bias = [Gradient(b, lambda F, head: F.sum(head, 1, exclude=True)) for b in inputs[2:]]
        fits = max(self.filters, self.depth, self.positions) <= LONGEST_BLAS_SIDE
        return Plan(
            inputs,
            [Output(shape, dtype)],
            full_reference,
            kernel if fits else None,
            gradients=gradients + of_bias,
        )


def _groups_of(planes: Tile, array: Spec) -> Spec:
    """The part of (groups, ...) that a tile of (batch, groups) uses."""
    return planes.split_axes(1)[1].of(array)


def _for_matmul(steps: Steps, data: Spec) -> Spec:
    return steps.contiguous(data, steps.matmul_input_dtype(data.dtype))


def _product(steps: Steps, a: Spec, b: Spec, out: Spec | None = None) -> Spec:
    out = out or steps.scratch((*a.shape[:2], b.shape[2]), accumulation_dtype(a.dtype))
    if a.size and b.size:
        steps.matmul(a, b, out)
    else:
        steps.clear(out)
    return out


def _store(steps: Steps, result: Spec, bias: Sequence[Spec], planes: Tile, out: Spec) -> None:
    """Writes `result`, plus the bias if there is one, to `out`. It may overwrite `result`."""
    if bias:
        total = out if out.dtype == result.dtype else result
        steps.elementwise("add", (result, _groups_of(planes, bias[0])), total)
        result = total
    if result is not out:
        steps.copy(result, out)


def _forward(layer: _Layer, data: Spec, weight: Spec, *bias: Spec) -> Plan:
    def reference(xp: ModuleType, data: Any, weight: Any) -> Any:
        weights = layer.weight_matrices(weight.astype(float64))
        return xp.matmul(weights, layer.reference_input_matrices(xp, data))

    def kernel(steps: Steps, data: Spec, weight: Spec, *rest: Spec) -> None:
        *bias, out = rest
        weights = layer.weight_matrices(_for_matmul(steps, weight))
        bias = layer.bias_columns(steps, bias)
        for planes, outputs in layer.tiles(steps):
            columns = layer.input_matrices(steps, data, planes, outputs)
            result = _product(steps, _groups_of(planes, weights), columns)
            target = layer.select(out, planes, outputs)
            _store(steps, result.reshape(*target.shape), bias, planes, target)

    gradients = [
        layer.gradient(data, "convolution_backward_data", weight),
        layer.gradient(weight, "convolution_backward_weight", data, head_first=False),
    ]
    return layer.plan([data, weight, *bias], layer.output_shape, reference, kernel, gradients)


def _backward_data(layer: _Layer, head: Spec, weight: Spec, *bias: Spec) -> Plan:
    window = layer.window

    def reference(xp: ModuleType, head: Any, weight: Any) -> Any:
        weights = layer.weight_matrices(weight.astype(float64)).transpose(0, 2, 1)
        columns = xp.matmul(weights, layer.reference_output_matrices(head))
        shape = (*layer.input_shape[:2], window.taps, *window.output_size)
        return windows.reference_fold(xp, columns.reshape(shape), window)

    def kernel(steps: Steps, head: Spec, weight: Spec, *rest: Spec) -> None:
        *bias, out = rest
        weight = _for_matmul(steps, weight).reshape(layer.groups, layer.filters, *weight.shape[1:])
        bias = layer.bias_columns(steps, bias)
        # A large kernel allows few tiles of the outputs, so its taps are split into tiles as well.
        max_outputs = layer.tile_size(steps, window.max_fold_tiles) // layer.elements_per_output
        max_columns = max(layer.tile_size(steps), LARGE_TILE) // max(layer.channels, 1)
        for planes in steps.tiles((layer.batch, layer.groups), max_outputs // layer.positions):
            target = layer.select(out, planes)
            fold = windows.Fold(steps, window, _BATCH, accumulation_dtype(out.dtype), target)
            for outputs in steps.tiles(window.output_size, max_outputs):
                rows = layer.output_matrices(steps, head, planes, outputs)
                for taps in steps.tiles(window.kernel, max_columns // planes.size // outputs.size):
                    weights = taps.of(_groups_of(planes, weight), range(3, weight.ndim))
                    shape = (*weights.shape[:2], layer.channels * taps.size)
                    weights = steps.contiguous(weights).reshape(*shape).transpose(0, 2, 1)
                    fold.add(_product(steps, weights, rows), taps, outputs)
            _store(steps, fold.result, bias, planes, target)

    gradients = [
        layer.gradient(head, "convolution_forward", weight),
        layer.gradient(weight, "convolution_backward_weight", head),
    ]
    return layer.plan([head, weight, *bias], layer.input_shape, reference, kernel, gradients)


def _backward_weight(layer: _Layer, data: Spec, head: Spec) -> Plan:
    def reference(xp: ModuleType, data: Any, head: Any) -> Any:
        columns = layer.reference_input_matrices(xp, data).transpose(0, 1, 3, 2)
        return xp.matmul(layer.reference_output_matrices(head), columns).sum(axis=0)

    def kernel(steps: Steps, data: Spec, head: Spec, out: Spec) -> None:
        with steps.staged(out, accumulation_dtype(out.dtype)) as result:
            if layer.batch == 0:
                steps.clear(result)
            for planes, outputs in layer.tiles(steps):
                rows = layer.output_matrices(steps, head, planes, outputs)
                columns = layer.input_matrices(steps, data, planes, outputs).transpose(0, 2, 1)
                total = _groups_of(planes, layer.weight_matrices(result))
                if planes.start[0] == 0 and not any(outputs.start):  # these groups' first tile
                    _product(steps, rows, columns, total)
                else:
                    steps.elementwise("add", (total, _product(steps, rows, columns)), total)

    gradients = [
        layer.gradient(data, "convolution_backward_data", head, head_first=False),
        layer.gradient(head, "convolution_forward", data, head_first=False),
    ]
    return layer.plan([data, head], layer.weight_shape, reference, kernel, gradients)


_EXAMPLES = [
    *(
        (_Layer(Window((5, 4), (3, 2), (2, 1), (1, 2), (1, 0), (3, 2)), 2, 2, 4, 6), dtype)
        for dtype in FLOATS
    ),
    (_Layer(Window((7,), (2,), (3,), (1,), (0,), (2,)), 1, 3, 2, 1), float32),
    (
        _Layer(
            Window((2, 3, 2), (2, 2, 1), (1, 1, 1), (1, 1, 1), (1, 0, 0), (3, 2, 2)), 2, 1, 2, 2
        ),
        float32,
    ),
    (_Layer(Window((3,), (2,), (1,), (1,), (0,), (2,)), 1, 0, 2, 2), float32),
    (_Layer(Window((3,), (2,), (1,), (1,), (0,), (2,)), 1, 2, 0, 2), float32),
]


def _samples(first: str, second: str) -> Callable[[], Iterator[Call]]:
    def samples() -> Iterator[Call]:
        for layer, dtype in _EXAMPLES:
            arrays = (Data(getattr(layer, name), dtype, True) for name in (first, second))
            yield call(*arrays, layer.window, layer.groups)

    return samples


def _layer_samples(data: str, result: str) -> Iterator[Call]:
    for layer, dtype in _EXAMPLES:
        count = getattr(layer, result)[1]
        shapes = getattr(layer, data), layer.weight_shape, (count,)
        arrays = (Data(shape, dtype, True) for shape in shapes)
        yield call(
            *arrays, *layer.window[1:5], num_filter=count, num_group=layer.groups, no_bias=False
        )


@declare(_samples("input_shape", "weight_shape"), spellings="", epsilons=16)
def convolution_forward(data: Spec, weight: Spec, window: Any, groups: int) -> Plan:
    """A convolution with no bias."""
    layer = _Layer(Window(*window), groups, data.shape[0], data.shape[1], weight.shape[0])
    return _forward(layer, data, weight)


@declare(_samples("output_shape", "weight_shape"), spellings="", epsilons=16)
def convolution_backward_data(head: Spec, weight: Spec, window: Any, groups: int) -> Plan:
    """The gradient of a convolution's data."""
    batch, filters = head.shape[:2]
    layer = _Layer(Window(*window), groups, batch, weight.shape[1] * groups, filters)
    return _backward_data(layer, head, weight)


@declare(_samples("input_shape", "output_shape"), spellings="", epsilons=16)
def convolution_backward_weight(data: Spec, head: Spec, window: Any, groups: int) -> Plan:
    """The gradient of a convolution's weight."""
    layer = _Layer(Window(*window), groups, data.shape[0], data.shape[1], head.shape[1])
    return _backward_weight(layer, data, head)


def _read_window(
    data: Spec, layout: Any, kernel: Any, stride: Any, dilate: Any, pad: Any
) -> tuple[Shape, Shape, Shape, Shape]:
    rank = windows.spatial_rank(data)
    if not attributes.is_none(layout):
        attributes.choice("layout", layout, windows.LAYOUTS[rank][:1])
    return (
        per_axis("kernel", kernel, rank, 1, optional=False),
        per_axis("stride", stride, rank, 1),
        per_axis("dilate", dilate, rank, 1),
        per_axis("pad", pad, rank, 0),
    )


def _read_counts(data: Spec, num_filter: Any, num_group: Any) -> tuple[int, int]:
    count = attributes.integer("num_filter", num_filter, 0)
    groups = attributes.integer("num_group", num_group, 1)
    if data.shape[1] % groups or count % groups:
        raise ArgumentError(
            f"num_group={groups} must divide both the {data.shape[1]} channels of data "
            f"and num_filter={count}"
        )
    return count, groups


@declare(lambda: _layer_samples("input_shape", "output_shape"), name="Convolution", epsilons=16)
def convolution(
    data: Spec,
    weight: Spec,
    bias: Spec | None = None,
    kernel: Any = None,
    stride: Any = None,
    dilate: Any = None,
    pad: Any = None,
    num_filter: Any = None,
    num_group: Any = 1,
    workspace: Any = None,
    no_bias: Any = False,
    cudnn_tune: Any = None,
    cudnn_off: Any = False,
    layout: Any = None,
) -> Plan:
    """Slides filters over (batch, channels, ...) with 1 to 3 spatial axes, and adds `bias`.

    `weight` is (num_filter, channels / num_group, *kernel), and each group of filters sees its own
    group of channels. `pad` puts zeros on both sides, and `dilate` spaces the kernel's taps.
    """
    kernel, stride, dilate, pad = _read_window(data, layout, kernel, stride, dilate, pad)
    filters, groups = _read_counts(data, num_filter, num_group)
    ranges = windows.sliding_range(data.shape[2:], windows.extents_of(kernel, dilate), pad)
    output_size = tuple(length // step + 1 for length, step in zip(ranges, stride, strict=True))
    window = Window(data.shape[2:], kernel, stride, dilate, pad, output_size)
    layer = _Layer(window, groups, data.shape[0], data.shape[1], filters)
    check_shape("weight", weight, layer.weight_shape, data)
    return _forward(layer, data, weight, *biases(bias, no_bias, filters, data))


def _deconvolution_size(
    full_size: Shape, stride: Shape, pad: Shape, adj: Any, target_shape: Any
) -> tuple[Shape, Shape]:
    """The spatial sizes of the result, and how much is cut from the start of the full one."""
    sizes = per_axis("target_shape", target_shape, len(full_size), 0)
    if any(sizes):
        spare = [most - size for most, size in zip(full_size, sizes, strict=True)]
        if min(spare) < 0:
            raise ArgumentError(f"target_shape can be at most {full_size}, not {sizes}")
        return sizes, tuple((each + 1) // 2 for each in spare)
    adj = per_axis("adj", adj, len(full_size), 0)
    if any(extra >= step for extra, step in zip(adj, stride, strict=True)):
        raise ArgumentError(f"adj {adj} must be below stride {stride}")
    return tuple(
        n - 2 * cut + extra for n, cut, extra in zip(full_size, pad, adj, strict=True)
    ), pad


@declare(lambda: _layer_samples("output_shape", "input_shape"), name="Deconvolution", epsilons=16)
def deconvolution(
    data: Spec,
    weight: Spec,
    bias: Spec | None = None,
    kernel: Any = None,
    stride: Any = None,
    dilate: Any = None,
    pad: Any = None,
    adj: Any = None,
    target_shape: Any = None,
    num_filter: Any = None,
    num_group: Any = 1,
    workspace: Any = None,
    no_bias: Any = True,
    cudnn_tune: Any = None,
    cudnn_off: Any = False,
    layout: Any = None,
) -> Plan:
    """The transpose of `Convolution`. `weight` is (channels, num_filter / num_group, *kernel).

    `pad` is cut from both sides of the result, and `adj` is added to its end. `target_shape` gives
    its spatial sizes, and then decides both.
    """
    kernel, stride, dilate, pad = _read_window(data, layout, kernel, stride, dilate, pad)
    channels, groups = _read_counts(data, num_filter, num_group)
    axes = zip(data.shape[2:], stride, windows.extents_of(kernel, dilate), strict=True)
    full_size = tuple((count - 1) * step + extent for count, step, extent in axes)
    sizes, pad = _deconvolution_size(full_size, stride, pad, adj, target_shape)
    if min(sizes + data.shape[2:]) < 1:
        raise ArgumentError(f"data of shape {data.shape} with pad {pad} leaves sizes {sizes}")
    window = Window(sizes, kernel, stride, dilate, pad, data.shape[2:])
    layer = _Layer(window, groups, data.shape[0], channels, data.shape[1])
    check_shape("weight", weight, layer.weight_shape, data)
    return _backward_data(layer, data, weight, *biases(bias, no_bias, channels, data))
