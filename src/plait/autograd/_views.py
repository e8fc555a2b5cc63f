"""Gives a view a new place in the graph after a recorded write to its base."""

from typing import Any

from plait import _core
from plait.autograd._graph import Origin, has_same_layout
from plait.ops.core.gradients import SparseGradient, Vjp, as_dtype, spec_of
from plait.ops.core.specs import collapse_axes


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


_core.lend(origin_from_base=origin_from_base)
