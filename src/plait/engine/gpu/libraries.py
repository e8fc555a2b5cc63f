"""Finds NVRTC, cuBLAS and CuPy, each when it is first needed, or says what to install.

The loader's own search path comes first, so LD_LIBRARY_PATH can choose a library. After it come
the folders that pip, conda and the CUDA toolkit install to.
"""

import ctypes
import importlib
import importlib.metadata
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from plait.engine._errors import DeviceError

MAJORS = (13, 12)
"""The versions of CUDA that Plait works with, best first."""

WHEELS = ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")
"""Distributions that all install the package `cupy`, over one another."""


class UnusableError(DeviceError):
    """Why a GPU, or a library for it, cannot be used. `kind` names the cause for programs."""

    kind = cause = remedy = ""


def unusable(kind: str, cause: str, remedy: str) -> UnusableError:
    error = UnusableError(f"{cause}. {remedy}")
    error.kind, error.cause, error.remedy = kind, cause, remedy
    return error


class _Library(NamedTuple):
    title: str
    purpose: str
    stem: str
    companion: str
    """The stem of a library that this one loads, and that is installed beside it."""
    pip_folder: str
    """Its folder under `nvidia` for CUDA 12. From CUDA 13 on, all libraries share one."""


_NVRTC = _Library("NVRTC", "compiles the GPU's kernels", "nvrtc", "nvrtc-builtins", "cuda_nvrtc")
_CUBLAS = _Library("cuBLAS", "computes matrix products on a GPU", "cublas", "cublasLt", "cublas")

_driver: int | None = None


def limit_to_driver(version: int) -> None:
    """From now on, ignores libraries too new for a driver of this version, such as 12080."""
    global _driver
    _driver = version


def nvrtc() -> ctypes.CDLL:
    return _load(_NVRTC, _driver)[1]


def nvrtc_version() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    nvrtc().nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def cublas_path() -> str:
    """A name or a path that `dlopen` accepts."""
    return _load(_CUBLAS, _driver)[0]


def cupy() -> ModuleType:
    return _import_cupy(_driver)


def dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def how_to_install() -> str:
    if _driver is not None and (majors := _majors(_driver)):
        return f'In Plait\'s source folder, run `pip install ".[cuda{majors[0]}]"`'
    return (
        'In Plait\'s source folder, run `pip install ".[cuda13]"`, or `pip install ".[cuda12]"` if '
        "`nvidia-smi` shows CUDA 12"
    )


def _majors(driver: int | None) -> list[int]:
    return [major for major in MAJORS if driver is None or major <= driver // 1000]


@cache
def _load(library: _Library, driver: int | None) -> tuple[str, ctypes.CDLL]:
    majors = _majors(driver)
    names = [f"lib{library.stem}.so.{major}" for major in majors]
    load_errors = []
    for name in names:
        try:
            return name, ctypes.CDLL(name)
        except OSError as error:
            if not str(error).startswith(f"{name}: cannot open shared object file"):
                load_errors.append(error)
    for major in majors:
        for path in _installed_files(library, major):
            try:
                # The loader would not look in this folder, but it reuses what is already loaded.
                for companion in path.parent.glob(f"lib{library.companion}.so.{major}*"):
                    ctypes.CDLL(str(companion))
                return str(path), ctypes.CDLL(str(path))
            except OSError as error:
                load_errors.append(error)

    subject = f"{library.title}, which {library.purpose},"
    if load_errors:
        cause = f"{subject} is installed but cannot be loaded ({load_errors[0]})"
        remedy = f"Remove that copy. {how_to_install()}"
        raise unusable(f"broken_{library.stem}", cause, remedy)
    newer = [major for major in MAJORS if major not in majors]
    if driver and newer and any(_installed_files(library, newer[0])):
        raise _old_driver(driver, library.title, newer[0], how_to_install())
    cause = f"{subject} is not installed (no {' or '.join(names)} was found)"
    raise unusable(f"no_{library.stem}", cause, how_to_install())


def _installed_files(library: _Library, major: int) -> Iterator[Path]:
    pip_folder = library.pip_folder if major == 12 else f"cu{major}"
    toolkits = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    folders = [
        *(Path(entry, "nvidia", pip_folder, "lib") for entry in sys.path),
        Path(sys.prefix, "lib"),
        *(Path(toolkit, "lib64") for toolkit in toolkits if toolkit),
    ]
    for folder in folders:
        if os.path.exists(path := folder / f"lib{library.stem}.so.{major}"):
            yield path.absolute()


@cache
def _import_cupy(driver: int | None) -> ModuleType:
    wheels = list(_installed_wheels())
    if len(wheels) > 1:
        raise unusable(
            "two_cupy_wheels",
            f"{' and '.join(wheels)} are installed together, and overwrite each other's files",
            f"Run `pip uninstall {' '.join(wheels)}`. {how_to_install()}",
        )
    reinstall = f"Run `pip uninstall {wheels[0] if wheels else 'cupy'}`. {how_to_install()}"
    try:
        module = importlib.import_module("cupy")
        # What an uninstall leaves behind can import as an empty package, and fails only here.
        major = module.cuda.driver.get_build_version() // 1000
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            cause = "CuPy, which closures and factorisations on a GPU need, is not installed"
            raise unusable("no_cupy", cause, how_to_install()) from None
        cause = f"CuPy is installed but cannot be imported ({_summary(error)})"
        raise unusable("broken_cupy", cause, reinstall) from error
    if driver is not None and major > driver // 1000:
        raise _old_driver(driver, "CuPy", major, reinstall)
    return module


def _installed_wheels() -> Iterator[str]:
    for name in WHEELS:
        with suppress(importlib.metadata.PackageNotFoundError):
            importlib.metadata.distribution(name)
            yield name


def _old_driver(driver: int, title: str, needed: int, otherwise: str) -> UnusableError:
    return unusable(
        "old_driver",
        f"the NVIDIA driver is too old: it runs CUDA {dotted(driver)}, and this {title} needs "
        f"CUDA {needed}",
        f"Update the driver, or install the {title} for its version. {otherwise}",
    )


def _summary(error: BaseException) -> str:
    """One line on the root cause. CuPy wraps that in a page of general advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
