"""Dtypes, constants, and the questions that need no values."""

from typing import Any

import numpy

from plait import _core
from plait.context import Context, cpu, current_context, gpu, num_gpus
from plait.engine._errors import named
from plait.np._array import ArrayLike
from plait.np._conversion import arrays_in, asarray
from plait.ops.dtypes import DTYPES, DType, float64, int64
from plait.ops.np.promotion import context_of, held_as
from plait.ops.specs import Shape

__all__ = ["can_cast", "finfo", "iinfo", "ndim", "promote_types", "result_type", "shape", "size"]

# The dtypes that Plait lacks are here too, since libraries ask whether an array has one of them.
FROM_NUMPY = {
    name: getattr(numpy, name)
    for name in """
        bool bool_ int8 int16 int32 int64 int_ intp uint8 uint16 uint32 uint64
        float16 float32 float64 half single double complex64 complex128
        dtype generic number integer signedinteger unsignedinteger inexact floating complexfloating
        isdtype issubdtype isscalar broadcast_shapes e euler_gamma inf nan newaxis pi s_
    """.split()  # noqa: SIM905
}


def _dtype_or_itself(value: Any) -> Any:
    return value._dtype if isinstance(value, _core.Array) else value


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype in which these arrays, dtypes and numbers would be added."""
    with named("np.result_type"):
        return held_as(numpy.result_type(*map(_dtype_or_itself, arrays_and_dtypes)))


def promote_types(type1: Any, type2: Any, /) -> DType:
    """The smallest of Plait's dtypes that holds both."""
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


def shape(a: ArrayLike) -> Shape:
    """The size of each axis."""
    found: Shape = numpy.shape(a) if next(arrays_in(a), None) is None else asarray(a).shape
    return found


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: int | None = None) -> int:
    """The number of elements, in all or along `axis`."""
    return int(numpy.size(numpy.broadcast_to(0, shape(a)), axis))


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

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType | None]:
        context_of(device)
        return {
            "real floating": float64,
            "complex floating": None,
            "integral": int64,
            "indexing": int64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """Those that the standard names, and so not float16."""
        context_of(device)
        standard = (dtype for dtype in DTYPES if dtype != numpy.float16)
        return {each.name: each for each in standard if kind is None or numpy.isdtype(each, kind)}
