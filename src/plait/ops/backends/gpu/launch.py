"""Launches that cannot ask for more than the device, or the compiled kernel, allows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.ops.backends.gpu.arguments import Late, Packed, pointer
from plait.ops.backends.gpu.compiling import Compiler, Kernel
from plait.ops.backends.gpu.device_steps import Frame
from plait.ops.core.specs import Spec

MOST_THREADS = 256  # in a block; the kernels declare the same bound
MOST_BLOCKS = 8192  # several times what any device runs at once; the kernels loop over the rest

Argument = Spec | int | Packed | Late
"""A Spec is passed as a pointer, and an int or a bool as an int64."""


class Work(NamedTuple):
    """How many items a kernel has. Each is for one thread, or else for a whole block."""

    items: int
    per_block: bool = False

    def blocks(self, threads: int) -> int:
        return min(self.items if self.per_block else -(-self.items // threads), MOST_BLOCKS)


class Launch:
    """A step that runs one kernel.

    The kernel is compiled at the first run: only then is the plan's device the current one.
    """

    def __init__(
        self, compiler: Compiler, name: str, work: Work, arguments: Sequence[Argument]
    ) -> None:
        assert work.items > 0, "CuPy would turn an empty grid into one block"
        self._compiler = compiler
        self._name = name
        self._work = work
        self._arguments: list[Any] = [_prepared(argument) for argument in arguments]
        self._late = [(i, each) for i, each in enumerate(self._arguments) if callable(each)]
        self._configured: tuple[Kernel, tuple[int], tuple[int]] | None = None

    def __call__(self, frame: Frame) -> None:
        kernel, grid, block = self._configured or self._configure()
        packed = self._arguments.copy()  # several threads may be running this plan
        for i, late in self._late:
            packed[i] = late(frame)
        kernel(grid, block, tuple(packed))

    def _configure(self) -> tuple[Kernel, tuple[int], tuple[int]]:
        kernel = self._compiler.kernel(self._name)
        threads = min(MOST_THREADS, kernel.max_threads_per_block)
        self._configured = kernel, (self._work.blocks(threads),), (threads,)
        return self._configured


def _prepared(argument: Argument) -> Packed | Late:
    if isinstance(argument, Spec):
        return pointer(argument)
    return np.int64(argument) if isinstance(argument, int) else argument
