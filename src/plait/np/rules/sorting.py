"""Sorting and searching."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError
from plait.np.rules.adapting import compose, stand_in_for, with_destination
from plait.np.rules.complex_plans import sorting_plan
from plait.np.rules.face import NP
from plait.np.rules.promotion import result_type
from plait.ops.core import attributes
from plait.ops.core.declaration import declare, plan_of
from plait.ops.core.dtypes import int8, int32, int64
from plait.ops.core.plans import Plan, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Spec, Target
from plait.ops.library.reduce import ranking


def _is_ascending(kind: Any, stable: Any, descending: Any) -> bool:
    """Every sort is stable, so `kind` and `stable` are only checked."""
    if kind is not None:
        attributes.choice("kind", kind, ["quicksort", "mergesort", "heapsort", "stable"])
    if stable is not None:
        attributes.flag("stable", stable)
    return not attributes.flag("descending", descending)


def _sort_samples() -> Iterator[Call]:
    yield from (call(Data((3, 4)), axis) for axis in (0, None))
    yield call(Data((7,), int32), descending=True)


@declare(_sort_samples, face=NP)
def sort(
    a: Spec, axis: Any = -1, kind: Any = None, *, stable: Any = None, descending: Any = False
) -> Plan:
    """A copy that is in order along `axis`, or with `axis=None` flat. NaN is the largest value."""
    if a.is_complex:
        return sorting_plan("sort", a, axis, _is_ascending(kind, stable, descending))
    return plan_of(ranking.sort, a, axis, _is_ascending(kind, stable, descending))


@declare(_sort_samples, face=NP, methods="argsort")
def argsort(
    a: Spec, axis: Any = -1, kind: Any = None, *, stable: Any = None, descending: Any = False
) -> Plan:
    """The indices that `sort` takes its elements from. Equal elements keep their order."""
    if a.is_complex:
        return sorting_plan("argsort", a, axis, _is_ascending(kind, stable, descending))
    return plan_of(ranking.argsort, a, axis, _is_ascending(kind, stable, descending), int64)


@declare(
    lambda: [call(Data((3, 4)), 0)], face=NP, name="ndarray.sort", spellings="", true_gradient=False
)
def sort_in_place(a: Target, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Plan:
    """Sort the array itself along `axis`."""
    return with_destination(
        plan_of(sort, a, attributes.axis_of(a.shape, axis), kind, stable=stable), a
    )


def _search_samples() -> Iterator[Call]:
    ordered = Data((6,), int8, prepare=np.sort)
    yield from (call(ordered, Data((2, 3)), side) for side in ("left", "right"))
    descending = ordered._replace(prepare=lambda values: np.sort(values)[::-1])
    backwards = Data((6,), int64, prepare=lambda _: np.arange(6)[::-1])
    yield call(descending, Data((9,), int8), sorter=backwards)


@declare(_search_samples, face=NP, methods="searchsorted")
def searchsorted(a: Spec, v: Spec, side: Any = "left", sorter: Spec | None = None) -> RuleResult:
    """Where each of `v` would go in the sorted vector `a`: before its equals, or to their "right".

    `sorter` has the indices that sort `a`, if it is not in order.
    """
    if sorter is not None:
        return compose(lambda F, a, v, at: F.searchsorted(F.take(a, at), v, side), a, v, sorter)
    if a.ndim != 1:
        raise ArgumentError(f"the sorted array must have one axis, not shape {a.shape}")
    side, dtype = attributes.choice("side", side, ["left", "right"]), result_type(a, v)
    return Plan(
        [stand_in_for(a, dtype), stand_in_for(v, dtype)],
        [Output(v.shape, int64)],
        lambda xp, a, v: xp.searchsorted(a, v, side=side),
    )
