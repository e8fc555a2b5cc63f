"""The steps of a real GPU, with one base class for each family, and those of a simulated GPU."""

from typing import Any

from plait.ops.backends.cpu.steps import CpuSteps
from plait.ops.backends.gpu.commands import CommandSteps, Gemm
from plait.ops.backends.gpu.complex_numbers import ComplexSteps
from plait.ops.backends.gpu.convolving import ConvolvingSteps
from plait.ops.backends.gpu.factorising import FactorisingSteps
from plait.ops.backends.gpu.indexing import IndexingSteps
from plait.ops.backends.gpu.mapping import MappingSteps
from plait.ops.backends.gpu.normalising import StandardisingSteps
from plait.ops.backends.gpu.pooling import DirectPoolingSteps
from plait.ops.backends.gpu.ranking import RankingSteps
from plait.ops.backends.gpu.recurring import CellSteps
from plait.ops.backends.gpu.reducing import ReducingSteps
from plait.ops.backends.gpu.sampling import SamplingSteps
from plait.ops.backends.gpu.softmax import SoftmaxSteps
from plait.ops.core.dtypes import DType
from plait.ops.core.layers import LayerSteps
from plait.ops.core.specs import Spec

MAX_MATRICES = 2**31 - 1  # cuBLAS counts them in an int


class ProductSteps(CommandSteps):
    def matmul_input_dtype(self, dtype: DType) -> DType:
        """Tensor cores take float16 without conversion."""
        return dtype

    def matmul(self, a: Spec, b: Spec, out: Spec) -> None:
        start, batch = 0, out.shape[0]
        while start < batch:
            count = min(MAX_MATRICES, batch - start)
            self.emitted.append(Gemm(*(each.narrow(0, start, count) for each in (a, b, out))))
            start += count


class GpuSteps(
    CellSteps,
    ConvolvingSteps,
    StandardisingSteps,
    DirectPoolingSteps,
    ComplexSteps,
    FactorisingSteps,
    ReducingSteps,
    MappingSteps,
    SamplingSteps,
    IndexingSteps,
    RankingSteps,
    SoftmaxSteps,
    ProductSteps,
    LayerSteps,
):
    """Emits the commands that run each step on a real GPU."""


class FaultCheck:
    """Follows a CPU kernel that can fail, as an IndexCheck follows a CUDA kernel."""


class SimulatedSteps(CpuSteps):
    """A simulated GPU's memory is the host's, so it runs the CPU's kernels."""

    emitted: list[Any]
    """CPU kernels, mixed with commands."""
    opens_with_reduction = False

    def reduce(self, function: str, data: Spec, out: Spec) -> None:
        self.opens_with_reduction |= not self.emitted
        super().reduce(function, data, out)

    def index_offsets(self, *args: Any, **kwargs: Any) -> None:
        super().index_offsets(*args, **kwargs)
        self.emitted.append(FaultCheck())

    def _lapack(self, *jobs: Any) -> None:
        super()._lapack(*jobs)
        self.emitted.append(FaultCheck())
