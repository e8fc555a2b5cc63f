"""What each parameter of a rule needs, and how an argument is converted to that."""

import inspect
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any

import numpy

from plait import _core
from plait.arrays._common import Common
from plait.engine._context import Context
from plait.engine._errors import ArgumentTypeError
from plait.np._array import ndarray
from plait.np._conversion import asarray, is_number, to_python
from plait.ops.core.specs import Number, Operand, OptionalOperand, OptionalTarget, Spec, Target


class Kind(Enum):
    """What a parameter of a rule needs."""

    ARRAY = auto()
    OPERAND = auto()
    ARRAYS = auto()
    TARGET = auto()
    ATTRIBUTE = auto()


ARRAY, OPERAND, ARRAYS, TARGET, ATTRIBUTE = Kind

KINDS = {
    Spec: ARRAY,
    Spec | None: ARRAY,
    Operand: OPERAND,
    OptionalOperand: OPERAND,
    Sequence[Spec]: ARRAYS,
    Iterable[Spec]: ARRAYS,
    Target: TARGET,
    OptionalTarget: TARGET,
}


def kind_of(parameter: inspect.Parameter | None, value: object) -> Kind:
    if parameter is None:  # it is left as it is, for NumPy
        return TARGET
    if value is None and parameter.default is None:
        return ATTRIBUTE
    return KINDS.get(parameter.annotation, ATTRIBUTE)


def is_acceptable(kind: Kind, value: object) -> bool:
    """Whether the rule can take a value, in the form in which the core describes it."""
    if kind is ARRAY or kind is OPERAND:  # only an operand can be a Number
        return isinstance(value, (Spec, Number))
    if kind is ARRAYS:
        return isinstance(value, tuple) and all(isinstance(item, Spec) for item in value)
    items = value if isinstance(value, tuple) else (value,)
    return kind is TARGET or not any(isinstance(item, Spec) for item in items)


def as_list(arrays: Any, allows_iterators: bool) -> list[Any]:
    is_sequence = isinstance(arrays, list | tuple | Common | numpy.ndarray)
    if not (is_sequence or (allows_iterators and isinstance(arrays, Iterable))):
        raise ArgumentTypeError(f"expected a list of arrays, not {type(arrays).__name__}")
    return list(arrays)


def convert(kind: Kind, value: Any, context: Context | None) -> Any:
    """Host data goes to `context`, and an array of Plait's stays where it is."""
    if kind is ARRAYS:
        return [convert(ARRAY, item, context) for item in value]
    if kind is ATTRIBUTE:
        return [*map(to_python, value)] if isinstance(value, list | tuple) else to_python(value)
    if kind is TARGET or isinstance(value, ndarray) or (kind is OPERAND and is_number(value)):
        return value
    return asarray(value, device=None if isinstance(value, _core.Array) else context)
