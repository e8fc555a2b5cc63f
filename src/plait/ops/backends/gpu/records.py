"""What the steps on a GPU emit. A record is data, which the core plays at each call."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait import _core
from plait.ops.core.dtypes import DType
from plait.ops.core.specs import Spec
from plait.ops.core.steps import ScalarArguments, Steps

REPORT_SLOT = _core.gpu.REPORT_SLOT
"""Pinned host memory that starts as zeros. A kernel may store to it, but not with atomics."""
REPORT_BYTES = 16
MOST_CHECKS = _core.gpu.ALL_REPORTS_BYTES // REPORT_BYTES

COUNTER_SLOT = _core.gpu.COUNTER_SLOT
"""Device memory that belongs to the stream. A kernel finds zeros there, and must leave zeros."""
COUNTER_BYTES = _core.gpu.COUNTER_BYTES


class Kernel(NamedTuple):
    source: str
    """A whole translation unit, with no `#include`."""
    name: str
    """A C++ expression that names one `__global__` function in it, such as `sum<float>`."""


class Address(NamedTuple):
    """Eight bytes: where the first element of `array` is, on the device."""

    array: Spec


class Value(NamedTuple):
    """Eight bytes, which begin with one of the call's scalars."""

    scalar: Spec


Argument = Sequence[bytes | Address | Value]
"""The fields of one kernel parameter, with no padding between them."""


class Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    threads: int
    arguments: Sequence[Argument]


class Fill(NamedTuple):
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
    """Follows the launch that writes `report`, and has what is needed to word its failure.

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


Record = Launch | Fill | Gemm | IndexCheck | LibraryCall


class RecordedSteps(Steps):
    """The base of each family of steps on a GPU."""

    def __init__(self, cells: ScalarArguments) -> None:
        super().__init__(cells)
        self.emitted: list[Record] = []

    def launch(
        self, kernel: Kernel, blocks: int, threads: int, *arguments: Argument | Spec | int
    ) -> None:
        """A Spec is passed as a pointer, and an int or a bool as an int64."""
        self.emitted.append(Launch(kernel, blocks, threads, [_fields(each) for each in arguments]))


def _fields(argument: Argument | Spec | int) -> Argument:
    if isinstance(argument, Spec):
        assert argument.slot != _core.SCALAR_SLOT, "a scalar has no address on the device"
        return [Address(argument)]
    if isinstance(argument, int):
        return [argument.to_bytes(8, "little", signed=True)]
    return argument
