"""The default bodies of the steps for a network's layers, which a back end inherits."""

from plait.ops.core.convolving import UnfoldingSteps
from plait.ops.core.normalising import NormalisingSteps
from plait.ops.core.pooling import PoolingSteps
from plait.ops.core.recurring import RecurringSteps


class LayerSteps(NormalisingSteps, PoolingSteps, RecurringSteps, UnfoldingSteps):
    """Each is made of other steps. A back end overrides those that it has a better kernel for."""
