"""Reshape, with MXNet's codes."""

import math
from collections.abc import Iterator
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops import attributes
from plait.ops.declaration import declare
from plait.ops.gradients import Gradient, unchanged
from plait.ops.plans import Meaning, Plan, View
from plait.ops.samples import Call, Data, arrays, call
from plait.ops.specs import Output, Shape, Spec
from plait.ops.steps import Steps

KEEP, INFER, KEEP_REST, MERGE, SPLIT = 0, -1, -2, -3, -4


def resolve(source: Shape, codes: Shape, reverse: bool) -> Shape:
    """The shape that `codes` make of `source`."""
    direction = -1 if reverse else 1
    try:
        sizes = _apply(list(source[::direction]), list(codes[::direction]))[::direction]
        return tuple(_infer(sizes, math.prod(source)))
    except ArgumentError as error:
        raise ArgumentError(f"cannot reshape {source} to {codes}: {error}") from None


def _apply(axes: list[int], codes: list[int]) -> list[int]:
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
            sizes += _infer(parts, take(1, code)[0])
        elif code >= INFER:
            sizes.append(code)
            del axes[:1]  # a plain size uses up an axis too, if there is one
        else:
            raise ArgumentError(f"{code} is neither a size nor one of the codes 0 to {SPLIT}")
    return sizes


def _infer(sizes: list[int], total: int) -> list[int]:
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


def reshaping(data: Spec, shape: Shape) -> Plan:
    """The plan that copies `data` into another shape of the same size."""

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        steps.copy(data, out.reshape(*data.shape))

    outputs, gradients = [Output(shape, data.dtype)], [Gradient(data, unchanged)]
    return Plan([data], outputs, lambda _, data: data.reshape(shape), kernel, gradients=gradients)


@declare(
    lambda: (call(data, (1, *data.shape[::-1])) for data in arrays()), spellings="", takes_out=False
)
def view(data: Spec, shape: Shape) -> Plan | View:
    """The same elements in exactly that shape, with no codes. A copy only if it must be."""
    assert math.prod(shape) == data.size, f"{data} cannot have shape {shape}"
    return View(data, shape) if data.is_contiguous else reshaping(data, shape)


def _samples() -> Iterator[Call]:
    yield from (call(data, -1) for data in arrays())
    for codes in [(0, -1), (0, -2, 1), (-3, 0), (0, 0, -4, -1, 2), (4, 0, 2)]:
        yield call(Data((2, 3, 4)), codes)
    yield call(Data((10, 5, 4)), (-1, 0), reverse=True)
    yield call(Data((1, 1)), ())


@declare(_samples, spellings="reshape Reshape")
def reshape(data: Spec, shape: Any, reverse: Any = False) -> Plan:
    """A copy with the same elements in another shape.

    Beside sizes, `shape` may hold codes, which use up the axes of `data` in turn: 0 keeps an axis,
    -1 is whatever size is left, -2 keeps all the remaining axes, -3 merges two, and -4 splits one
    into the two sizes that follow. With `reverse`, both shapes are read from the right.
    """
    codes = attributes.integers("shape", shape)
    return reshaping(data, resolve(data.shape, codes, attributes.flag("reverse", reverse)))


@declare(_samples, name="NDArray.reshape", spellings="", methods="reshape", takes_out=False)
def reshape_view(data: Spec, *sizes: Any, shape: Any = None, reverse: Any = False) -> Meaning:
    """A view with the same elements in another shape. It takes the codes of `nd.reshape`."""
    if bool(sizes) == (shape is not None):
        raise ArgumentError("give the new shape once, as in x.reshape(2, 3) or x.reshape((2, 3))")
    if sizes:
        shape = sizes[0] if len(sizes) == 1 else sizes
    plan = reshape.rule(data, shape, reverse)
    assert isinstance(plan, Plan)
    return view.rule(data, plan.outputs[0].shape)
