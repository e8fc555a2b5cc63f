"""Shares an array's memory with other libraries. Nothing here depends on the array's class."""

from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from plait import _core
from plait.arrays import _dlpack
from plait.engine._context import Context
from plait.engine._errors import ArgumentError, ArgumentTypeError, SharingError, named
from plait.engine._views import array_at
from plait.engine._waiting import A, ready
from plait.ops.core.specs import Spec
from plait.ops.dispatch.binding import bind
from plait.ops.library.shape import copies

HostArray = np.ndarray[Any, Any]

lent_by_address = WeakValueDictionary[int, _core.Array]()
"""By their ids, the arrays whose memory another library may use while it keeps no view of them."""


def to_dlpack_for_read(data: _core.Array) -> object:
    """A DLPack capsule on the array's memory, once the writes submitted so far have finished."""
    return _capsule(_check_array("to_dlpack_for_read", data), readers_too=False)


def to_dlpack_for_write(data: _core.Array) -> object:
    """A DLPack capsule on the array's memory, once all its uses submitted so far have finished."""
    return _capsule(_check_array("to_dlpack_for_write", data), readers_too=True)


def detached_copy(array: A, context: Context) -> A:
    """A contiguous copy that autograd does not record."""
    array_class: type = type(array)
    result: A = _copyto(array_class)(_core.alias(array), context)
    return result


def host_view(description: Spec, address: int, owner: object) -> HostArray:
    """A NumPy array whose first element is at `address`, which keeps `owner` alive."""
    view: HostArray = array_at(
        address, description.shape, description.strides, description.dtype, owner
    )
    return view


def _to_dlpack(
    array: _core.Array,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    """A DLPack capsule, once all uses submitted so far have finished, so any stream may use it."""
    with named("__dlpack__"):
        _dlpack.check_copy(copy)
        context = array.context if dl_device is None else _dlpack.export_context(dl_device)
        _check_stream(stream, context)
        versioned = _major_version(max_version) >= _dlpack.VERSION[0]
        changes_device = _dlpack.device_of(context) != _dlpack.device_of(array.context)
        if changes_device and copy is False:
            raise SharingError(f"an array on {array.context} cannot go to {context} without a copy")
    # DLPack allows negative strides, but PyTorch aborts the process on one.
    if changes_device or copy or (copy is None and min(array._strides, default=0) < 0):
        return _capsule(detached_copy(array, context), True, versioned, _dlpack.IS_COPY)
    return _capsule(array, True, versioned)


def _to_numpy(array: Any, dtype: Any = None, copy: bool | None = None) -> HostArray:
    """Only `copy=False` shares, so that NumPy's functions do not see later writes by accident."""
    if copy is not False:
        return np.asarray(array.asnumpy(), dtype)
    if array.context.device_type == "gpu":
        raise SharingError(f"an array on {array.context} cannot reach NumPy without a copy")
    if dtype is not None and np.dtype(dtype) != array._dtype:
        raise SharingError(f"{array._dtype} cannot become {np.dtype(dtype)} without a copy")
    array = _core.alias(array)  # as in `_capsule`
    description = Spec(array.shape, array._strides, array._dtype, array.context, 0)
    return host_view(description, _wait_for_address(array, readers_too=True), array)


def _cuda_array_interface(array: _core.Array) -> dict[str, Any]:
    """Describes an array on a real GPU, once all its uses submitted so far have finished."""
    if _dlpack.device_of(array.context)[0] != _dlpack.CUDA:
        raise AttributeError("only an array on a real GPU has __cuda_array_interface__")
    lent_by_address[id(array)] = array
    array = _core.alias(array)  # as in `_capsule`
    address = _wait_for_address(array, readers_too=True)
    return {
        "version": 3,
        "data": (address if array.size else 0, False),
        "shape": array.shape,
        # From strides, CuPy would work out a size for an empty array, and look up its address.
        "strides": array._strides if array.size else None,
        "typestr": array._dtype.str,
        "stream": None,  # there is nothing left to wait for
    }


def _dlpack_device(array: _core.Array) -> tuple[int, int]:
    """The array's device, as DLPack's type and number."""
    return _dlpack.device_of(array.context)


class Interchange:
    """What every array class offers to other libraries. The class must have `asnumpy`."""

    __slots__ = ()

    ready = ready
    __array__ = _to_numpy
    __dlpack__ = _to_dlpack
    __dlpack_device__ = _dlpack_device
    __cuda_array_interface__ = property(_cuda_array_interface)


def _wait_for_address(array: _core.Array, readers_too: bool) -> int:
    _core.wait_for((array,), readers_too, None)
    return _core.share(array)


def _capsule(
    array: _core.Array, readers_too: bool, versioned: bool = False, flags: int = 0
) -> object:
    array = _core.alias(array)  # it holds no graph, and no other thread can change its shape
    dtype = array._dtype
    strides = tuple(stride // dtype.itemsize for stride in array._strides)
    element = _dlpack.CODES[dtype.kind], 8 * dtype.itemsize, 1
    device = _dlpack.device_of(array.context)
    address = _wait_for_address(array, readers_too)
    tensor = _dlpack.Tensor(address, array.shape, strides, *element, *device, flags)
    return _core.make_capsule(tensor, array, versioned)


@cache
def _copyto(array_class: type[_core.Array]) -> _core.Function:
    return bind(copies.copyto, array_class)


def _check_array(name: str, data: object) -> _core.Array:
    if not isinstance(data, _core.Array):
        raise ArgumentTypeError(f"{name}: data must be a Plait array, not {type(data).__name__}")
    return data


def _check_stream(stream: object, context: Context) -> None:
    if stream is None:
        return
    if context.device_type != "gpu":
        raise ArgumentError(f"stream must be None on {context}, not {stream!r}")
    if not isinstance(stream, int):
        raise ArgumentTypeError(f"stream must be an integer or None, not {stream!r}")
    if stream == 0 or stream < -1:
        raise ArgumentError(f"stream must be -1, 1, 2 or a stream's address, not {stream}")


def _major_version(max_version: object) -> int:
    match max_version:
        case None:
            return 0
        case (int(major), int()):
            return major
    raise ArgumentTypeError(f"max_version must be a pair of integers or None, not {max_version!r}")
