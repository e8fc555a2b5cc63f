"""Element-wise steps. All of them launch the kernel `elementwise::map`, except tiled copies."""

import math
from collections.abc import Sequence
from functools import cache

from plait.ops.backends.gpu import sources
from plait.ops.backends.gpu.arguments import (
    Axes,
    Geometry,
    geometry_of,
    index_dtype,
    input_of,
    merged_axes,
)
from plait.ops.backends.gpu.commands import (
    MAX_THREADS,
    Address,
    Argument,
    CommandSteps,
    CudaKernel,
    Memset,
    Value,
    blocks_for,
    words,
)
from plait.ops.backends.gpu.expressions import (
    PACK_BYTES,
    ElementIndex,
    Expression,
    GeneratedCode,
    Instruction,
    Load,
    Operation,
    Parameter,
    Signature,
    Store,
    call_expression,
    generate_code,
)
from plait.ops.backends.gpu.functions import FUNCTIONS, NUMPY_MEANINGS
from plait.ops.backends.gpu.sources import struct_name, type_name
from plait.ops.core.complex_numbers import check_keeps_imaginary
from plait.ops.core.dtypes import UNSIGNED, DType, int64
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.specs import Spec

MIN_TILED = 16
"""Along a shorter axis, most of a tile would be empty."""

_WORDS = {dtype.itemsize: dtype for dtype in UNSIGNED}


class MappingSteps(CommandSteps):
    def __init__(self, cells: ScalarArguments) -> None:
        super().__init__(cells)
        self.calls: list[tuple[Signature, list[Spec]]] = []
        """For fusion: each launch of one function, with its inputs and then its output."""

    def map(
        self, expression: Expression, arrays: Sequence[Spec], parameters: Sequence[Spec] = ()
    ) -> None:
        """The first array is an output, and the others are broadcast to its shape. Any strides.

        An output must be either identical to another array or disjoint from it.
        """
        if arrays[0].size == 0:
            return
        arrays = [array.broadcast_to(arrays[0].shape) for array in arrays]
        if ElementIndex() not in expression.instructions:
            arrays = _in_memory_order(*arrays)
        self._launch_map(generate_code(expression), arrays, parameters)

    def copy(self, source: Spec, out: Spec) -> None:
        check_keeps_imaginary(source.dtype, out.dtype)
        if out.size == 0:
            return
        dtypes = source.dtype, out.dtype
        if (
            source.dtype == out.dtype and not out.is_complex
        ):  # every bit is kept, even of a NaN or a bool
            dtypes = _WORDS[out.dtype.itemsize], _WORDS[out.dtype.itemsize]
        ordered_out, ordered_source = _in_memory_order(out, source.broadcast_to(out.shape))
        axes = merged_axes(ordered_source, ordered_out)
        rows = _densest_in_source(axes)
        if rows is None:
            self._call(Signature("cast", 1, *dtypes), (source,), out)
        else:
            self._copy_by_tiles(ordered_source, ordered_out, axes, rows, dtypes)

    def clear(self, out: Spec) -> None:
        if out.size and out.is_contiguous:
            self.emitted.append(Memset(out, 0))
        else:
            super().clear(out)

    def elementwise(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        dtype = inputs[0].dtype
        assert all(each.dtype == dtype for each in inputs)
        if function == "power" and dtype in FUNCTIONS["power_by_scalar"].dtypes:
            varies = any(inputs[1].broadcast_to(out.shape).strides)
            function = "power" if varies else "power_by_scalar"
        self._call(Signature(function, len(inputs), dtype, out.dtype), inputs, out)

    def ufunc(self, name: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        self.elementwise(NUMPY_MEANINGS.get(name, name), inputs, out)

    def activation(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        self.elementwise(function, inputs, out)

    def update(
        self,
        rule: str,
        settings: Sequence[Spec],
        weight: Spec,
        gradient: Spec,
        states: Sequence[Spec],
        out: Spec,
    ) -> None:
        if out.size:
            name = f"updating::Update<formulas::{struct_name(rule)}, {type_name(out.dtype)}>"
            source = sources.file_source("updating.cu")
            expression = GeneratedCode(source, name, PACK_BYTES // out.dtype.itemsize)
            self._launch_map(expression, _in_memory_order(out, weight, gradient, *states), settings)

    def clamped_offsets(
        self, indices: Spec, wraps: bool, size: int, stride: int, offsets: Spec
    ) -> None:
        numbers = (stride, size) if wraps else (stride, 0, size - 1)
        parameters = [self.constant(number, int64) for number in numbers]
        self.map(_clamped_offset_expression(indices.dtype, wraps), [offsets, indices], parameters)

    def arange(self, start: Spec, step: Spec, out: Spec) -> None:
        self.map(_arange_expression(start.dtype, out.dtype), [out], [start, step])

    def _call(self, signature: Signature, inputs: tuple[Spec, ...], out: Spec) -> None:
        self.map(call_expression(*signature), [out, *inputs])
        if out.size > 1:
            self.calls.append((signature, [*(i.broadcast_to(out.shape) for i in inputs), out]))

    def _launch_map(
        self, expression: GeneratedCode, arrays: Sequence[Spec], parameters: Sequence[Spec]
    ) -> None:
        geometry, operands, packable = map_arguments(arrays, parameters, expression.width)
        name = f"elementwise::map<{expression.struct}, {geometry.type_name}>"
        self.launch(
            CudaKernel(expression.source, name),
            blocks_for(arrays[0].size, MAX_THREADS * (expression.width if packable else 1)),
            MAX_THREADS,
            *(geometry.argument, operands, packable),
        )

    def _copy_by_tiles(
        self, source: Spec, out: Spec, axes: Axes, rows: int, dtypes: tuple[DType, DType]
    ) -> None:
        side = 32 if max(dtype.itemsize for dtype in dtypes) >= 8 else 64
        tiled: Axes = [(size, (*strides, 0, 0)) for size, strides in axes]
        for axis, starts in (rows, (side, 0)), (-1, (0, side)):
            size, strides = axes[axis]
            tiled[axis] = -(-size // side), (*(side * stride for stride in strides), *starts)
        tiles = geometry_of(tiled, index_dtype(source, out))
        types = ", ".join(map(type_name, dtypes))
        self.launch(
            sources.kernel(f"transposing::copy<{types}, {side}, {tiles.type_name}>"),
            blocks_for(math.prod(size for size, _ in tiled), 1),
            MAX_THREADS,
            tiles.argument,
            *([words(size, *strides)] for size, strides in (axes[rows], axes[-1])),
            *(source, out),
        )


def map_arguments(
    arrays: Sequence[Spec], parameters: Sequence[Spec], width: int
) -> tuple[Geometry, Argument, int]:
    """The geometry, the operands, and how many elements may be moved in packs of `width`."""
    axes = merged_axes(*arrays)
    is_packable = _allows_packs(axes, [array.dtype.itemsize for array in arrays], width)
    strides = (*axes[-1][1], *[0] * len(parameters))
    operands: list[bytes | Address | Value] = []
    for operand, stride in zip([*arrays, *parameters], strides, strict=True):
        misalignment = stride * width - 1 if is_packable and stride else 0
        operands += [*input_of(operand), words(misalignment)]
    return geometry_of(axes, index_dtype(*arrays)), operands, arrays[0].size if is_packable else 0


def _in_memory_order(*arrays: Spec) -> list[Spec]:
    """Transposes all the arrays alike, so that writes to the first are coalesced."""
    order = arrays[0].memory_order()
    return [array.transpose(*order) for array in arrays] if order else list(arrays)


def _allows_packs(axes: Axes, itemsizes: list[int], width: int) -> bool:
    """Whether each pack lies in one row, and is either broadcast or aligned like the first."""
    *outer, (length, strides) = axes
    if outer and length % width:
        return False
    return strides[0] != 0 and all(
        stride == 0
        or (stride == itemsize and all(each[i] % (width * itemsize) == 0 for _, each in outer))
        for i, (stride, itemsize) in enumerate(zip(strides, itemsizes, strict=True))
    )


def _densest_in_source(axes: Axes) -> int | None:
    """The axis along which a copy should read, if that is not the last, along which it writes."""
    distances = {
        axis: abs(strides[0])
        for axis, (size, strides) in enumerate(axes)
        if size >= MIN_TILED and strides[0]
    }
    last = len(axes) - 1
    if last not in distances:
        return None
    densest = min(distances, key=distances.__getitem__)
    return densest if distances[densest] < distances[last] else None


@cache
def _clamped_offset_expression(dtype: DType, wraps: bool) -> Expression:
    """The parameters are the stride, and then the size, or else the first and last positions."""
    bounds = [Parameter(index, int64) for index in ((1,) if wraps else (1, 2))]
    last = 3 + len(bounds)
    instructions: tuple[Instruction, ...] = (
        Load(1, dtype),
        Parameter(0, int64),
        Operation("cast", (0,), int64),
        *bounds,
        Operation("modulo" if wraps else "clip", tuple(range(2, last)), int64),
        Operation("multiply", (last, 1), int64),
    )
    return Expression(instructions, (Store(last + 1, 0),))


@cache
def _arange_expression(number: DType, result: DType) -> Expression:
    """The parameters are the start and the step."""
    instructions = (
        Parameter(0, number),
        Parameter(1, number),
        ElementIndex(),
        Operation("cast", (2,), number),
        Operation("multiply", (3, 1), number),
        Operation("add", (0, 4), number),
        Operation("cast", (5,), result),
    )
    return Expression(instructions, (Store(6, 0),))
