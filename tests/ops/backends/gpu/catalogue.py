"""The kernels that the product can ask for, found by laying each step with each dtype."""

from functools import cache

import plait
from plait import _core
from plait.ops.backends.gpu.commands import KernelLaunch
from plait.ops.backends.gpu.expressions import Expression, Load, Operation, Store
from plait.ops.backends.gpu.functions import COMPLEX_FUNCTIONS, FUNCTIONS
from plait.ops.backends.gpu.reducing import Reduction
from plait.ops.backends.gpu.sampling import DISTRIBUTIONS
from plait.ops.backends.gpu.steps import GpuSteps
from plait.ops.backends.gpu.tiling import tiling_of
from plait.ops.core.cells import GATES, KEPT, Recurrence, RecurrenceGradients
from plait.ops.core.dtypes import (
    COMPLEX,
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMERIC,
    UNSIGNED,
    accumulation_dtype,
    bool_,
    float16,
    float32,
    float64,
    int64,
)
from plait.ops.core.scalar_arguments import ScalarArguments
from plait.ops.core.specs import collapse_axes
from plait.ops.core.steps import OPTIMISERS, REDUCTIONS, SOFTMAXES, reduction_dtype
from plait.ops.core.windows import Convolution, Epilogue, Window

TILED = [*zip(UNSIGNED, UNSIGNED, strict=True), (float64, float16), (bool_, int64), COMPLEX]
"""The dtypes of the source and the output of some tiled copies: each width, and three casts."""


def emit_functions(steps, length):
    for name, function in FUNCTIONS.items():
        for dtype in function.dtypes:
            data = steps.scratch((length,), dtype)
            if name != "cast":
                steps.elementwise(name, (data,) * function.arity, data)


def emit_complex_functions(steps, length):
    for dtype in COMPLEX:
        data, real = steps.scratch((length,), dtype), steps.scratch((length,), float16)
        for name, function in COMPLEX_FUNCTIONS.items():
            steps.elementwise(name, (data,) * function.arity, data)
        steps.copy(real, data)
        steps.copy(data, steps.scratch((length,), bool_))


def emit_copies(steps, length):
    for source in DTYPES:
        for dtype in DTYPES:
            steps.copy(steps.scratch((length,), source), steps.scratch((length,), dtype))


def emit_tiled_copies(steps, length):
    for source, dtype in TILED:
        turned = steps.scratch((length, 17), source).transpose(1, 0)
        steps.copy(turned, steps.scratch(turned.shape, dtype))


def emit_updates(steps, length):
    for dtype in FLOATS:
        weight, settings = steps.scratch((length,), dtype), [steps.constant(0, float64)] * 7
        for count, rule in enumerate(OPTIMISERS):
            steps.update(rule, settings, weight, weight, [weight] * count, weight)


def emit_indices_and_ranges(steps, length):
    for dtype in NUMERIC:
        array, offsets = steps.scratch((length,), dtype), steps.scratch((length,), int64)
        for wraps, number in (False, int64), (True, float64):
            steps.clamped_offsets(array, wraps, 5, 4, offsets)
            steps.arange(steps.constant(0, number), steps.constant(1, number), array)


def emit_draws(steps, length):
    seed = steps.scratch((2,), int64)
    for distribution in DISTRIBUTIONS:
        for dtype in INTEGERS if distribution == "randint" else FLOATS:
            kind = {"uniform": dtype, "randint": int64}.get(distribution, float64)
            parameter = steps.constant(1, kind)
            steps.random(distribution, seed, parameter, parameter, steps.scratch((length,), dtype))


def emit_reductions(steps, length):
    for dtype in DTYPES:
        data = steps.scratch((1, length, 1), dtype)
        for function, combine in REDUCTIONS.items():
            if function == combine or dtype in FLOATS:
                steps.reduce(
                    function, data, steps.scratch((1, 1, 1), reduction_dtype(function, dtype))
                )
        for largest in (False, True) if length else ():
            steps.arg_extreme(data, largest, steps.scratch((1, 1, 1), int64))
        if length and dtype == accumulation_dtype(dtype):
            steps.cumsum(data, False, data)


def emit_sum_of_products(steps, x, y, updated, out):
    """A pass that sums `x * y` along the middle axis, and adds `x` to `updated`."""
    dtype = x.dtype
    loads = [Load(array, dtype) for array in (1, 2, 3)]
    operations = Operation("multiply", (0, 1), dtype), Operation("add", (2, 0), dtype)
    expression = Expression((*loads, *operations), (Store(3, 0), Store(4, 3)))
    products = steps.scratch(x.shape, dtype)
    partials = steps.scratch((out.size, tiling_of(x.shape).segments), out.dtype)
    reduction = Reduction("Sum", products, partials, out)
    steps.reduce_mapped(reduction, expression, [products, x, y, updated], [])


def emit_fused_reductions(steps, length):
    for dtype in bool_, *FLOATS:
        x = steps.scratch((1, length, 1), dtype)
        emit_sum_of_products(
            steps, x, x, x, steps.scratch((1, 1, 1), reduction_dtype("sum", dtype))
        )


def emit_softmaxes(steps, length):
    for dtype in FLOATS:
        data = steps.scratch((1, length, 1), dtype)
        for function in SOFTMAXES:
            steps.softmax(function, (data,), None, 1, data)
            steps.softmax(f"{function}_backward", (data, data), None, 1, data)


def emit_rankings(steps, length):
    for dtype in DTYPES:
        for size in min(length, 5), length:  # a short row has a kernel of its own
            data = steps.scratch((1, size, 1), dtype)
            steps.topk(data, False, data, steps.scratch(data.shape, int64))


def emit_lookups(steps, length):
    steps.outputs_are_new = True
    offsets, numbers = steps.scratch((length,), int64), steps.scratch((length,), float64)
    for dtype in NUMERIC:
        steps.index_offsets(steps.scratch((length,), dtype), 0, 5, 8, offsets, add=False)
    steps.index_offsets(numbers, 0, 5, 8, offsets, add=False)
    steps.gather(numbers, offsets, numbers)
    for dtype in DTYPES:
        data = steps.scratch((length,), dtype)
        steps.gather(data, offsets, data)
        steps.scatter(data, offsets, data)
        if dtype == accumulation_dtype(dtype):
            steps.scatter_add(data, offsets, data)


def emit_factorisations(steps, length):
    for dtype in (float32, float64):
        matrices = steps.scratch((length, 2, 2), dtype)
        steps.cholesky(matrices)
        steps.determinant_factors(matrices, steps.scratch((length, 2), float64))


def emit_windows(steps, length, dtypes=FLOATS):
    size = min(length, 1000)  # very large images are unfolded instead
    window = Window((size,), (3,), (1,), (1,), (1,), (size,))
    layer = Convolution(window, 2, 1, 2, 2)
    for dtype in dtypes:
        data, weight = (steps.scratch(s, dtype) for s in (layer.input_shape, layer.weight_shape))
        steps.max_pool(window, data, data)
        steps.pool(window, "max", data, data, data)
        steps.unpool(window, "avg", data, None, data)
        steps.convolve(layer, data, weight, Epilogue(), data)
        steps.convolve_backward_data(layer, data, weight, None, data)
        steps.convolve_backward_weight(layer, data, data, weight)


def emit_normalisations(steps, length, dtypes=(float32, float64)):
    for dtype in dtypes:
        data, vector = steps.scratch((2, 3, length), dtype), steps.scratch((3,), dtype)
        for axes in (0, 2), (1,):
            statistics = steps.scratch((4, *collapse_axes(data.shape, axes)), dtype)
            steps.normalise(data, axes, 1e-3, vector, vector, data, statistics)
            steps.normalise_backward(data, data, axes, vector, statistics, data, vector, vector)


def emit_cells(steps, length, dtypes=(float32, float64)):
    for dtype in dtypes:
        for mode, gates in GATES.items():
            states, shares = (steps.scratch((1, 2, count * length), dtype) for count in (1, gates))
            state, kept = states.row(0), steps.scratch((1, KEPT[mode], 2, length), dtype)
            cell = state if mode == "lstm" else None
            run = Recurrence(mode, None, state, cell, states, kept)
            steps.recurrent_cell(run, shares, shares, shares.row(0).row(0))
            steps.recurrent_cell_backward(
                run, RecurrenceGradients(states, shares, shares, state, cell)
            )


MAPS = [
    emit_functions,
    emit_complex_functions,
    emit_copies,
    emit_tiled_copies,
    emit_updates,
    emit_indices_and_ranges,
    emit_draws,
]
FAMILIES = [
    *MAPS,
    emit_reductions,
    emit_fused_reductions,
    emit_softmaxes,
    emit_rankings,
    emit_lookups,
    emit_factorisations,
    emit_windows,
    emit_normalisations,
    emit_cells,
]
"""Functions of (steps, length). Together they emit every step, on arrays of about that length."""


def new_steps():
    return GpuSteps(ScalarArguments(_core.Plan(), plait.cpu()))


def launches(emit, *arguments):
    """Those that `emit(steps, *arguments)` emits."""
    steps = new_steps()
    emit(steps, *arguments)
    return [command for command in steps.emitted if isinstance(command, KernelLaunch)]


def launches_of_every_step(length):
    return [launch for emit in FAMILIES for launch in launches(emit, length)]


@cache
def kernels():
    """Each CudaKernel, with one KernelLaunch of it."""
    return {launch.kernel: launch for launch in launches_of_every_step(1000)}
