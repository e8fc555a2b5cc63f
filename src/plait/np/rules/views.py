"""Reshapes, transposes and broadcasts. Each result is a view wherever strides can express it."""

from collections.abc import Callable, Iterator
from typing import Any

from plait.engine._errors import ArgumentError
from plait.np.rules.adapting import compose
from plait.np.rules.face import NP
from plait.np.rules.options import check_order
from plait.ops.core import attributes
from plait.ops.core.axes import inverse_order, moveaxis_order, squeezed_shape, swapaxes_order
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import int8
from plait.ops.core.gradients import strided_gradient
from plait.ops.core.plans import Composition, Plan, RuleResult, View
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import (
    Shape,
    Spec,
    broadcast_shapes,
    check_assignable,
    contiguous_strides,
    reshaped_view,
)
from plait.ops.library.shape import slicing
from plait.ops.library.shape.reshaping import infer_size, reshape_plan

_CUBE = Data((2, 3, 4))


def _one_array() -> Iterator[Call]:
    return map(call, (_CUBE, Data(()), Data((3, 0), int8)))


def _reshaped(data: Spec, shape: Shape, copy: bool | None = None) -> Plan | View:
    view = None if copy else reshaped_view(data, shape)
    if view is None and copy is False:
        raise ArgumentError(f"this view of shape {data.shape} needs a copy to have shape {shape}")
    return reshape_plan(data, shape) if view is None else View(data, view)


def _reshape_samples() -> Iterator[Call]:
    yield from (call(_CUBE, shape) for shape in (-1, (6, 4), (2, 3, 2, 1, -1)))
    yield call(Data((1,)), (), copy=True)


@declare(_reshape_samples, face=NP)
def reshape(a: Spec, /, shape: Any, order: Any = "C", *, copy: Any = None) -> Plan | View:
    """The elements in another shape, in which one size may be -1.

    It is a view if it can be. `copy=True` always copies, and `copy=False` refuses to.
    """
    check_order(order, ("C",))
    sizes = attributes.integers("shape", shape, lowest=-1)
    try:
        shape = tuple(infer_size(list(sizes), a.size))
    except ArgumentError as error:
        raise ArgumentError(f"cannot reshape {a.shape} to {sizes}: {error}") from None
    return _reshaped(a, shape, None if copy is None else attributes.flag("copy", copy))


@declare(
    lambda: [call(_CUBE, 4, -1)], face=NP, name="ndarray.reshape", spellings="", methods="reshape"
)
def reshape_method(a: Spec, /, *shape: Any, order: Any = "C", copy: Any = None) -> RuleResult:
    """As `np.reshape`. The sizes may be given one by one."""
    if not shape:
        raise ArgumentError("give the new shape, as in x.reshape(2, 3) or x.reshape((2, 3))")
    return reshape.rule(a, shape if len(shape) > 1 else shape[0], order, copy=copy)


@declare(_one_array, face=NP, methods="ravel")
def ravel(a: Spec, order: Any = "C") -> Plan | View:
    """The elements as a contiguous vector, which is a view if `a` is contiguous."""
    check_order(order, ("C",))
    return _reshaped(a, (a.size,), copy=not a.is_contiguous)


@declare(_one_array, face=NP, name="ndarray.flatten", spellings="", methods="flatten")
def flatten(a: Spec, order: Any = "C") -> Plan:
    """A copy of the elements as a vector."""
    check_order(order, ("C",))
    return reshape_plan(a, (a.size,))


@declare(lambda: (call(Data((1, 3, 1)), axis) for axis in (None, -1)), face=NP, methods="squeeze")
def squeeze(a: Spec, axis: Any = None) -> Plan | View:
    """A view without the axes of size 1, or only without `axis`, one or several."""
    return _reshaped(a, squeezed_shape(a.shape, axis))


@declare(lambda: (call(Data((2, 3)), axis) for axis in (1, (0, -1))), face=NP)
def expand_dims(a: Spec, axis: Any = 0) -> Plan | View:
    """A view with a new axis of size 1 at `axis`, one position or several."""
    rank = a.ndim + len(attributes.integers("axis", axis))
    added, sizes = attributes.axes_of((*a.shape, *[1] * (rank - a.ndim)), axis), iter(a.shape)
    return _reshaped(a, tuple(1 if at in added else next(sizes) for at in range(rank)))


def _transposed(data: Spec, order: Shape) -> View:
    return View(
        data, data.transpose(*order), lambda F, head: F.transpose(head, inverse_order(order))
    )


@declare(
    lambda: [*_one_array(), call(_CUBE, (1, -1, 0))], face=NP, spellings="transpose permute_dims"
)
def transpose(a: Spec, axes: Any = None) -> View:
    """A view with the axes in the order `axes`, or else reversed."""
    order = range(a.ndim)[::-1] if axes is None else attributes.axes_of(a.shape, axes, "axes")
    if len(order) != a.ndim:
        raise ArgumentError(f"axes {axes} must name every axis of shape {a.shape}")
    return _transposed(a, tuple(order))


@declare(
    lambda: [call(_CUBE, 2, 0, 1)],
    face=NP,
    name="ndarray.transpose",
    spellings="",
    methods="transpose",
)
def transpose_method(a: Spec, /, *axes: Any) -> RuleResult:
    """As `np.transpose`. The axes may be given one by one."""
    return transpose.rule(a, axes[0] if len(axes) == 1 else axes or None)


@declare(lambda: [call(_CUBE, 0, -1)], face=NP, methods="swapaxes")
def swapaxes(a: Spec, axis1: Any, axis2: Any) -> View:
    """A view with two axes exchanged."""
    i, j = attributes.axis_of(a.shape, axis1, "axis1"), attributes.axis_of(a.shape, axis2, "axis2")
    return _transposed(a, swapaxes_order(a.ndim, i, j))


@declare(lambda: [call(_CUBE)], face=NP)
def matrix_transpose(x: Spec, /) -> RuleResult:
    """A view with the last two axes exchanged."""
    if x.ndim < 2:
        raise ArgumentError(f"a matrix needs two axes, but the shape is {x.shape}")
    return swapaxes.rule(x, -1, -2)


@declare(lambda: [call(_CUBE, (0, 1), (-1, 0))], face=NP)
def moveaxis(a: Spec, source: Any, destination: Any) -> View:
    """A view with the axes `source` at the positions `destination`. The rest keep their order."""
    return _transposed(a, moveaxis_order(a.shape, source, destination))


def _partial_view(data: Spec, select: Callable[[Spec], Spec]) -> View:
    return View(data, select(data), lambda F, head: strided_gradient(F, head, data.shape, select))


@declare(lambda: [*_one_array(), call(_CUBE, (0, -1))], face=NP)
def flip(m: Spec, axis: Any = None) -> View:
    """A view in which the elements run backwards along `axis`, one or several, or along all."""
    axes = range(m.ndim) if axis is None else attributes.axes_of(m.shape, axis)

    return _partial_view(m, lambda data: data.flip(axes))


@declare(lambda: [call(_CUBE), call(_CUBE, -1, 2, 1), call(_CUBE, 7)], face=NP, methods="diagonal")
def diagonal(a: Spec, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> View:
    """A view of the diagonal of two axes, as the last axis. It is `offset` above the main one."""
    axes = attributes.axes_of(a.shape, (axis1, axis2), "(axis1, axis2)")
    k = attributes.integer("offset", offset)
    return _partial_view(a, lambda data: slicing.diagonal(data, k, *axes))


@declare(lambda: (call(Data((3, 1)), shape) for shape in [(2, 3, 4), (3, 0), (1, 3, 1)]), face=NP)
def broadcast_to(array: Spec, shape: Any) -> View:
    """A view stretched to `shape`. If that repeats any element, it is read-only."""
    shape = attributes.integers("shape", shape, lowest=0)
    if len(shape) < array.ndim:
        raise ArgumentError(f"shape {array.shape} has more axes than {shape}")
    check_assignable(array.shape, shape)
    contiguous_strides(shape, array.dtype)  # refuses a size that no array can have
    return View(array, array.broadcast_to(shape))


@declare(lambda: [call(_CUBE)], face=NP)
def fliplr(m: Spec) -> RuleResult:
    """`flip` along the second axis."""
    return flip.rule(m, 1)


@declare(lambda: [call(_CUBE)], face=NP)
def flipud(m: Spec) -> RuleResult:
    """`flip` along the first axis."""
    return flip.rule(m, 0)


@declare(lambda: [call(Data((3, 1)), Data((4,)), Data((), int8))], face=NP)
def broadcast_arrays(*args: Spec) -> Composition:
    """Views of the arrays, all in the shape that they broadcast to."""
    shape = broadcast_shapes([each.shape for each in args] or [()])
    return compose(lambda F, *arrays: tuple(F.broadcast_to(a, shape) for a in arrays), *args)


def shape_with_rank(shape: Shape, rank: int) -> Shape:
    """The shape that `atleast_1d`, `atleast_2d` or `atleast_3d` gives."""
    shape = (1, *shape) if len(shape) == 1 and rank > 1 else shape
    return shape + (1,) * (rank - len(shape))


def _declare_at_least(rank: int, doc: str) -> Operator:
    def compute(F: Any, *arrays: Any) -> Any:
        views = [a if a.ndim >= rank else a.reshape(shape_with_rank(a.shape, rank)) for a in arrays]
        return views[0] if len(views) == 1 else tuple(views)

    def rule(*arys: Spec) -> Composition:
        return compose(compute, *arys)

    def samples() -> Iterator[Call]:
        yield call(_CUBE)
        yield call(Data(()), Data((3,)), Data((2, 3)))

    rule.__doc__ = doc
    return declare(samples, face=NP, name=f"atleast_{rank}d")(rule)


_declare_at_least(1, "Each array with at least one axis.")
_declare_at_least(2, "Each array with at least two axes. A vector becomes a row.")
_declare_at_least(3, "Each array with at least three axes: those of `atleast_2d`, and a last one.")


def slice_along(array: Any, axis: int, start: int | None, stop: int | None) -> Any:
    """For compositions: the view `array[start:stop]` along that axis."""
    return array[(*[slice(None)] * axis, slice(start, stop))]
