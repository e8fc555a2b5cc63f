"""Joining arrays along an axis, and splitting one. Each kernel is a copy for each part."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan, View
from plait.ops.core.samples import Call, Data, arrays, call, small_arrays
from plait.ops.core.specs import Output, Shape, Sizes, Spec, insert_at, remove_at, replace_at
from plait.ops.core.steps import Steps

MAX_EMPTY_PARTS = 2**16  # any number divides an empty axis, and each part takes memory to plan


def _join_plan(parts: Sequence[Spec], shapes: Sequence[Shape], axis: int) -> Plan:
    """Joins `parts` along `axis`. `shapes` are their shapes, with that axis added for `stack`."""
    bounds = list(pairwise(accumulate((shape[axis] for shape in shapes), initial=0)))

    def reference(xp: ModuleType, *parts: Any) -> Any:
        return xp.concatenate([p.reshape(s) for p, s in zip(parts, shapes, strict=True)], axis)

    def kernel(steps: Steps, *specs: Spec) -> None:
        *parts, out = specs
        for part, (start, end) in zip(parts, bounds, strict=True):
            steps.copy(part, _part(out, axis, start, end, squeezed=part.ndim < out.ndim))

    def gradient(part: Spec, bounds: tuple[int, int]) -> Gradient:
        key = (*[slice(None)] * axis, slice(*bounds))
        return Gradient(part, lambda F, head: head[key])

    outputs = [Output(replace_at(shapes[0], axis, bounds[-1][1]), attributes.common_dtype(parts))]
    return Plan(parts, outputs, reference, kernel, gradients=list(map(gradient, parts, bounds)))


def _part(whole: Spec, axis: int, start: int, end: int, squeezed: bool) -> Spec:
    part = whole.narrow(axis, start, end - start)
    return (
        part.view(remove_at(part.shape, axis), remove_at(part.strides, axis)) if squeezed else part
    )


def _check_varargs(name: str, data: Sequence[object], num_args: Any) -> None:
    if not data or isinstance(data[0], tuple):
        raise attributes.wrong_type("data", f"arrays one by one, as in {name}(*arrays)", data)
    attributes.check_varargs(data, num_args)


def _concat_plan(parts: Sequence[Spec], name: str, given: Any) -> Plan:
    first = parts[0].shape
    axis = attributes.axis_of(first, given, name)
    for part in parts:
        if part.ndim != len(first) or replace_at(part.shape, axis, first[axis]) != first:
            raise ArgumentError(
                f"shapes may differ only along {name} {axis}, "
                f"but {first} and {part.shape} are given"
            )
    return _join_plan(parts, [part.shape for part in parts], axis)


def _concat_samples() -> Iterator[Call]:
    for data in arrays():
        for axis in range(len(data.shape)):
            others = [Data(replace_at(data.shape, axis, size), data.dtype) for size in (0, 2)]
            yield call(data, *others, dim=axis)
    yield call(*[Data((2, 1))] * 70)


@declare(_concat_samples, spellings="concat Concat")
def concat(*data: Spec, dim: Any = 1, num_args: Any = None) -> Plan:
    """Join arrays, given one by one, along axis `dim`."""
    _check_varargs("concat", data, num_args)
    return _concat_plan(data, "dim", dim)


def _concatenate_samples() -> Iterator[Call]:
    yield from (call((data, data), -1) for data in small_arrays(rank=1))
    yield call((Data((2, 3)),), always_copy=False)


@declare(_concatenate_samples, takes_out=False)
def concatenate(arrays: Sequence[Spec], axis: Any = 0, always_copy: Any = True) -> Plan | View:
    """Join a list of arrays along `axis`. Without `always_copy`, a lone one is returned itself."""
    if not isinstance(arrays, tuple) or not arrays:
        raise attributes.wrong_type("arrays", "a list of one or more arrays", arrays)
    plan = _concat_plan([attributes.array("each item", part) for part in arrays], "axis", axis)
    must_copy = attributes.flag("always_copy", always_copy) or len(arrays) > 1
    return plan if must_copy else View(arrays[0])


@declare(lambda: (call(data, data, axis=axis) for data in small_arrays() for axis in (0, -1)))
def stack(*data: Spec, axis: Any = 0, num_args: Any = None) -> Plan:
    """Join arrays of one shape, given one by one, along a new axis."""
    _check_varargs("stack", data, num_args)
    shape = data[0].shape
    for part in data:
        if part.shape != shape:
            raise ArgumentError(f"the shapes must be equal, but {shape} and {part.shape} are given")
    axis = attributes.new_axis_of(shape, axis)
    return _join_plan(data, [insert_at(shape, axis, 1)] * len(data), axis)


def _split_plan(data: Spec, axis: int, cuts: Sequence[int], squeeze_axis: Any) -> Plan:
    """`cuts` start with 0 and end with the size of the axis."""
    squeezed, bounds = attributes.flag("squeeze_axis", squeeze_axis), list(pairwise(cuts))
    if squeezed and any(end - start != 1 for start, end in bounds):
        raise ArgumentError(
            f"squeeze_axis needs parts of size 1, but axis {axis} of shape {data.shape} "
            f"is split into {len(bounds)}"
        )
    shapes = [_part(data, axis, *each, squeezed).shape or (1,) for each in bounds]

    def reference(xp: ModuleType, data: Any) -> Any:
        parts = xp.split(data, list(cuts[1:-1]), axis)
        return tuple(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))

    def kernel(steps: Steps, data: Spec, *outs: Spec) -> None:
        for each, out in zip(bounds, outs, strict=True):
            steps.copy(_part(data, axis, *each, squeezed), out)

    def join(F: Any, heads: Any) -> Any:
        if len(bounds) == 1:
            return heads
        return F.stack(*heads, axis=axis) if squeezed else F.concat(*heads, dim=axis)

    outputs = [Output(shape, data.dtype) for shape in shapes]
    return Plan([data], outputs, reference, kernel, gradients=[Gradient(data, join)])


def _even_cuts(shape: Shape, axis: int, name: str, given: Any) -> list[int]:
    count = attributes.integer(name, given, lowest=1)
    if shape[axis] % count or count > max(shape[axis], MAX_EMPTY_PARTS):
        raise ArgumentError(f"axis {axis} of shape {shape} does not divide into {count} parts")
    return [part * shape[axis] // count for part in range(count + 1)]


def _split_samples() -> Iterator[Call]:
    yield from (call(data, data.shape[0], 0, True) for data in small_arrays(rank=2))
    yield from (call(Data((2, 6)), count) for count in (1, 3))
    yield call(Data((3,)), 3, -1, True)
    yield call(Data((2, 0)), 2)


@declare(_split_samples, spellings="split SliceChannel", methods="split")
def split(data: Spec, num_outputs: Any, axis: Any = 1, squeeze_axis: Any = False) -> Plan:
    """A list of copies of `num_outputs` equal parts along `axis`, or for 1, that copy alone.

    With `squeeze_axis` the parts must have size 1 along the axis, and lose it.
    """
    axis = attributes.axis_of(data.shape, axis)
    cuts = _even_cuts(data.shape, axis, "num_outputs", num_outputs)
    return _split_plan(data, axis, cuts, squeeze_axis)


@declare(
    lambda: (call(Data((6, 2)), cuts) for cuts in [2, (), (1, 4), (0, 2, 2, 6)]), methods="split_v2"
)
def split_v2(
    ary: Spec, indices_or_sections: Sizes, axis: Any = 0, squeeze_axis: Any = False
) -> Plan:
    """As `split`, into a number of equal parts or at a tuple of rising positions."""
    axis, name = attributes.axis_of(ary.shape, axis), "indices_or_sections"
    if not isinstance(attributes.literal(indices_or_sections), Sequence):
        cuts = _even_cuts(ary.shape, axis, name, indices_or_sections)
    else:
        cuts = [0, *attributes.integers(name, indices_or_sections), ary.shape[axis]]
    if cuts != sorted(cuts):
        raise ArgumentError(f"the positions {tuple(cuts[1:-1])} must rise from 0 to {cuts[-1]}")
    return _split_plan(ary, axis, cuts, squeeze_axis)
