"""Adds calls to the graph. The core comes here when a recording thread uses a tracked array."""

import operator
from typing import Any

from plait import _core
from plait.autograd._graph import F, LinearNode, OperatorNode, Saved, origin_of
from plait.engine._errors import AutogradError
from plait.ops.core.dtypes import bool_
from plait.ops.core.gradients import Derivative
from plait.ops.core.specs import Shape

Key = tuple[object, ...]


def is_tracked(value: object) -> bool:
    return origin_of(value) is not None


def partial_write(name: str) -> AutogradError:
    return AutogradError(
        f"{name}: while recording, a value that has a gradient can be written only to the whole of "
        "another array. Build the result with stack, concat or where, or detach the value"
    )


def _check_write(derivative: Derivative, arrays: tuple[_core.Array, ...]) -> None:
    """A write is recorded only if it gives a whole new value to an array outside the graph."""
    name = derivative.name
    if any(is_tracked(arrays[at]) for at in derivative.targets):
        raise AutogradError(
            f"{name}: while recording, a variable or a recorded result cannot be changed in place. "
            "Write `x = x + y` for `x += y`, or do it outside `autograd.record()`"
        )
    if not any(map(is_tracked, arrays)):
        return
    read = [*(partial.position for partial in derivative.partials), *derivative.flat]
    for target in (arrays[at] for at in derivative.targets):
        if not target._is_whole:
            raise partial_write(name)
        if any(arrays[at]._storage == target._storage for at in read):
            raise AutogradError(
                f"{name}: while recording, an operator cannot write to an array that it reads. "
                "Write `x = x + y` for `x += y`"
            )
        if target._has_aliases:
            raise AutogradError(
                f"{name}: while recording, a value that has a gradient cannot be written to an "
                "array that shares its elements with another. Use the value itself, or detach it"
            )


def _record(
    derivative: Derivative, arrays: tuple[Any, ...], numbers: tuple[float, ...], returned: Any
) -> None:
    """This runs for every recorded operator, so it is written for speed."""
    name, partials, flat, _, specs, constants = derivative
    results = returned if len(specs) > 1 else (returned,)
    sources, links = [], []
    for partial in partials:
        origin = arrays[partial.position]._origin
        if origin is None or origin[0].is_spent:
            continue
        saved: list[Saved] = []
        for at in partial.needs:
            if at < len(arrays):
                saved.append((arrays[at], arrays[at]._version, -1))
            elif 0 <= (result := at - len(arrays) - len(numbers)) < len(specs):
                saved.append((_core.alias(results[result]), results[result]._version, result))
            else:
                saved.append(((*arrays, *numbers, *results, *constants)[at], -1, -1))
        sources.append(origin)
        links.append((partial, saved))
    for at in flat:
        if origin := origin_of(arrays[at]):
            sources.append(origin)
    if not sources:
        return

    node = OperatorNode(name, sources, specs)
    node.links = links if specs[0].dtype is not bool_ else []
    for at, array in enumerate(results):
        array._origin = node, at


def _record_selection(array: _core.Array, given: object, view: _core.Array) -> None:
    if origin := origin_of(array):
        key = tuple(map(_fixed, given if isinstance(given, tuple) else (given,)))
        shape = array.shape
        view._origin = LinearNode(origin, view, lambda head: _spread(head, shape, key)), 0


def _fixed(item: object) -> object:
    """A slice's bounds may be arrays, which could change before the backward pass."""
    if not isinstance(item, slice):
        return item
    return slice(
        *(x if x is None else operator.index(x) for x in (item.start, item.stop, item.step))
    )


def _spread(head: _core.Array, shape: Shape, key: Key) -> Any:
    """Zeros of `shape`, with `head` where `key` selects."""
    whole = F.zeros(shape, head.context, head._dtype)
    F.assign(_core.select(whole, key), _core.alias(head))
    if _core.is_recording() and (origin := origin_of(head)):
        whole._origin = LinearNode(origin, whole, lambda head: head[key]), 0
    return whole


_core.lend(check_recorded_write=_check_write, record=_record, record_selection=_record_selection)
