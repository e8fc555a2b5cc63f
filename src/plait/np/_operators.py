"""The rules of `np.rules` as functions, which also take lists, numbers and NumPy arrays."""

import datetime
import inspect
import numbers
import operator as python_operators
from collections.abc import Iterable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy

from plait import _core
from plait.engine._errors import ArgumentTypeError
from plait.np import _foreign
from plait.np._arguments import (
    ARRAY,
    ARRAYS,
    ATTRIBUTE,
    KINDS,
    OPERAND,
    TARGET,
    Kind,
    as_list,
    convert,
    is_acceptable,
    kind_of,
)
from plait.np._array import ndarray
from plait.np._conversion import asarray, first_device
from plait.np._extensions import EXTENSIONS
from plait.np._fallback.calling import Fallback
from plait.np._fallback.refused import Refusals, counterpart, hand_over
from plait.np._scalars import cast_weak
from plait.np.rules.face import NP
from plait.np.rules.promotion import dtype_of
from plait.ops.core.declaration import Operator, operators_of
from plait.ops.core.specs import Spec
from plait.ops.dispatch.binding import Planner, bind

_OPERAND_TYPES = (
    *(_core.Array, numpy.ndarray, numpy.generic, list, tuple, range),
    *(numbers.Number, datetime.date, datetime.timedelta),
)
_EQUALITIES = {"ndarray.__eq__": True, "ndarray.__ne__": False}


_TAKES = {ARRAY: _core.Takes.array, OPERAND: _core.Takes.operand, ATTRIBUTE: _core.Takes.attribute}

# A result of no axes is a scalar, except from these.
_GIVES = {
    **dict.fromkeys(
        """
        empty zeros ones full empty_like zeros_like ones_like full_like copy where tensordot tile
        broadcast_to broadcast_arrays expand_dims atleast_1d atleast_2d atleast_3d ravel meshgrid
        roll random.uniform random.normal random.exponential random.integers
        """.split(),  # noqa: SIM905
        _core.Gives.array,
    ),
    **dict.fromkeys(
        """
        ndarray.copy astype ndarray.reshape reshape ndarray.transpose transpose squeeze moveaxis
        imag
        """.split(),  # noqa: SIM905
        _core.Gives.like_input,
    ),
}

# Where the operands that promote together are, if they are not the first two.
_PROMOTED = {"where": slice(1, 3), "clip": slice(3), "full": None, "full_like": None}


def make_function(operator: Operator, path: str, is_special: bool = False) -> _core.Function:
    """If it `is_special`, like `__add__`, it returns NotImplemented for unknown operand types."""
    return _Converter(operator, path, is_special).function


class _Converter:
    """Makes an operator's function, and routes each call for which the core has no cached plan.

    `_wrap_planner` chooses among these, so a cached call pays for none of them:

    - The rule plans it, if it can take the arguments as they are. The core's adapter has by then
      converted numbers, short lists and small NumPy arrays.
    - `_call_extended`, for keywords such as `where=`.
    - `_call_with_arrays` converts the other arguments, and repeats the call.
    - NumPy's own code runs it, if one of those refuses, or if an operand is like a Series.
    """

    def __init__(self, operator: Operator, path: str, is_special: bool) -> None:
        self.path, self.is_special = path, is_special
        self.name = "" if is_special else operator.name.removeprefix(NP.prefix)
        # An internal operator may have the name of a function of NumPy's, and other parameters.
        self.numpy_path = path if operator.spellings or path.startswith("ndarray.") else None

        self.rule = inspect.signature(operator.rule)
        self.by_name = self.rule.parameters
        parameters = self.by_name.values()
        self.positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.variadic = next((p for p in parameters if p.kind == p.VAR_POSITIONAL), None)

        self.function = function = self._adapt(operator, path)
        function._operator, function.__doc__ = operator, operator.rule.__doc__
        function.__module__, function.__qualname__ = ndarray.__module__, path
        function.__name__ = path.rpartition(".")[2]
        function._make_signature = self._signature

    def _signature(self) -> inspect.Signature:
        own = [p.replace(annotation=p.empty) for p in self.by_name.values()]
        extension = EXTENSIONS.get(self.name)
        return inspect.Signature(own + (extension.parameters() if extension else []))

    def _adapt(self, operator: Operator, path: str) -> _core.Function:
        name = operator.name.removeprefix(NP.prefix)
        kinds = [KINDS.get(each.annotation, ATTRIBUTE) for each in self.positional]
        together = _PROMOTED.get(name, slice(2) if OPERAND in kinds[:2] else None)
        return _core.make_adapter(
            operator.name,
            bind(operator, ndarray, wrap_planner=self._wrap_planner),
            takes=[_TAKES.get(kind, _core.Takes.other) for kind in kinds],
            gives=_GIVES.get(path, _GIVES.get(name, _core.Gives.scalar)),
            needs_an_array=kinds[:2] == [OPERAND, OPERAND] and "device" not in self.by_name,
            is_infix=self.is_special,
            is_reflected=operator.rule.__name__ == "reflected",
            ufunc="" if kinds[:1] == [TARGET] else name,
            cast_weak=together and partial(cast_weak, together),
        )

    def _wrap_planner(self, planner: Planner) -> Planner:
        refusals = Refusals()

        def plan(native: _core.Plan, counts: tuple[int, int], /, *args: Any, **kwargs: Any) -> Any:
            if known := refusals.find(args, kwargs):
                return partial(hand_over, self.numpy_path, [known])
            extension = EXTENSIONS.get(self.name)
            if extension and extension.takes(self.rule, args, kwargs):
                return self._call_extended
            values = (*args, *kwargs.values())
            kinds = list(map(kind_of, self._parameters_for(args, kwargs), values))
            if all(map(is_acceptable, kinds, values)) and not self._only_numbers(kinds, values):
                try:
                    return planner(native, counts, *args, **kwargs)
                except ArgumentTypeError as refusal:
                    refusals.add(args, kwargs, refusal)
                    return partial(hand_over, self.numpy_path, [refusal])
            return self._call_with_arrays

        return plan

    def _call_extended(self, *args: Any, **kwargs: Any) -> Any:
        if fallback := self._fallback_for_foreign(args, kwargs):
            return fallback.call(args, kwargs)
        try:
            return EXTENSIONS[self.name].run(self.name, self.function, self.rule, args, kwargs)
        except ArgumentTypeError as error:
            refusal: list[TypeError] = [error]
        return hand_over(self.numpy_path, refusal, *args, **kwargs)

    def _call_with_arrays(self, *args: Any, **kwargs: Any) -> Any:
        parameters, given = self._parameters_for(args, kwargs), [*args, *kwargs.values()]
        kinds = list(map(kind_of, parameters, given))
        if self.is_special and not all(_is_operand(value, TARGET in kinds) for value in given):
            return self._with_unknown_operand(*args[:2])
        if fallback := self._fallback_for_foreign(args, kwargs):
            return fallback.call(args, kwargs)
        if ARRAYS in kinds:
            at = kinds.index(ARRAYS)
            given[at] = as_list(given[at], parameters[at].annotation == Iterable[Spec])
        try:
            values = self._convert_all(kinds, given)
        except ArgumentTypeError as refusal:
            return hand_over(self.numpy_path, [refusal], *args, **kwargs)
        keywords = dict(zip(kwargs, values[len(args) :], strict=True))
        return self.function(*values[: len(args)], **keywords)

    def _with_unknown_operand(self, array: ndarray, other: object) -> Any:
        if self.path in _EQUALITIES:
            return _foreign.compare_with_object(array, other, _EQUALITIES[self.path])
        return NotImplemented

    def _fallback_for_foreign(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Fallback | None:
        if self.numpy_path is None or not _foreign.leaves_to_numpy(args, kwargs):
            return None
        # Unlike NumPy's special method, Python's operator also asks the other operand.
        infix = self.is_special and vars(python_operators).get(self.path.removeprefix("ndarray."))
        return Fallback(infix, self.path) if infix else counterpart(self.numpy_path)

    def _convert_all(self, kinds: list[Kind], given: list[Any]) -> list[Any]:
        context = first_device(given)
        values = [convert(kind, value, context) for kind, value in zip(kinds, given, strict=True)]
        if operands := self._only_numbers(kinds, values):
            # A NumPy scalar promotes as an array does, so making it one changes nothing.
            places = [at for at, kind in enumerate(kinds) if kind is OPERAND]
            at = next((at for at in places if isinstance(values[at], numpy.generic)), places[0])
            dtype = dtype_of(getattr(values[at], "dtype", None) or numpy.result_type(*operands))
            values[at] = asarray(values[at], dtype, device=context)
        return values

    def _parameters_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The parameter for each argument, or None if there is none."""
        positional = [*self.positional, *[self.variadic] * len(args)][: len(args)]
        return positional + [self.by_name.get(name) for name in kwargs]

    def _only_numbers(self, kinds: list[Kind], values: Sequence[Any]) -> list[Any]:
        """The operands, if all are numbers and no other argument says on which device to run."""
        if ARRAY in kinds or kinds[:1] == [TARGET] or "device" in self.by_name:
            return []
        operands = [value for kind, value in zip(kinds, values, strict=True) if kind is OPERAND]
        return [] if any(isinstance(each, (Spec, _core.Array)) for each in operands) else operands


def _is_operand(value: object, is_in_place: bool) -> bool:
    """Whether `x + value` is ours to answer. If not, Python goes on to ask `value`.

    pandas would then put our array inside a frame, and `x += value` would not write to `x`.
    """
    if isinstance(value, _OPERAND_TYPES) or hasattr(value, "__pandas_priority__"):
        return True
    return is_in_place and _foreign.has_own_arithmetic(value)


_OPERATORS = {each.name.removeprefix(NP.prefix): each for each in operators_of(NP)}

op: Any = SimpleNamespace(**{name: make_function(each, name) for name, each in _OPERATORS.items()})
"""The function of each rule by its name, including the internal ones."""


def public_functions() -> dict[str, Any]:
    return {
        spelling: getattr(op, name)
        for name, operator in _OPERATORS.items()
        for spelling in operator.spellings.split()
    }
