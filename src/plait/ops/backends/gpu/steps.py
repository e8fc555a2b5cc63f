"""The whole GPU back end, which is composed of one class for each family of steps."""

from plait.ops.backends.gpu.records import RecordedSteps


class GpuSteps(
    RecordedSteps,
):
    """After the steps are laid, `laid` has the records for the core to play."""
