"""The primitive steps that all kernels are composed of. Each back end implements them.

A step is emitted once, when a plan is made, and runs each time that the plan is launched. The
steps of neural network layers are declared in `layer_steps.py`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from plait import _core
from plait.engine._errors import RangeError
from plait.ops.core.complex_numbers import check_keeps_imaginary, parts_of
from plait.ops.core.dtypes import DType, bool_, compute_dtype, float64, int64, uint8, widest_integer
from plait.ops.core.layer_steps import AbstractLayerSteps
from plait.ops.core.plans import Scalar, Writes
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.sizes import Deferred, Size
from plait.ops.core.specs import (
    DISJOINT,
    IDENTICAL,
    MAX_BYTES,
    Shape,
    Spec,
    contiguous_strides,
)
from plait.ops.core.tiles import Tile, split_into_tiles

SCRATCH_ALIGNMENT = 64

MAX_TILES = 512
"""Each tile adds steps to the plan, so beyond about this many the tiles grow instead."""

ACTIVATIONS = ("relu", "sigmoid", "tanh", "softrelu", "softsign")
OPTIMISERS = ("sgd", "momentum", "adam")
"""They keep no state array, one and two, in that order."""
SOFTMAXES = ("softmax", "log_softmax")

REDUCTIONS = {
    **dict.fromkeys(("sum", "nansum", "sum_of_abs", "sum_of_squares"), "sum"),
    **dict.fromkeys(("prod", "nanprod"), "prod"),
    **dict.fromkeys(("max", "nanmax"), "max"),
    "min": "min",
}
"""Maps each reduction to the one that combines its partial results.

Only sum, prod, max and min accept integers and bool.
"""


def reduction_dtype(function: str, dtype: DType) -> DType:
    """The dtype in which one of REDUCTIONS accumulates elements of `dtype`."""
    if dtype.kind != "f":
        if function in ("max", "min"):
            return uint8 if dtype == bool_ else dtype
        return widest_integer(dtype)
    return float64 if function == "sum_of_squares" else compute_dtype(dtype)


class Steps(AbstractLayerSteps):
    """Collects the steps of one plan, and lays out the scratch memory that they use."""

    min_tile_size: int
    """How many elements a kernel should process at a time, if it needs scratch for each."""

    def __init__(self, cells: ScalarArguments) -> None:
        self._cells = cells
        self._constants: dict[tuple[int | str, DType], Spec] = {}
        self._scratch_in_use = 0
        self.scratch_bytes = 0
        """The most that is in use at once, which is what the task allocates."""

    def emit(
        self, kernel: Callable[..., None], writes: Writes, inputs: list[Spec], outputs: list[Spec]
    ) -> None:
        """Emits a kernel, and copies each operand whose overlap or layout `writes` forbids."""
        needs_contiguous = writes is Writes.CONTIGUOUS

        def is_safe(item: Spec) -> bool:
            if any(item.slot == output.slot for output in outputs):
                return not needs_contiguous
            return item.overlap in (
                (DISJOINT, IDENTICAL) if writes is Writes.ELEMENTWISE else (DISJOINT,)
            )

        inputs = [item if is_safe(item) else self.copy_of(item) for item in inputs]
        results = [
            self.scratch(o.shape, o.dtype) if needs_contiguous and not o.is_contiguous else o
            for o in outputs
        ]
        kernel(self, *inputs, *results)
        for result, output in zip(results, outputs, strict=True):
            if result is not output:
                self.copy(result, output)

    def scratch(self, shape: Shape, dtype: DType) -> Spec:
        """A contiguous temporary array. It lasts until the enclosing `scratch_scope` ends."""
        strides, context = contiguous_strides(shape, dtype), self._cells.context
        spec = Spec(shape, strides, dtype, context, _core.SCRATCH_SLOT, self._scratch_in_use)
        # Arrays never touch, since NumPy's loops take another path for operands that do.
        self._scratch_in_use += (spec.bytes // SCRATCH_ALIGNMENT + 1) * SCRATCH_ALIGNMENT
        self.scratch_bytes = max(self.scratch_bytes, self._scratch_in_use)
        if self.scratch_bytes > MAX_BYTES:
            raise RangeError(f"it would need {self.scratch_bytes} bytes of working memory")
        return spec

    @contextmanager
    def scratch_scope(self) -> Iterator[None]:
        """The scratch that is taken inside the block is reused by the steps after it."""
        in_use = self._scratch_in_use
        yield
        self._scratch_in_use = in_use

    def tile_size(self, elements: int, max_tiles: int = MAX_TILES) -> int:
        """How many elements to process at a time, out of `elements` in all."""
        return max(self.min_tile_size, elements // min(max_tiles, MAX_TILES))

    def tiles(self, shape: Shape, max_size: int) -> Iterator[Tile]:
        """Yields the tiles of `split_into_tiles`, each within a `scratch_scope` of its own."""
        for tile in split_into_tiles(shape, max_size):
            with self.scratch_scope():
                yield tile

    def constant(self, value: Any, dtype: DType) -> Spec:
        if type(value) is Deferred:
            return self._cells.spec(Scalar(cast(float, value), dtype))
        # Unlike a value, its text tells 0 from -0 and matches NaN.
        key = value.register if isinstance(value, Size) else repr(value), dtype
        if key not in self._constants:
            self._constants[key] = self._cells.spec(Scalar(value, dtype))
        return self._constants[key]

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

    def copy_truth(self, source: Spec, out: Spec) -> None:
        """`copy` from a complex dtype to another kind, which can only be bool."""
        check_keeps_imaginary(source.dtype, out.dtype)
        real, imaginary = parts_of(source)
        either = self.scratch(source.shape, real.dtype)
        self.elementwise("logical_or", (real, imaginary), either)
        self.copy(either, out)

    @staticmethod
    def by_parts(source: Spec, out: Spec) -> Iterable[tuple[Spec, Spec]]:
        """Two arrays of one dtype as they are, or if it is complex, each of their parts in turn."""
        if not out.is_complex:
            return [(source, out)]
        return zip(parts_of(source), parts_of(out), strict=True)

    def sum(self, data: Spec, out: Spec) -> None:
        """`reduce` with "sum", for an `out` of any dtype."""
        with self.staged(out, reduction_dtype("sum", data.dtype)) as total:
            self.reduce("sum", data, total)

    def select(self, mask: Spec, x: Spec, y: Spec, out: Spec) -> None:
        """The element-wise "where", for a condition of bools and branches of any dtype."""
        mask = mask if out.dtype == bool_ else self.copy_of(mask, out.dtype)
        self.elementwise("where", (mask, x, y), out)

    def compare_with_number(self, name: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        """`ufunc` for a comparison of integers narrower than 64 bits and a whole number.

        The number is either input. It is a scalar of the narrowest of float32 and float64 that
        holds all such integers, and it may be outside their range.
        """
        (wide,) = (each.dtype for each in inputs if each.dtype.kind == "f")
        self.ufunc(name, tuple(self.contiguous(each, wide) for each in inputs), out)

    def topk_values(self, data: Spec, ascending: bool, values: Spec) -> None:
        """`topk` without the positions, which some back ends can do faster."""
        self.topk(data, ascending, values, self.scratch(values.shape, int64))

    def topk_indices(self, data: Spec, ascending: bool, values: Spec, indices: Spec) -> None:
        """`topk`, with the positions in any dtype that holds them."""
        with self.staged(indices, int64) as positions:
            self.topk(data, ascending, values, positions)

    def fourier(self, kind: str, n: int, data: Spec, scale: Spec, out: Spec) -> None:
        """NumPy's "fft", "ifft", "rfft" or "irfft" of `n` points, times `scale`.

        Shapes are (outer, length, inner), with no size 0. It can fail, so `out` must be new.
        """
        raise NotImplementedError("only the CPU has this step")

    def factorise(self, name: str, a: Spec, *args: Any) -> None:
        """The function of `numpy.linalg` with that name, for a stack of matrices that is not empty.

        `args` are its options, its other input and its outputs, which have the batch axes of `a`.
        It computes in double precision. It can fail, so the outputs must be new arrays or scratch.
        """
        raise NotImplementedError("only the CPU has this step")

    def matmul_input_dtype(self, dtype: DType) -> DType:
        """The dtype that floats of `dtype` must be converted to for `matmul`."""
        return compute_dtype(dtype)

    def matmul_can_read(self, stack: Spec) -> bool:
        """Whether `matmul` takes the strides of these matrices, which have any batch axes."""
        rows = stack.ndim - 2
        return stack.is_contiguous or stack.transpose(*range(rows), rows + 1, rows).is_contiguous

    def reduce_input_dtype(self, function: str, dtype: DType) -> DType:
        """The dtype that `reduce` converts elements of `dtype` to, in scratch, if they differ.

        For `arg_extreme`, `function` is "arg_extreme".
        """
        return dtype

    @abstractmethod
    def copy(self, source: Spec, out: Spec) -> None:
        """Broadcasts `source` and converts it to the dtype of `out`. Any strides are allowed."""

    @abstractmethod
    def elementwise(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        """Broadcasts the inputs, which have the output's dtype. Any strides are allowed.

        For a complex dtype the function is "add".
        """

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

        It broadcasts the inputs, and allows any strides. NumPy must not raise for the values.
        For complex dtypes, a GPU has only `UFUNCS_ON_GPUS`.
        """

    @abstractmethod
    def activation(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        """One of ACTIVATIONS of (data,), or with "_backward", its gradient from (head, data).

        All arrays have one shape and one floating dtype, and any strides.
        """

    @abstractmethod
    def softmax(
        self, function: str, inputs: tuple[Spec, ...], lengths: Spec | None, scale: float, out: Spec
    ) -> None:
        """One of SOFTMAXES of (data,) times `scale`, or with "_backward", its gradient.

        The gradient's inputs are (head, result). All arrays are contiguous (outer, length, inner),
        of one floating dtype, and `out` overlaps no input. `lengths` is contiguous int64, with an
        element for each row. The elements of a row beyond its length are left out and give zeros.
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
        """Checks indices, and stores each times `stride` in int64 `offsets`, or adds it with `add`.

        It fails for an index outside `size`, and the message names `axis`. With `negatives`, an
        index may count from the end.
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
        """`out[i]` is read `offsets[i]` bytes after `source[i]`. All three have one shape."""

    @abstractmethod
    def scatter(self, source: Spec, offsets: Spec, out: Spec) -> None:
        """`source[i]` is written `offsets[i]` bytes after `out[i]`. Of repeats, the last wins."""

    @abstractmethod
    def scatter_add(self, source: Spec, offsets: Spec, out: Spec) -> None:
        """As `scatter`, but adds to what is there, in row-major order on every back end.

        The dtype is float32, float64, int64 or complex.
        """

    @abstractmethod
    def arange(self, start: Spec, step: Spec, out: Spec) -> None:
        """Fills a contiguous vector. The scalars are both int64 or both float64."""

    @abstractmethod
    def random(self, distribution: str, seed: Spec, a: Spec, b: Spec, out: Spec) -> None:
        """Fills `out`, in equal runs for each pair of parameters. All arrays are contiguous."""

    @abstractmethod
    def reduce(self, function: str, data: Spec, out: Spec) -> None:
        """One of REDUCTIONS, from (outer, length, inner) to (outer, 1, inner), both contiguous.

        `out` has the dtype that `reduction_dtype` gives. For a maximum or minimum, `length` is not
        0. "nanmax" treats NaN as minus infinity.
        """

    @abstractmethod
    def arg_extreme(self, data: Spec, largest: bool, positions: Spec) -> None:
        """The position of the first NaN, or else of the first largest or smallest element.

        Shapes are as for `reduce`, with no size 0, and the positions are int64.
        """

    @abstractmethod
    def cumsum(self, data: Spec, backwards: bool, out: Spec) -> None:
        """Running sums along the middle axis of contiguous (outer, length, inner), with no size 0.

        Both are float32, float64 or int64.
        """

    @abstractmethod
    def topk(self, data: Spec, ascending: bool, values: Spec, positions: Spec) -> None:
        """The top k of contiguous (outer, length, inner), as two contiguous (outer, k, inner)."""

    @abstractmethod
    def matmul(self, a: Spec, b: Spec, out: Spec) -> None:
        """(batch, m, k) times (batch, k, n), with no size 0.

        The inputs have the dtype that `matmul_input_dtype` gives. So has the output, except that it
        may be float32 for float16. Products of float16 are added up in float32 either way.

        The output is contiguous, and each input passes `matmul_can_read`.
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
