"""The attributes of NumPy's arrays that are not operators, and calling the array class."""

import inspect
import operator
from collections.abc import Callable
from types import GenericAlias
from typing import Any, Self

import numpy

from plait import _core
from plait.arrays._exporting import lent_by_address
from plait.autograd._graph import is_tracked
from plait.engine._errors import ArgumentError, BoundsError, UnsupportedError
from plait.np._array import Array, ndarray
from plait.np._conversion import asarray
from plait.np._fallback.calling import Fallback
from plait.np._flags import Flags, setflags
from plait.np._operators import op
from plait.np._scalars import (
    BoolScalar,
    ComplexScalar,
    FloatScalar,
    IntegerScalar,
    Scalar,
    WeakFloat,
    as_scalar,
)
from plait.ops.core.gradients import spec_of

_METHODS = """
    argpartition byteswap choose compress dump dumps getfield partition put setfield tobytes tofile
"""

_PYTHON_TYPES: dict[type, type] = {
    BoolScalar: bool,
    IntegerScalar: int,
    FloatScalar: float,
    WeakFloat: float,
    ComplexScalar: complex,
}

_construct = Fallback(numpy.ndarray, "ndarray")
_view_as = Fallback.of_method("view")
_set_flat = Fallback(lambda a, key, value: a.flat.__setitem__(key, value), "ndarray.flat")


def add_to_ndarray() -> None:
    """Adds those that the class does not have already."""
    members = {
        **{name: _method(name) for name in _METHODS.split()},
        "__class_getitem__": classmethod(GenericAlias),
        "__new__": staticmethod(_new),
        "_set_shape": _set_shape,
        "base": property(_base),
        "ctypes": property(_ctypes),
        "data": property(_data),
        "flags": property(Flags),
        "flat": property(_flat, _fill_flat),
        "resize": _resize,
        "setflags": setflags,
        "view": _view,
    }
    for name, member in members.items():
        if name not in vars(ndarray):
            setattr(ndarray, name, member)
    Scalar.__new__ = staticmethod(_new_scalar)  # type: ignore[assignment]


def _method(name: str) -> Callable[..., Any]:
    fallback = Fallback.of_method(name)

    def method(self: ndarray, /, *args: Any, **kwargs: Any) -> Any:
        return fallback.call((self, *args), kwargs)

    method.__name__, method.__doc__ = name, f"NumPy's own `ndarray.{name}`. It waits for the array."
    return method


def _new(
    cls: type,
    shape: Any,
    dtype: Any = None,
    buffer: Any = None,
    offset: Any = 0,
    strides: Any = None,
    order: Any = None,
) -> Array:
    if cls is not ndarray:
        raise _no_subclass(cls)
    if buffer is None and strides is None:
        return op.empty(shape, dtype, order)
    return _construct.call((shape, dtype, buffer, offset, strides, order), {})


def _new_scalar(cls: type, value: Any, /) -> Array:
    """`type(s)(value)`, as `statistics` calls it. The dtype is the default for its kind."""
    if cls not in _PYTHON_TYPES:
        raise _no_subclass(cls)
    return as_scalar(asarray(_PYTHON_TYPES[cls](value)), is_weak=cls is WeakFloat)


def _no_subclass(cls: type) -> UnsupportedError:
    return UnsupportedError(
        f"{cls.__name__}: a subclass of plait.np.ndarray can have no instances. Derive it from "
        "numpy.ndarray"
    )


def _view(self: ndarray, dtype: Any = None, type: Any = None) -> Array:
    """The same memory as another array. To read it as another dtype, this waits for it."""
    if inspect.isclass(dtype) and issubclass(dtype, ndarray | numpy.ndarray):
        dtype, type = None, dtype
    if type is not None and type is not ndarray:
        if issubclass(type, ndarray):
            raise _no_subclass(type)
        return _view_as.call((self, self.dtype if dtype is None else dtype, type), {})
    if dtype is not None and numpy.dtype(dtype) != self.dtype:
        return _view_as.call((self, dtype), {})
    return self.copy() if isinstance(self, Scalar) else _core.view_as(self, ndarray)


def _resize(self: ndarray, *shape: Any, refcheck: bool = True) -> None:
    """Change the shape of the array itself, dropping elements or adding zeros at its end."""
    if isinstance(self, Scalar) or self._array_count > 1 or not spec_of(self).is_contiguous:
        raise ArgumentError("resize: the array shares its memory with another. Use np.resize")
    if is_tracked(self):
        raise ArgumentError("resize: the array has a gradient. Use reshape")
    version, origin = self._version, self._origin
    values = self.asnumpy().copy()
    values.resize(*shape, refcheck=False)
    resized = asarray(values, device=self.context)
    if id(self) in lent_by_address:
        raise ArgumentError("resize: another library may be using the array. Use np.resize")
    # No call comes between this test and the exchange, so no other thread can.
    if self._array_count > 1 or self._version != version or self._origin is not origin:
        raise ArgumentError("resize: another thread used the array meanwhile. Use np.resize")
    _core.exchange(self, resized)


def _set_shape(self: ndarray, shape: Any) -> None:
    if isinstance(self, Scalar):
        raise AttributeError("a scalar's shape cannot be set. Use reshape")
    if is_tracked(self):
        raise ArgumentError("the shape of an array that has a gradient cannot be set. Use reshape")
    reshaped = op.reshape(self, shape)
    if reshaped._storage != self._storage and self.size:
        raise AttributeError(f"shape {reshaped.shape} needs a copy of this array. Use reshape")
    _core.exchange(self, reshaped)


def _base(self: ndarray) -> Array:
    """The array that this is a view of, or None."""
    return None if isinstance(self, Scalar) else self._base


def _shared(array: ndarray, name: str) -> Any:
    if array.context.device_type == "gpu":
        raise AttributeError(f"an array on {array.context} has no {name} on the host")
    return numpy.asarray(array, copy=False)


def _data(self: ndarray) -> Any:
    """A `memoryview` of `numpy.asarray(x, copy=False)`. Plait does not order its uses."""
    return _shared(self, "data").data


def _ctypes(self: ndarray) -> Any:
    """The `ctypes` of `numpy.asarray(x, copy=False)`. Plait does not order its uses."""
    return _shared(self, "ctypes").ctypes


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda self, other: compare(self.base.ravel(), other)


class FlatIterator:
    """What `x.flat` gives: the elements in row-major order, to iterate over, read and write."""

    def __init__(self, base: ndarray) -> None:
        self.base, self.index = base, 0

    @property
    def coords(self) -> tuple[int, ...]:
        """The position of the next element."""
        position, rest = [], self.index
        for size in self.base.shape[:0:-1]:
            rest, at = divmod(rest, size or 1)
            position.append(at)
        return (rest, *position[::-1]) if self.base.ndim else ()

    def copy(self) -> Array:
        """A flat copy."""
        return self.base.flatten()

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Array:
        if self.index == self.base.size:
            raise StopIteration
        element = self.base[self.coords]
        self.index += 1
        return element

    def __getitem__(self, key: Any) -> Array:
        if type(key) is int:
            return self.base[self._position(key)]
        found = self.base.ravel()[key]
        return found.copy() if found._storage == self.base._storage else found

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is int:
            self.base[self._position(key)] = value
        elif isinstance(value, int | float) and spec_of(self.base).is_contiguous:
            self.base.ravel()[key] = value
        else:  # NumPy repeats the values if there are too few
            _set_flat.call((self.base, key, value), {})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return numpy.asarray(self.base.ravel(), dtype)

    def _position(self, index: int) -> tuple[int, ...]:
        size = self.base.size
        if not -size <= index < size:
            raise BoundsError(f"flat: index {index} is out of range for size {size}")
        return tuple(map(int, numpy.unravel_index(index % size, self.base.shape)))

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


def _flat(self: ndarray) -> Any:
    """An iterator over the elements, which can also be indexed and assigned to."""
    return FlatIterator(self)


def _fill_flat(self: ndarray, value: Any) -> None:
    FlatIterator(self)[:] = value
