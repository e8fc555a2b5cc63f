"""Records writes to existing arrays: `y += x`, `y[i] = x` and `out=y`.

A view refers to its *base*, the array that it was ultimately taken from. A write through any view
gives the base a new origin. That makes the origins of all its views stale, and each gets a new one
from the base when it is next used. So there is one history for all of them, as in PyTorch.
"""

from collections.abc import Callable, Sequence
from operator import add
from typing import Any

from plait import _core
from plait.autograd._graph import (
    F,
    Origin,
    base_of,
    has_same_layout,
    is_tracked,
    is_variable,
    origin_of,
    origin_without_gradient,
)
from plait.autograd._views import origin_from_base
from plait.engine._errors import AutogradError
from plait.ops.core.gradients import Derivative, Vjp, spec_of

# The gradients of `target[...] = value`, for the value and for what the target held before.
_VALUE_VJP = Vjp(0, lambda F, head: F.copy(head), ())
_OVERWRITTEN_VJP = Vjp(1, lambda F, head: F.assign(head, 0), ())


def _begin_write(
    derivative: Derivative, arrays: Sequence[Any], numbers: Sequence[float]
) -> Callable[[bool], None] | None:
    """Checks a call that writes, and saves what it is about to overwrite.

    Returns None if there is nothing to record. Otherwise the core submits the call, and then tells
    the returned function whether that succeeded.
    """
    name, count = derivative.name, derivative.result_count
    written = [arrays[at] for at in derivative.targets]
    old_versions = [array._version for array in written]
    if not any(map(is_tracked, arrays)):  # also through a view that was taken while not recording
        return None
    sources = [origin for origin in map(origin_of, (*arrays, *map(base_of, written))) if origin]
    if any(is_tracked(base_of(state)) for state in written[count:]):
        raise AutogradError(
            f"{name}: while recording, a state that has a gradient cannot be changed in place"
        )
    targets = written[:count]
    bases = [base_of(target) for target in targets]
    for target, base in zip(targets, bases, strict=True):
        _check_write(name, target, base)

    inputs = _inputs_before_write(derivative, arrays, written)
    versions = [array._version for array in inputs]
    old_origins = {base._storage: base._origin for base in bases}

    def mark_unfinished() -> None:
        for base in bases:
            what = f"{name}, which was interrupted, failed or raced with another thread's write,"
            base._origin = origin_without_gradient(what, base, sources)
            base._mark_views_stale()

    def finish(was_submitted: bool) -> None:
        if was_submitted:
            _record_write(derivative, inputs, versions, numbers, targets, old_origins)
            storages = [array._storage for array in written]
            own_writes = map(storages.count, storages)
            if [array._version for array in written] != [*map(add, old_versions, own_writes)]:
                mark_unfinished()
        elif [array._version for array in written] == old_versions:
            for base in bases:
                base._origin = old_origins[base._storage]

    mark_unfinished()  # in case Ctrl-C comes between the write and `finish`
    return finish


def _check_write(name: str, target: _core.Array, base: _core.Array) -> None:
    if is_variable(base):
        raise AutogradError(
            f"{name}: while recording, a variable or a view of one cannot be changed in place. "
            "Write to a copy, or do it outside `autograd.record()`"
        )
    is_shared = base._array_count > (1 if target is base else 2)
    if base._is_detached and is_shared:
        raise AutogradError(
            f"{name}: while recording, a detached array or a Function's result cannot be written "
            "if it shares its elements with another array, whose gradient would then be wrong. "
            "Write to a copy"
        )
    if not spec_of(base).is_contiguous and (is_shared or not has_same_layout(base, target)):
        raise AutogradError(
            f"{name}: while recording, an imported or detached array that is not contiguous can "
            "be written only as a whole, and only if it has no views. Write to a copy"
        )
    base._is_detached = False  # no other array is left that could miss its writes


def _inputs_before_write(
    derivative: Derivative, arrays: Sequence[Any], written: Sequence[Any]
) -> list[Any]:
    """The arguments, with a substitute for each that is on a storage which the call writes.

    A substitute keeps the present origin. If a gradient needs its values, it is a copy.
    """
    storages = {array._storage for array in written}
    inputs = list(arrays)
    for at in (*(vjp.position for vjp in derivative.vjps), *derivative.zero_gradients):
        array = arrays[at]
        if array._storage not in storages:
            continue
        inputs[at] = _core.alias(array)
        if derivative.is_scatter and at in derivative.targets:
            inputs[at]._origin = base_of(array)._origin  # as a WriteNode expects
        elif array._base is not None and any(array is each for each in written):
            # The view may have been made while not recording, and so have no origin of its own.
            inputs[at]._origin = origin_from_base(array)
        else:
            inputs[at]._origin = array._origin
    needed = {at for vjp in derivative.vjps if is_tracked(inputs[vjp.position]) for at in vjp.needs}
    return [
        F.copy(array) if at in needed and array._storage in storages else array
        for at, array in enumerate(inputs)
    ]


def _record_write(
    derivative: Derivative,
    inputs: Sequence[Any],
    versions: Sequence[int],
    numbers: Sequence[float],
    targets: Sequence[Any],
    old_origins: dict[int, Origin | None],
) -> None:
    # The call is recorded as if it made new arrays.
    name, results = derivative.name, tuple(map(_core.alias, targets))
    _core.autograd.record_call(derivative, (*inputs,), (*versions,), (*numbers,), results)
    if derivative.is_scatter:  # its vjps are already those of a write
        origin = results[0]._origin or (_core.autograd.make_node(name, results, [], []), 0)
        _core.autograd.turn_into_write(origin, base_of(targets[0]), targets[0])
        base_of(targets[0])._origin = origin
        return

    origins = dict(old_origins)
    for target, result in zip(targets, results, strict=True):
        origins[target._storage] = _assigned(name, target, result._origin, origins[target._storage])
    for target in targets:
        base_of(target)._origin = origins[target._storage]


def _assigned(name: str, target: _core.Array, value: Origin | None, old: Origin | None) -> Origin:
    """The origin of the target's base after an assignment. `old` is its origin before."""
    base = base_of(target)
    if old and old[0].is_released:
        old = None
    if value and has_same_layout(base, target):
        if old:
            _core.autograd.add_source(value, old)  # so that the leaves behind it get zeros
        return value
    sources = [origin for origin in (value, old) if origin]
    vjps = [vjp for origin, vjp in ((value, _VALUE_VJP), (old, _OVERWRITTEN_VJP)) if origin]
    origin = _core.autograd.make_node(name, (target,), sources, vjps), 0
    _core.autograd.turn_into_write(origin, base, target)
    return origin


_core.lend(begin_write=_begin_write)
