"""Reductions, the positions of extremes, and running totals."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from plait.np.rules.adapting import stand_in_for, with_destination
from plait.np.rules.complex_plans import running_plan
from plait.np.rules.face import NP
from plait.np.rules.promotion import mean_type, sum_type
from plait.ops.core import attributes
from plait.ops.core.axes import AxisOf
from plait.ops.core.complex_numbers import check_keeps_imaginary
from plait.ops.core.declaration import Operator, declare, plan_of
from plait.ops.core.dtypes import DType, bool_, float32, float64, int8, int64, uint8
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan, Scalar
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import (
    OptionalNumber,
    OptionalTarget,
    Shape,
    Spec,
    collapse_axes,
    drop_axes,
)
from plait.ops.core.steps import Steps
from plait.ops.library.reduce import cumulative
from plait.ops.library.reduce.extremes import arg_extreme_plan
from plait.ops.library.reduce.reductions import (
    EXTREME_EPSILONS,
    PRODUCT_EPSILONS,
    SUM_EPSILONS,
    reduction_plan,
)
from plait.ops.library.shape.copies import copy_plan

_OVER = "It is taken over `axis`, one or several, or by default over everything."


def reduced_axes_and_shape(shape: Shape, axis: Any, keepdims: Any) -> tuple[Shape, Shape]:
    """The axes that are reduced, and the shape of the result."""
    axes = tuple(range(len(shape))) if axis is None else attributes.axes_of(shape, axis)
    if attributes.flag("keepdims", keepdims):
        return axes, collapse_axes(shape, axes)
    return axes, drop_axes(shape, axes)


def _element_dtype(data: Spec, dtype: DType) -> DType:
    """NumPy converts each element to `dtype` first, which matters only if that loses something."""
    return data.dtype if np.can_cast(data.dtype, dtype) else dtype


def _with_initial(plan: Plan, function: str, initial: object) -> Plan:
    """Combines each element of a reduction's result with `initial`, if that is given."""
    if initial is None:
        return plan
    start = attributes.scalar("initial", initial, plan.outputs[0].dtype)

    def reference(xp: ModuleType, data: Any, start: Any) -> Any:
        return getattr(xp, function)(plan.reference(xp, data), start)

    def kernel(steps: Steps, data: Spec, start: Spec, out: Spec) -> None:
        assert plan.kernel
        plan.kernel(steps, data, out)
        steps.elementwise(function, (out, start), out)

    def scaled(own: Gradient) -> Gradient:
        def compute(F: Any, head: Any, factor: float, *needs: Any) -> Any:
            assert own.compute
            return own.compute(F, head * factor, *needs)

        return Gradient(own.of, own.compute and compute, start.source, *own.needs)

    gradients = [*map(scaled, plan.gradients)] if function == "multiply" else plan.gradients
    inputs = [*plan.inputs, start]
    return plan._replace(
        inputs=inputs, reference=reference, kernel=plan.kernel and kernel, gradients=gradients
    )


def _samples(**options: Any) -> Iterator[Call]:
    yield from (call(Data((3, 4), dtype, tame=True), 0) for dtype in (float32, uint8, bool_))
    yield call(Data((), tame=True))
    yield call(Data((2, 3), tame=True), keepdims=True)
    yield from (call(Data((2, 3), tame=True), -1, **{key: value}) for key, value in options.items())


def _declare_total(
    name: str, doc: str, function: str, epsilons: float, methods: str = ""
) -> Operator:
    def rule(
        a: Spec,
        axis: Any = None,
        dtype: Any = None,
        out: OptionalTarget = None,
        keepdims: Any = False,
        initial: OptionalNumber = None,
    ) -> Plan:
        dtype = sum_type(a, dtype, out)
        axes, shape = reduced_axes_and_shape(a.shape, axis, keepdims)
        plan = reduction_plan(name, a, axes, shape, dtype, _element_dtype(a, dtype))
        return with_destination(_with_initial(plan, function, initial), out)

    rule.__doc__ = f"""{doc}, starting from `initial`.

    {_OVER} Unless it is given, the dtype is that of floats, uint64 for unsigned integers,
    and otherwise int64.
    """
    return declare(
        lambda: _samples(initial=2, dtype=int8),
        face=NP,
        name=name,
        methods=methods,
        epsilons=epsilons,
    )(rule)


_declare_total("sum", "The sum", "add", SUM_EPSILONS, "sum")
_declare_total("nansum", "The sum of all but NaN", "add", SUM_EPSILONS)
_declare_total("prod", "The product", "multiply", PRODUCT_EPSILONS, "prod")
_declare_total("nanprod", "The product of all but NaN", "multiply", PRODUCT_EPSILONS)


@declare(lambda: _samples(dtype=float64), face=NP, methods="mean", epsilons=SUM_EPSILONS)
def mean(
    a: Spec, axis: Any = None, dtype: Any = None, out: OptionalTarget = None, keepdims: Any = False
) -> Plan:
    """The mean over `axis`, one or several, or over everything. For integers it is float64."""
    dtype = mean_type(a, dtype, out)
    cast_to = None if dtype.kind == "f" else _element_dtype(a, dtype)
    return with_destination(
        reduction_plan("mean", a, *reduced_axes_and_shape(a.shape, axis, keepdims), dtype, cast_to),
        out,
    )


def _extreme_plan(
    kind: str, data: Spec, axes: Shape, shape: Shape, dtype: DType, if_empty: object
) -> Plan:
    if if_empty is not None and any(data.shape[axis] == 0 for axis in axes):
        start = attributes.scalar("initial", if_empty, dtype)
        return copy_plan(start, shape, dtype, data.context)
    return reduction_plan(kind, data, axes, shape, dtype, cast_to=dtype, splits_ties=True)


def _declare_extreme(name: str, which: str) -> Operator:
    def rule(
        a: Spec,
        axis: Any = None,
        out: OptionalTarget = None,
        keepdims: Any = False,
        initial: OptionalNumber = None,
    ) -> Plan:
        plan = _extreme_plan(
            name, a, *reduced_axes_and_shape(a.shape, axis, keepdims), a.dtype, initial
        )
        if not isinstance(plan.inputs[0], Scalar):
            plan = _with_initial(plan, f"{name}imum", initial)
        return with_destination(plan, out)

    rule.__doc__ = f"The {which} of the elements and `initial`, or NaN if there is one.\n\n{_OVER}"
    return declare(
        lambda: [*_samples(initial=0.05), call(Data((0, 2)), 0, initial=1)],
        face=NP,
        name=name,
        spellings=f"{name} a{name}",
        methods=name,
        epsilons=EXTREME_EPSILONS,
    )(rule)


_declare_extreme("max", "largest")
_declare_extreme("min", "smallest")


def _declare_truth_test(name: str, kind: str, if_empty: bool) -> Operator:
    def rule(a: Spec, axis: Any = None, out: OptionalTarget = None, keepdims: Any = False) -> Plan:
        return with_destination(
            _extreme_plan(
                kind, a, *reduced_axes_and_shape(a.shape, axis, keepdims), bool_, if_empty
            ),
            out,
        )

    rule.__doc__ = f"Whether {name} of the elements are nonzero.\n\n{_OVER}"
    return declare(lambda: [*_samples(), call(Data((0,)))], face=NP, name=name, methods=name)(rule)


_declare_truth_test("any", "max", if_empty=False)
_declare_truth_test("all", "min", if_empty=True)


@declare(_samples, face=NP)
def count_nonzero(a: Spec, axis: Any = None, *, keepdims: Any = False) -> Plan:
    """How many elements are nonzero, over `axis`, one or several, or over everything."""
    return reduction_plan(
        "sum", a, *reduced_axes_and_shape(a.shape, axis, keepdims), int64, cast_to=bool_
    )


def _declare_arg_extreme(name: str, which: str) -> Operator:
    def rule(
        a: Spec, axis: Any = None, out: OptionalTarget = None, *, keepdims: Any = False
    ) -> Plan:
        along, (_, shape) = AxisOf.of(a, axis), reduced_axes_and_shape(a.shape, axis, keepdims)
        return with_destination(arg_extreme_plan(a, along, which == "largest", shape, int64), out)

    rule.__doc__ = f"The index of the first {which} element along `axis`, or in the flat array."
    return declare(_samples, face=NP, name=name, methods=name)(rule)


_declare_arg_extreme("argmax", "largest")
_declare_arg_extreme("argmin", "smallest")


def _running_samples() -> Iterator[Call]:
    yield from (call(Data((2, 3), dtype, tame=True)) for dtype in (float32, int8, bool_))
    yield call(Data((3, 2), tame=True), 0, float64)


def _declare_running(name: str, what: str, build: Any) -> Operator:
    def rule(a: Spec, axis: Any = None, dtype: Any = None, out: OptionalTarget = None) -> Plan:
        dtype = sum_type(a, dtype, out)
        check_keeps_imaginary(a.dtype, dtype)
        make = partial(running_plan, name) if dtype.kind == "c" else build
        return with_destination(make(a, AxisOf.of(a, axis), dtype), out)

    rule.__doc__ = (
        f"The running {what} along `axis`, or of the flat array. Dtypes are as for `sum`."
    )
    return declare(
        _running_samples, face=NP, name=name, methods=name, epsilons=cumulative.EPSILONS
    )(rule)


_declare_running("cumsum", "sum", cumulative.cumsum_plan)
_declare_running(
    "cumprod",
    "product",
    lambda a, along, dtype: plan_of(
        cumulative.running_product, stand_in_for(a, dtype, along.shape), along.axis
    ),
)
