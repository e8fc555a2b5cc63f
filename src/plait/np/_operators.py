"""The rules of `np.rules` as functions, which also take lists, numbers and NumPy arrays."""

import inspect
import numbers
import operator as python_operators
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy

from plait import _core
from plait.arrays._common import Common
from plait.engine._context import Context
from plait.engine._errors import ArgumentTypeError
from plait.np import _foreign
from plait.np._array import ndarray
from plait.np._conversion import asarray, first_device, is_number, to_python
from plait.np._fallback.refused import hand_over
from plait.np._scalars import cast_weak
from plait.np.rules.face import NP
from plait.np.rules.promotion import dtype_of
from plait.ops.core.declaration import Operator, operators_of
from plait.ops.core.specs import Number, Operand, OptionalOperand, OptionalTarget, Spec, Target
from plait.ops.dispatch.binding import Planner, bind

_ARRAY_LIKE = (_core.Array, numpy.ndarray, numpy.generic, numbers.Number, list, tuple, range)
_EQUALITIES = {"ndarray.__eq__": True, "ndarray.__ne__": False}


class _Kind(Enum):
    """What a parameter of a rule needs."""

    ARRAY = auto()
    OPERAND = auto()
    ARRAYS = auto()
    TARGET = auto()
    ATTRIBUTE = auto()


ARRAY, OPERAND, ARRAYS, TARGET, ATTRIBUTE = _Kind

_KINDS = {
    Spec: ARRAY,
    Spec | None: ARRAY,
    Operand: OPERAND,
    OptionalOperand: OPERAND,
    Sequence[Spec]: ARRAYS,
    Iterable[Spec]: ARRAYS,
    Target: TARGET,
    OptionalTarget: TARGET,
}


_TAKES = {ARRAY: _core.Takes.array, OPERAND: _core.Takes.operand}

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


class Extension(NamedTuple):
    """Takes over the calls of an operator that have one of `keywords`, or `order="F"`.

    Such a call is never cached, so the others pay nothing for it.
    """

    call: Callable[..., Any]
    """It is given the function, the rule's own `BoundArguments`, and each of the keywords."""
    keywords: dict[str, Any]
    """The parameters that the rule lacks, with their defaults."""


EXTENSIONS: dict[str, Extension] = {}
"""By the operator's name. `_composed.keywords` fills it in."""


def make_function(operator: Operator, path: str, is_special: bool = False) -> _core.Function:
    """If it `is_special`, like `__add__`, it returns NotImplemented for unknown operand types."""
    return _Converter(operator, path, is_special).function


class _Converter:
    """Repeats a call with arrays, if its rule cannot take the arguments as they were given.

    This happens only on the way to planning, so a call whose plan is cached pays nothing for it.
    The core's adapter has by then converted numbers, short lists and small NumPy arrays.
    """

    def __init__(self, operator: Operator, path: str, is_special: bool) -> None:
        parameters = inspect.signature(operator.rule).parameters
        self.is_special, self.by_name, self.path = is_special, parameters, path
        # An internal operator may have the name of a function of NumPy's, and other parameters.
        self.numpy_path = path if operator.spellings or path.startswith("ndarray.") else None
        self.positional = [p for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.variadic = next((p for p in parameters.values() if p.kind == p.VAR_POSITIONAL), None)
        self.name = "" if is_special else operator.name.removeprefix(NP.prefix)
        self.function = function = self._adapt(operator, path)
        function._operator, function.__doc__ = operator, operator.rule.__doc__
        function.__module__, function.__qualname__ = ndarray.__module__, path
        function.__name__ = path.rpartition(".")[2]
        function._make_signature = lambda: inspect.Signature(
            [p.replace(annotation=p.empty) for p in parameters.values()] + self._added_parameters()
        )

    def _added_parameters(self) -> list[inspect.Parameter]:
        added = EXTENSIONS[self.name].keywords if self.name in EXTENSIONS else {}
        kind = inspect.Parameter.KEYWORD_ONLY
        return [inspect.Parameter(name, kind, default=value) for name, value in added.items()]

    def _is_extended(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if self.name not in EXTENSIONS:
            return False
        given = dict(zip((p.name for p in self.positional), args, strict=False), **kwargs)
        is_column_major = isinstance(given.get("order"), str) and given["order"] == "F"
        return (is_column_major and "order" in self.by_name) or any(
            name in kwargs for name in EXTENSIONS[self.name].keywords
        )

    def _call_extended(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._extend(*args, **kwargs)
        except ArgumentTypeError as error:
            refusal: list[TypeError] = [error]
        return hand_over(self.numpy_path, refusal, *args, **kwargs)

    def _extend(self, *args: Any, **kwargs: Any) -> Any:
        call, defaults = EXTENSIONS[self.name]
        added = {name: kwargs.pop(name, default) for name, default in defaults.items()}
        try:
            arguments = inspect.Signature([*self.by_name.values()]).bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentTypeError(f"np.{self.name}: {error}") from None
        return call(self.function, arguments, **added)

    def _adapt(self, operator: Operator, path: str) -> _core.Function:
        name = operator.name.removeprefix(NP.prefix)
        kinds = [_KINDS.get(each.annotation, ATTRIBUTE) for each in self.positional]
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
        def plan(native: _core.Plan, counts: tuple[int, int], /, *args: Any, **kwargs: Any) -> Any:
            if self._is_extended(args, kwargs):
                return self._call_extended
            values = (*args, *kwargs.values())
            kinds = list(map(_kind_of, self._parameters_for(args, kwargs), values))
            if all(map(_is_acceptable, kinds, values)) and not self._only_numbers(kinds, values):
                try:
                    return planner(native, counts, *args, **kwargs)
                except ArgumentTypeError as refusal:
                    return partial(hand_over, self.numpy_path, [refusal])
            return self._call_with_arrays

        return plan

    def _parameters_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The parameter for each argument, or None if there is none."""
        positional = [*self.positional, *[self.variadic] * len(args)][: len(args)]
        return positional + [self.by_name.get(name) for name in kwargs]

    def _only_numbers(self, kinds: list[_Kind], values: Sequence[Any]) -> list[Any]:
        """The operands, if all are numbers and no other argument says on which device to run."""
        if ARRAY in kinds or kinds[:1] == [TARGET] or "device" in self.by_name:
            return []
        operands = [value for kind, value in zip(kinds, values, strict=True) if kind is OPERAND]
        return [] if any(isinstance(each, (Spec, _core.Array)) for each in operands) else operands

    def _call_with_arrays(self, *args: Any, **kwargs: Any) -> Any:
        parameters, given = self._parameters_for(args, kwargs), [*args, *kwargs.values()]
        if self.is_special and not all(isinstance(value, _ARRAY_LIKE) for value in given):
            if self.path in _EQUALITIES:
                return _foreign.compare_with_object(args[0], args[1], _EQUALITIES[self.path])
            return NotImplemented
        kinds = list(map(_kind_of, parameters, given))
        if TARGET not in kinds and "device" not in kwargs and _are_foreign(kinds, given):
            if self.is_special:
                method = getattr(python_operators, self.path.removeprefix("ndarray."), None)
                return _foreign.call_numpy(method, args, kwargs) if method else NotImplemented
            if self.path in numpy.__all__:
                return _foreign.call_numpy(getattr(numpy, self.path), args, kwargs)
        if ARRAYS in kinds:
            at = kinds.index(ARRAYS)
            given[at] = _as_list(given[at], parameters[at].annotation == Iterable[Spec])
        context = first_device(given)
        try:
            values = [
                _convert(kind, value, context) for kind, value in zip(kinds, given, strict=True)
            ]
            if operands := self._only_numbers(kinds, values):
                # A NumPy scalar promotes as an array does, so making it one changes nothing.
                places = [at for at, kind in enumerate(kinds) if kind is OPERAND]
                at = next((at for at in places if isinstance(values[at], numpy.generic)), places[0])
                dtype = dtype_of(getattr(values[at], "dtype", None) or numpy.result_type(*operands))
                values[at] = asarray(values[at], dtype, device=context)
        except ArgumentTypeError as refusal:
            return hand_over(self.numpy_path, [refusal], *args, **kwargs)
        keywords = dict(zip(kwargs, values[len(args) :], strict=True))
        return self.function(*values[: len(args)], **keywords)


def _kind_of(parameter: inspect.Parameter | None, value: object) -> _Kind:
    if parameter is None:  # it is left as it is, for NumPy
        return TARGET
    if value is None and parameter.default is None:
        return ATTRIBUTE
    return _KINDS.get(parameter.annotation, ATTRIBUTE)


def _are_foreign(kinds: list[_Kind], values: list[Any]) -> bool:
    """Whether an operand decides the result itself. If a gradient is needed, it is converted."""
    operands = (v for kind, v in zip(kinds, values, strict=True) if kind in (ARRAY, OPERAND))
    return any(map(_foreign.has_own_arithmetic, operands)) and not _foreign.needs_gradient(values)


def _is_acceptable(kind: _Kind, value: object) -> bool:
    """Whether the rule can take a value, in the form in which the core describes it."""
    if kind is ARRAY or kind is OPERAND:  # only an operand can be a Number
        return isinstance(value, (Spec, Number))
    if kind is ARRAYS:
        return isinstance(value, tuple) and all(isinstance(item, Spec) for item in value)
    items = value if isinstance(value, tuple) else (value,)
    return kind is TARGET or not any(isinstance(item, Spec) for item in items)


def _as_list(arrays: Any, allows_iterators: bool) -> list[Any]:
    is_sequence = isinstance(arrays, list | tuple | Common | numpy.ndarray)
    if not (is_sequence or (allows_iterators and isinstance(arrays, Iterable))):
        raise ArgumentTypeError(f"expected a list of arrays, not {type(arrays).__name__}")
    return list(arrays)


def _convert(kind: _Kind, value: Any, context: Context | None) -> Any:
    """Host data goes to `context`, and an array of Plait's stays where it is."""
    if kind is ARRAYS:
        return [_convert(ARRAY, item, context) for item in value]
    if kind is ATTRIBUTE:
        return [*map(to_python, value)] if isinstance(value, list | tuple) else to_python(value)
    if kind is TARGET or isinstance(value, ndarray) or (kind is OPERAND and is_number(value)):
        return value
    return asarray(value, device=None if isinstance(value, _core.Array) else context)


_OPERATORS = {each.name.removeprefix(NP.prefix): each for each in operators_of(NP)}

op: Any = SimpleNamespace(**{name: make_function(each, name) for name, each in _OPERATORS.items()})
"""The function of each rule by its name, including the internal ones."""


def public_functions() -> dict[str, Any]:
    return {
        spelling: getattr(op, name)
        for name, operator in _OPERATORS.items()
        for spelling in operator.spellings.split()
    }
