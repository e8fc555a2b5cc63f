"""Integers that record what is done with them, so that one run of a rule can serve other sizes.

A rule is traced by running it with a Size in place of each size and stride. Arithmetic adds an
instruction to the trace. A comparison adds a guard that it comes out the same way. Any other use
*pins* the Size, which adds a guard that it has the same value. So for all the sizes that pass the
guards, the rule would take the same path, and the instructions give the numbers in its plan.
"""

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar, cast

from plait import _core
from plait.engine._errors import PlaitError

Opcode = _core.Opcode
T = TypeVar("T")

_ARITHMETIC = {
    Opcode.add: operator.add,
    Opcode.subtract: operator.sub,
    Opcode.multiply: operator.mul,
    Opcode.floor_divide: operator.floordiv,
}


class Trace:
    """Writes instructions to a template, each only once."""

    needs_real_integers = (
        PlaitError,
        TypeError,
        ValueError,
        AttributeError,
        AssertionError,
        LookupError,
        ArithmeticError,
        RuntimeError,
    )
    """What a rule may raise for Sizes although it has just taken their values. It is not traced."""

    def __init__(self, template: _core.Template) -> None:
        self._template = template
        self._emitted: dict[tuple[Opcode, int, int], int] = {}
        self._constants: dict[int, int] = {}
        self.sizes: list[weakref.ref[Size]] = []

    def inputs(self, values: Sequence[int]) -> list["Size"]:
        return [Size(self, self._template.add_input(), value) for value in values]

    def finish(self) -> bool:
        """Returns whether all its Sizes are gone. Any that is left can no longer be used."""
        del self._template
        self._emitted.clear()
        return all(size() is None for size in self.sizes)

    def compute(self, call: "Deferred") -> int:
        """Returns the register of the call's result."""
        return self._template.add_computation(call)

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
            self._constants[number] = self._template.add_constant(int(number))
        return self._constants[number]


class Deferred:
    """A call of a native function, which a template makes for each new size.

    Its arguments may hold Sizes, Specs and the results of other Deferreds.
    """

    __slots__ = ("args", "function", "value")

    value: Any
    """Its result for the traced sizes, if it comes from `computed`."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.function = function
        self.args = [list(each) if type(each) is list else each for each in args]

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("a rule cannot look at a deferred result")

    __bool__ = __eq__ = __repr__ = _refuse


def computed(function: Callable[..., T], *args: Any) -> T:
    """`function(*args)`, where the result depends on nothing else, without pinning any Size.

    In a trace, an integer result is a Size, and any other is a Deferred.
    """
    if Size not in map(type, args):
        return function(*args)
    call: Any = Deferred(function, *args)
    call.value = function(*map(_value, args))
    if type(call.value) is int:
        trace = next(each.trace for each in args if type(each) is Size)
        call = Size(trace, trace.compute(call), call.value)
    return cast(T, call)


def as_integer(number: Any) -> int:
    """`int(number)`, but a Size is not pinned."""
    return cast(int, number) if type(number) is Size else int(number)


def _is_traced(number: object) -> bool:
    kind = type(number)
    return kind is Size or (kind in (int, bool) and -(2**63) <= cast(int, number) < 2**63)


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
        if commutes and type(a) is not Size:
            a, b = b, a
        if type(b) is not Size and b == neutral:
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

    @property  # type: ignore[misc]
    def __class__(self) -> type[int]:  # type: ignore[override]
        """So that `isinstance` sends a rule down the same path as an integer does."""
        return int

    def bit_length(self) -> int:
        return computed(int.bit_length, self)

    def __rlshift__(self, other: int) -> Any:
        return computed(operator.lshift, other, self)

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
