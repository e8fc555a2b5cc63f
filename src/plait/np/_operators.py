"""The rules of `ops.np` as functions, which also take what is only like an array."""

import inspect
import numbers
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy

from plait import _core
from plait.engine._context import Context
from plait.engine._errors import ArgumentTypeError
from plait.ndarray._common import Common
from plait.np._array import ndarray
from plait.np._conversion import asarray, beside, device_among, is_number
from plait.ops.binding import Planner, bind
from plait.ops.declaration import Operator
from plait.ops.np.declaring import NUMPY_OPERATORS
from plait.ops.np.promotion import held_as
from plait.ops.specs import Number, Operand, OptionalTarget, Spec, Target

_ARRAY_LIKE = (_core.Array, numpy.ndarray, numpy.generic, numbers.Number, list, tuple, range)


def function_of(operator: Operator, path: str, declines: bool = False) -> _core.Function:
    """One that `declines` returns NotImplemented for an operand of a type that it does not know."""
    return _Converter(operator, path, declines).function


class _Converter:
    """Makes a call over again with arrays, if the rule could not take it as it came.

    This happens only on the way to planning, so a call with a plan pays nothing for it.
    """

    def __init__(self, operator: Operator, path: str, declines: bool) -> None:
        signature = inspect.signature(operator.rule)
        parameters = signature.parameters.values()
        self.declines = declines
        self.by_name = {p.name: p.annotation for p in parameters}
        self.by_position = [p.annotation for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.function = function = bind(operator, ndarray, screen=self._screen)
        function.__module__, function.__qualname__ = ndarray.__module__, path
        function.__name__ = path.rpartition(".")[2]
        function._make_signature = lambda: inspect.Signature(
            [p.replace(annotation=p.empty) for p in parameters]
        )

    def _screen(self, planner: Planner) -> Planner:
        def plan(counts: tuple[int, int], /, *args: Any, **kwargs: Any) -> Any:
            kinds, values = self._kinds(args, kwargs), (*args, *kwargs.values())
            if all(map(_suits, kinds, values)) and not self._numbers_alone(kinds, values):
                return planner(counts, *args, **kwargs)
            return self._call_with_arrays

        return plan

    def _kinds(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The annotation of each argument's parameter."""
        positional = self.by_position + [None] * len(args)
        return [*positional[: len(args)], *map(self.by_name.get, kwargs)]

    def _numbers_alone(self, kinds: list[Any], values: Sequence[Any]) -> list[int]:
        """Where the operands are, if none is an array, so that nothing says where to compute."""
        places = [at for at, kind in enumerate(kinds) if kind in (Spec, Operand, Target)]
        has_array = any(isinstance(values[at], Spec | _core.Array) for at in places)
        return [] if has_array or "device" in self.by_name else places

    def _call_with_arrays(self, *args: Any, **kwargs: Any) -> Any:
        kinds, values = self._kinds(args, kwargs), [*args, *kwargs.values()]
        if self.declines and not all(isinstance(value, _ARRAY_LIKE) for value in values):
            return NotImplemented
        context = device_among([value for value in values if not isinstance(value, numpy.ndarray)])
        values = [_converted(*each, context) for each in zip(kinds, values, strict=True)]
        if places := self._numbers_alone(kinds, values):
            dtype = held_as(numpy.result_type(*(values[at] for at in places)))
            values[places[0]] = asarray(values[places[0]], dtype, device=context)
        keywords = dict(zip(kwargs, values[len(args) :], strict=True))
        return self.function(*values[: len(args)], **keywords)


def _suits(kind: Any, value: object) -> bool:
    """Whether the rule can take a value, as the core has described it, for that annotation."""
    if kind is Spec:
        return isinstance(value, Spec)
    if kind == Operand:
        return isinstance(value, Spec | Number)
    if kind == Sequence[Spec]:
        return isinstance(value, tuple) and all(isinstance(item, Spec) for item in value)
    items = value if isinstance(value, tuple) else (value,)
    return kind in (Target, OptionalTarget) or not any(isinstance(item, Spec) for item in items)


def _converted(kind: Any, value: Any, context: Context | None) -> Any:
    if kind is Spec or (kind == Operand and not is_number(value)):
        return beside(value, context)
    if kind == Sequence[Spec]:
        if not isinstance(value, list | tuple | Common | numpy.ndarray):
            raise ArgumentTypeError(f"expected a list of arrays, not {type(value).__name__}")
        return [beside(item, context) for item in value]
    if kind in (Operand, Target, OptionalTarget):
        return value
    if isinstance(value, list | tuple):
        return [known(item) for item in value]
    return known(value)


def known(value: Any) -> Any:
    """An array that is given as a size, an axis or the like must be waited for."""
    return value.tolist() if isinstance(value, Common) else value


op: Any = SimpleNamespace(
    **{name: function_of(each, name) for name, each in NUMPY_OPERATORS.items()}
)
"""Every rule by its name, the internal ones too."""


def public_functions() -> dict[str, Any]:
    return {
        spelling: getattr(op, name)
        for name, operator in NUMPY_OPERATORS.items()
        for spelling in operator.spellings.split()
    }
