"""Random draws. How they are made is told in `kernels/sampling.cu`."""

from plait.ops.backends.gpu import sources
from plait.ops.backends.gpu.arguments import divisor, input_of
from plait.ops.backends.gpu.launch import MOST_THREADS, blocks_for
from plait.ops.backends.gpu.records import RecordedSteps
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
"""The struct of each, and how many elements a thread makes from one block of the cipher."""


class SamplingSteps(RecordedSteps):
    def random(self, distribution: str, seed: Spec, a: Spec, b: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        element, (struct, together) = sources.type_name(out.dtype), DISTRIBUTIONS[distribution]
        if out.dtype == float64:
            together = min(together, 2)
        self.launch(
            sources.kernel(f"sampling::draw<sampling::{struct}<{element}>, {element}>"),
            blocks_for(out.size, MOST_THREADS * together),
            MOST_THREADS,
            *map(input_of, (seed.row(0), seed.row(1), a, b)),
            *([divisor(out.size // a.size, int64)], out, out.size),
        )
