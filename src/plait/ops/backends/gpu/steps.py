"""The whole GPU back end, which is composed of one class for each family of steps."""

from plait.ops.backends.gpu.factorising import FactorisingSteps
from plait.ops.backends.gpu.indexing import IndexingSteps
from plait.ops.backends.gpu.mapping import MappingSteps
from plait.ops.backends.gpu.products import ProductSteps
from plait.ops.backends.gpu.ranking import RankingSteps
from plait.ops.backends.gpu.reducing import ReducingSteps
from plait.ops.backends.gpu.sampling import SamplingSteps
from plait.ops.backends.gpu.softmax import SoftmaxSteps


class GpuSteps(
    FactorisingSteps,
    MappingSteps,
    SamplingSteps,
    IndexingSteps,
    ProductSteps,
    RankingSteps,
    ReducingSteps,
    SoftmaxSteps,
):
    """After the steps are laid, `laid` has the records for the core to play."""
