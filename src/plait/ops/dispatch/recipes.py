"""Writes the recipe that rebuilds an object of a traced rule, with numbers in place of its Sizes.

That is how a template gets steps, gradient functions and compositions for other sizes. Only the
parts that hold a Size are rebuilt, and all the plans share the rest. An object of a kind that is
not known here is never rebuilt. If it holds a Size, that outlives the trace, which is discarded.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from plait import _core
from plait.ops.core.sizes import Deferred, Size
from plait.ops.core.specs import Spec


def recipe_for(value: object) -> object:
    """A Recipe, or `value` itself if it is the same for all sizes."""
    writer = _Writer()
    position = writer.write(value)
    if position is None:
        return value
    writer.recipe.result = position
    return writer.recipe


class _Writer:
    """Its methods return a position in the recipe, or None for what need not be rebuilt."""

    def __init__(self) -> None:
        self.recipe = _core.Recipe()
        self._positions: dict[tuple[int, bool], int | None] = {}
        self._seen: list[object] = []  # so that their ids stay distinct

    def write(self, value: object, is_argument: bool = False) -> int | None:
        """A Spec among the arguments of a Deferred becomes a NativeSpec, which is quicker."""
        key = id(value), is_argument and isinstance(value, Spec | tuple | list)
        if key not in self._positions:
            self._seen.append(value)
            self._positions[key] = None  # for a cycle, which keeps the original and so its Sizes
            self._positions[key] = self._write_new(value, is_argument)
        return self._positions[key]

    def _write_new(self, value: Any, is_argument: bool) -> int | None:
        kind: Any = type(value)
        recipe = self.recipe
        if kind is Size:
            return recipe.add_number(value)
        if kind is Deferred:
            return recipe.add_call(value.function, self._positions_of(value.args, True))
        if is_argument and isinstance(value, Spec):
            return recipe.add_spec(value)
        if kind is tuple or kind is list:
            if not self._varies(value, is_argument):
                return None
            add = recipe.add_tuple if kind is tuple else recipe.add_list
            return add(self._positions_of(value, is_argument))
        if kind.__module__.startswith("plait.") and kind.__new__ is object.__new__:
            return self._write_instance(value)
        function, *args = _construction_of(value) or [kind]
        return recipe.add_call(function, self._positions_of(args)) if self._varies(args) else None

    def _write_instance(self, value: object) -> int | None:
        state: Any = object.__getstate__(value)  # its `__dict__`, or that and its slots
        parts = state if isinstance(state, tuple) else (state,)
        fields = [field for part in parts if part for field in part.items()]
        if not self._varies([item for _, item in fields]):
            return None
        add_call = self.recipe.add_call
        instance = add_call(object.__new__, self._positions_of([type(value)]))
        for field in fields:
            add_call(object.__setattr__, [instance, *self._positions_of(field)])
        return instance

    def _varies(self, values: Iterable[object], are_arguments: bool = False) -> bool:
        return any(self.write(value, are_arguments) is not None for value in values)

    def _positions_of(self, values: Iterable[object], are_arguments: bool = False) -> list[int]:
        return [
            self.recipe.add_constant(value)
            if (at := self.write(value, are_arguments)) is None
            else at
            for value in values
        ]


def _construction_of(value: Any) -> Sequence[Any] | None:
    """A native function and its arguments, which make an equal object."""
    kind: Any = type(value)
    if kind is FunctionType and not (value.__kwdefaults__ or vars(value)):
        # Its globals are bound here, so that they are not searched for Sizes.
        make = partial(kind, value.__code__, value.__globals__, value.__name__)
        return make, value.__defaults__, value.__closure__
    if kind is CellType:
        with suppress(ValueError):  # it is empty
            return kind, value.cell_contents
    if kind is MethodType:
        return kind, value.__func__, value.__self__
    if kind is partial and not value.keywords:
        return kind, value.func, *value.args
    if kind is slice:
        return kind, value.start, value.stop, value.step
    if kind is dict:
        return kind, tuple(value.items())
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__, kind, tuple(value)
    return None
