"""The steps of a real GPU, with one base class for each family, and those of a simulated GPU."""

from typing import Any

from plait.ops.backends.cpu.steps import CpuSteps, MakeSteps
from plait.ops.backends.gpu.commands import CommandSteps, Gemm
from plait.ops.backends.gpu.complex_numbers import ComplexSteps
from plait.ops.backends.gpu.factorising import FactorisingSteps
from plait.ops.backends.gpu.indexing import IndexingSteps
from plait.ops.backends.gpu.mapping import MappingSteps
from plait.ops.backends.gpu.ranking import RankingSteps
from plait.ops.backends.gpu.reducing import ReducingSteps
from plait.ops.backends.gpu.sampling import SamplingSteps
from plait.ops.backends.gpu.softmax import SoftmaxSteps
from plait.ops.core.dtypes import DType
from plait.ops.core.layers import LayerSteps
from plait.ops.core.specs import Spec

MAX_MATRICES = 2**31 - 1  # cuBLAS counts them in an int


class ProductSteps(CommandSteps, LayerSteps):
    def matmul_input_dtype(self, dtype: DType) -> DType:
        """Tensor cores take float16 without conversion."""
        return dtype

    def matmul(self, a: Spec, b: Spec, out: Spec) -> None:
        batch = out.shape[0]
        for start in range(0, batch, MAX_MATRICES):
            count = min(MAX_MATRICES, batch - start)
            self.emitted.append(Gemm(*(each.narrow(0, start, count) for each in (a, b, out))))


class GpuSteps(
    ComplexSteps,
    FactorisingSteps,
    MappingSteps,
    SamplingSteps,
    IndexingSteps,
    ProductSteps,
    RankingSteps,
    ReducingSteps,
    SoftmaxSteps,
):
    """Emits the commands that run each step on a real GPU."""


class FaultCheck:
    """Follows a CPU kernel that can fail, as an IndexCheck follows a CUDA kernel."""


class SimulatedSteps(CpuSteps):
    """A simulated GPU's memory is the host's, so it runs the CPU's kernels."""

    emitted: list[Any]
    """CPU kernels, mixed with commands."""

    def index_offsets(self, *args: Any, **kwargs: Any) -> None:
        super().index_offsets(*args, **kwargs)
        self.emitted.append(FaultCheck())

    def _lapack(self, make: MakeSteps, *args: Any) -> None:
        super()._lapack(make, *args)
        self.emitted.append(FaultCheck())
