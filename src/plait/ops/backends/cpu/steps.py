"""The steps on the CPU: native kernels, NumPy's own inner loops, and BLAS."""

import importlib.util
import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from plait import _core
from plait.engine._errors import PlaitError
from plait.ops.backends.cpu.layers import CpuLayerSteps
from plait.ops.core.dtypes import (
    DType,
    bool_,
    float16,
    float32,
    float64,
    int32,
    int64,
    part_dtype,
    uint8,
)
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.sizes import computed
from plait.ops.core.specs import Spec
from plait.ops.core.steps import REDUCTIONS, reduction_dtype

if TYPE_CHECKING:
    from plait.ops.backends.cpu.factorising import Factorising
    from plait.ops.backends.cpu.lapack import Job

# The ufuncs whose inner loops are used, with the nanoseconds that each takes for a byte of output.
# None of them can raise. Integer `power` can, so no kernel uses it.
NUMPY_LOOPS = {
    **dict.fromkeys(("add", "subtract", "multiply", "negative", "absolute", "floor"), 0.05),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor", "invert"), 0.05),
    **dict.fromkeys(("square", "ceil", "trunc"), 0.05),
    **dict.fromkeys(("divide", "reciprocal", "sqrt"), 0.08),
    **dict.fromkeys(("log", "log2", "log10", "sin", "cos", "degrees", "radians"), 0.4),
    **dict.fromkeys(("log1p", "expm1", "cbrt", "hypot", "tan", "sinh", "cosh"), 1.0),
    **dict.fromkeys(("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"), 1.0),
    "fmax": 0.05,
    "power": 1.0,
    "floor_divide": 3.0,
}
# For float32 and float64, our own loops for these and for `sqrt` give the same bits, and start a
# row three times faster.
ARITHMETIC = ("add", "subtract", "multiply", "divide")
# These are in `native/vector/`, beside the activations. Our `exp` is faster than NumPy's.
VECTOR_LOOPS = ("exp", "erf", "gelu", "gelu_derivative")
# Which of two zeros these return can depend on the position in a row, so they are never fused.
POSITION_DEPENDENT = ("fmax", "fmin", "maximum", "minimum")
FLOAT16_COST = 6.0  # extra nanoseconds for an element, since NumPy converts it in software
# Nanoseconds for a complex element. The other functions take about 30.
COMPLEX_COSTS = {
    **dict.fromkeys(("add", "subtract", "multiply", "negative", "positive"), 0.8),
    **dict.fromkeys(("square", "conjugate"), 0.8),
    **dict.fromkeys(("absolute", "divide", "reciprocal", "rint"), 3.0),
}
FOURIER_COST = 0.7  # nanoseconds, times n log2(n)

REDUCE_BLOCK = 2**16  # elements that one thread reduces, pairwise
REDUCE_MIN_ROWS = 128  # in such a block, so that there are few partial results

TOPK_MIN_SEGMENT = 2**16  # the shortest part of a row that is worth ranking separately
TOPK_PIECES = 16  # rows, or parts of rows, that are enough to keep the threads busy

# A long inner axis is split into parts, which threads can share and which are added up pairwise.
MAX_BLAS_OFFSET = 2**31 - 1  # in elements, which it may count in an int
MATMUL_MIN_DEPTH = 4096
MATMUL_MAX_RESULT = 128**2  # a result with more elements is better split into tiles

SOFTMAX_COLUMNS = 64  # that one thread normalises together; fewer take nearly as long
SOFTMAX_MAX_UNSPLIT = 2**18  # elements; splitting them costs a second exponential
SOFTMAX_MIN_SEGMENT = 2**15

MakeSteps = Callable[..., _core.Step | list[_core.Step]]


class CpuSteps(CpuLayerSteps):
    instruction_set = _core.instruction_sets()[0]
    min_tile_size = 2**19  # small enough to stay in the cache

    def __init__(self, cells: ScalarArguments) -> None:
        super().__init__(cells)
        self.emitted: list[Any] = []

    def copy(self, source: Spec, out: Spec) -> None:
        if out.is_complex:
            if source.dtype.char not in "fdFD":
                source = self.copy_of(source, part_dtype(out.dtype))
            self._map(_complex_cast_loop(source.dtype, out.dtype), (source,), out)
        elif source.is_complex:
            self.copy_truth(source, out)
        else:
            self._map(_cast_loop(source.dtype, out.dtype), (source,), out)

    def elementwise(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        if function in VECTOR_LOOPS:
            self.activation(function, inputs, out)
        else:
            self._map(_element_loop(self.instruction_set, function, out.dtype), inputs, out)

    def update(
        self,
        rule: str,
        settings: Sequence[Spec],
        weight: Spec,
        gradient: Spec,
        states: Sequence[Spec],
        out: Spec,
    ) -> None:
        self._map(_core.update_loop(rule, out.dtype), (*settings, weight, gradient, *states), out)

    def ufunc(self, name: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        self._map(_numpy_loop(name, inputs[0].dtype, out.dtype), inputs, out)

    def select(self, mask: Spec, x: Spec, y: Spec, out: Spec) -> None:
        loop = (
            _core.complex_select_loop()
            if out.dtype.itemsize > 8
            else _select_loop(out.dtype.itemsize)
        )
        self._map(loop, (mask, x, y), out)

    def compare_with_number(self, name: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        position = int(inputs[1].dtype.kind == "f")
        self._map(_number_comparison_loop(name, inputs[1 - position].dtype, position), inputs, out)

    def activation(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        if out.dtype == float16:
            wide = tuple(self.copy_of(each, float32) for each in inputs)
            self.activation(function, wide, wide[0])
            self.copy(wide[0], out)
        else:
            self._map(_vector_loop(self.instruction_set, function, out.dtype), inputs, out)

    def softmax(
        self, function: str, inputs: tuple[Spec, ...], lengths: Spec | None, scale: float, out: Spec
    ) -> None:
        if out.size == 0:
            return
        if out.shape[1] == 1 and lengths is None:  # rows of length 1 are faster as columns
            inputs = tuple(each.reshape(1, 1, out.size) for each in inputs)
            out = out.reshape(1, 1, out.size)
        outer, length, inner = out.shape
        needs_transpose = lengths is not None and inner > 1  # `lengths` needs contiguous rows
        if needs_transpose or out.dtype == float16:
            axes = (0, 2, 1) if needs_transpose else (0, 1, 2)
            shape = (outer * inner, length, 1) if needs_transpose else out.shape
            dtype, out = np.promote_types(out.dtype, float32), out.transpose(*axes)
            inputs = tuple(self.copy_of(i.transpose(*axes), dtype).reshape(*shape) for i in inputs)
            result = self.scratch(out.shape, dtype)
            self.softmax(function, inputs, lengths, scale, result.reshape(*shape))
            self.copy(result, out)
            return

        summaries = None
        tile = length * (1 if inner == 1 else SOFTMAX_COLUMNS)
        if lengths is None and tile > SOFTMAX_MAX_UNSPLIT:
            # Each segment reads the summaries of all, so they must be few beside its length.
            segments = min(tile // SOFTMAX_MIN_SEGMENT, math.isqrt(length) // 4)
            summaries = self.scratch((2, outer, segments, inner), out.dtype)
        head = inputs[0] if len(inputs) == 2 else None
        operands = head, inputs[-1], lengths, summaries, out
        self._emit(_core.softmax_steps, self.instruction_set, function, scale, *operands)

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
        settings = indices.dtype, axis, size, stride, not add, negatives
        self._map(self._cells.make(_core.index_offsets_loop, *settings), (indices,), offsets)

    def clamped_offsets(
        self, indices: Spec, wraps: bool, size: int, stride: int, offsets: Spec
    ) -> None:
        settings = indices.dtype, wraps, size, stride
        self._map(self._cells.make(_core.clamped_offsets_loop, *settings), (indices,), offsets)

    def gather(self, source: Spec, offsets: Spec, out: Spec) -> None:
        self._map(_core.gather_loop(out.dtype, _is_one_per_row(offsets)), (source, offsets), out)

    def scatter(self, source: Spec, offsets: Spec, out: Spec) -> None:
        self._map(_core.scatter_loop(out.dtype, _is_one_per_row(offsets)), (source, offsets), out)

    def scatter_add(self, source: Spec, offsets: Spec, out: Spec) -> None:
        for values, target in self.by_parts(source, out):
            loop = _core.scatter_add_loop(target.dtype, _is_one_per_row(offsets))
            self._map(loop, (values, offsets), target)

    def arange(self, start: Spec, step: Spec, out: Spec) -> None:
        self._emit(_core.arange_step, start, step, out)

    def random(self, distribution: str, seed: Spec, a: Spec, b: Spec, out: Spec) -> None:
        self._emit(_core.random_step, self.instruction_set, distribution, seed, a, b, out)

    def reduce_input_dtype(self, function: str, dtype: DType) -> DType:
        """The kernels do not read float16, and read bool only to count it or take an extreme."""
        if dtype == bool_ and function in ("sum", "max", "min"):
            return dtype
        return reduction_dtype("max", dtype)

    def reduce(self, function: str, data: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        if function in ("max", "min") and data.dtype == bool_:
            self._reduce_bools(function, data, out)
            return
        data = self.contiguous(data, self.reduce_input_dtype(function, data.dtype))
        outer, length, inner = data.shape
        max_blocks = max(self.min_tile_size // out.size, 1)  # which bounds the partial results
        block = max(REDUCE_BLOCK // inner, REDUCE_MIN_ROWS, -(-length // max_blocks))
        while (blocks := -(-data.shape[1] // block)) > 1:
            totals = self.scratch((outer, blocks, inner), reduction_dtype(function, data.dtype))
            self._emit(_core.reduce_step, function, data, totals, block)
            function, data = REDUCTIONS[function], totals
        self._emit(_core.reduce_step, function, data, out, block)

    def arg_extreme(self, data: Spec, largest: bool, positions: Spec) -> None:
        data = self.contiguous(data, self.reduce_input_dtype("arg_extreme", data.dtype))
        self._emit(_core.arg_extreme_step, self.instruction_set, data, largest, positions)

    def cumsum(self, data: Spec, backwards: bool, out: Spec) -> None:
        self._emit(_core.cumsum_step, data, backwards, out)

    def topk_values(self, data: Spec, ascending: bool, values: Spec) -> None:
        if data.dtype.kind == "f" or data.dtype.itemsize >= 4 or values.size < data.size:
            self.topk(data, ascending, values, None)
            return
        with self.staged(values, int32) as wide:  # int32 sorts faster than narrower integers
            self.topk(self.copy_of(data, int32), ascending, wide, None)

    def topk(self, data: Spec, ascending: bool, values: Spec, positions: Spec | None) -> None:
        if values.size == 0:
            return
        (outer, length, inner), k = data.shape, values.shape[1]

        def rank(data: Spec, labels: Spec | None, values: Spec, positions: Spec | None) -> None:
            sizes = *data.shape, values.shape[1] // k, k, positions is not None
            needed = computed(_core.topk_workspace_bytes, data.dtype, *sizes)
            workspace = self.scratch((needed,), uint8)
            self._emit(_core.topk_step, data, labels, values, positions, k, ascending, workspace)

        labels = None
        segments = min(length // max(TOPK_MIN_SEGMENT, 64 * k), TOPK_PIECES // (outer * inner))
        if segments > 1:
            shape = (outer, segments * k, inner)
            candidates = self.scratch(shape, data.dtype)
            labels = None if positions is None else self.scratch(shape, int64)
            rank(data, None, candidates, labels)
            data = candidates
        rank(data, labels, values, positions)

    def matmul_can_read(self, stack: Spec) -> bool:
        """BLAS also takes one block of a larger matrix, and one vector with gaps."""
        if super().matmul_can_read(stack):
            return True
        if math.prod(stack.shape[:-2]) > 1:
            return False
        (rows, columns), (down, across) = stack.shape[-2:], stack.strides[-2:]
        itemsize = stack.dtype.itemsize
        if min(rows, columns) == 1 and stack.dtype != float64:
            return False  # it would add the terms one after another, and lose too much
        if columns > 1 and (rows == 1 or across != itemsize):
            rows, columns, down, across = columns, rows, across, down
        step, rest = divmod(down, itemsize)
        has_dense_rows = columns == 1 or across == itemsize
        return has_dense_rows and not rest and columns <= step <= MAX_BLAS_OFFSET // rows

    def matmul(self, a: Spec, b: Spec, out: Spec) -> None:
        _load_blas()
        batch, m, n = out.shape
        parts = min(a.shape[2] // MATMUL_MIN_DEPTH, self.min_tile_size // out.size)
        if parts < 2 or (min(m, n) > 1 and m * n > MATMUL_MAX_RESULT):
            self._emit(_core.gemm_step, a, b, out)
            return
        products = self.scratch((batch * parts, m, n), out.dtype)
        self._emit(_core.gemm_step, a, b, products)
        self.reduce("sum", products.reshape(batch, parts, m * n), out.reshape(batch, 1, m * n))

    def cholesky(self, matrices: Spec) -> None:
        self._factorising(matrices, matrices.dtype).cholesky(matrices)

    def solve_triangular(
        self, triangles: Spec, transpose: bool, on_right: bool, lower: bool, sides: Spec
    ) -> None:
        system = self._factorising(triangles, triangles.dtype)
        system.solve_triangular(transpose, on_right, lower, sides)

    # LAPACK is column-major, so these two copy faster if they work on the transposes.

    def invert(self, matrices: Spec, out: Spec) -> None:
        self._factorising(matrices.transpose(0, 2, 1), matrices.dtype).inv(out.transpose(0, 2, 1))

    def determinant_factors(self, matrices: Spec, factors: Spec) -> None:
        self._factorising(matrices.transpose(0, 2, 1), matrices.dtype).determinant_factors(factors)

    def factorise(self, name: str, a: Spec, *args: Any) -> None:
        getattr(self._factorising(a, np.promote_types(a.dtype, float64)), name)(*args)

    def fourier(self, kind: str, n: int, data: Spec, scale: Spec, out: Spec) -> None:
        name = f"rfft_n_{'odd' if n % 2 else 'even'}" if kind == "rfft" else kind
        axes = (2, 0, 1) if data.shape[2] == 1 else (0, 2, 1)
        loop = _fourier_loop(name, f"{data.dtype.char}{scale.dtype.char}->{out.dtype.char}")
        self._emit(_core.fourier_step, loop, data.transpose(*axes), scale, out.transpose(*axes))

    def _emit(self, make: MakeSteps, *args: Any) -> None:
        made = self._cells.make(make, *args)
        self.emitted += made if isinstance(made, list) else [made]

    def _factorising(self, a: Spec, dtype: DType) -> "Factorising":
        from plait.ops.backends.cpu.factorising import Factorising  # to keep the import short

        _load_blas()
        return Factorising(self, self._lapack, a, dtype)

    def _lapack(self, *jobs: "Job") -> None:
        cost = sum(each.cost for each in jobs) // len(jobs)
        workspace = max(each.workspace_bytes for each in jobs)
        tokens = [token for each in jobs for token in each.tokens]
        self._emit(_core.lapack_step, len(jobs[0].batch), cost, workspace, *tokens)

    def _reduce_bools(self, function: str, data: Spec, out: Spec) -> None:
        """Any byte but 0 is true, so it takes the extreme of the bytes and clips that to 1."""
        as_bytes = Spec(data.shape, data.strides, uint8, data.context, data.slot, data.offset)
        self.reduce(function, as_bytes, out)
        self.elementwise("minimum", (out, self.constant(1, uint8)), out)

    def _map(self, loop: _core.Loop, inputs: tuple[Spec, ...], out: Spec) -> None:
        self._emit(_core.map_step, loop, *[i.broadcast_to(out.shape) for i in inputs], out)


_cast_loop = cache(_core.cast_loop)
_complex_cast_loop = cache(_core.complex_cast_loop)
_select_loop = cache(_core.select_loop)
_vector_loop = cache(_core.vector_loop)


def _is_one_per_row(offsets: Spec) -> bool:
    """Whether the offsets are constant along the last axis."""
    strides = [s for s, size in zip(offsets.strides, offsets.shape, strict=True) if size > 1]
    return strides[-1:] == [0]


@cache
def _element_loop(instruction_set: str, function: str, dtype: DType) -> _core.Loop:
    is_native_float = dtype in (float32, float64)
    if function in ARITHMETIC and is_native_float:
        return _core.arithmetic_loop(instruction_set, function, dtype)
    if function == "power" and is_native_float:
        multiply = _element_loop(instruction_set, "multiply", dtype)
        return _core.power_loop(_numpy_loop(function, dtype, dtype), multiply, dtype)
    if function in ("sin", "cos") and dtype == float64:
        return _core.circular_loop(instruction_set, function)
    is_own = function == "sqrt" and is_native_float
    if is_own or function not in NUMPY_LOOPS or (function == "negative" and dtype != float16):
        try:
            return _core.own_loop(function, dtype)
        except ValueError:
            raise ValueError(
                f"the CPU has no function {function}({dtype}) in `own_loop` of "
                "ops/backends/cpu/native/element_loops.cpp"
            ) from None
    return _numpy_loop(function, dtype, dtype)


@cache
def _numpy_loop(name: str, dtype: DType, out: DType) -> _core.Loop:
    ufunc = getattr(np, name)
    per_byte = NUMPY_LOOPS.get(name, 0.05 if out.kind == "b" else 1.0)
    cost = per_byte * dtype.itemsize + FLOAT16_COST * (dtype == float16)
    index = ufunc.types.index(f"{dtype.char * ufunc.nin}->{out.char}")
    if dtype.kind == "c" and out.kind != "b":
        cost = COMPLEX_COSTS.get(name, 30.0)
    loop = _core.numpy_loop(ufunc, index, cost, name not in POSITION_DEPENDENT)
    if dtype.kind == "c" and name == "power":
        return _core.complex_power_loop(loop, _numpy_loop("square", dtype, dtype), dtype)
    return loop


@cache
def _fourier_loop(name: str, types: str) -> _core.Loop:
    ufunc = getattr(vars(np.fft)["_pocketfft_umath"], name)
    return _core.numpy_loop(ufunc, ufunc.types.index(types), FOURIER_COST, False)


@cache
def _number_comparison_loop(name: str, dtype: DType, position: int) -> _core.Loop:
    if_below, if_above = (
        bool(getattr(np, name)(*((0, number) if position else (number, 0)))) for number in (-1, 1)
    )
    of_integers = _numpy_loop(name, dtype, bool_)
    return _core.number_comparison_loop(of_integers, dtype, position, if_below, if_above)


@cache
def _load_blas() -> None:
    package = importlib.util.find_spec("scipy_openblas32")
    folder = Path(package.origin).parent / "lib" if package and package.origin else None
    libraries = sorted(folder.glob("libscipy_openblas*")) if folder else []
    if not libraries:
        raise PlaitError("matrix products need OpenBLAS: pip install scipy-openblas32")
    _core.load_blas(str(libraries[0]))
