"""Convolution. A depthwise one has `kernels/depthwise.cu`, and any other is unfolded for cuBLAS."""

import math
import struct
from collections.abc import Sequence

from plait.ops.backends.gpu.arguments import divisor
from plait.ops.backends.gpu.commands import MAX_THREADS, Address, Argument, blocks_for
from plait.ops.backends.gpu.reducing import ReducingSteps
from plait.ops.backends.gpu.sources import kernel, type_name
from plait.ops.backends.gpu.terms import Term, TermSteps
from plait.ops.backends.gpu.windows import (
    extent_of,
    images_of,
    size_of,
    suits_direct_kernels,
    window_of,
)
from plait.ops.core.convolving import UnfoldingSteps
from plait.ops.core.dtypes import compute_dtype, int64
from plait.ops.core.specs import Spec, replace_at
from plait.ops.core.windows import Convolution, Epilogue

MAX_MULTIPLIER = 4
"""With more filters for each channel, a matrix product reuses what it loads."""


class ConvolvingSteps(ReducingSteps, TermSteps, UnfoldingSteps):
    def convolve(
        self, layer: Convolution, data: Spec, weight: Spec, epilogue: Epilogue, out: Spec
    ) -> None:
        if _is_depthwise(layer, data, weight, epilogue.residual or out, out):
            self._launch_depthwise("forward", layer, data, weight, epilogue, out)
        else:
            super().convolve(layer, data, weight, epilogue, out)

    def convolve_backward_data(
        self, layer: Convolution, head: Spec, weight: Spec, bias: Spec | None, out: Spec
    ) -> None:
        if _is_depthwise(layer, head, weight, out):
            self._launch_depthwise("backward_data", layer, head, weight, Epilogue(bias=bias), out)
        else:
            super().convolve_backward_data(layer, head, weight, bias, out)

    def convolve_backward_weight(
        self, layer: Convolution, data: Spec, head: Spec, out: Spec
    ) -> None:
        if not _is_depthwise(layer, data, head, out):
            super().convolve_backward_weight(layer, data, head, out)
            return
        length = layer.batch * layer.positions
        lines = out.size, length, 1
        with self.staged(out, compute_dtype(out.dtype)) as totals:
            self.launch_fold(
                kernel(f"depthwise::backward_weight<{type_name(out.dtype)}>"),
                lines,
                self.partials_for(lines, totals.dtype.itemsize),
                totals,
                *_layer_arguments(layer),
                *(extent_of(out.shape), extent_of(replace_at(head.shape, 1, 1))),
                *([divisor(length, int64)], images_of(data), images_of(head)),
            )

    def apply_in_turn(
        self, sums: Spec, calls: Sequence[tuple[str, Sequence[Spec]]], out: Spec
    ) -> None:
        if calls:
            term = Term.of(sums)
            for function, operands in calls:
                term = term.apply(function, *map(Term.of, operands))
            self.assign((out, term))
        else:
            super().apply_in_turn(sums, calls, out)

    def _launch_depthwise(
        self,
        name: str,
        layer: Convolution,
        source: Spec,
        weight: Spec,
        epilogue: Epilogue,
        out: Spec,
    ) -> None:
        vectors = [
            Address(self.contiguous(each, compute_dtype(out.dtype))) if each else bytes(8)
            for each in (epilogue.scale, epilogue.bias)
        ]
        bounds = struct.pack("<2d", *(epilogue.bounds or (-math.inf, math.inf)))
        self.launch(
            kernel(f"depthwise::{name}<{type_name(out.dtype)}>"),
            blocks_for(out.size),
            MAX_THREADS,
            *_layer_arguments(layer),
            *(extent_of(out.shape), images_of(source), images_of(weight)),
            *([*vectors, *images_of(epilogue.residual), bounds], out),
        )


def _is_depthwise(layer: Convolution, *arrays: Spec) -> bool:
    """Whether it is, and the kernels take these arrays."""
    return (
        layer.channels == 1
        and layer.filters <= MAX_MULTIPLIER
        and len({array.dtype for array in arrays}) == 1
        and suits_direct_kernels(layer.window, *arrays)
    )


def _layer_arguments(layer: Convolution) -> tuple[Argument, Argument]:
    return window_of(layer.window), size_of(layer.filters)
