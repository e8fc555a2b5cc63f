"""Adds calls and views to the graph. The core calls these for arrays that may have a gradient."""

import operator
from collections.abc import Sequence
from typing import Any

from plait import _core
from plait.autograd._graph import (
    OperatorNode,
    Origin,
    Saved,
    SavedVjp,
    ViewNode,
    has_same_layout,
    origin_of,
    view_like,
)
from plait.ops.core.dtypes import bool_
from plait.ops.core.gradients import Derivative, SparseGradient, Vjp, spec_of
from plait.ops.core.specs import collapse_axes


def record_call(
    derivative: Derivative,
    arrays: Sequence[Any],
    versions: Sequence[int],
    numbers: Sequence[float],
    returned: Any,
) -> None:
    """Gives the results their origins. This runs for every recorded call, so it must be fast."""
    specs = derivative.results
    if derivative.is_view:
        (vjp,) = derivative.vjps
        if source := origin_of(parent := arrays[vjp.position]):
            shift = returned._offset - parent._offset
            returned._origin = ViewNode(derivative.name, source, specs[0], shift, vjp), 0
        return
    results = returned if len(specs) > 1 else (returned,)
    sources, vjps = save_for_backward(derivative, arrays, versions, numbers, results)
    if sources:
        node = OperatorNode(derivative.name, sources, specs)
        node.vjps = vjps
        for at, result in enumerate(results):
            result._origin = node, at


def save_for_backward(
    derivative: Derivative,
    arrays: Sequence[Any],
    versions: Sequence[int],
    numbers: Sequence[float],
    results: Sequence[Any],
) -> tuple[list[Origin], list[SavedVjp]]:
    """Returns the sources and the vjps of an OperatorNode.

    `versions` were read before the call, so a write from another thread since then is detected.
    """
    sources, vjps = [], []
    for vjp in derivative.vjps:
        origin = arrays[vjp.position]._origin
        if origin is None or origin[0].is_released:
            continue
        saved: list[Saved] = []
        for at in vjp.needs:
            if at < len(arrays):
                saved.append((_core.alias(arrays[at]), versions[at], -1))
            elif 0 <= (result := at - len(arrays) - len(numbers)) < len(results):
                saved.append((_core.alias(results[result]), results[result]._version, result))
            else:
                saved.append(((*arrays, *numbers, *results, *derivative.constants)[at], -1, -1))
        sources.append(origin)
        vjps.append((vjp, saved))
    for at in derivative.zero_gradients:
        if origin := origin_of(arrays[at]):
            sources.append(origin)
    return sources, [] if derivative.results[0].dtype is bool_ else vjps


def _record_basic_index(array: _core.Array, given: object, view: _core.Array) -> None:
    source = origin_of(array)
    if source is None:
        return
    key = tuple(map(_with_integer_bounds, given if isinstance(given, tuple) else (given,)))
    shape = array.shape

    def gradient(F: Any, head: Any) -> SparseGradient:
        def add_to(total: Any, values: Any) -> None:
            part = _core.select(total, key)
            F.add(part, values, out=part)

        return SparseGradient(shape, head, add_to)

    shift = view._offset - array._offset
    view._origin = ViewNode("index", source, spec_of(view), shift, Vjp(0, gradient, ())), 0


def _with_integer_bounds(item: object) -> object:
    """A slice's bounds may be arrays, which could change before the backward pass."""
    if not isinstance(item, slice):
        return item
    return slice(
        *(x if x is None else operator.index(x) for x in (item.start, item.stop, item.step))
    )


def origin_from_base(view: Any) -> Origin | None:
    """A new origin for a view, as a strided part of the present value of its base.

    The core asks for it when a view is used after a recorded write to any part of its base. Such a
    base is contiguous, unless the view has the same layout.
    """
    base = view._base
    source: Origin | None = base._origin
    if source is None or source[0].is_released or has_same_layout(base, view):
        return source
    spec, offset, shape = spec_of(view), view._offset - base._offset, base.shape

    def gradient(F: Any, head: Any) -> SparseGradient:
        distinct = spec
        if spec.repeats_elements:
            axes = tuple(axis for axis, stride in enumerate(spec.strides) if stride == 0)
            head = F.sum(head, axes, keepdims=True)
            distinct = spec.view(collapse_axes(spec.shape, axes), spec.strides)

        def add_to(total: Any, values: Any) -> None:
            part = view_like(total, distinct, offset)
            F.add(part, values, out=part)

        return SparseGradient(shape, head, add_to)

    return ViewNode("a view", source, spec, offset, Vjp(0, gradient, ())), 0


_core.lend(
    record_call=record_call,
    record_basic_index=_record_basic_index,
    origin_from_base=origin_from_base,
)
