"""Turns what NumPy returned into Plait's arrays, so that no write through a view is lost."""

import math
import operator
from typing import Any

import numpy
from numpy.lib.npyio import NpzFile

from plait import _core
from plait.arrays._common import HostArray
from plait.engine._context import Context, current_context
from plait.np._array import ndarray
from plait.np._conversion import asarray
from plait.np._scalars import as_scalar
from plait.ops.core.dtypes import ALL_DTYPES
from plait.ops.core.specs import Spec

# Up to this size, copying a result takes less time than adopting its memory.
_COPIED_BYTES = 1 << 15

_OURS = {dtype: dtype for dtype in ALL_DTYPES}


def root_of(array: HostArray) -> HostArray:
    """The last of the NumPy arrays that `array` is a view of, or else itself."""
    while (base := array.base) is not None:
        if not isinstance(base, numpy.ndarray):  # `as_strided` and `frombuffer` add a link
            base = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)
            if not isinstance(base, numpy.ndarray):
                break
        array = base
    return array


def _address(array: HostArray) -> int:
    return array.ctypes.data


class Results:
    """Converts the results of one call. A subclass sets the attributes as it makes the call."""

    __slots__ = ("context", "converts", "has_foreign", "hosts", "is_plain", "sources")

    context: Context | None
    """The device of the first of Plait's arrays among the arguments."""
    converts: bool
    """Whether new arrays become Plait's. Views of Plait's arrays always do."""
    has_foreign: bool
    """Whether an argument is like a Series. Scalars then stay NumPy's, which its library knows."""
    hosts: list[HostArray]
    """NumPy's arrays among the arguments."""
    is_plain: bool
    """Whether the arguments are only data, so that no code but NumPy's runs or keeps a result."""
    sources: dict[int, tuple[HostArray, Any]]
    """By the `id` of a root: a NumPy array on it, and the array of Plait's that this stands for."""

    def convert(self, value: Any) -> Any:
        if type(value) is numpy.ndarray:
            return self._array(value)
        if isinstance(value, numpy.generic):
            is_ours = self.converts and not self.has_foreign and value.dtype in _OURS
            return as_scalar(self._copy(numpy.asarray(value))) if is_ours else value
        if isinstance(value, (tuple, list)):
            items = [*map(self.convert, value)]
            if all(map(operator.is_, items, value)):
                return value
            return getattr(value, "_make", type(value))(items)  # a named tuple has `_make`
        if isinstance(value, numpy.ndarray) and id(root_of(value)) in self.sources:
            return value.copy("K")  # a subclass copies Plait's arrays, as its constructor does
        if type(value) is NpzFile and self.converts:
            value.__class__ = _Archive
        return value

    def _array(self, value: HostArray) -> Any:
        root = value if value.base is None else root_of(value)
        if source := self.sources.get(id(root)):
            return self._view(value, *source)
        if self.hosts and any(root is root_of(host) for host in self.hosts):
            return value
        if not (self.converts and value.dtype in _OURS and value.ndim <= _core.MAX_AXES):
            if value.dtype == object and self.sources:
                self._convert_items(value)
            return value
        if not root.flags.owndata:  # it is a buffer of the caller's
            return value if value.flags.writeable else self._copy(value)
        is_small = value.nbytes <= _COPIED_BYTES and value.flags.c_contiguous
        context = self.context or current_context()
        if is_small or context.device_type != "cpu" or value.dtype != root.dtype:
            return self._copy(value)
        if not self.is_plain:
            value = root = value.copy("K")
        return self._adopt(value, root, context)

    def _copy(self, value: HostArray) -> Any:
        return asarray(value, device=self.context)

    def _adopt(self, value: HostArray, root: HostArray, context: Context) -> Any:
        """The array that owns the memory is row-major, as autograd needs of a base."""
        whole = root if root.flags.c_contiguous else root.ravel("K")
        description = Spec(whole.shape, whole.strides, _OURS[root.dtype], context, 0)
        array = _core.adopt(ndarray, description, _address(root), root)
        self.sources[id(root)] = whole, array
        return self._view(value, whole, array)

    def _view(self, value: HostArray, stand_in: HostArray, array: Any) -> Any:
        """The view of `array` that `value` is of `stand_in`."""
        if value is stand_in:
            return array
        offset, dtype = _address(value) - _address(stand_in), _OURS.get(value.dtype)
        if dtype is None or value.ndim > _core.MAX_AXES:
            return _read_only_copy(value)
        if value.size == 0:
            return self._copy(value)
        if math.gcd(array._offset + offset, *value.strides) % dtype.itemsize:
            return _read_only_copy(value)
        if type(array) is not ndarray:
            array = _core.view_as(array, ndarray)
        if dtype == array._dtype:
            view = _core.strided_view(array, value.shape, value.strides, offset)
            view._origin = None  # as for any view that is made while nothing records
            return view
        # A view in another dtype is made as one from DLPack is: by its address.
        _core.strided_view(array, (), (), offset)  # checks that it starts inside the storage
        description = Spec(value.shape, value.strides, dtype, array.context, 0)
        found = _core.borrow(ndarray, description, _core.share(array) + offset, array)
        return _read_only_copy(value) if isinstance(found, list) else found

    def _convert_items(self, objects: HostArray) -> None:
        """An array of objects must not keep the NumPy arrays that stood for Plait's."""
        for at, item in enumerate(objects.flat):
            if isinstance(item, numpy.ndarray) and id(root_of(item)) in self.sources:
                objects[numpy.unravel_index(at, objects.shape)] = self.convert(item)


def _read_only_copy(view: HostArray) -> HostArray:
    """For a view that no array of Plait's can be. A write to it is refused, and so is not lost."""
    copy = view.copy("K")
    copy.flags.writeable = False
    return copy


class _Archive(NpzFile):
    """What `np.load` gives for a `.npz` file."""

    def __getitem__(self, key: str) -> Any:
        results = Results()
        results.context, results.hosts, results.sources = None, [], {}
        results.converts = results.is_plain = True
        results.has_foreign = False
        return results.convert(super().__getitem__(key))
