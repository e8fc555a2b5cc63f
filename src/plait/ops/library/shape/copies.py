"""Copies between arrays, dtypes and contexts, and assignment."""

from collections.abc import Iterator
from types import ModuleType
from typing import Annotated, Any

from plait import _core
from plait.engine._context import Context, cpu
from plait.ops.core import attributes
from plait.ops.core.complex_numbers import check_keeps_imaginary
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import ALL_DTYPES, DTYPES, DType, convert, float64
from plait.ops.core.gradients import Gradient, identity_gradient
from plait.ops.core.plans import Plan, RuleResult, Scalar, View, Writes
from plait.ops.core.samples import Call, Data, arrays, call
from plait.ops.core.specs import Operand, Output, Shape, Spec, Target, check_assignable
from plait.ops.core.steps import Steps


def assigned_values(xp: ModuleType, values: Any, shape: Shape, dtype: DType) -> Any:
    """For references: what assigning `values` to an array of that shape and dtype would store."""
    without_extra_axes = values.reshape(values.shape[max(values.ndim - len(shape), 0) :])
    return xp.broadcast_to(convert(xp, without_extra_axes, dtype), shape)


def copy_plan(
    source: Spec | Scalar, shape: Shape, dtype: DType, context: Context | None = None
) -> Plan:
    """The plan that broadcasts and converts `source`."""
    check_keeps_imaginary(source.dtype, dtype)

    def reference(xp: ModuleType, source: Any) -> Any:
        return assigned_values(xp, source, shape, dtype)

    def kernel(steps: Steps, source: Spec, out: Spec) -> None:
        steps.copy(source, out)

    return Plan(
        [source],
        [Output(shape, dtype)],
        reference,
        kernel,
        Writes.ELEMENTWISE,
        context=context,
        crosses_devices=True,
        gradients=[Gradient(source, identity_gradient)],
    )


def identity_plan(data: Spec) -> Plan:
    """The plan that copies `data` unchanged. `out` must be on the same device."""
    return copy_plan(data, data.shape, data.dtype)._replace(crosses_devices=False)


def _array_samples() -> Iterator[Call]:
    return map(call, arrays())


@declare(
    _array_samples,
    spellings="stop_gradient BlockGrad",
    true_gradient=False,
    ignores_unknown_keywords=True,
)
def stop_gradient(data: Spec) -> Plan:
    """A copy through which no gradient flows."""
    return copy_plan(data, data.shape, data.dtype)._replace(gradients=())


def _broadcast_samples() -> Iterator[Call]:
    yield from (call(data, (2, *data.shape)) for data in arrays())
    yield call(Data((3, 1, 1)), (3, 0, 4))
    yield call(Data((3, 1, 1)), (3, 2, 4))


@declare(_broadcast_samples, spellings="", takes_out=False)
def broadcast(data: Spec, shape: Shape) -> Plan | View:
    """`data` stretched to `shape` as NumPy does it, or itself if it has that shape."""
    check_assignable(data.shape, shape)
    return View(data) if data.shape == shape else copy_plan(data, shape, data.dtype)


def _cast_samples() -> Iterator[Call]:
    for dtype in DTYPES:
        yield from (call(Data((3, 301), source), dtype) for source in DTYPES)
    yield from (call(data, float64) for data in arrays())


@declare(
    _array_samples, spellings="identity", methods="copy __pos__", ignores_unknown_keywords=True
)
def copy(data: Spec) -> Plan:
    """A copy on the same context."""
    return copy_plan(data, data.shape, data.dtype)


@declare(lambda: [call(Data((2, 3)), "default")], spellings="", methods="tostype", takes_out=False)
def tostype(data: Spec, stype: Any) -> Plan:
    """A copy. Every array is dense, so the storage type must be "default"."""
    attributes.check_dense("stype", stype)
    return copy_plan(data, data.shape, data.dtype)


@declare(_cast_samples, spellings="cast Cast")
def cast(data: Spec, dtype: Any) -> Plan:
    """A copy in another dtype. Floats become integers by truncation, and NaN becomes 0."""
    return copy_plan(data, data.shape, attributes.dtype_of(dtype, allowed=ALL_DTYPES))


@declare(_cast_samples, spellings="", methods="astype", takes_out=False)
def astype(data: Spec, dtype: Any, copy: Any = True) -> RuleResult:
    """A copy in another dtype. With `copy=False`, the array itself if it has that dtype."""
    if (
        not attributes.flag("copy", copy)
        and attributes.dtype_of(dtype, allowed=ALL_DTYPES) == data.dtype
    ):
        return View(data)
    return cast.rule(data, dtype)


@declare(
    lambda: (call(data, cpu(1)) for data in arrays()),
    spellings="",
    methods="as_in_context as_in_ctx",
    takes_out=False,
)
def as_in_context(data: Spec, context: Any) -> Plan | View:
    """The array itself if it is on `context`, and otherwise a copy there."""
    if not isinstance(context, Context):
        raise attributes.wrong_type("context", "a Context, such as plait.cpu()", context)
    if context is data.context:
        return View(data)
    return copy_plan(data, data.shape, data.dtype, context)


def _copyto_samples() -> Iterator[Call]:
    for data in arrays():
        yield call(data, cpu(1))
        yield call(data, Data(data.shape, float64))


@declare(_copyto_samples, spellings="", methods="copyto", takes_out=False)
def copyto(data: Spec, other: Annotated[Spec | Context, _core.Role.target]) -> Plan:
    """Copy into an array of the same shape, of any dtype, or to a new array on a context."""
    if isinstance(other, Context):
        return copy_plan(data, data.shape, data.dtype, other)
    if not isinstance(other, Spec):
        raise attributes.wrong_type("other", "an array or a Context", other)
    return copy_plan(data, data.shape, other.dtype)._replace(into=other)


def _assign_samples() -> Iterator[Call]:
    for data in arrays():
        yield call(data, 1)
        yield call(data, Data((1, *data.shape[1:]), float64))


@declare(_assign_samples, spellings="", takes_out=False)
def assign(target: Target, value: Operand) -> Plan:
    """Write a number, or broadcast and convert an array, to all of `target`."""
    source = attributes.operand("the value", value, target.dtype)
    if isinstance(source, Spec):
        check_assignable(source.shape, target.shape)
    return copy_plan(source, target.shape, target.dtype)._replace(into=target)


@declare(_array_samples, spellings="", takes_out=False)
def selection(view: Spec) -> Plan | View:
    """MXNet's basic indexing: a view if it is contiguous, else a copy. A view keeps one axis."""
    if not view.is_contiguous:
        return copy_plan(view, view.shape, view.dtype)
    return View(view, None if view.shape else view.reshape(1))
