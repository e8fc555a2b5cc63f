"""The methods and attributes of ufuncs, such as `np.add.reduce`."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

import numpy

from plait.engine._errors import ArgumentError, UnsupportedError, named
from plait.ndarray._indexing import select
from plait.np._array import Array, ArrayLike, ndarray
from plait.np._composed.common import (
    as_dtype,
    ask_numpy,
    deliver,
    miniature,
    numpy_task,
    on_host,
    read,
    reduced,
    target_of,
)
from plait.np._composed.keywords import UFUNCS, as_mask
from plait.np._conversion import as_arrays, axis_of
from plait.np._foreign import leaves_to_numpy
from plait.np._indexing import _as_nd_key
from plait.np._operators import op
from plait.ops.core.dtypes import bool_, int64
from plait.ops.core.gradients import as_class, spec_of
from plait.ops.core.specs import replace_at
from plait.ops.dispatch.binding import bind
from plait.ops.library.indexing import indexing, points

_F = TypeVar("_F", bound=Callable[..., Any])

_METHODS = "reduce", "accumulate", "reduceat", "outer", "at"
_ATTRIBUTES = "nin", "nout", "nargs", "identity", "signature", "ntypes", "types", "resolve_dtypes"

_TOTALS = {"add": "sum", "multiply": "prod"}
_EXTREMES = {"maximum": "max", "minimum": "min"}
_TRUTH_TESTS = {"logical_and": "all", "logical_or": "any"}

_add_points = bind(points.add_points, ndarray)


def _or_numpys(method: _F) -> _F:
    @wraps(method)
    def wrapper(self: "Ufunc", *args: Any, **kwargs: Any) -> Any:
        if not leaves_to_numpy(args, kwargs):
            with suppress(UnsupportedError):
                return method(self, *args, **kwargs)
        return on_host(getattr(UFUNCS[self._name], method.__name__), *args, **kwargs)

    return cast(_F, wrapper)


class Ufunc:
    """What a ufunc has besides its call. The stubs derive a class from it for each.

    The ufunc itself stays a native function, so that a call runs no Python. It gets these members.
    """

    nin: int
    nout: int
    nargs: int
    identity: Any
    signature: None

    def __init__(self, function: Callable[..., Array]) -> None:
        self._function, self._name = function, function.__name__

    def _dtype(self, method: str, a: Array, out: Array, *args: Any, **kwargs: Any) -> Any:
        """Checks a call's arguments, and returns the dtype that it computes in."""
        dtype = ask_numpy(f"{self._name}.{method}", miniature(a), *args, **kwargs).dtype
        widens = out is not None and kwargs["dtype"] is None and dtype != bool_
        return numpy.promote_types(dtype, out.dtype) if widens else dtype

    @_or_numpys
    def reduce(
        self,
        array: ArrayLike,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> Array:
        """Combine the elements along `axis`, one or several, starting from `initial`."""
        name, (a,), out = self._name, as_arrays(array), target_of(out)
        path = f"{name}.reduce"
        axes, shape = reduced(path, a, None if a.ndim == 0 and axis in (0, -1) else axis, keepdims)
        options = {} if initial is None else {"initial": read(f"np.{path}: initial", initial)}
        masks = {} if where is True else {"where": as_mask(path, where, a)}
        dtype = self._dtype("reduce", a, out, axes, dtype=dtype, where=not masks, **options)
        if name in _TOTALS:
            result = getattr(op, _TOTALS[name])(a, axes, dtype, None, keepdims, **options, **masks)
        elif name in _EXTREMES:
            extreme = getattr(op, _EXTREMES[name])
            result = extreme(as_dtype(a, dtype), axes, None, keepdims, **options, **masks)
        elif name in _TRUTH_TESTS and not options:
            result = getattr(op, _TRUTH_TESTS[name])(a, axes, None, keepdims, **masks)
        else:
            options |= {key: op.broadcast_to(mask, a.shape) for key, mask in masks.items()}
            result = numpy_task(path, [(shape, dtype)], a, axes, dtype, None, keepdims, **options)
        return deliver(path, result, out)

    @_or_numpys
    def accumulate(
        self, array: ArrayLike, axis: int = 0, dtype: Any = None, out: Any = None
    ) -> Array:
        """The result of `reduce` so far, at each position along `axis`."""
        name, (a,), out = self._name, as_arrays(array), target_of(out)
        path, dtype = f"{name}.accumulate", self._dtype("accumulate", a, out, axis, dtype=dtype)
        if name in _TOTALS:
            return deliver(path, getattr(op, f"cum{_TOTALS[name]}")(a, axis, dtype), out)
        return deliver(path, numpy_task(path, [(a.shape, dtype)], a, axis, dtype), out)

    @_or_numpys
    def reduceat(
        self,
        array: ArrayLike,
        indices: ArrayLike,
        axis: int = 0,
        dtype: Any = None,
        out: Any = None,
    ) -> Array:
        """`reduce` over each run along `axis` that goes from one of `indices` to the next."""
        (a, starts), out = as_arrays(array, indices), target_of(out)
        path, starts = f"{self._name}.reduceat", starts if starts.size else starts.astype(int64)
        dtype = self._dtype("reduceat", a, out, miniature(starts) * False, axis, dtype=dtype)
        shape = replace_at(a.shape, axis_of(path, a, axis), starts.size)
        return deliver(path, numpy_task(path, [(shape, dtype)], a, starts, axis, dtype), out)

    @_or_numpys
    def outer(self, a: ArrayLike, b: ArrayLike, /, **kwargs: Any) -> Array:
        """The function of each element of `a` and each of `b`, with the axes of both."""
        if UFUNCS[self._name].nin != 2:
            raise ArgumentError(f"np.{self._name}.outer: the function must have two operands")
        a, b = as_arrays(a, b)
        return self._function(a.reshape(a.shape + (1,) * b.ndim), b, **kwargs)

    @_or_numpys
    def at(self, a: Array, indices: Any, b: ArrayLike = None, /) -> None:
        """Apply the function to `a[indices]` and `b` in place, once for each repeat of an index."""
        name, path = self._name, f"{self._name}.at"
        a, b = as_arrays(target_of(a), b)
        values = [] if b is None else [b]
        ask_numpy(path, numpy.ones(1, a.dtype), [0], *(numpy.ones(1, x.dtype) for x in values))
        with named(f"np.{path}"):
            view, arrays, axes, labels, position = select(*_as_nd_key(a, indices))
            target: Array = as_class(view, ndarray)
            if not arrays:
                raise UnsupportedError("no index is an array")
            specs = [*map(spec_of, arrays)]
            places = indexing.advanced_index_points(target.shape, specs, axes, labels, position)
            values = [op.broadcast_to(each, places.selected) for each in values]
        adds = name in ("add", "subtract") and a.dtype != bool_
        if adds and numpy.can_cast(b.dtype, a.dtype, "same_kind"):
            terms = as_dtype(b, a.dtype) if name == "add" else -as_dtype(b, a.dtype)
            _add_points(target, op.broadcast_to(terms, places.selected), arrays, tuple(places))
            return
        # With the indexed axes first, the key is only arrays.
        first, rank = [*range(len(axes))], len(places.index_shape)
        target = op.moveaxis(target, axes, first)
        moved = [*range(position, position + rank)], [*range(rank)]
        values = [op.moveaxis(each, *moved) for each in values]
        key = tuple(as_dtype(as_class(each, ndarray), int64) for each in arrays)
        target[...] = numpy_task(path, [(target.shape, a.dtype)], target, key, *values)


def add_to_ufuncs() -> dict[Callable[..., Any], Callable[..., Any]]:
    """Gives each ufunc its members. Returns our method for each of NumPy's."""
    methods = {}
    for name, ufunc in UFUNCS.items():
        function = getattr(op, name)
        members = Ufunc(function)
        for attribute in _ATTRIBUTES:
            setattr(function, attribute, getattr(ufunc, attribute))
        for method in _METHODS:
            methods[getattr(ufunc, method)] = getattr(members, method)
            setattr(function, method, getattr(members, method))
    return methods
