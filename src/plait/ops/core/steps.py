"""The few steps that all kernels are composed of. A back end is an implementation of these.

A step is emitted when a plan is made, and runs each time it is launched.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from plait import _core
from plait.engine._context import Context
from plait.engine._errors import RangeError
from plait.ops.core.dtypes import DType, bool_, compute_dtype, float64, int64, uint8, widest_integer
from plait.ops.core.plans import Scalar, Writes
from plait.ops.core.specs import (
    DISJOINT,
    IDENTICAL,
    MAX_BYTES,
    Number,
    Shape,
    Spec,
    contiguous_strides,
)

SCALAR_BYTES = 8
SCRATCH_ALIGNMENT = 64

ACTIVATIONS = ("relu", "sigmoid", "tanh", "softrelu", "softsign")
OPTIMISERS = ("sgd", "momentum", "adam")
"""With no state, one and two."""
SOFTMAXES = ("softmax", "log_softmax")

REDUCTIONS = {
    **dict.fromkeys(("sum", "nansum", "sum_of_abs", "sum_of_squares"), "sum"),
    **dict.fromkeys(("prod", "nanprod"), "prod"),
    **dict.fromkeys(("max", "nanmax"), "max"),
    "min": "min",
}
"""Each with the one that combines its partial results. Only those four take integers and bool."""


def reduction_dtype(function: str, dtype: DType) -> DType:
    """The dtype in which one of REDUCTIONS gathers elements of `dtype`."""
    if dtype.kind != "f":
        if function in ("max", "min"):
            return uint8 if dtype == bool_ else dtype
        return widest_integer(dtype)
    return float64 if function == "sum_of_squares" else compute_dtype(dtype)


class ScalarArguments:
    """The words in which a task carries its scalars."""

    def __init__(self, plan: _core.Plan, context: Context) -> None:
        self.context = context
        self._plan = plan
        self._count = 0

    def add(self, scalar: Scalar) -> int:
        source, dtype = scalar
        if isinstance(source, Number):
            self._plan.add_cell(source.position, dtype, 0)
        else:
            self._plan.add_cell(-1, dtype, source)
        self._count += 1
        return self._count - 1

    def spec(self, scalar: Scalar) -> Spec:
        offset = self.add(scalar) * SCALAR_BYTES
        return Spec((), (), scalar.dtype, self.context, _core.SCALAR_SLOT, offset)


class Steps(ABC):
    def __init__(self, cells: ScalarArguments) -> None:
        self._cells = cells
        self.scratch_bytes = 0

    def emit(
        self, kernel: Callable[..., None], writes: Writes, inputs: list[Spec], outputs: list[Spec]
    ) -> None:
        """Emits a kernel, with the copies that make its operands what `writes` promises it."""
        is_plain = writes is Writes.CONTIGUOUS

        def is_safe(item: Spec) -> bool:
            if any(item.slot == output.slot for output in outputs):
                return not is_plain
            return item.overlap in (
                (DISJOINT, IDENTICAL) if writes is Writes.ELEMENTWISE else (DISJOINT,)
            )

        inputs = [item if is_safe(item) else self.copy_of(item) for item in inputs]
        direct = [
            self.scratch(o.shape, o.dtype) if is_plain and not o.is_contiguous else o
            for o in outputs
        ]
        kernel(self, *inputs, *direct)
        for stand_in, output in zip(direct, outputs, strict=True):
            if stand_in is not output:
                self.copy(stand_in, output)

    def scratch(self, shape: Shape, dtype: DType) -> Spec:
        """A contiguous array that lasts as long as the task runs."""
        strides, context = contiguous_strides(shape, dtype), self._cells.context
        spec = Spec(shape, strides, dtype, context, _core.SCRATCH_SLOT, self.scratch_bytes)
        # Always with a gap, since NumPy's loops take another path for operands that touch.
        self.scratch_bytes += (spec.bytes // SCRATCH_ALIGNMENT + 1) * SCRATCH_ALIGNMENT
        if self.scratch_bytes > MAX_BYTES:
            raise RangeError(f"it would need {self.scratch_bytes} bytes of working memory")
        return spec

    def constant(self, value: float, dtype: DType) -> Spec:
        return self._cells.spec(Scalar(value, dtype))

    def copy_of(self, data: Spec, dtype: DType | None = None) -> Spec:
        result = self.scratch(data.shape, data.dtype if dtype is None else dtype)
        self.copy(data, result)
        return result

    def contiguous(self, data: Spec, dtype: DType | None = None) -> Spec:
        """`data` itself if it is contiguous and has that dtype, and otherwise such a copy."""
        if data.is_contiguous and (dtype is None or dtype == data.dtype):
            return data
        return self.copy_of(data, dtype)

    @contextmanager
    def staged(self, out: Spec, dtype: DType) -> Iterator[Spec]:
        """`out` itself if it has that dtype, and otherwise scratch that is then copied to it."""
        result = out if out.dtype == dtype else self.scratch(out.shape, dtype)
        yield result
        if result is not out:
            self.copy(result, out)

    def clear(self, out: Spec) -> None:
        self.copy(self.constant(0, out.dtype), out)

    def sum(self, data: Spec, out: Spec) -> None:
        """`reduce` by "sum", into any dtype."""
        with self.staged(out, reduction_dtype("sum", data.dtype)) as total:
            self.reduce("sum", data, total)

    def topk_values(self, data: Spec, ascending: bool, values: Spec) -> None:
        """`topk` without the positions, which a back end may have a quicker way to do."""
        self.topk(data, ascending, values, self.scratch(values.shape, int64))

    def topk_indices(self, data: Spec, ascending: bool, values: Spec, indices: Spec) -> None:
        """`topk`, with the positions in any dtype that holds them."""
        with self.staged(indices, int64) as positions:
            self.topk(data, ascending, values, positions)

    def factor_dtype(self, dtype: DType) -> DType:
        """The dtype in which `matmul` takes floats of `dtype`."""
        return compute_dtype(dtype)

    @abstractmethod
    def copy(self, source: Spec, out: Spec) -> None:
        """Broadcasts and converts. Any strides."""

    @abstractmethod
    def elementwise(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        """Broadcasts the inputs, which have the output's dtype. Any strides."""

    @abstractmethod
    def update(
        self,
        rule: str,
        settings: Sequence[Spec],
        weight: Spec,
        gradient: Spec,
        states: Sequence[Spec],
        out: Spec,
    ) -> None:
        """One of OPTIMISERS, which writes the new weight to `out` and changes `states` in place.

        `settings` are the float64 scalars of `formulas::Settings`. The others have one shape and
        one floating dtype, and any strides. An input may be the same as an array that is written.
        """

    @abstractmethod
    def ufunc(self, name: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        """NumPy's own function of that name, which must have a loop for exactly these dtypes.

        Broadcasts the inputs. Any strides. The values must be ones for which NumPy does not raise.
        """

    @abstractmethod
    def activation(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        """One of ACTIVATIONS of (data,), or with "_backward", its gradient from (head, data).

        All have one shape and one floating dtype. Any strides.
        """

    @abstractmethod
    def softmax(
        self, function: str, inputs: tuple[Spec, ...], lengths: Spec | None, scale: float, out: Spec
    ) -> None:
        """One of SOFTMAXES of (data,) times `scale`, or with "_backward", from (head, result).

        All are contiguous (outer, length, inner), of one floating dtype, and `out` is apart. With
        contiguous int64 `lengths`, one for each row, the rest of a row is left out and gives zeros.
        """

    @abstractmethod
    def index_offsets(
        self,
        indices: Spec,
        axis: int,
        size: int,
        stride: int,
        offsets: Spec,
        add: bool,
        negatives: bool = True,
    ) -> None:
        """Checks indices, and sets or adds to int64 `offsets` their distances in bytes.

        The only step that can fail. `axis` is for the message. With `negatives`, an index may count
        from the end.
        """

    @abstractmethod
    def clamped_offsets(
        self, indices: Spec, wraps: bool, size: int, stride: int, offsets: Spec
    ) -> None:
        """Like `index_offsets`, but clips or wraps each index into a `size` above 0.

        An index is first cast to int64, so NaN is 0.
        """

    @abstractmethod
    def gather(self, source: Spec, offsets: Spec, out: Spec) -> None:
        """Copies each element from its offset beyond its place in `source`. All have one shape."""

    @abstractmethod
    def scatter(self, source: Spec, offsets: Spec, out: Spec) -> None:
        """Copies each element to its offset beyond its place in `out`. The last to a place wins."""

    @abstractmethod
    def scatter_add(self, source: Spec, offsets: Spec, out: Spec) -> None:
        """As `scatter`, but adds to what is there, in row-major order on every back end.

        The dtype is float32, float64 or int64.
        """

    @abstractmethod
    def arange(self, start: Spec, step: Spec, out: Spec) -> None:
        """Fills a contiguous vector. The scalars are both int64 or both float64."""

    @abstractmethod
    def random(self, distribution: str, seed: Spec, a: Spec, b: Spec, out: Spec) -> None:
        """Fills `out`. Each pair of parameters serves an equal run of it. All are contiguous."""

    @abstractmethod
    def reduce(self, function: str, data: Spec, out: Spec) -> None:
        """One of REDUCTIONS, from (outer, length, inner) to (outer, 1, inner), both contiguous.

        `out` has the dtype that `accumulator` gives. For an extreme, `length` is not 0. To
        nanmax, NaN is minus infinity.
        """

    @abstractmethod
    def arg_extreme(self, data: Spec, largest: bool, positions: Spec) -> None:
        """Where the first NaN, or else the first of the largest or smallest elements, is.

        Shapes are as for `reduce`, with no size 0, and the positions are int64.
        """

    @abstractmethod
    def cumsum(self, data: Spec, backwards: bool, out: Spec) -> None:
        """Running sums along the middle axis of contiguous (outer, length, inner), with no size 0.

        Both are float32, float64 or int64.
        """

    @abstractmethod
    def topk(self, data: Spec, ascending: bool, values: Spec, positions: Spec) -> None:
        """Ranks contiguous (outer, length, inner) into two contiguous (outer, k, inner)."""

    @abstractmethod
    def matmul(self, a: Spec, b: Spec, out: Spec) -> None:
        """(batch, m, k) times (batch, k, n), with no size 0.

        The inputs have one dtype, which `factor_dtype` gave. So has the output, except that it may
        be float32 for float16. Products of float16 are added up in float32 either way.

        The output is contiguous. So is each input, as it is or with its last two axes swapped.
        """

    # The matrices of these four are contiguous (count, rows, columns), with no size 0, and are all
    # float32 or all float64. A failure names the first matrix that is at fault.

    @abstractmethod
    def cholesky(self, matrices: Spec) -> None:
        """Replaces each lower triangle by its Cholesky factor, with zeros above.

        It fails for a matrix that is not positive definite. A NaN is passed on, and is no failure.
        """

    @abstractmethod
    def solve_triangular(
        self, triangles: Spec, transpose: bool, on_right: bool, lower: bool, sides: Spec
    ) -> None:
        """Replaces each `B` in `sides` by the `X` for which `T @ X`, or `X @ T`, is `B`."""

    @abstractmethod
    def invert(self, matrices: Spec, out: Spec) -> None:
        """It may overwrite `matrices`, and fails for one that is singular."""

    @abstractmethod
    def determinant_factors(self, matrices: Spec, factors: Spec) -> None:
        """Sets contiguous float64 (count, rows) to rows whose products are the determinants.

        It may overwrite `matrices`.
        """
