"""The steps on a GPU. Those that the array library does well are written here, against `xp`.

The others are left to `cuda.steps`, which has kernels for them, and to `simulated_steps`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from plait import _core
from plait.ops.core.dtypes import DTYPES, FLOATS, NUMERIC, DType, float32, float64, int64
from plait.ops.core.references import HostArray, checked_results, first_best, running_sums
from plait.ops.core.specs import Spec
from plait.ops.core.steps import REDUCTIONS, Cells, Steps

REPORT_SLOT = -1
REPORT_BYTES = 16

BAD_OFFSET = -(2**63)
"""What `locate` leaves for a bad index. A gather gives zero there, and a scatter does nothing."""

LONGEST_NARROW_SUM = 16
"""A column may be added up term by term, so a longer one is summed in float64."""

TERMS = {"sum_of_sizes": "absolute", "sum_of_squares": "square"}
"""The reductions that CuPy lacks, and what they make of each element."""

FORMULAS = {
    **dict.fromkeys(("maximum", "minimum", "where"), DTYPES),
    **dict.fromkeys(("sign", "clip"), NUMERIC),
    **dict.fromkeys(("round", "rint", "smooth_l1"), FLOATS),
    **dict.fromkeys(("erf", "erfinv", "gamma", "gammaln", "polygamma"), FLOATS),
}
"""The element-wise functions of `cuda/kernels/formulas.cuh`, with the dtypes that they take."""

DIVISIONS = ("modulo", "truncated_divide", "floor_divide")

OWN_FUNCTIONS = (*DIVISIONS, *FORMULAS)
"""Element-wise functions for which CuPy has nothing with exactly our meaning."""


class Frame(Protocol):
    """The memory of one run of a plan."""

    xp: Any

    def array(self, spec: Spec) -> Any:
        """An `xp` array, or for one of the task's scalars, a NumPy scalar."""

    def address(self, spec: Spec) -> int:
        """Where an array starts on the device. The task's scalars are not there."""

    def slot_addresses(self) -> list[int]:
        """Where each slot starts, from the scalars' on."""

    def scalars(self, spec: Spec) -> HostArray:
        """The values of a Spec in the scalar slot, which is on the host."""


Step = Callable[[Frame], None]


class IndexCheck(NamedTuple):
    """Where a `locate` step reports, and what is needed to word its failure.

    The report is two int64, zero at first. After a bad index, the first is 1 more than the lowest
    flat position that has one, and the second starts with the bytes of the index there.
    """

    report: Spec
    dtype: DType
    axis: int
    size: int


class DeviceSteps(Steps):
    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self.laid: list[Step] = []
        self.checks: list[IndexCheck] = []
        self.checked_after = 0  # how many steps it takes for all the checks to be made

    def copy(self, source: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        source = source.broadcast_to(out.shape)
        if source.dtype.kind == "f" and out.dtype.kind in "iu":
            self.own_elementwise("to_integer", (source,), out)
        else:
            self.laid.append(lambda f: f.xp.copyto(f.array(out), f.array(source), casting="unsafe"))

    def elementwise(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        if function not in OWN_FUNCTIONS:
            self.ufunc(function, inputs, out)
        elif out.size:
            self.own_elementwise(function, tuple(i.broadcast_to(out.shape) for i in inputs), out)

    def ufunc(self, name: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        inputs = tuple(each.broadcast_to(out.shape) for each in inputs)
        if out.size:
            self.laid.append(lambda f: getattr(f.xp, name)(*map(f.array, inputs), out=f.array(out)))

    def locate(
        self,
        indices: Spec,
        axis: int,
        size: int,
        stride: int,
        offsets: Spec,
        add: bool,
        negatives: bool = True,
    ) -> None:
        if offsets.size == 0:
            return
        at = REPORT_BYTES * len(self.checks)
        report = Spec((2,), (int64.itemsize,), int64, offsets.context, REPORT_SLOT, at)
        self.checks.append(IndexCheck(report, indices.dtype, axis, size))
        valid = range(-size if negatives else 0, size)
        self.own_locate(indices.broadcast_to(offsets.shape), valid, stride, offsets, add, report)
        self.checked_after = len(self.laid)

    def confine(self, indices: Spec, wraps: bool, size: int, stride: int, offsets: Spec) -> None:
        self.copy(indices, offsets)
        inward = [("modulo", size)] if wraps else [("maximum", 0), ("minimum", size - 1)]
        for function, number in [*inward, ("multiply", stride)]:
            self.elementwise(function, (offsets, self.constant(number, int64)), offsets)

    def arange(self, start: Spec, step: Spec, out: Spec) -> None:
        def run(f: Frame) -> None:
            values = f.xp.arange(out.size, dtype=start.dtype) * f.array(step)
            f.xp.add(values, f.array(start), out=f.array(out), casting="unsafe")

        if out.size:
            self.laid.append(run)

    def reduce(self, function: str, data: Spec, out: Spec) -> None:
        combine = REDUCTIONS[function]
        options = {} if combine in ("max", "min") else {"dtype": out.dtype}
        is_long_column = data.shape[2] > 1 and data.shape[1] > LONGEST_NARROW_SUM

        def run(f: Frame) -> None:
            reduce = getattr(f.xp, function)
            reduce(f.array(data), axis=1, out=f.array(out), keepdims=True, **options)

        if data.size == 0:
            self.copy(self.constant(combine == "prod", out.dtype), out)
        elif function == "nanmax":  # CuPy's own waits for the result, to warn of NaN
            numbers = self.scratch(data.shape, data.dtype)
            self.elementwise("fmax", (data, self.constant(-math.inf, data.dtype)), numbers)
            self.reduce(combine, numbers, out)
        elif function in TERMS:
            terms = self.copy_of(data, out.dtype)
            self.elementwise(TERMS[function], (terms,), terms)
            self.reduce(combine, terms, out)
        elif combine == "sum" and out.dtype == float32 and is_long_column:
            wide = self.scratch(out.shape, float64)
            self.reduce(function, data, wide)
            self.copy(wide, out)
        else:
            data = data if options else self.contiguous(data, out.dtype)
            self.laid.append(run)

    def find_best(self, data: Spec, largest: bool, positions: Spec) -> None:
        def run(f: Frame) -> None:
            f.xp.copyto(f.array(positions), first_best(f.xp, f.array(data), largest))

        self.laid.append(run)

    def cumsum(self, data: Spec, backwards: bool, out: Spec) -> None:
        def run(f: Frame) -> None:
            f.xp.copyto(f.array(out), running_sums(f.xp, f.array(data), backwards))

        self.laid.append(run)

    def matmul(self, a: Spec, b: Spec, out: Spec) -> None:
        if out.shape[0] == 1:  # for plain matrices, CuPy calls cuBLAS with no copy
            a, b, out = a.row(0), b.row(0), out.row(0)
        self.laid.append(lambda f: f.xp.matmul(f.array(a), f.array(b), out=f.array(out)))

    def reference(
        self, function: Callable[..., Any], inputs: list[Spec], outputs: list[Spec]
    ) -> None:
        """Runs an operator's reference on the device."""
        inputs = [self._on_device(item) for item in inputs]

        def run(f: Frame) -> None:
            results = function(f.xp, *map(f.array, inputs))
            for result, out in zip(checked_results(results, outputs), outputs, strict=True):
                f.xp.copyto(f.array(out), result)

        if any(out.size for out in outputs):
            self.laid.append(run)

    def _on_device(self, item: Spec) -> Spec:
        if item.slot != _core.SCALAR_SLOT:
            return item
        copy = self.scratch((item.size,), item.dtype)
        for i in range(item.size):
            self.copy(item.reshape(item.size).row(i), copy.row(i))
        return copy.reshape(*item.shape)

    @abstractmethod
    def own_elementwise(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        """One of OWN_FUNCTIONS, or "to_integer", the cast that `dtypes.convert` defines.

        All have one shape, which is not empty, and any strides. An input may be a scalar.
        """

    @abstractmethod
    def own_locate(
        self, indices: Spec, valid: range, stride: int, offsets: Spec, add: bool, report: Spec
    ) -> None:
        """`offsets` is contiguous and not empty, and `indices` has its shape. BAD_OFFSET stays."""
