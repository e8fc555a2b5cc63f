"""Adds the views that no operator makes to the graph, for arrays that may have a gradient."""

import operator
from typing import Any

from plait import _core
from plait.autograd._graph import Origin, has_same_layout, origin_of
from plait.ops.core.gradients import SparseGradient, Vjp, as_dtype, spec_of
from plait.ops.core.specs import collapse_axes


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
    view._origin = _core.autograd.view_origin("index", source, view, shift, Vjp(0, gradient, ()))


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
            part = _core.autograd.view_like(total, distinct, offset)
            F.add(part, as_dtype(F, values, part._dtype), out=part)  # it may be `.real` or `.imag`

        return SparseGradient(shape, head, add_to)

    return _core.autograd.view_origin("a view", source, view, offset, Vjp(0, gradient, ()))


_core.lend(record_basic_index=_record_basic_index, origin_from_base=origin_from_base)
