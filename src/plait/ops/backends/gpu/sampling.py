"""Random draws. `kernels/sampling.cu` explains the kernel."""

from plait.ops.backends.gpu import sources
from plait.ops.backends.gpu.arguments import divisor, input_of
from plait.ops.backends.gpu.commands import MAX_THREADS, CommandSteps, blocks_for
from plait.ops.core.dtypes import float64, int64
from plait.ops.core.specs import Spec

DISTRIBUTIONS = {
    "uniform": ("Uniform", 4),
    "normal": ("Normal", 2),
    "exponential": ("Exponential", 2),
    "gamma": ("Gamma", 1),
    "poisson": ("Poisson", 1),
    "randint": ("Integers", 1),
}
"""Each distribution's C++ struct, and how many elements it makes from one Philox block."""


class SamplingSteps(CommandSteps):
    def random(self, distribution: str, seed: Spec, a: Spec, b: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        element, (struct, per_block) = sources.type_name(out.dtype), DISTRIBUTIONS[distribution]
        if out.dtype == float64:
            per_block = min(per_block, 2)
        self.launch(
            sources.kernel(f"sampling::draw<sampling::{struct}<{element}>, {element}>"),
            blocks_for(out.size, MAX_THREADS * per_block),
            MAX_THREADS,
            *map(input_of, (seed.row(0), seed.row(1), a, b)),
            *([divisor(out.size // a.size, int64)], out, out.size),
        )
