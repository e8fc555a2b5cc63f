"""The same elements in another shape: reshape with MXNet's codes, and its relatives."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from plait.engine._errors import ArgumentError, AxisError
from plait.ops.core import attributes
from plait.ops.core.axes import squeezed_shape
from plait.ops.core.declaration import Operator, Rule, declare
from plait.ops.core.gradients import Gradient, identity_gradient
from plait.ops.core.plans import Plan, RuleResult, View
from plait.ops.core.samples import Call, Data, arrays, call, small_arrays
from plait.ops.core.specs import Output, Shape, Sizes, Spec, insert_at
from plait.ops.core.steps import Steps

KEEP, INFER, KEEP_REST, MERGE, SPLIT = 0, -1, -2, -3, -4


def decode_shape(source: Shape, codes: Shape, reverse: bool) -> Shape:
    """The shape that `codes` make of `source`."""
    direction = -1 if reverse else 1
    try:
        sizes = _apply_codes(list(source[::direction]), list(codes[::direction]))[::direction]
        return tuple(infer_size(sizes, math.prod(source)))
    except ArgumentError as error:
        raise ArgumentError(f"cannot reshape {source} to {codes}: {error}") from None


def _apply_codes(axes: list[int], codes: list[int]) -> list[int]:
    def take(count: int, code: int) -> list[int]:
        if len(axes) < count:
            raise ArgumentError(f"no axis is left for code {code}")
        return [axes.pop(0) for _ in range(count)]

    sizes = []
    while codes:
        code = codes.pop(0)
        if code == KEEP:
            sizes += take(1, code)
        elif code == KEEP_REST:
            sizes += take(len(axes), code)
        elif code == MERGE:
            sizes.append(math.prod(take(2, code)))
        elif code == SPLIT:
            parts, codes = codes[:2], codes[2:]
            if len(parts) < 2 or min(parts) < INFER:
                raise ArgumentError(f"code {SPLIT} needs two sizes to split an axis into")
            sizes += infer_size(parts, take(1, code)[0])
        elif code >= INFER:
            sizes.append(code)
            del axes[:1]  # a plain size uses up an axis too, if there is one
        else:
            raise ArgumentError(f"{code} is neither a size nor one of the codes 0 to {SPLIT}")
    return sizes


def infer_size(sizes: list[int], total: int) -> list[int]:
    """Fills in a size of -1 so that the product is `total`, and checks that it is."""
    known = math.prod(size for size in sizes if size != INFER)
    if INFER not in sizes:
        if known != total:
            raise ArgumentError(f"{tuple(sizes)} has {known} elements, not {total}")
        return sizes
    if sizes.count(INFER) > 1:
        raise ArgumentError("only one size can be -1")
    if known == 0:
        raise ArgumentError("-1 could be any size, since another size is 0")
    if total % known:
        raise ArgumentError(f"{total} elements do not divide by {known}")
    return [total // known if size == INFER else size for size in sizes]


def reshape_plan(data: Spec, shape: Shape) -> Plan:
    """The plan that copies `data` into another shape of the same size."""

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        steps.copy(data, out.reshape(*data.shape))

    outputs, gradients = [Output(shape, data.dtype)], [Gradient(data, identity_gradient)]
    return Plan([data], outputs, lambda _, data: data.reshape(shape), kernel, gradients=gradients)


@declare(
    lambda: (call(data, (1, *data.shape[::-1])) for data in arrays()), spellings="", takes_out=False
)
def view(data: Spec, shape: Shape) -> Plan | View:
    """The same elements in exactly that shape, with no codes. A copy only if it must be."""
    assert math.prod(shape) == data.size, f"{data} cannot have shape {shape}"
    return View(data, data.reshape(*shape)) if data.is_contiguous else reshape_plan(data, shape)


def _samples() -> Iterator[Call]:
    yield from (call(data, -1) for data in arrays())
    for codes in [(0, -1), (0, -2, 1), (-3, 0), (0, 0, -4, -1, 2), (4, 0, 2)]:
        yield call(Data((2, 3, 4)), codes)
    yield call(Data((10, 5, 4)), (-1, 0), reverse=True)
    yield call(Data((1, 1)), ())


def _target_shape(data: Spec, shape: Any, reverse: Any) -> Shape:
    codes = attributes.integers("shape", shape)
    return decode_shape(data.shape, codes, attributes.flag("reverse", reverse))


@declare(_samples, spellings="reshape Reshape")
def reshape(
    data: Spec,
    shape: Any = None,
    reverse: Any = False,
    target_shape: Any = None,
    keep_highest: Any = False,
) -> Plan:
    """A copy with the same elements in another shape.

    Beside sizes, `shape` may hold codes, which use up the axes of `data` in turn: 0 keeps an axis,
    -1 is whatever size is left, -2 keeps all the remaining axes, -3 merges two, and -4 splits one
    into the two sizes that follow. With `reverse`, both shapes are read from the right.

    `target_shape` is an older form, in which 0 is whatever size is left and `keep_highest` keeps
    the first axis.
    """
    keeps_first = attributes.flag("keep_highest", keep_highest)
    if shape is None and target_shape is not None:
        codes = [size or INFER for size in attributes.integers("target_shape", target_shape, 0)]
        shape, reverse = [KEEP, *codes[1:]] if keeps_first else codes, False
    return reshape_plan(data, _target_shape(data, shape, reverse))


@declare(_samples, name="NDArray.reshape", spellings="", methods="reshape", takes_out=False)
def reshape_view(data: Spec, *sizes: Sizes, shape: Any = None, reverse: Any = False) -> RuleResult:
    """A view with the same elements in another shape. It takes the codes of `nd.reshape`."""
    if bool(sizes) == (shape is not None):
        raise ArgumentError("give the new shape once, as in x.reshape(2, 3) or x.reshape((2, 3))")
    if sizes:
        shape = sizes[0] if len(sizes) == 1 else sizes
    return view.rule(data, _target_shape(data, shape, reverse))


def _axis_range(side: str, shape: Shape, begin: Any, end: Any) -> tuple[int, int]:
    def position(name: str, value: Any, default: int) -> int:
        given = default if attributes.is_none(value) else attributes.integer(name, value)
        return given + len(shape) if given < 0 else given

    first, last = position(f"{side}_begin", begin, 0), position(f"{side}_end", end, len(shape))
    if not 0 <= first <= last <= len(shape):
        raise AxisError(f"{side} has shape {shape}, and so no axes from {begin} to {end}")
    return first, last


def _like_samples() -> Iterator[Call]:
    yield from (call(data, Data(data.shape[::-1], data.dtype)) for data in small_arrays())
    yield call(Data((6, 2)), Data((5, 2, 3)), 0, -1, 1, None)


@declare(_like_samples, methods="reshape_like")
def reshape_like(
    lhs: Spec,
    rhs: Spec,
    lhs_begin: Any = None,
    lhs_end: Any = None,
    rhs_begin: Any = None,
    rhs_end: Any = None,
) -> Plan:
    """A copy of `lhs` in the shape of `rhs`.

    With ranges, only those axes of `lhs` are replaced, by those of `rhs`.
    """
    first, last = _axis_range("lhs", lhs.shape, lhs_begin, lhs_end)
    old, new = (
        lhs.shape[first:last],
        rhs.shape[slice(*_axis_range("rhs", rhs.shape, rhs_begin, rhs_end))],
    )
    if math.prod(old) != math.prod(new):
        raise ArgumentError(f"cannot reshape {old} to {new}: they differ in size")
    return reshape_plan(lhs, (*lhs.shape[:first], *new, *lhs.shape[last:]))


def _expand_samples() -> Iterator[Call]:
    return (call(data, axis) for data in small_arrays() for axis in (0, -1))


@declare(_expand_samples)
def expand_dims(data: Spec, axis: Any) -> Plan:
    """A copy with a new axis of size 1 at position `axis`."""
    return reshape_plan(data, insert_at(data.shape, attributes.new_axis_of(data.shape, axis), 1))


def _squeeze_samples() -> Iterator[Call]:
    yield from map(call, small_arrays())
    yield from (call(Data((1, 3, 1)), axis) for axis in (None, 0, (), (0, -1)))


@declare(_squeeze_samples)
def squeeze(data: Spec, axis: Any = None) -> Plan:
    """A copy without the axes of size 1, or only without `axis`. One axis always remains."""
    return reshape_plan(data, squeezed_shape(data.shape, axis) or (1,))


@declare(
    lambda: map(call, small_arrays()), spellings="flatten Flatten", ignores_unknown_keywords=True
)
def flatten(data: Spec) -> Plan:
    """A copy with two axes: the first as it is, and all the others merged."""
    return reshape_plan(data, (math.prod(data.shape[:1]), math.prod(data.shape[1:])))


def _declare_method(function: Operator) -> Callable[[Rule], Operator]:
    """Declares the method that adds `inplace` to a function."""

    def samples() -> Iterator[Call]:
        return (call(*each.args, inplace=on) for each in function.samples() for on in (0, 1))

    name = function.name
    return declare(samples, name=f"NDArray.{name}", spellings="", methods=name, takes_out=False)


def _copy_or_view(data: Spec, copy: RuleResult, inplace: Any) -> RuleResult:
    assert isinstance(copy, Plan)
    return view.rule(data, copy.outputs[0].shape) if attributes.flag("inplace", inplace) else copy


@_declare_method(expand_dims)
def expand_dims_method(data: Spec, axis: Any, inplace: Any = False) -> RuleResult:
    """As `nd.expand_dims`, but with `inplace` it is a view."""
    return _copy_or_view(data, expand_dims.rule(data, axis), inplace)


@_declare_method(squeeze)
def squeeze_method(data: Spec, axis: Any = None, inplace: Any = False) -> RuleResult:
    """As `nd.squeeze`, but with `inplace` it is a view."""
    return _copy_or_view(data, squeeze.rule(data, axis), inplace)


@_declare_method(flatten)
def flatten_method(data: Spec, inplace: Any = False) -> RuleResult:
    """As `nd.flatten`, but with `inplace` it is a view."""
    return _copy_or_view(data, flatten.rule(data), inplace)
