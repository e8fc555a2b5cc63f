"""Finds the CUDA devices, or the true reason why there are none, and what to do about it.

A device needs only the driver and NVRTC. Nothing is loaded until a GPU is first asked for.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from plait import _core
from plait.engine._errors import DeviceError
from plait.engine.gpu import libraries
from plait.engine.gpu.libraries import UnusableError, dotted, unusable

DRIVER = "libcuda.so.1"
OLDEST_CUDA = min(libraries.MAJORS)
SIMULATE = "To try GPU code without a GPU, set PLAIT_SIMULATE_GPUS=1"

# The driver's statuses.
NOT_INITIALISED = 3
STUB_LIBRARY = 34
NO_DEVICE = 100
INVALID_DEVICE = 101


class Card(NamedTuple):
    name: str
    memory_bytes: int
    compute_capability: str


class _Started(NamedTuple):
    cards: list[Card]
    process: int


_started: _Started | None = None


def count_devices() -> int:
    """How many real devices can be used."""
    try:
        return len(cards())
    except UnusableError:
        return 0


def check_device(device_id: int) -> None:
    """Raises a DeviceError with the cause and the remedy, unless that device can be used."""
    try:
        if device_id >= (devices := len(cards())):
            raise _no_such_device(devices)
    except UnusableError as problem:
        raise DeviceError(f"gpu({device_id}) cannot be used: {problem}") from problem.__cause__


def cublas_path() -> str:
    """What to pass to `dlopen` for a cuBLAS that this driver can run."""
    cards()
    return libraries.cublas_path()


def cards() -> list[Card]:
    """The real devices, in order. Raises UnusableError if none can be used."""
    global _started
    if _started is None:
        _started = _Started(_find_cards(), os.getpid())
    if _started.process != os.getpid():
        raise _forked("this process was forked after its parent had started CUDA")
    libraries.nvrtc()
    return _started.cards


def versions() -> dict[str, str | None]:
    """Of CuPy, the CUDA it was built for, the newest CUDA that the driver can run, and NVRTC."""
    found: dict[str, str | None] = dict.fromkeys(("cupy", "cuda_runtime", "cuda_driver", "nvrtc"))
    with suppress(OSError):
        if driver := _core.gpu.start()[2]:
            found["cuda_driver"] = dotted(driver)
            libraries.limit_to_driver(max(driver, 1000 * OLDEST_CUDA))
    with suppress(UnusableError):
        found["nvrtc"] = "{}.{}".format(*libraries.nvrtc_version())
    with suppress(UnusableError):
        cupy = libraries.cupy()
        found["cupy"] = cupy.__version__
        found["cuda_runtime"] = dotted(cupy.cuda.driver.get_build_version())
    return found


def _find_cards() -> list[Card]:
    try:
        status, status_name, version = _core.gpu.start()
    except OSError as error:
        raise _not_loaded(str(error)) from None
    if status != STUB_LIBRARY and 0 < version < 1000 * OLDEST_CUDA:
        raise unusable(
            "old_driver",
            f"the NVIDIA driver is too old: it runs CUDA {dotted(version)}, and Plait needs "
            f"CUDA {OLDEST_CUDA}",
            "Update the driver",
        )
    if status:
        raise _not_started(status, status_name)
    libraries.limit_to_driver(version)
    try:
        found = _core.gpu.cards()
    except RuntimeError as error:
        raise _cuda_error(str(error)) from error
    if not found:
        raise _no_card()
    return [Card(name, memory, f"{major}.{minor}") for name, memory, major, minor in found]


def _not_loaded(message: str) -> UnusableError:
    if f"{DRIVER}: cannot open shared object file" in message:
        return unusable(
            "no_driver",
            "no NVIDIA driver is installed",
            f"Install it, or in a container, pass the GPU in (`docker run --gpus all`). {SIMULATE}",
        )
    if "undefined symbol" in message:
        cause = f"the NVIDIA driver is too old: it lacks a function that Plait calls ({message})"
        return unusable("old_driver", cause, "Update the driver")
    return unusable(
        "no_driver",
        f"the NVIDIA driver cannot be loaded ({message})",
        f"Install it again, and check that LD_LIBRARY_PATH leads to no other {DRIVER}",
    )


def _not_started(status: int, name: str) -> UnusableError:
    if status == STUB_LIBRARY:
        return unusable(
            "no_driver",
            "the CUDA toolkit's stub of libcuda was loaded in place of the NVIDIA driver",
            "Take the `stubs` folder out of LD_LIBRARY_PATH, and install the driver if need be",
        )
    if status in (NO_DEVICE, INVALID_DEVICE):
        return _no_card()
    if status == NOT_INITIALISED:
        return _forked(
            "CUDA cannot be initialised, as happens in a process that was forked after its parent "
            "had started CUDA"
        )
    return _cuda_error(f"{name}, status {status}")


def _cuda_error(detail: str) -> UnusableError:
    return unusable(
        "cuda_error",
        f"CUDA cannot start ({detail})",
        "Check that `nvidia-smi` works. After a driver update, restart the machine",
    )


def _no_card() -> UnusableError:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return unusable(
            "hidden",
            f"CUDA_VISIBLE_DEVICES={visible!r} leaves no GPU visible",
            "Unset it, or set it to numbers that `nvidia-smi -L` lists",
        )
    return unusable(
        "no_card",
        "the NVIDIA driver is installed, but finds no GPU",
        f"Check that `nvidia-smi -L` lists one. {SIMULATE}",
    )


def _no_such_device(devices: int) -> UnusableError:
    cause = "there is only 1 GPU" if devices == 1 else f"there are only {devices} GPUs"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        cause += f" with CUDA_VISIBLE_DEVICES={visible!r}, and numbering starts at 0 regardless"
    remedy = "Use gpu(0)" if devices == 1 else f"Use gpu(0) to gpu({devices - 1})"
    return unusable("no_such_device", cause, remedy)


def _forked(cause: str) -> UnusableError:
    return unusable(
        "forked",
        cause,
        'Start processes with `multiprocessing.get_context("spawn")`, or fork before the first '
        "use of a GPU, which includes counting them",
    )
