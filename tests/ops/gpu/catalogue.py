"""The kernels that the product can ask for, found by laying each step with each dtype."""

from functools import cache

import plait
from plait import _core
from plait.ops.backends.gpu.records import Launch
from plait.ops.backends.gpu.steps import GpuSteps
from plait.ops.core.steps import Cells

FAMILIES = []
"""Functions `lay(steps, length)`. Together they lay every step, on arrays of about that length."""

GpuSteps.__abstractmethods__ = frozenset()


def new_steps():
    return GpuSteps(Cells(_core.Plan(), plait.cpu()))


def launches(lay, *arguments):
    """Those that `lay(steps, *arguments)` lays down."""
    steps = new_steps()
    lay(steps, *arguments)
    return [record for record in steps.laid if isinstance(record, Launch)]


def launches_of_every_step(length):
    return [launch for lay in FAMILIES for launch in launches(lay, length)]


@cache
def kernels():
    """Each Kernel, with one Launch of it."""
    return {launch.kernel: launch for launch in launches_of_every_step(1000)}
