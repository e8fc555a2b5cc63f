"""Softmax and its gradient. `kernels/softmax.cu` tells how they work."""

import math

import numpy as np

from plait.ops.backends.gpu.records import RecordedSteps
from plait.ops.backends.gpu.sources import kernel, struct_name, type_name
from plait.ops.backends.gpu.tiling import tiling_of
from plait.ops.core.dtypes import DType, compute_dtype
from plait.ops.core.specs import Spec

WHOLE, SUMMARISE, FINISH = range(3)  # `softmax::Phase`


class SoftmaxSteps(RecordedSteps):
    def softmax(
        self, function: str, inputs: tuple[Spec, ...], lengths: Spec | None, scale: float, out: Spec
    ) -> None:
        if out.size == 0:
            return
        forward = function.removesuffix("_backward")
        direction = "forward" if function == forward else "backward"
        name = f"softmax::{direction}<softmax::{struct_name(forward)}, {type_name(out.dtype)}>"

        (outer, _, inner), tiling, real = out.shape, tiling_of(out.shape), compute_dtype(out.dtype)
        is_cut = tiling.segments > 1
        summaries = self.scratch((outer, tiling.segments, inner, 2), real) if is_cut else 0
        for phase in (SUMMARISE, FINISH) if is_cut else (WHOLE,):
            self.launch(
                kernel(name),
                tiling.blocks,
                tiling.threads,
                *(tiling.argument, phase, lengths or 0, summaries),
                [_packed_scale(scale, real)],
                *(*inputs, out),
            )


def _packed_scale(scale: float, dtype: DType) -> bytes:
    """As on the CPU, it stays finite and normal, or its products with 0 and -inf would be NaN."""
    limits = np.finfo(dtype)
    size = min(max(abs(scale), float(limits.smallest_normal)), float(limits.max))
    return np.array(math.copysign(size, scale), dtype).tobytes()
