"""The steps on a simulated GPU. Its memory is the host's, so it runs the CPU's kernels."""

from typing import Any

from plait import _core
from plait.ops.backends.cpu.steps import CpuSteps


class FaultCheck:
    """Follows a CPU kernel that can fail, as an IndexCheck follows a CUDA kernel."""


class SimulatedSteps(CpuSteps):
    laid: list[Any]
    """The CPU's kernels, with records among them."""

    def locate(self, *args: Any, **kwargs: Any) -> None:
        super().locate(*args, **kwargs)
        self.laid.append(FaultCheck())

    def _lapack(self, step: _core.Step) -> None:
        super()._lapack(step)
        self.laid.append(FaultCheck())
