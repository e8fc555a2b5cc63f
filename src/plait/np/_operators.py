"""The rules of `np.rules` as functions, which also take what is only like an array."""

import inspect
import numbers
from collections.abc import Sequence
from enum import Enum, auto
from types import SimpleNamespace
from typing import Any

import numpy

from plait import _core
from plait.arrays._common import Common
from plait.engine._context import Context
from plait.engine._errors import ArgumentTypeError
from plait.np._array import ndarray
from plait.np._conversion import asarray, beside, device_among, is_number
from plait.np.rules.face import NP
from plait.np.rules.promotion import dtype_of
from plait.ops.core.declaration import Operator, operators_of
from plait.ops.core.specs import Number, Operand, OptionalTarget, Spec, Target
from plait.ops.dispatch.binding import Planner, bind

_ARRAY_LIKE = (_core.Array, numpy.ndarray, numpy.generic, numbers.Number, list, tuple, range)


class _Takes(Enum):
    """What a rule needs for a parameter."""

    ARRAY = auto()
    OPERAND = auto()
    ARRAYS = auto()
    TARGET = auto()
    ATTRIBUTE = auto()


ARRAY, OPERAND, ARRAYS, TARGET, ATTRIBUTE = _Takes

_BY_ANNOTATION = {
    Spec: ARRAY,
    Operand: OPERAND,
    Sequence[Spec]: ARRAYS,
    Target: TARGET,
    OptionalTarget: TARGET,
}


def function_of(operator: Operator, path: str, declines: bool = False) -> _core.Function:
    """One that `declines` returns NotImplemented for an operand of a type that it does not know."""
    return _Converter(operator, path, declines).function


class _Converter:
    """Makes a call over again with arrays, if the rule could not take it as it came.

    This happens only on the way to planning, so a call with a plan pays nothing for it.
    """

    def __init__(self, operator: Operator, path: str, declines: bool) -> None:
        parameters = inspect.signature(operator.rule).parameters.values()
        self.declines = declines
        self.by_name = {p.name: _BY_ANNOTATION.get(p.annotation, ATTRIBUTE) for p in parameters}
        self.by_position = [
            self.by_name[p.name] for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
        self.function = function = bind(operator, ndarray, screen=self._screen)
        function.__module__, function.__qualname__ = ndarray.__module__, path
        function.__name__ = path.rpartition(".")[2]
        function._make_signature = lambda: inspect.Signature(
            [p.replace(annotation=p.empty) for p in parameters]
        )

    def _screen(self, planner: Planner) -> Planner:
        def plan(counts: tuple[int, int], /, *args: Any, **kwargs: Any) -> Any:
            kinds, values = self._kinds(args, kwargs), (*args, *kwargs.values())
            if all(map(_suits, kinds, values)) and not self._lone_numbers(kinds, values):
                return planner(counts, *args, **kwargs)
            return self._call_with_arrays

        return plan

    def _kinds(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[_Takes]:
        positional = (self.by_position + [ATTRIBUTE] * len(args))[: len(args)]
        return positional + [self.by_name.get(name, ATTRIBUTE) for name in kwargs]

    def _lone_numbers(self, kinds: list[_Takes], values: Sequence[Any]) -> list[Any]:
        """The operands, if they are numbers and no input says where to compute."""
        if ARRAY in kinds or kinds[:1] == [TARGET] or "device" in self.by_name:
            return []
        operands = [value for kind, value in zip(kinds, values, strict=True) if kind is OPERAND]
        return [] if any(isinstance(each, (Spec, _core.Array)) for each in operands) else operands

    def _call_with_arrays(self, *args: Any, **kwargs: Any) -> Any:
        kinds, given = self._kinds(args, kwargs), [*args, *kwargs.values()]
        if self.declines and not all(isinstance(value, _ARRAY_LIKE) for value in given):
            return NotImplemented
        context = device_among(given)
        values = [
            _converted(kind, value, context) for kind, value in zip(kinds, given, strict=True)
        ]
        if operands := self._lone_numbers(kinds, values):
            dtype = dtype_of(numpy.result_type(*operands))
            values[kinds.index(OPERAND)] = asarray(operands[0], dtype, device=context)
        keywords = dict(zip(kwargs, values[len(args) :], strict=True))
        return self.function(*values[: len(args)], **keywords)


def _suits(kind: _Takes, value: object) -> bool:
    """Whether the rule can take a value, as the core has described it."""
    if kind is ARRAY or kind is OPERAND:  # only an operand can be a Number
        return isinstance(value, (Spec, Number))
    if kind is ARRAYS:
        return isinstance(value, tuple) and all(isinstance(item, Spec) for item in value)
    items = value if isinstance(value, tuple) else (value,)
    return kind is TARGET or not any(isinstance(item, Spec) for item in items)


def _converted(kind: _Takes, value: Any, context: Context | None) -> Any:
    if kind is ARRAYS:
        if not isinstance(value, list | tuple | Common | numpy.ndarray):
            raise ArgumentTypeError(f"expected a list of arrays, not {type(value).__name__}")
        return [beside(item, context) for item in value]
    if kind is ATTRIBUTE:
        return [known(item) for item in value] if isinstance(value, list | tuple) else known(value)
    if kind is TARGET or (kind is OPERAND and is_number(value)):
        return value
    return beside(value, context)


def known(value: Any) -> Any:
    """An array that is given as a size, an axis or the like must be waited for."""
    return value.tolist() if isinstance(value, Common) else value


_OPERATORS = {each.name.removeprefix(NP.prefix): each for each in operators_of(NP)}

op: Any = SimpleNamespace(**{name: function_of(each, name) for name, each in _OPERATORS.items()})
"""Every rule by its name, the internal ones too."""


def public_functions() -> dict[str, Any]:
    return {
        spelling: getattr(op, name)
        for name, operator in _OPERATORS.items()
        for spelling in operator.spellings.split()
    }
