"""Chooses between the CPU's own convolution kernels and the default steps.

The kernels are ours and not oneDNN's, whose builds on PyPI are large, for x86 only, and run on
threads of their own (OpenMP or TBB), with sums that may depend on how many there are (P5). Ours
run on our workers, and come near the processor's peak on images in the users' own layout.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from plait import _core
from plait.ops.core.convolving import LARGE_TILE, UnfoldingSteps
from plait.ops.core.dtypes import float32
from plait.ops.core.specs import Spec
from plait.ops.core.windows import Convolution, Epilogue

MAX_REACH = 2**16  # of a stride, dilation or padding, so that no offset overflows

# Below these, the default steps were the faster with AVX-512.
MIN_ROW = 4  # outputs, unless the input's rows are as short
MIN_POSITIONS = 12  # of an image in a batch, since BLAS fills its registers across images
MIN_FILTERS = MIN_FOLDED_CHANNELS = 4
MIN_FOLDED_TERMS = 128  # in all planes of a large layer; threads cannot share fewer

WEIGHT_PARTS = 16  # the most partial sums of a weight's gradient, which threads can share
WEIGHT_PART_PRODUCTS = 2**21  # the least work that is worth a partial sum
WEIGHT_PARTS_SIZE = 2**17  # elements in all of them; a larger weight is shared by its channels

# Winograd's method is the faster from about these sizes. A block is 2 x 2 outputs.
MIN_BLOCKS_PER_IMAGE, MIN_BLOCKS, MIN_BLOCK_FILTERS = 40, 128, 32


class ConvolvingSteps(UnfoldingSteps):
    instruction_set: str

    def convolve(
        self, layer: Convolution, data: Spec, weight: Spec, epilogue: Epilogue, out: Spec
    ) -> None:
        scale, bias, residual, bounds = epilogue
        if not self._has_kernels(layer, data, residual or data):
            super().convolve(layer, data, weight, epilogue, out)
            return
        operands = self._plain(data, weight, scale, bias, residual)
        bounds = bounds or (-math.inf, math.inf)
        transformed = None
        if _suits_winograd(layer):
            transformed = self.scratch((-(-layer.filters // 8), 16, 8, layer.channels), float32)
        self._emit_for(layer, _core.convolution_steps, *operands, *bounds, transformed, out)

    def convolve_backward_data(
        self, layer: Convolution, head: Spec, weight: Spec, bias: Spec | None, out: Spec
    ) -> None:
        is_serial = layer.batch * layer.groups * layer.depth < MIN_FOLDED_TERMS
        is_thin = layer.channels < MIN_FOLDED_CHANNELS and not _is_depthwise(layer)
        is_slower = (
            is_thin or _is_mostly_product(layer) or (is_serial and head.size > self.min_tile_size)
        )
        if is_slower or not self._has_kernels(layer, head):
            super().convolve_backward_data(layer, head, weight, bias, out)
            return
        operands = self._plain(head, weight, bias)
        self._emit_for(layer, _core.convolution_backward_data_step, *operands, out)

    def convolve_backward_weight(
        self, layer: Convolution, data: Spec, head: Spec, out: Spec
    ) -> None:
        if _is_mostly_product(layer) or not self._has_kernels(layer, data, head):
            super().convolve_backward_weight(layer, data, head, out)
            return
        # A product of a layer with few filters costs more, since its terms are used less often.
        products = layer.batch * layer.positions * layer.groups * layer.depth * (layer.filters + 8)
        parts = min(WEIGHT_PARTS, products // WEIGHT_PART_PRODUCTS, WEIGHT_PARTS_SIZE // out.size)
        parts = max(parts, 1)
        sums = self.scratch((1, parts, out.size), float32) if parts > 1 else out
        operands = *self._plain(data, head), sums.view(out.shape, out.strides), parts
        self._emit_for(layer, _core.convolution_backward_weight_step, *operands)
        if parts > 1:
            self.reduce("sum", sums, out.reshape(1, 1, out.size))

    @abstractmethod
    def _emit(self, make: Callable[..., _core.Step | list[_core.Step]], *args: Any) -> None:
        """Adds the steps that `make(*args)` returns."""

    def _emit_for(self, layer: Convolution, make: Callable[..., Any], *args: Any) -> None:
        window = layer.window
        self._emit(make, self.instruction_set, *args, *window.stride, *window.dilate, *window.pad)

    def _has_kernels(self, layer: Convolution, *images: Spec) -> bool:
        """Whether they can take the layer and are the faster, which needs AVX2 if it is dense.

        Images that are not contiguous are copied whole, and so must be small.
        """
        window = layer.window
        return (
            all(each.dtype == float32 for each in images)
            and all(each.is_contiguous or each.size <= LARGE_TILE for each in images)
            and min(*layer.input_shape, *layer.output_shape) > 0
            and window.taps <= _core.MOST_TAPS
            and max(*window.stride, *window.dilate, *window.pad) <= MAX_REACH
            and (
                _is_depthwise(layer) or (self.instruction_set != "baseline" and _beats_blas(layer))
            )
        )

    def _plain(self, *operands: Spec | None) -> list[Spec | None]:
        return [each and self.contiguous(each, float32) for each in operands]


def _is_depthwise(layer: Convolution) -> bool:
    return layer.channels == layer.filters == 1


def _beats_blas(layer: Convolution) -> bool:
    """The kernels unfold whole registers only along rows, with a stride of 1 or 2."""
    window = layer.window
    return (
        window.stride[-1] <= 2
        and window.output_size[-1] >= min(MIN_ROW, window.input_size[-1])
        and layer.filters >= MIN_FILTERS
        and (layer.positions >= MIN_POSITIONS or layer.batch == 1)
    )


def _is_mostly_product(layer: Convolution) -> bool:
    """Then BLAS is the faster for the gradients, since it fills its registers across images."""
    return min(layer.channels, layer.filters) >= 256 and layer.positions < 64


def _suits_winograd(layer: Convolution) -> bool:
    window = layer.window
    blocks = math.prod((size + 1) // 2 for size in window.output_size)
    return (
        (window.kernel, window.stride, window.dilate) == ((3, 3), (1, 1), (1, 1))
        and layer.groups == 1
        and layer.channels % 16 == 0
        and layer.filters >= MIN_BLOCK_FILTERS
        and 16 * layer.filters * layer.channels <= LARGE_TILE
        and blocks >= MIN_BLOCKS_PER_IMAGE
        and layer.batch * blocks >= MIN_BLOCKS
    )
