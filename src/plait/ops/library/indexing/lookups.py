"""Lookups along one axis, which clip their indices by default, and one-hot encoding."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare, plan_of
from plait.ops.core.dtypes import DTYPES, NUMERIC, float16, float64, int32, int64
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, Indices, call, small_arrays
from plait.ops.core.specs import Operand, Output, Sizes, Spec, remove_at, replace_at
from plait.ops.core.steps import Steps
from plait.ops.library.indexing.points import UNCHECKED_MODES, Points, along_axis, gather_plan


def _take_plan(data: Spec, indices: Spec, axis: int, mode: str) -> Plan:
    attributes.check_dtype("indices", indices.dtype, NUMERIC)
    points = Points(data.shape, (axis,), (axis,), indices.shape, axis, mode)
    return gather_plan(data, [indices], points)


def _take_samples() -> Iterator[Call]:
    yield from (call(data, Indices((2, 3), 5)) for data in small_arrays(rank=1) if data.shape[0])
    for mode in UNCHECKED_MODES:
        # The dtypes differ so that the finite-difference test does not perturb the indices.
        yield from (call(Data((3, 5), float16), Data((40,), d), 1, mode) for d in NUMERIC[1:])
        yield call(Data((3, 5)), Indices((9,), 12, float16), -1, mode)
    yield call(Data((3, 10)), Data((9,), int32, prepare=lambda x: x % 10), 1, "raise")
    yield call(Data((0, 2)), Indices((0,), 1))
    yield call(Data((4,)), Indices((), 4))


@declare(_take_samples, methods="take")
def take(a: Spec, indices: Spec, axis: Any = 0, mode: Any = "clip") -> Plan:
    """The slices of `a` at `indices` along `axis`, which the axes of `indices` replace.

    An index outside the axis, and so any negative one, is moved to the nearer end in mode "clip",
    is taken modulo the size in mode "wrap", and fails in mode "raise".
    """
    mode = attributes.choice("mode", mode, [*UNCHECKED_MODES, "raise"])
    return _take_plan(a, indices, attributes.axis_of(a.shape, axis), mode)


@declare(
    lambda: (call(Indices((2, 5), 6), Data((4, 3), dtype), 4, 3) for dtype in NUMERIC),
    name="Embedding",
)
def embedding(
    data: Spec,
    weight: Spec,
    input_dim: Any = None,
    output_dim: Any = None,
    dtype: Any = None,
    sparse_grad: Any = False,
) -> Plan:
    """The row of `weight`, of shape (input_dim, output_dim), for each index. Indices are clipped.

    The result has the dtype of `weight` whatever `dtype` says, and the gradient is always dense.
    """
    attributes.dtype_of(dtype)
    attributes.flag("sparse_grad", sparse_grad)
    if weight.ndim != 2:
        raise ArgumentError(f"weight must be (input_dim, output_dim), not {weight.shape}")
    for axis, (name, size) in enumerate([("input_dim", input_dim), ("output_dim", output_dim)]):
        if size is not None and attributes.integer(name, size) != weight.shape[axis]:
            raise ArgumentError(f"{name} is {size}, but weight has shape {weight.shape}")
    return _take_plan(weight, data, 0, "clip")


def _pick_samples() -> Iterator[Call]:
    yield from (call(Data((2, 3, 4), dtype), Indices((2, 3), 6)) for dtype in DTYPES)
    yield call(Data((2, 3, 4)), Indices((2, 1, 4), 9, int32), 1, True, "wrap")
    yield call(Data((5,)), Indices((1,), 5))
    yield call(Data((0, 3)), Indices((0,), 3))


@declare(_pick_samples, spellings="pick choose_element_0index", methods="pick")
def pick(
    data: Spec, index: Spec, axis: Any = -1, keepdims: Any = False, mode: Any = "clip"
) -> Plan:
    """One element from each line along `axis`, at the position that `index` has for that line.

    `index` has the shape of `data`, with the axis left out or of size 1. `mode` is "clip" or
    "wrap", as for `take`.
    """
    attributes.check_dtype("index", index.dtype, NUMERIC)
    axis = attributes.axis_of(data.shape, axis)
    kept, dropped = replace_at(data.shape, axis, 1), remove_at(data.shape, axis)
    if index.shape not in (kept, dropped):
        raise ArgumentError(
            f"along axis {axis} of shape {data.shape}, index must have shape {dropped} or {kept}, "
            f"not {index.shape}"
        )
    points = along_axis(data.shape, axis, kept, attributes.choice("mode", mode, UNCHECKED_MODES))
    shape = kept if attributes.flag("keepdims", keepdims) else dropped or (1,)
    return gather_plan(data, [index], points, shape)


@declare(lambda: [call(Data((4, 3)), Indices((4,), 5, int32))], ignores_unknown_keywords=True)
def batch_take(a: Spec, indices: Spec) -> Plan:
    """`a[i, indices[i]]` for each row of a matrix. Indices are clipped."""
    if a.ndim != 2:
        raise ArgumentError(f"a must be a matrix, not of shape {a.shape}. Use pick")
    return plan_of(pick, a, indices)


def _one_hot_samples() -> Iterator[Call]:
    yield from (call(Data((3, 11), dtype), 5) for dtype in NUMERIC)
    yield from (call(Indices((7,), 4), 3, 0, 1, dtype) for dtype in DTYPES)
    yield from (call(Indices(shape, 4), depth) for shape in [(), (0,), (2,)] for depth in (0, 4))


@declare(_one_hot_samples, methods="one_hot")
def one_hot(
    indices: Spec, depth: Sizes, on_value: Operand = 1, off_value: Operand = 0, dtype: Any = None
) -> Plan:
    """A new last axis of size `depth`, with `on_value` at each index and `off_value` elsewhere.

    An index outside it, or negative, gives only `off_value`. The dtype is float32 unless given.
    """
    attributes.check_dtype("indices", indices.dtype, NUMERIC)
    depth, dtype = attributes.integer("depth", depth, lowest=0), attributes.dtype_of(dtype)
    on = attributes.scalar("on_value", on_value, dtype)
    off = attributes.scalar("off_value", off_value, dtype)
    shape = indices.shape

    def reference(xp: ModuleType, indices: Any, on: Any, off: Any) -> Any:
        return xp.where(xp.trunc(indices.astype(float64))[..., None] == xp.arange(depth), on, off)

    def kernel(steps: Steps, indices: Spec, on: Spec, off: Spec, out: Spec) -> None:
        """Fills with `off`, then writes once to each row: `on`, or `off` for a bad index."""
        if out.size == 0:
            return
        wide, is_inside = steps.copy_of(indices, float64), steps.scratch(shape, float64)
        steps.elementwise("greater", (wide, steps.constant(-1, float64)), is_inside)
        steps.elementwise("less", (wide, steps.constant(depth, float64)), wide)
        steps.elementwise("multiply", (is_inside, wide), is_inside)

        choices, values = steps.scratch((2,), dtype), steps.scratch(shape, dtype)
        offsets = steps.scratch(shape, int64)
        steps.copy(off, choices.row(0))
        steps.copy(on, choices.row(1))
        steps.clamped_offsets(is_inside, False, 2, dtype.itemsize, offsets)
        steps.gather(choices.row(0).broadcast_to(shape), offsets, values)

        steps.clamped_offsets(indices, False, depth, dtype.itemsize, offsets)
        steps.copy(off, out)
        steps.scatter(values, offsets, out.view(shape, out.strides[:-1]))

    return Plan([indices, on, off], [Output((*shape, depth), dtype)], reference, kernel)
