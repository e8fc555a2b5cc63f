"""The steps on a simulated GPU. Its memory is the host's, so it runs the CPU's kernels."""

from typing import Any

from plait import _core
from plait.ops.backends.cpu.steps import CpuSteps


class FaultCheck:
    """Follows a CPU kernel that can fail, as an IndexCheck follows a CUDA kernel."""


class SimulatedSteps(CpuSteps):
    laid: list[Any]
    """The CPU's kernels, with records among them."""

    def index_offsets(self, *args: Any, **kwargs: Any) -> None:
        super().index_offsets(*args, **kwargs)
        self.emitted.append(FaultCheck())

    def _lapack(self, step: _core.Step) -> None:
        super()._lapack(step)
        self.emitted.append(FaultCheck())
