"""The classes of the results that NumPy gives as scalars. See also native/scalars.h.

They cannot derive from `float` or from NumPy's scalar classes. C code reads the value of those
straight from the object, and a pending scalar has none. That includes the abstract classes: with
`numpy.floating` as a base, `numpy.asarray(s)` has dtype object and `numpy.float32(2) * s` crashes.
Instead `__class__` names NumPy's class, which `isinstance` believes and C's type checks do not.
"""

import math
import numbers
import operator
from typing import Any

import numpy

from plait import _core
from plait.autograd._graph import is_variable
from plait.engine._context import cpu
from plait.engine._errors import ArgumentTypeError
from plait.np._array import ndarray
from plait.np.rules import creation
from plait.ops.core.dtypes import ALL_DTYPES, float64
from plait.ops.dispatch.binding import bind

_copy = bind(creation.copy, ndarray)


class Scalar(ndarray):
    """One number, which may not be computed yet. `+=` gives a new one, as it does in NumPy."""

    __slots__ = ()
    __class__ = property(_core.apparent_class)
    __iter__ = None  # type: ignore[assignment]
    item = _core.Readable.item  # it takes no position, and runs no Python

    @property
    def grad(self) -> Any:
        """The gradient of a variable, as an array of no axes, and otherwise None."""
        gradient = super().grad
        return None if gradient is None else _core.alias(gradient, ndarray)

    @property
    def _typ(self) -> str | None:
        """With this pandas calls `to_numpy`, where it would otherwise make a column of objects."""
        return "npy_extension"

    def to_numpy(self) -> Any:
        """NumPy's scalar of the same value."""
        return self.asscalar()

    def __conform__(self, protocol: object) -> Any:
        """What `sqlite3` stores."""
        return self.item() if getattr(protocol, "__module__", None) == "sqlite3" else None

    def __dir__(self) -> list[str]:
        return dir(type(self))

    def __getitem__(self, key: Any, /) -> Any:
        return as_array(self)[key]

    def __hash__(self) -> int:  # type: ignore[override]
        value = self.item()
        return hash(value) if value == value else object.__hash__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        self.wait_to_read()
        return operator.getitem, (_core.alias(self, ndarray), ())

    def __str__(self) -> str:
        return str(self.asscalar())

    def __format__(self, specification: str) -> str:
        return format(self.asscalar(), specification)

    def __repr__(self) -> str:
        text = repr(self.asscalar())
        return f"{text} on {self.context}" if self.context.device_type == "gpu" else text


class BoolScalar(Scalar):
    __slots__ = ()


class _Number(Scalar):
    __slots__ = ()

    def __trunc__(self) -> int:
        return int(self)

    def __floor__(self) -> int:
        return int(math.floor(self.item()))  # noqa: RUF046

    def __ceil__(self) -> int:
        return int(math.ceil(self.item()))  # noqa: RUF046

    def is_integer(self) -> bool:
        """Whether the value is a whole number."""
        return float(self).is_integer()

    def as_integer_ratio(self) -> tuple[int, int]:
        """The value as a numerator and a positive denominator."""
        ratio: tuple[int, int] = self.item().as_integer_ratio()
        return ratio


class IntegerScalar(_Number):
    __slots__ = ()

    numerator = property(int, doc="The value, as a Python integer.")
    denominator = 1

    def bit_count(self) -> int:
        """The number of ones in the absolute value."""
        return int(self).bit_count()


class FloatScalar(_Number):
    __slots__ = ()

    def __round__(self, ndigits: int | None = None) -> Any:
        """NumPy scales before it rounds, so 2.675 gives 2.68 where Python's float gives 2.67."""
        value = self.item()
        if ndigits is not None and type(self) is not WeakFloat:
            with numpy.errstate(all="ignore"):
                rounded = float(round(self._dtype.type(value), ndigits))
            value = rounded if math.isfinite(rounded) else value
        return round(value, ndigits)

    def hex(self) -> str:
        """As `float.hex`."""
        return float(self).hex()

    def _check_index(self) -> None:
        """Functions such as `time.sleep` ask for an integer if they are not given a real float."""
        raise ArgumentTypeError(
            f"only one integer can be an index, not a {self._dtype} scalar. Where Python's own "
            "float is needed, pass float(s)"
        )


class WeakFloat(FloatScalar):
    """A float64 that promotes as a Python float does, for a result that NumPy gives as one."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr(self.item())


class ComplexScalar(Scalar):
    __slots__ = ()


SCALAR_CLASSES = BoolScalar, IntegerScalar, FloatScalar, WeakFloat, ComplexScalar

_CLASSES = {
    "b": BoolScalar,
    "i": IntegerScalar,
    "u": IntegerScalar,
    "f": FloatScalar,
    "c": ComplexScalar,
}

numbers.Integral.register(IntegerScalar)
numbers.Real.register(FloatScalar)
numbers.Complex.register(ComplexScalar)


def as_scalar(array: ndarray, is_weak: bool = False) -> ndarray:
    """A new result of no axes, as a scalar. Only a float64 can be weak."""
    dtype = array._dtype
    return _core.view_as(array, WeakFloat if is_weak and dtype is float64 else _CLASSES[dtype.kind])


def as_array(scalar: ndarray) -> ndarray:
    """A copy with no axes, which has the scalar's place in autograd's graph."""
    result: ndarray = _copy(scalar)
    if not _core.is_recording():
        result._origin = scalar._origin
    return result


def cast_weak(together: slice, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """The positional arguments, with the weak scalars among `together` in their common dtype."""
    operands = [each for each in args[together] if each is not None]
    if kwargs.get("dtype") is not None or any(
        isinstance(x, list | tuple | range) for x in operands
    ):
        return args
    strong = [
        each._dtype if isinstance(each, _core.Array) else each.dtype
        for each in operands
        if isinstance(each, _core.Array | numpy.ndarray | numpy.generic)
        and type(each) is not WeakFloat
    ]
    dtype, values = (
        numpy.result_type(*(each for each in strong if each in ALL_DTYPES), 1.0),
        list(args),
    )
    values[together] = [x.astype(dtype) if type(x) is WeakFloat else x for x in args[together]]
    return tuple(values)


_core.lend_to_numpy(ndarray, SCALAR_CLASSES, ALL_DTYPES, cpu(), _copy, is_variable)
