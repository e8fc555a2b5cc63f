"""Python's side of the graph that autograd records, which `native/graph.h` describes."""

from collections.abc import Sequence
from typing import Any, NoReturn

from plait import _core
from plait.arrays._array import NDArray
from plait.engine._errors import AutogradError
from plait.ops.core.dtypes import accumulation_dtype, compute_dtype
from plait.ops.core.gradients import SparseGradient, Vjp
from plait.ops.dispatch.binding import functions

F: Any = functions(NDArray, False)

Origin = tuple[_core.autograd.Node, int]
"""An array's `_origin`: the node that computed it, and its position among that node's results."""


def origin_of(value: object) -> Origin | None:
    """None for a constant. As in MXNet, that includes a result whose graph has been released."""
    origin: Origin | None = value._origin if isinstance(value, _core.Array) else None
    return None if origin is None or origin[0].is_released else origin


def is_tracked(value: object) -> bool:
    return origin_of(value) is not None


def is_variable(array: _core.Array) -> bool:
    return array._origin is not None and array._origin[0].is_leaf


def base_of(array: _core.Array) -> _core.Array:
    """The array that a view was ultimately taken from, or the array itself if it is no view."""
    return array if array._base is None else array._base


def has_same_layout(a: _core.Array, b: _core.Array) -> bool:
    return (a.shape, a._offset, a._strides, a._dtype) == (b.shape, b._offset, b._strides, b._dtype)


def origin_without_gradient(name: str, result: _core.Array, sources: Sequence[Origin]) -> Origin:
    """The origin of a step that refuses a backward pass which needs its gradient."""
    vjps = [Vjp(0, None, ())] * len(sources)
    return _core.autograd.make_node(name, (result,), [*sources], vjps), 0


def refuse_overwritten(name: str, saved: _core.Array, is_result: bool) -> NoReturn:
    raise AutogradError(
        f"backward: the gradient of {name} needs its {'result' if is_result else 'input'} of shape "
        f"{saved.shape}, but {saved._last_writer} has written to that array since. Write to a "
        "copy, or write after the backward pass"
    )


_core.lend(
    NDArray=NDArray,
    F=F,
    SparseGradient=SparseGradient,
    compute_dtype=compute_dtype,
    accumulation_dtype=accumulation_dtype,
    refuse_overwritten=refuse_overwritten,
)
