"""Opening GPUs. Imports are deferred, so that a program that uses no GPU pays nothing."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

from plait import _core
from plait.engine._context import Context, gpu
from plait.engine._errors import DeviceError, PlaitError
from plait.engine._settings import settings

if TYPE_CHECKING:
    from plait.engine.gpu.array_library import ArrayLibrary


class Device:
    def __init__(self, context: Context, simulated: bool) -> None:
        self.context, self.simulated = context, simulated
        self.name = f"simulated {context}" if simulated else str(context)
        self.ordinal = _core.simulator.add_device(self.name) if simulated else context.device_id
        """The driver's number for it."""
        if not simulated:  # else cuBLAS may round differently on each stream (P5)
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        try:
            self.native = _core.gpu.open(context, self.ordinal, self.name, simulated)
        except PlaitError as error:
            raise DeviceError(
                f"{context} cannot be used: CUDA cannot open it ({error}). `nvidia-smi` shows "
                "whether another process has filled or reserved it"
            ) from None
        context._empty_gpu_cache = self.empty_cache

    def empty_cache(self) -> None:
        self.native.empty_cache()
        if "library" in vars(self):
            self.library.empty_cache()

    @cached_property
    def library(self) -> "ArrayLibrary":
        """CuPy, or its stand-in. Raises if CuPy cannot be used."""
        if self.simulated:
            from plait.engine.gpu.simulator.array_library import SimulatedLibrary

            return SimulatedLibrary()
        from plait.engine.gpu.array_library import CupyLibrary

        return CupyLibrary(self)

    @contextmanager
    def current(self) -> Iterator[None]:
        """In this block it is the thread's current device, for every library that uses CUDA."""
        before = self.native.make_current()
        try:
            yield
        finally:
            self.native.restore_current(before)


_devices: dict[Context, Device] = {}
_opening = threading.RLock()
_inherited: list[Device] = []
"""A parent process's devices. They are kept, since freeing CuPy's objects would call the driver."""


def num_gpus() -> int:
    """How many GPUs this process can use. If it is 0, `plait doctor` says why."""
    if _inherited:
        return 0
    if settings.simulated_gpus:
        return settings.simulated_gpus
    from plait.engine.gpu import probe

    return probe.count_devices()


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The bytes that are free on a GPU, and all that it has. Cached memory is not free."""
    device = open_device(gpu(device_id))
    assert device is not None
    return device.native.memory_info()


def open_device(context: Context) -> Device | None:
    """The GPU that `context` names, or None for the host. Raises if it cannot be used."""
    if context.device_type != "gpu":
        return None
    if context not in _devices:
        if _inherited:
            refuse_inherited(str(context))
        with _opening:
            if context not in _devices:
                _check_exists(context)
                _devices[context] = Device(context, bool(settings.simulated_gpus))
    return _devices[context]


def _check_exists(context: Context) -> None:
    count = settings.simulated_gpus
    if not count:
        from plait.engine.gpu import probe

        probe.check_device(context.device_id)
    elif context.device_id >= count:
        raise DeviceError(
            f"{context} cannot be used: PLAIT_SIMULATE_GPUS={count} simulates only "
            f"gpu(0) to gpu({count - 1})"
        )


def refuse_inherited(name: str) -> NoReturn:
    raise DeviceError(
        f"{name} cannot be used: this process was forked after its parent had used a GPU, "
        "which CUDA does not survive. Start it with multiprocessing's 'spawn' method"
    )


def disown_devices() -> None:
    """Forgets the parent's GPUs in a forked child, and the cached plans that might use them."""
    if _devices:
        _inherited.extend(_devices.values())
        for context in _devices:
            context._empty_gpu_cache = None
        _devices.clear()
        _core.forget_plans()
