"""Integers that record what is done with them, so that one run of a rule can serve other sizes.

A rule is traced by running it with a Size in place of each size and stride. Arithmetic adds an
instruction to the trace. A comparison adds a guard that it comes out the same way. Any other use
*pins* the Size, which adds a guard that it has the same value. So for all the sizes that pass the
guards, the rule would take the same path, and the instructions give the numbers in its plan.
"""

import numbers
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from plait import _core
from plait.engine._errors import PlaitError

Opcode = _core.Opcode

_ARITHMETIC = {
    Opcode.add: operator.add,
    Opcode.subtract: operator.sub,
    Opcode.multiply: operator.mul,
    Opcode.floor_divide: operator.floordiv,
}


class Trace:
    """Writes instructions to a template, each only once."""

    needs_real_integers = (PlaitError, TypeError, ValueError, AttributeError)
    """What a rule may raise for Sizes although it has just taken their values. It is not traced."""

    def __init__(self, template: _core.Template) -> None:
        self._template = template
        self._emitted: dict[tuple[Opcode, int, int], int] = {}
        self._constants: dict[int, int] = {}
        self.sizes: list[weakref.ref[Size]] = []

    def inputs(self, values: Sequence[int]) -> list["Size"]:
        return [Size(self, self._template.add_input(), value) for value in values]

    def is_remembered(self) -> bool:
        """Whether anything still holds one of its Sizes."""
        return any(size() is not None for size in self.sizes)

    def emit(self, opcode: Opcode, a: "Size | int", b: "Size | int") -> int:
        """Returns the register of the result."""
        key = opcode, self._register(a), self._register(b)
        if key not in self._emitted:
            self._emitted[key] = self._template.add_instruction(*key)
        return self._emitted[key]

    def _register(self, number: "Size | int") -> int:
        if isinstance(number, Size):
            return number.register
        if number not in self._constants:
            self._constants[number] = self._template.add_constant(number)
        return self._constants[number]


def _is_traced(number: object) -> bool:
    return type(number) is Size or (type(number) is int and -(2**63) <= number < 2**63)


def _value(number: "Size | int") -> int:
    return number.value if isinstance(number, Size) else number


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, applied to the plain values of any Sizes."""
    return lambda *args: function(*(int(a) if isinstance(a, Size) else a for a in args))


def _reflected(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: method(b, a)


def _trace_of(a: Any, b: Any) -> Trace:
    trace: Trace = (a if isinstance(a, Size) else b).trace
    return trace


def _arithmetic(opcode: Opcode, neutral: int) -> Callable[[Any, Any], Any]:
    function, commutes = _ARITHMETIC[opcode], opcode in (Opcode.add, Opcode.multiply)

    def method(a: Any, b: Any) -> Any:
        if not (_is_traced(a) and _is_traced(b)):
            return _pinning(function)(a, b)
        if commutes and type(a) is int:
            a, b = b, a
        if type(b) is int and b == neutral:
            return a
        trace, value = _trace_of(a, b), function(_value(a), _value(b))
        return Size(trace, trace.emit(opcode, a, b), value)

    return method


def _comparison(
    function: Callable[[Any, Any], Any], if_true: Opcode, if_false: Opcode
) -> Callable[[Any, Any], Any]:
    """`if_false` is the guard for the opposite outcome, with the operands exchanged."""

    def method(a: Any, b: Any) -> Any:
        if not (_is_traced(a) and _is_traced(b)):
            return _pinning(function)(a, b)
        outcome = function(_value(a), _value(b))
        _trace_of(a, b).emit(*((if_true, a, b) if outcome else (if_false, b, a)))
        return outcome

    return method


def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


def _remainder(a: Any, b: Any) -> Any:
    return a - a // b * b if _is_traced(a) and _is_traced(b) else _pinning(operator.mod)(a, b)


class Size:
    """An integer of a traced call, and the register that will hold it in later calls."""

    __slots__ = ("__weakref__", "register", "trace", "value")

    def __init__(self, trace: Trace, register: int, value: int) -> None:
        self.trace, self.register, self.value = trace, register, value
        trace.sizes.append(weakref.ref(self))

    __add__ = _arithmetic(Opcode.add, neutral=0)
    __mul__ = _arithmetic(Opcode.multiply, neutral=1)
    __sub__ = _arithmetic(Opcode.subtract, neutral=0)
    __floordiv__ = _arithmetic(Opcode.floor_divide, neutral=1)
    __mod__, __divmod__ = _remainder, _divmod
    __truediv__, __pow__ = _pinning(operator.truediv), _pinning(operator.pow)
    __radd__, __rmul__, __rsub__ = map(_reflected, (__add__, __mul__, __sub__))
    __rfloordiv__, __rmod__ = map(_reflected, (__floordiv__, __mod__))
    __rdivmod__, __rtruediv__ = map(_reflected, (__divmod__, __truediv__))

    __eq__ = _comparison(operator.eq, Opcode.equal, Opcode.unequal)
    __lt__ = _comparison(operator.lt, Opcode.less, Opcode.at_most)
    __le__ = _comparison(operator.le, Opcode.at_most, Opcode.less)
    __gt__, __ge__ = map(_reflected, (__lt__, __le__))

    # A cache that took it as a key would give this trace's Sizes to other calls.
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        self.trace.emit(Opcode.equal, self, self.value)
        return self.value

    __repr__, __format__ = _pinning(repr), _pinning(format)


numbers.Integral.register(Size)
