"""Finds the CUDA devices, or the true reason why there are none, and what to do about it.

CuPy is imported here and nowhere else, and only when a GPU is first asked for.
"""

import importlib
import importlib.metadata
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from plait.engine._errors import DeviceError

WHEELS = ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")
"""Distributions that all install the package `cupy`, over one another."""

INSTALL = (
    'In Plait\'s source folder, run `pip install ".[cuda13]"`, or `pip install ".[cuda12]"` if '
    "`nvidia-smi` shows CUDA 12"
)
SIMULATE = "To try GPU code without a GPU, set PLAIT_SIMULATE_GPUS=1"

# CUDA's statuses, for which CuPy has no names.
NOT_INITIALISED = 3
STUB_LIBRARY = 34
INSUFFICIENT_DRIVER = 35
NO_DEVICE = 100
INVALID_DEVICE = 101


class UnusableError(Exception):
    """Why no CUDA device can be used. `kind` names the cause for programs."""

    def __init__(self, kind: str, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}. {remedy}")
        self.kind, self.cause, self.remedy = kind, cause, remedy


class Card(NamedTuple):
    name: str
    memory_bytes: int
    compute_capability: str


class _Started(NamedTuple):
    cupy: Any
    devices: int
    process: int


_started: _Started | None = None


def count_devices() -> int:
    """How many real devices can be used."""
    try:
        return _start().devices
    except UnusableError:
        return 0


def open_cupy(device_id: int) -> Any:
    """The `cupy` module, if that device can be used."""
    try:
        cupy, devices, _ = _start()
        if device_id >= devices:
            raise _no_such_device(devices)
    except UnusableError as problem:
        raise DeviceError(f"gpu({device_id}) cannot be used: {problem}") from problem.__cause__
    return cupy


def cards() -> list[Card]:
    """The real devices, in order. Raises UnusableError if there are none."""
    cupy, devices, _ = _start()
    return [
        Card(card["name"].decode(), card["totalGlobalMem"], f"{card['major']}.{card['minor']}")
        for card in map(cupy.cuda.runtime.getDeviceProperties, range(devices))
    ]


def versions() -> dict[str, str | None]:
    """Of CuPy, the CUDA it was built for, and the newest CUDA that the driver can run."""
    found: dict[str, str | None] = dict.fromkeys(("cupy", "cuda_runtime", "cuda_driver"))
    with suppress(UnusableError, RuntimeError):
        cupy = _import_cupy()
        found["cupy"] = cupy.__version__
        found["cuda_runtime"] = _dotted(cupy.cuda.driver.get_build_version())
        if driver := cupy.cuda.runtime.driverGetVersion():
            found["cuda_driver"] = _dotted(driver)
    return found


def _start() -> _Started:
    global _started
    if _started is None:
        cupy = _import_cupy()
        devices = _count(cupy)
        _check_compiler(cupy)
        _started = _Started(cupy, devices, os.getpid())
    if _started.process != os.getpid():
        raise _forked("this process was forked after its parent had started CUDA")
    return _started


def _import_cupy() -> Any:
    wheels = list(_installed_wheels())
    if len(wheels) > 1:
        raise UnusableError(
            "two_cupy_wheels",
            f"{' and '.join(wheels)} are installed together, and overwrite each other's files",
            f"Run `pip uninstall {' '.join(wheels)}`. {INSTALL}",
        )
    try:
        cupy = importlib.import_module("cupy")
        cupy.cuda.runtime  # noqa: B018 (what an uninstall leaves can import as an empty package)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            remedy = f"{INSTALL}. {SIMULATE}"
            raise UnusableError("no_cupy", "CuPy is not installed", remedy) from None
        raise UnusableError(
            "broken_cupy",
            f"CuPy is installed but cannot be imported ({_summary(error)})",
            f"Run `pip uninstall {wheels[0] if wheels else 'cupy'}`. {INSTALL}",
        ) from error
    return cupy


def _installed_wheels() -> Iterator[str]:
    for name in WHEELS:
        with suppress(importlib.metadata.PackageNotFoundError):
            importlib.metadata.distribution(name)
            yield name


def _count(cupy: Any) -> int:
    try:
        devices: int = cupy.cuda.runtime.getDeviceCount()
        cupy.cuda.runtime.getDevice()  # in a forked child, the count may be the parent's, cached
    except Exception as error:
        raise _explain(cupy, error) from error
    if devices == 0:
        raise _no_card()
    return devices


def _check_compiler(cupy: Any) -> None:
    """CuPy's bare wheel has no NVRTC, and would fail only when it first needs a kernel."""
    try:
        cupy.cuda.nvrtc.getVersion()
    except Exception as error:
        cause = f"CuPy cannot load NVRTC, which compiles its kernels ({_summary(error)})"
        raise UnusableError("broken_cupy", cause, INSTALL) from error


def _explain(cupy: Any, error: Exception) -> UnusableError:
    status = getattr(error, "status", None)
    if status == STUB_LIBRARY:
        return UnusableError(
            "no_driver",
            "the CUDA toolkit's stub of libcuda was loaded in place of the NVIDIA driver",
            "Take the `stubs` folder out of LD_LIBRARY_PATH, and install the driver if need be",
        )
    if status == INSUFFICIENT_DRIVER:  # which is also what CUDA says when there is none
        driver = cupy.cuda.runtime.driverGetVersion()
        return _old_driver(driver, cupy.cuda.driver.get_build_version()) if driver else _no_driver()
    if status in (NO_DEVICE, INVALID_DEVICE):
        return _no_card()
    if status == NOT_INITIALISED:
        return _forked(
            "CUDA cannot be initialised, as happens in a process that was forked after its parent "
            "had started CUDA"
        )
    return UnusableError(
        "cuda_error",
        f"CUDA cannot start ({_summary(error)})",
        "Check that `nvidia-smi` works. After a driver update, restart the machine",
    )


def _no_driver() -> UnusableError:
    return UnusableError(
        "no_driver",
        "no NVIDIA driver is installed",
        f"Install it, or in a container, pass the GPU in (`docker run --gpus all`). {SIMULATE}",
    )


def _old_driver(driver: int, runtime: int) -> UnusableError:
    needed = runtime // 1000
    remedy = "Update the driver"
    if driver // 1000 == 12 < needed:
        remedy += (
            f", or run `pip uninstall cupy-cuda{needed}x` and then, in Plait's source folder, "
            '`pip install ".[cuda12]"`'
        )
    return UnusableError(
        "old_driver",
        f"the NVIDIA driver is too old: it runs CUDA {_dotted(driver)}, and this CuPy needs "
        f"CUDA {needed}",
        remedy,
    )


def _no_card() -> UnusableError:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return UnusableError(
            "hidden",
            f"CUDA_VISIBLE_DEVICES={visible!r} leaves no GPU visible",
            "Unset it, or set it to numbers that `nvidia-smi -L` lists",
        )
    return UnusableError(
        "no_card",
        "the NVIDIA driver is installed, but finds no GPU",
        f"Check that `nvidia-smi -L` lists one. {SIMULATE}",
    )


def _no_such_device(devices: int) -> UnusableError:
    cause = "there is only 1 GPU" if devices == 1 else f"there are only {devices} GPUs"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        cause += f" with CUDA_VISIBLE_DEVICES={visible!r}, and numbering starts at 0 regardless"
    remedy = "Use gpu(0)" if devices == 1 else f"Use gpu(0) to gpu({devices - 1})"
    return UnusableError("no_such_device", cause, remedy)


def _forked(cause: str) -> UnusableError:
    return UnusableError(
        "forked",
        cause,
        'Start processes with `multiprocessing.get_context("spawn")`, or fork before the first '
        "use of a GPU, which includes counting them",
    )


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def _summary(error: BaseException) -> str:
    """One line on the root cause. CuPy wraps that in a page of general advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
