"""Dtypes, constants, and queries that need no values."""

import math
from types import SimpleNamespace
from typing import Any

import numpy

from plait import _core
from plait.context import Context, cpu, current_context, gpu, num_gpus
from plait.engine._errors import named
from plait.np._array import ArrayLike
from plait.np._conversion import arrays_in, asarray
from plait.np._scalars import Scalar, WeakFloat
from plait.np.rules.options import context_of
from plait.np.rules.promotion import dtype_of
from plait.ops.core.dtypes import ALL_DTYPES, DType, complex128, float64, int64
from plait.ops.core.specs import Shape

__all__ = [
    "can_cast",
    "finfo",
    "iinfo",
    "isscalar",
    "may_share_memory",
    "ndim",
    "promote_types",
    "result_type",
    "shape",
    "shares_memory",
    "size",
]

FROM_NUMPY = {
    name: getattr(numpy, name)
    for name in """
        bool bool_ int8 int16 int32 int64 int_ intp uint8 uint16 uint32 uint64
        float16 float32 float64 half single double complex64 complex128 csingle cdouble
        dtype generic number integer signedinteger unsignedinteger inexact floating complexfloating
        isdtype issubdtype broadcast_shapes e euler_gamma inf nan newaxis pi s_
    """.split()  # noqa: SIM905
}

_FAKE_ADDRESS = 4096


def _dtype_or_itself(value: Any) -> Any:
    return value._dtype if isinstance(value, _core.Array) else value


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype in which these arrays, dtypes and numbers would be added."""
    with named("np.result_type"):
        given = (1.0 if type(each) is WeakFloat else each for each in arrays_and_dtypes)
        return dtype_of(numpy.result_type(*map(_dtype_or_itself, given)))


def promote_types(type1: Any, type2: Any, /) -> DType:
    """The smallest dtype that holds both."""
    return result_type(numpy.dtype(type1), numpy.dtype(type2))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether an array or a dtype can become the dtype `to`, under NumPy's rule `casting`."""
    return numpy.can_cast(_dtype_or_itself(from_), to, casting)


def finfo(type: Any, /) -> Any:
    """The limits of a floating dtype, or of an array's."""
    return numpy.finfo(_dtype_or_itself(type))


def iinfo(type: Any, /) -> Any:
    """The limits of an integer dtype, or of an array's."""
    return numpy.iinfo(_dtype_or_itself(type))


def isscalar(element: object) -> bool:
    """Whether it is a scalar of Plait's or of NumPy's, a number or a string. No array is one."""
    return isinstance(element, Scalar) or numpy.isscalar(element)


def shape(a: ArrayLike) -> Shape:
    """The size of each axis."""
    if isinstance(a, _core.Array):
        return a.shape
    found: Shape = numpy.shape(a) if next(arrays_in(a), None) is None else asarray(a).shape
    return found


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: int | None = None) -> int:
    """The number of elements, in all or along `axis`."""
    if axis is None:
        return math.prod(shape(a))
    return int(numpy.size(numpy.broadcast_to(0, shape(a)), axis))


def shares_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    """Whether two arrays have an element in common. Memory shared by DLPack does not count."""
    return _on_one_storage(a, b) and bool(numpy.shares_memory(_layout_only(a), _layout_only(b)))


def may_share_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    """As `shares_memory`, but it only checks whether their byte ranges overlap."""
    return _on_one_storage(a, b) and bool(numpy.may_share_memory(_layout_only(a), _layout_only(b)))


def _on_one_storage(a: object, b: object) -> bool:
    return isinstance(a, _core.Array) and isinstance(b, _core.Array) and a._storage == b._storage


def _layout_only(a: _core.Array) -> Any:
    """A NumPy array with the layout of `a`, at an address with no memory. Never read it."""
    interface = {
        "version": 3,
        "data": (_FAKE_ADDRESS + a._offset, True),
        "shape": a.shape,
        "strides": a._strides,
        "typestr": a._dtype.str,
    }
    return numpy.asarray(SimpleNamespace(__array_interface__=interface))


class Info:
    """What `plait.np` offers, in the terms of the array API standard."""

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _core.MAX_AXES,
        }

    def default_device(self) -> Context:
        return current_context()

    def devices(self) -> list[Context]:
        return [cpu(), *map(gpu, range(num_gpus()))]

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        context_of(device)
        return {
            "real floating": float64,
            "complex floating": complex128,
            "integral": int64,
            "indexing": int64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The dtypes that the standard names, which excludes float16."""
        context_of(device)
        standard = (dtype for dtype in ALL_DTYPES if dtype != numpy.float16)
        return {each.name: each for each in standard if kind is None or numpy.isdtype(each, kind)}
