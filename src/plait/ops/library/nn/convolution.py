"""Convolution, as a matrix product with unfolded images.

Images, filters and responses are tied by one product, so there are three operators, each of which
finds one from the other two. They are each other's gradients.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, DType, accumulation_dtype, float32, float64
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.core.steps import Steps
from plait.ops.library.linalg.products import LONGEST_BLAS_SIDE
from plait.ops.library.nn import windows
from plait.ops.library.nn.layer_checks import biases, check_shape, float_dtype
from plait.ops.library.nn.windows import Window, per_axis


class _Layer:
    """The shapes of one convolution, and the matrices of each of its groups."""

    def __init__(self, window: Window, groups: int, batch: int, channels: int, filters: int):
        self.window, self.groups, self.batch = window, groups, batch
        self.images = (batch, channels, *window.sizes)
        self.weight = (filters, channels // groups, *window.kernel)
        self.responses = (batch, filters, *window.places)
        self.height, self.depth = filters // groups, channels // groups * window.taps
        self.places = math.prod(window.places)

    def parts(self, steps: Steps, out: Spec) -> Iterator[tuple[int, int]]:
        each = max(self.images[1] * self.window.footprint, self.responses[1] * self.places)
        # Every part goes through all the weights, so it should not be much smaller than they are.
        weights = math.prod(self.weight)
        return windows.parts(steps, out, self.batch, each, at_least=weights)

    def filters(self, weight: Any) -> Any:
        return weight.reshape(self.groups, self.height, self.depth)

    def columns(self, steps: Steps, images: Spec, dtype: DType) -> Spec:
        columns = windows.unfold(steps, _swapped(images), self.window, dtype)
        return columns.reshape(self.groups, self.depth, images.shape[0] * self.places)

    def rows(self, steps: Steps, responses: Spec) -> Spec:
        rows = _for_blas(steps, _swapped(responses))
        return rows.reshape(self.groups, self.height, responses.shape[0] * self.places)

    def reference_columns(self, xp: ModuleType, images: Any) -> Any:
        columns = windows.unfolded(xp, images, self.window)
        return columns.reshape(self.batch, self.groups, self.depth, self.places)

    def reference_rows(self, responses: Any) -> Any:
        return responses.astype(float64).reshape(self.batch, self.groups, self.height, self.places)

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
        """`reference` leaves it to this to add the bias, which is the third input, and to round."""
        dtype = float_dtype(*inputs)

        def finished(xp: ModuleType, first: Any, second: Any, *bias: Any) -> Any:
            result = reference(xp, first, second).reshape(shape)
            return sum((_along_channels(each, shape) for each in bias), result).astype(dtype)

        of_bias = [Gradient(b, lambda F, head: F.sum(head, 1, exclude=True)) for b in inputs[2:]]
        fits = max(self.height, self.depth, self.places) <= LONGEST_BLAS_SIDE
        return Plan(
            inputs,
            [Output(shape, dtype)],
            finished,
            kernel if fits else None,
            gradients=gradients + of_bias,
        )


def _swapped(data: Spec) -> Spec:
    return data.transpose(1, 0, *range(2, data.ndim))


def _along_channels(bias: Any, shape: Shape) -> Any:
    return bias.reshape(shape[1], *[1] * (len(shape) - 2))


def _for_blas(steps: Steps, data: Spec) -> Spec:
    return steps.contiguous(data, steps.matmul_input_dtype(data.dtype))


def _product(steps: Steps, a: Spec, b: Spec, out: Spec | None = None) -> Spec:
    out = out or steps.scratch((*a.shape[:2], b.shape[2]), accumulation_dtype(a.dtype))
    if a.size and b.size:
        steps.matmul(a, b, out)
    else:
        steps.clear(out)
    return out


def _store(steps: Steps, result: Spec, bias: Sequence[Spec], out: Spec) -> None:
    """Writes scratch, plus the bias if there is one."""
    if bias:
        total = out if out.dtype == result.dtype else result
        addend = _along_channels(
            steps.contiguous(bias[0], accumulation_dtype(out.dtype)), out.shape
        )
        steps.elementwise("add", (result, addend), total)
        result = total
    if result is not out:
        steps.copy(result, out)


def _to_responses(layer: _Layer, images: Spec, weight: Spec, *bias: Spec) -> Plan:
    def reference(xp: ModuleType, images: Any, weight: Any) -> Any:
        return xp.matmul(layer.filters(weight.astype(float64)), layer.reference_columns(xp, images))

    def kernel(steps: Steps, images: Spec, weight: Spec, *rest: Spec) -> None:
        *bias, out = rest
        filters = layer.filters(_for_blas(steps, weight))
        for part in layer.parts(steps, out):
            columns = layer.columns(steps, images.narrow(0, *part), filters.dtype)
            target = out.narrow(0, *part)
            rows = _product(steps, filters, columns).reshape(*_swapped(target).shape)
            _store(steps, _swapped(rows), bias, target)

    gradients = [
        layer.gradient(images, "convolution_images", weight),
        layer.gradient(weight, "convolution_weight", images, head_first=False),
    ]
    return layer.plan([images, weight, *bias], layer.responses, reference, kernel, gradients)


def _to_images(layer: _Layer, responses: Spec, weight: Spec, *bias: Spec) -> Plan:
    window = layer.window

    def reference(xp: ModuleType, responses: Any, weight: Any) -> Any:
        filters = layer.filters(weight.astype(float64)).transpose(0, 2, 1)
        columns = xp.matmul(filters, layer.reference_rows(responses))
        shape = (*layer.images[:2], window.taps, *window.places)
        return windows.folded(xp, columns.reshape(shape), window)

    def kernel(steps: Steps, responses: Spec, weight: Spec, *rest: Spec) -> None:
        *bias, out = rest
        filters = layer.filters(_for_blas(steps, weight)).transpose(0, 2, 1)
        for part in layer.parts(steps, out):
            columns = _product(steps, filters, layer.rows(steps, responses.narrow(0, *part)))
            target = out.narrow(0, *part)
            total = steps.scratch(target.shape, columns.dtype) if bias else target
            windows.fold(steps, columns, window, _swapped(total))
            _store(steps, total, bias, target)

    gradients = [
        layer.gradient(responses, "convolution_responses", weight),
        layer.gradient(weight, "convolution_weight", responses),
    ]
    return layer.plan([responses, weight, *bias], layer.images, reference, kernel, gradients)


def _to_weight(layer: _Layer, images: Spec, responses: Spec) -> Plan:
    def reference(xp: ModuleType, images: Any, responses: Any) -> Any:
        columns = layer.reference_columns(xp, images).transpose(0, 1, 3, 2)
        return xp.matmul(layer.reference_rows(responses), columns).sum(axis=0)

    def kernel(steps: Steps, images: Spec, responses: Spec, out: Spec) -> None:
        result = out if out.dtype in (float32, float64) else steps.scratch(out.shape, float32)
        total = layer.filters(result)
        if layer.batch == 0:
            steps.clear(total)
        for start, length in layer.parts(steps, out):
            rows = layer.rows(steps, responses.narrow(0, start, length))
            columns = layer.columns(steps, images.narrow(0, start, length), rows.dtype)
            if start == 0:
                _product(steps, rows, columns.transpose(0, 2, 1), total)
            else:
                more = _product(steps, rows, columns.transpose(0, 2, 1))
                steps.elementwise("add", (total, more), total)
        _store(steps, result, (), out)

    gradients = [
        layer.gradient(images, "convolution_images", responses, head_first=False),
        layer.gradient(responses, "convolution_responses", images, head_first=False),
    ]
    return layer.plan([images, responses], layer.weight, reference, kernel, gradients)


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
        shapes = getattr(layer, data), layer.weight, (count,)
        arrays = (Data(shape, dtype, True) for shape in shapes)
        yield call(
            *arrays, *layer.window[1:5], num_filter=count, num_group=layer.groups, no_bias=False
        )


@declare(_samples("images", "weight"), spellings="", epsilons=16)
def convolution_responses(images: Spec, weight: Spec, window: Any, groups: int) -> Plan:
    """A convolution with no bias."""
    layer = _Layer(Window(*window), groups, images.shape[0], images.shape[1], weight.shape[0])
    return _to_responses(layer, images, weight)


@declare(_samples("responses", "weight"), spellings="", epsilons=16)
def convolution_images(responses: Spec, weight: Spec, window: Any, groups: int) -> Plan:
    """The gradient of a convolution's data."""
    batch, filters = responses.shape[:2]
    layer = _Layer(Window(*window), groups, batch, weight.shape[1] * groups, filters)
    return _to_images(layer, responses, weight)


@declare(_samples("images", "responses"), spellings="", epsilons=16)
def convolution_weight(images: Spec, responses: Spec, window: Any, groups: int) -> Plan:
    """The gradient of a convolution's weight."""
    layer = _Layer(Window(*window), groups, images.shape[0], images.shape[1], responses.shape[1])
    return _to_weight(layer, images, responses)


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


@declare(lambda: _layer_samples("images", "responses"), name="Convolution", epsilons=16)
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
    room = windows.room_to_slide(data.shape[2:], windows.extents_of(kernel, dilate), pad)
    places = tuple(length // step + 1 for length, step in zip(room, stride, strict=True))
    window = Window(data.shape[2:], kernel, stride, dilate, pad, places)
    layer = _Layer(window, groups, data.shape[0], data.shape[1], filters)
    check_shape("weight", weight, layer.weight, data)
    return _to_responses(layer, data, weight, *biases(bias, no_bias, filters, data))


def _trimmed(
    whole: Shape, stride: Shape, pad: Shape, adj: Any, target_shape: Any
) -> tuple[Shape, Shape]:
    """The spatial sizes of a deconvolution, and how much is cut from the start of `whole`."""
    sizes = per_axis("target_shape", target_shape, len(whole), 0)
    if any(sizes):
        spare = [most - size for most, size in zip(whole, sizes, strict=True)]
        if min(spare) < 0:
            raise ArgumentError(f"target_shape can be at most {whole}, not {sizes}")
        return sizes, tuple((each + 1) // 2 for each in spare)
    adj = per_axis("adj", adj, len(whole), 0)
    if any(extra >= step for extra, step in zip(adj, stride, strict=True)):
        raise ArgumentError(f"adj {adj} must be below stride {stride}")
    return tuple(n - 2 * cut + extra for n, cut, extra in zip(whole, pad, adj, strict=True)), pad


@declare(lambda: _layer_samples("responses", "images"), name="Deconvolution", epsilons=16)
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
    places = data.shape[2:]
    axes = zip(places, stride, windows.extents_of(kernel, dilate), strict=True)
    whole = tuple((count - 1) * step + extent for count, step, extent in axes)
    sizes, pad = _trimmed(whole, stride, pad, adj, target_shape)
    if min(sizes + places) < 1:
        raise ArgumentError(f"data of shape {data.shape} with pad {pad} leaves sizes {sizes}")
    window = Window(sizes, kernel, stride, dilate, pad, places)
    layer = _Layer(window, groups, data.shape[0], channels, data.shape[1])
    check_shape("weight", weight, layer.weight, data)
    return _to_images(layer, data, weight, *biases(bias, no_bias, channels, data))
