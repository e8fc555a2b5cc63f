"""Softmax and its gradient. `kernels/softmax.cu` explains the kernels."""

import math

import numpy as np

from plait.ops.backends.gpu.commands import CommandSteps
from plait.ops.backends.gpu.sources import kernel, struct_name, type_name
from plait.ops.backends.gpu.tiling import tiling_of
from plait.ops.core.dtypes import DType, compute_dtype
from plait.ops.core.specs import Spec

WHOLE, SUMMARISE, FINISH = range(3)  # `softmax::Phase`


class SoftmaxSteps(CommandSteps):
    def softmax(
        self, function: str, inputs: tuple[Spec, ...], lengths: Spec | None, scale: float, out: Spec
    ) -> None:
        if out.size == 0:
            return
        forward = function.removesuffix("_backward")
        direction = "forward" if function == forward else "backward"
        name = f"softmax::{direction}<softmax::{struct_name(forward)}, {type_name(out.dtype)}>"

        (outer, _, inner), tiling, real = out.shape, tiling_of(out.shape), compute_dtype(out.dtype)
        is_split = tiling.segments > 1
        summaries = self.scratch((outer, tiling.segments, inner, 2), real) if is_split else 0
        for phase in (SUMMARISE, FINISH) if is_split else (WHOLE,):
            self.launch(
                kernel(name),
                tiling.blocks,
                tiling.threads,
                *(tiling.argument, phase, lengths or 0, summaries),
                [_packed_scale(scale, real)],
                *(*inputs, out),
            )


def _packed_scale(scale: float, dtype: DType) -> bytes:
    """The scale, kept finite and normal as on the CPU. Otherwise 0 or -inf times it is NaN."""
    limits = np.finfo(dtype)
    size = min(max(abs(scale), float(limits.smallest_normal)), float(limits.max))
    return np.array(math.copysign(size, scale), dtype).tobytes()
