"""New arrays, copies and assignment."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.exceptions import ComplexWarning

from plait import _core
from plait.engine._context import Context
from plait.np.rules.adapting import compose
from plait.np.rules.counting import arange_plan
from plait.np.rules.face import NP
from plait.np.rules.options import check_order, context_of
from plait.np.rules.promotion import dtype_of, result_type
from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, declare, plan_of
from plait.ops.core.dtypes import (
    DType,
    bool_,
    float32,
    float64,
    int8,
    int32,
    int64,
    is_float_to_integer,
)
from plait.ops.core.plans import Guard, Plan, RuleResult, Scalar, View
from plait.ops.core.samples import Data, call
from plait.ops.core.specs import Number, Operand, Shape, Sizes, Spec, Target, check_assignable
from plait.ops.library.shape import creation
from plait.ops.library.shape.copies import copy_plan


def _fill_plan(value: Operand, shape: Shape, dtype: DType, context: Context | None) -> Plan:
    """As in NumPy, a float loses its fraction with no warning, but a number must be in range."""
    if isinstance(value, Spec):
        check_assignable(value.shape, shape)
        plan = copy_plan(value, shape, dtype, context)
        return plan._replace(gradients=()) if is_float_to_integer(value.dtype, dtype) else plan
    if not isinstance(value, Number) or dtype.kind in "fc":
        return copy_plan(attributes.scalar("the value", value, dtype), shape, dtype, context)
    source = Scalar(value, float64 if value.is_real or dtype == bool_ else dtype)
    plan = copy_plan(source, shape, dtype, context)
    if dtype == bool_ or not value.is_real:
        return plan
    limits, message = np.iinfo(dtype), f"{{{value.position}}} is outside the range of {dtype}"
    below, above = Scalar(limits.min - 1, float64), Scalar(limits.max + 1, float64)
    guards = [Guard(below, source, True, message), Guard(source, above, True, message)]
    return plan._replace(guards=guards)


def _like(a: Spec, dtype: Any, shape: Any, device: Any) -> tuple[Shape, DType, Context]:
    sizes = a.shape if shape is None else attributes.integers("shape", shape, lowest=0)
    return sizes, dtype_of(dtype, a.dtype), context_of(device, a.context)


def _declare_creator(name: str, what: str, value: int | None) -> tuple[Operator, Operator]:
    """Declares a creator, and its `_like` form."""

    def plan(shape: Shape, dtype: DType, context: Context) -> Plan:
        if value is None:
            return plan_of(creation.empty, shape, context, dtype)
        return _fill_plan(value, shape, dtype, context)

    def rule(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Plan:
        check_order(order)
        sizes = attributes.integers("shape", shape, lowest=0)
        return plan(sizes, dtype_of(dtype), context_of(device))

    def like(
        a: Spec, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
    ) -> Plan:
        check_order(order)
        return plan(*_like(a, dtype, shape, device))

    rule.__doc__ = f"An array of {what}. The dtype is float64 unless given."
    like.__doc__ = f"An array of {what}, with the shape, dtype and device of `a` unless given."
    size = (2, 0 if value is None else 3)  # values that are not set cannot be compared
    return (
        declare(lambda: [call(size), call(size, bool)], face=NP, name=name)(rule),
        declare(lambda: [call(Data(size)), call(Data(size), int)], face=NP, name=f"{name}_like")(
            like
        ),
    )


_declare_creator("empty", "values that are not set", None)
_declare_creator("zeros", "zeros", 0)
_declare_creator("ones", "ones", 1)


def _fill_values() -> Iterator[tuple[Any, DType]]:
    yield from ((value, dtype) for value in (7, -2.5) for dtype in (float32, int8, bool_))
    yield Data((3,)), float32


@declare(lambda: [call((), True), *(call((2, 3), *each) for each in _fill_values())], face=NP)
def full(
    shape: Any, fill_value: Operand, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Plan:
    """An array filled with a number or a broadcast array, whose dtype it has unless given."""
    check_order(order)
    dtype = result_type(fill_value) if dtype is None else dtype_of(dtype)
    context = context_of(device, fill_value.context if isinstance(fill_value, Spec) else None)
    return _fill_plan(fill_value, attributes.integers("shape", shape, lowest=0), dtype, context)


@declare(lambda: (call(Data((2, 3), dtype), value) for value, dtype in _fill_values()), face=NP)
def full_like(
    a: Spec,
    fill_value: Operand,
    dtype: Any = None,
    order: Any = "K",
    *,
    shape: Any = None,
    device: Any = None,
) -> Plan:
    """An array of `fill_value`, with the shape, dtype and device of `a` unless given."""
    check_order(order)
    return _fill_plan(fill_value, *_like(a, dtype, shape, device))


@declare(
    lambda: (call(Data((2, 3), dtype), value) for value, dtype in _fill_values()),
    face=NP,
    spellings="",
)
def assign(target: Target, value: Operand) -> Plan:
    """Write a number, or broadcast and convert an array, to all of `target`."""
    return _fill_plan(value, target.shape, target.dtype, None)._replace(into=target)


@declare(lambda: [call(4), call(5, 0, -1.5), call(1, 9, 3, float32)], face=NP)
def arange(
    start: Sizes = None, stop: Sizes = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Plan:
    """Values from `start` up to, and not including, `stop`. With one bound, from 0 to it.

    The dtype is int64 if all the numbers are integers, and otherwise float64, unless given.
    """
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    given = {"start": start, "stop": stop, "step": 1 if step is None else step}
    numbers = [attributes.real(name, value) for name, value in given.items()]
    dtype = dtype_of(dtype, int64 if all(isinstance(n, int) for n in numbers) else float64)
    start, stop, step = numbers
    return arange_plan(start, stop, step, dtype, context_of(device))


@declare(lambda: [call(3), call(2, 4, 1, bool), call(3, k=-5), call(0)], face=NP)
def eye(N: Sizes, M: Sizes = None, k: Sizes = 0, dtype: Any = None, *, device: Any = None) -> Plan:
    """An `N` by `M` matrix of zeros, with ones on the diagonal that is `k` above the main one."""
    rows, columns = attributes.integers("the shape", (N, N if M is None else M), lowest=0)
    dtype, context = dtype_of(dtype), context_of(device)
    if columns == 0:  # which `nd` reads as square
        return _fill_plan(0, (rows, 0), dtype, context)
    return plan_of(creation.eye, rows, columns, k, context, dtype)


@declare(lambda: [call(3), call(2, bool)], face=NP)
def identity(n: Sizes, dtype: Any = None, *, device: Any = None) -> Plan:
    """The identity matrix of size `n`."""
    return plan_of(eye, n, dtype=dtype, device=device)


@declare(lambda: [call(Data((2, 3))), call(Data((), int32))], face=NP, methods="copy")
def copy(a: Spec, order: Any = "K") -> Plan:
    """A contiguous copy on the same device."""
    check_order(order)
    return copy_plan(a, a.shape, a.dtype)


@declare(
    lambda: (call(Data((2, 3)), dtype) for dtype in (float, int, bool)), face=NP, methods="astype"
)
def astype(x: Spec, /, dtype: Any, *, copy: Any = True, device: Any = None) -> RuleResult:
    """A copy in another dtype. With `copy=False`, the array itself if nothing would change."""
    dtype, context = dtype_of(dtype), context_of(device, x.context)
    if not attributes.flag("copy", copy) and dtype == x.dtype and context is x.context:
        return View(x)
    if x.is_complex and dtype.kind not in "cb":

        def compute(F: Any, x: Any) -> Any:
            attributes.warn(f"np.astype: {dtype} drops the imaginary part", ComplexWarning)
            # A capture cannot follow `view_as`, so this code runs, and warns, at every call.
            return F.astype(_core.view_as(F.real(x), type(x)), dtype, device=context)

        return compose(compute, x)
    plan = copy_plan(x, x.shape, dtype, context)
    return plan._replace(gradients=()) if is_float_to_integer(x.dtype, dtype) else plan
