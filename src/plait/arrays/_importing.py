"""Arrays on other libraries' memory."""

from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np

from plait import _core
from plait.arrays import _dlpack
from plait.arrays._array import NDArray
from plait.arrays._exporting import detached_copy, host_view
from plait.engine._context import Context, cpu
from plait.engine._errors import ArgumentTypeError, SharingError, named
from plait.engine._waiting import A
from plait.engine.gpu.device import Device, open_device
from plait.engine.gpu.simulator import ForeignMemory
from plait.ops.core.specs import Output, Spec

_PARTLY_SHARED = "it overlaps memory that another Plait array has, and reaches beyond that"


def from_dlpack(dlpack: Any, *, device: Context | None = None, copy: bool | None = None) -> NDArray:
    """An array on the memory of a DLPack capsule, or of an object with `__dlpack__`.

    Memory that cannot be shared, or is not on `device`, is copied. With `copy=False` that is an
    error, and with `copy=True` it is always copied.
    """
    return imported(NDArray, dlpack, device, copy)


def imported(
    array_class: type[A],
    source: Any,
    device: Context | None,
    copy: bool | None,
    name: str = "from_dlpack",
) -> A:
    """`from_dlpack`, for any array class. Error messages start with `name`."""
    _core.check_may_wait(name)
    with named(name):
        _dlpack.check_copy(copy)
        if device is not None and not isinstance(device, Context):
            raise ArgumentTypeError(f"device must be a Context or None, not {device!r}")
        if device is not None:
            open_device(device)
    if isinstance(source, _core.Array):  # the engine orders this, so there is no need to wait
        array = _core.alias(source, array_class)
        context = device or array.context
        _check_move(array.context, context, copy)
        return detached_copy(array, context) if copy or context != array.context else array

    is_read_only_numpy = isinstance(source, np.ndarray) and not source.flags.writeable
    capsule = _capsule_from(name, _as_writable(source) if is_read_only_numpy else source)
    with named(name):
        tensor = _dlpack.Tensor(*_core.read_capsule(capsule))
        description = tensor.as_spec()
    context = device or description.context
    if _dlpack.device_of(context) == _dlpack.device_of(description.context):
        description.context = context  # every host context has the same memory
    _check_move(description.context, context, copy)
    is_read_only = is_read_only_numpy or bool(tensor.flags & _dlpack.READ_ONLY)
    memory = OfferedMemory(description, tensor.address, is_read_only)
    memory.check(name, copy)
    owner = _core.take_capsule(capsule)
    if context != description.context:
        copy = True
    return memory.as_array(name, array_class, owner, context, copy)


class OfferedMemory:
    """Memory that another library offers, whose first element is at `address`."""

    def __init__(self, description: Spec, address: int, is_read_only: bool) -> None:
        self.description, self.address = description, address
        self.device = open_device(description.context)
        self.is_aligned = address % description.dtype.itemsize == 0
        self.obstacle = None
        """Why it cannot be shared."""
        if not self.is_aligned:
            self.obstacle = f"it is not aligned for {description.dtype}"
        elif is_read_only:
            self.obstacle = "it is read-only"
        elif description.may_overlap_itself:
            self.obstacle = f"with byte strides {description.strides}, its elements may overlap"

    def check(self, name: str, copy: bool | None) -> None:
        """Makes the checks that are possible before the capsule is consumed."""
        if self.description.size == 0:
            return
        if self.device and not self.is_aligned:
            raise SharingError(f"{name}: the GPU memory cannot be read, since {self.obstacle}")
        if self.obstacle and copy is False:
            raise _needs_copy(name, self.obstacle)

    def as_array(
        self, name: str, array_class: type[A], owner: object, context: Context, copy: bool | None
    ) -> A:
        """An array that shares the memory, and so keeps `owner`, or else a copy on `context`."""
        if self.description.size == 0:
            return self._from_host(array_class, None, context)
        if self.device:
            owner = self._receive(self.device, owner)
        if not (copy or self.obstacle):
            if (array := self._borrow(array_class, owner)) is None:
                self._wait_for_users()  # the overlapping array may be held only by queued tasks
                array = self._borrow(array_class, owner)
            if array is not None:
                return array
            if copy is False:
                raise _needs_copy(name, _PARTLY_SHARED)
        self._wait_for_users()
        if not self.device:
            return self._from_host(array_class, owner, context)
        array = detached_copy(
            _core.adopt(array_class, self.description, self.address, owner), context
        )
        _core.wait_for((array,), False, None)  # the producer may change its memory once we return
        return array

    def _borrow(self, array_class: type[A], owner: object) -> A | None:
        array = _core.borrow(array_class, self.description, self.address, owner)
        return None if isinstance(array, list) else array

    def _users(self) -> tuple[NDArray, ...]:
        return tuple(_core.borrow(NDArray, self.description, self.address, None))

    def _wait_for_users(self) -> None:
        _core.wait_for(self._users(), True, None)

    def _from_host(self, array_class: type[A], owner: object, context: Context) -> A:
        host = cpu() if context.device_type == "gpu" else context
        kind = Output(self.description.shape, self.description.dtype)
        array = _core.allocate(array_class, kind.as_spec(host, 0))
        np.copyto(_core.expose(array), host_view(self.description, self.address, owner))
        return array if host == context else detached_copy(array, context)

    def _receive(self, device: Device, owner: object) -> object:
        """Orders later work after the producer's, and returns the object that owns the memory."""
        # New storage is ordered after the import stream. If arrays already use it, the host waits.
        if self._users():
            device.native.wait_for_imports()
        if not device.simulated:
            return owner
        lowest, end = self.description.span
        return ForeignMemory(self.address + lowest, end - lowest, owner)


def _as_writable(host: Any) -> Any:
    """The same memory, marked as writable, since NumPy 2.0 exports no other. It is only read."""
    interface = {**host.__array_interface__, "data": (host.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=host))


def _capsule_from(name: str, source: Any) -> object:
    if type(source).__name__ == "PyCapsule":
        return source
    if isinstance(source, type) or not hasattr(source, "__dlpack__"):
        raise ArgumentTypeError(
            "from_dlpack: needs a DLPack capsule or an object with __dlpack__, "
            f"not {type(source).__name__}"
        )
    dl_device = source.__dlpack_device__()
    with named(name):
        device = open_device(_dlpack.context_of(dl_device))
    stream = device.native.import_stream if device else None
    # A producer orders our stream after the current stream of whichever device is current.
    with device.current() if device else nullcontext():
        try:
            return source.__dlpack__(stream=stream, max_version=_dlpack.VERSION)
        except TypeError:  # a producer from before DLPack 1
            return source.__dlpack__(stream=stream)


def _check_move(source: Context, target: Context, copy: bool | None) -> None:
    if source != target and copy is False:
        raise _needs_copy("from_dlpack", f"it is on {source}, not {target}")


def _needs_copy(name: str, reason: str) -> SharingError:
    return SharingError(f"{name}: the memory cannot be used without a copy, since {reason}")
