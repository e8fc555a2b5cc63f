"""The commands that GPU steps emit. They are plain data, which the core enqueues at each call."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait import _core
from plait.ops.core.dtypes import DType, int64
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.sizes import computed
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Steps

MAX_THREADS = 256
"""Threads in a block. The kernels declare the same limit in their launch bounds."""
MAX_BLOCKS = 2**16
"""Many times what any device runs at once, and few enough for 32-bit indices not to overflow."""

REPORT_SLOT = _core.gpu.REPORT_SLOT
"""Zeroed pinned host memory for error reports. A kernel may store to it, but not atomically."""
REPORT_BYTES = 16
MAX_CHECKS = _core.gpu.ALL_REPORTS_BYTES // REPORT_BYTES

COUNTER_SLOT = _core.gpu.COUNTER_SLOT
"""Zeroed device memory that belongs to the stream. A kernel that uses it must zero it again."""
COUNTER_BYTES = _core.gpu.COUNTER_BYTES


class CudaKernel(NamedTuple):
    source: str
    """A whole translation unit, with no `#include`."""
    name: str
    """A C++ expression that names one `__global__` function in it, such as `sum<float>`."""


class Address(NamedTuple):
    """An eight-byte field that each call fills with the device address of `array`."""

    array: Spec


class Value(NamedTuple):
    """An eight-byte field that each call fills with one of its scalars."""

    scalar: Spec


Argument = Sequence[bytes | Address | Value]
"""The fields of one kernel parameter, with no padding between them. In a trace, bytes that depend
on sizes are a Deferred, so they come from `words` or `divisor` and are never joined."""


class KernelLaunch(NamedTuple):
    kernel: CudaKernel
    blocks: int
    threads: int
    arguments: Sequence[Argument]


class Memset(NamedTuple):
    """Sets every byte of a contiguous array."""

    out: Spec
    byte: int


class Gemm(NamedTuple):
    """`Steps.matmul`, by cuBLAS. The inputs are float16, float32 or float64. `out` has their dtype,
    or float32 for float16, whose products are always added up in float32."""

    a: Spec
    b: Spec
    out: Spec


class IndexCheck(NamedTuple):
    """Follows the launch that writes `report`, and has the details for its error message.

    The report is two int64. After a bad index, the first is not zero, and the second begins with
    the bytes of the first bad index in row-major order.
    """

    report: Spec
    dtype: DType
    axis: int
    size: int


class LibraryCall(NamedTuple):
    """Python code, `function(cupy, *arrays)`, which runs with the task's stream current.

    It may raise to fail the task. It may be run again after an interrupt or a shortage of memory,
    so it must not read an array that it writes.
    """

    function: Callable[..., Any]
    reads: Sequence[Spec]
    writes: Sequence[Spec]
    blocks: bool = False
    """Whether it waits for the device. It is then started only once its inputs are computed."""


Command = KernelLaunch | Memset | Gemm | IndexCheck | LibraryCall


class CommandSteps(Steps):
    """The base class of each family of GPU steps. `emitted` collects their commands."""

    min_tile_size = 2**25  # large, so that there are few launches

    def __init__(self, cells: ScalarArguments) -> None:
        super().__init__(cells)
        self.emitted: list[Command] = []

    def launch(
        self, kernel: CudaKernel, blocks: int, threads: int, *arguments: Argument | Spec | int
    ) -> None:
        """A Spec is passed as a pointer, and an int or a bool as an int64."""
        self.emitted.append(
            KernelLaunch(kernel, blocks, threads, [_fields(each) for each in arguments])
        )


def blocks_for(items: int, per_block: int = MAX_THREADS) -> int:
    """The grid size for `items`. Kernels loop over the items that their grid does not cover."""
    assert items > 0, "the driver refuses an empty grid"
    return min(-(-items // per_block), MAX_BLOCKS)


def words(*numbers: int, dtype: DType = int64) -> bytes:
    """The integers as fields of that width. Each is reduced modulo the width."""
    return computed(_core.gpu.pack_words, dtype.itemsize, *numbers)


def _fields(argument: Argument | Spec | int) -> Argument:
    if isinstance(argument, Spec):
        assert argument.slot != _core.SCALAR_SLOT, "a scalar has no address on the device"
        return [Address(argument)]
    if isinstance(argument, int):
        return [words(argument)]
    return argument
