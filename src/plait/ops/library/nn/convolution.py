"""Convolution and its transpose.

There are three internal operators: the forward pass, and the gradients for the data and for the
weight. The gradients of each are the other two. `Deconvolution` is the gradient for the data.
"""

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, DType, float32, float64
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Sizes, Spec
from plait.ops.core.steps import Steps
from plait.ops.core.windows import Convolution, Epilogue, Window, extents_of
from plait.ops.library.linalg.products import LONGEST_BLAS_SIDE
from plait.ops.library.nn import windows
from plait.ops.library.nn.layer_checks import biases, check_shape, float_dtype
from plait.ops.library.nn.windows import per_axis


class _Layer(Convolution):
    """Adds what the three operators' plans share."""

    def weight_matrices(self, weight: Any) -> Any:
        return weight.reshape(self.groups, self.filters, self.depth)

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

        def full_reference(
            xp: ModuleType, first: Any, second: Any, *bias: Any, dtype: DType = dtype
        ) -> Any:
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


def _forward(layer: _Layer, data: Spec, weight: Spec, *bias: Spec) -> Plan:
    def reference(xp: ModuleType, data: Any, weight: Any) -> Any:
        weights = layer.weight_matrices(weight.astype(float64))
        return xp.matmul(weights, layer.reference_input_matrices(xp, data))

    def kernel(steps: Steps, data: Spec, weight: Spec, *rest: Spec) -> None:
        bias = rest[0] if len(rest) == 2 else None
        steps.convolve(layer, data, weight, Epilogue(bias=bias), rest[-1])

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
        bias = rest[0] if len(rest) == 2 else None
        steps.convolve_backward_data(layer, head, weight, bias, rest[-1])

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
        steps.convolve_backward_weight(layer, data, head, out)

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
def convolution_forward(data: Spec, weight: Spec, window: Sizes, groups: int) -> Plan:
    """A convolution with no bias."""
    layer = _Layer(Window(*window), groups, data.shape[0], data.shape[1], weight.shape[0])
    return _forward(layer, data, weight)


@declare(_samples("output_shape", "weight_shape"), spellings="", epsilons=16)
def convolution_backward_data(head: Spec, weight: Spec, window: Sizes, groups: int) -> Plan:
    """The gradient of a convolution's data."""
    batch, filters = head.shape[:2]
    layer = _Layer(Window(*window), groups, batch, weight.shape[1] * groups, filters)
    return _backward_data(layer, head, weight)


@declare(_samples("input_shape", "output_shape"), spellings="", epsilons=16)
def convolution_backward_weight(data: Spec, head: Spec, window: Sizes, groups: int) -> Plan:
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


def read_layer(
    data: Spec,
    weight: Spec,
    kernel: Any = None,
    stride: Any = None,
    dilate: Any = None,
    pad: Any = None,
    num_filter: Any = None,
    num_group: Any = 1,
    layout: Any = None,
    **unused: Any,
) -> _Layer:
    """Checks the arguments of `Convolution`, other than the bias."""
    kernel, stride, dilate, pad = _read_window(data, layout, kernel, stride, dilate, pad)
    filters, groups = _read_counts(data, num_filter, num_group)
    ranges = windows.sliding_range(data.shape[2:], extents_of(kernel, dilate), pad)
    output_size = tuple(length // step + 1 for length, step in zip(ranges, stride, strict=True))
    window = Window(data.shape[2:], kernel, stride, dilate, pad, output_size)
    layer = _Layer(window, groups, data.shape[0], data.shape[1], filters)
    check_shape("weight", weight, layer.weight_shape, data)
    return layer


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
    layer = read_layer(data, weight, kernel, stride, dilate, pad, num_filter, num_group, layout)
    return _forward(layer, data, weight, *biases(bias, no_bias, weight.shape[0], data))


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
    axes = zip(data.shape[2:], stride, extents_of(kernel, dilate), strict=True)
    full_size = tuple((count - 1) * step + extent for count, step, extent in axes)
    sizes, pad = _deconvolution_size(full_size, stride, pad, adj, target_shape)
    if min(sizes + data.shape[2:]) < 1:
        raise ArgumentError(f"data of shape {data.shape} with pad {pad} leaves sizes {sizes}")
    window = Window(sizes, kernel, stride, dilate, pad, data.shape[2:])
    layer = _Layer(window, groups, data.shape[0], channels, data.shape[1])
    check_shape("weight", weight, layer.weight_shape, data)
    return _backward_data(layer, data, weight, *biases(bias, no_bias, channels, data))
