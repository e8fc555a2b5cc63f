"""Builds CuPy's runtime module and the libraries under it, when they are first needed."""

import importlib.metadata
import os
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

from stand_in.building import (
    LIBRARY_FLAGS,
    built,
    compile_with,
    digest,
    driver_folder,
)

NATIVE = Path(__file__).resolve().parent / "native"
WHEEL = importlib.metadata.distribution("cupy-cuda13x")
RUNTIME_MODULE = "cupy_backends.cuda.api.runtime"

# These are what CuPy's own build gives Cython.
DIRECTIVES = "embedsignature=True,c_api_binop_methods=True,binding=False"
CONSTANTS = "CUPY_CUDA_VERSION=13000,CUPY_HIP_VERSION=0,CUPY_USE_CUDA_PYTHON=False"

COMPANIONS = ("libcublasLt.so.13", "libcusparse.so.12", "libnvJitLink.so.13")
"""CuPy loads these before cuBLAS and cuSOLVER, which would need them. They are empty here."""


def runtime_module():
    """The path of the extension module. It expects the runtime's symbols to be loaded already."""

    def build(folder):
        with tempfile.TemporaryDirectory() as scratch:
            source = _cupy_source(Path(scratch))
            pyx = source / f"{RUNTIME_MODULE.replace('.', '/')}.pyx"
            _python("cython", "-3", "--cplus", "-X", DIRECTIVES, "-E", CONSTANTS, "-I", source, pyx)
            includes = (f"-I{path}" for path in (NATIVE, _headers(), sysconfig.get_path("include")))
            flags = ("-O0", "-w", "-shared", "-fPIC", *includes)
            compile_with(*flags, pyx.with_suffix(".cpp"), "-o", folder / "runtime.so")

    key = digest(WHEEL.version, sys.version, DIRECTIVES, CONSTANTS)
    return built("cupy-runtime", key, build) / "runtime.so"


def libraries():
    """The paths of the stand-ins for the CUDA runtime, cuBLAS and cuSOLVER, in loading order."""
    users = {
        "libstand_in_runtime.so": ("runtime.cpp", runtime_module(), "cuda", 801),
        "libcublas.so.13": ("cublas.cpp", _wheel_module("cublas"), "cublas", 15),
        "libcusolver.so.12": ("cusolver.cpp", _wheel_module("cusolver"), "cusolver", 9),
    }

    def build(folder):
        for name in COMPANIONS:
            compile_with("-shared", "-x", "c", "-", *_named(folder / name), text="")
        for name, (source, user, prefix, not_supported) in users.items():
            stubs = folder / f"{prefix}_stubs.s"
            compile_with(
                "-S", "-x", "c", "-", "-o", stubs, text=_stubs(user, prefix, not_supported)
            )
            compile_with(
                *(*LIBRARY_FLAGS, "-O0", "-isystem", _headers(), NATIVE / source, stubs),
                *(driver_folder() / "libcuda.so.1", *_named(folder / name)),
            )

    key = digest(*sorted(NATIVE.iterdir()), Path(__file__), driver_folder().name, WHEEL.version)
    folder = built("cupy-libraries", key, build)
    return [folder / name for name in (*COMPANIONS, *users)]


def _cupy_source(folder):
    name = f"cupy-{WHEEL.version}"
    _python(
        *("pip", "download", "--no-deps", "--no-binary", "cupy", f"cupy=={WHEEL.version}"),
        *("--dest", folder),
        CUPY_INSTALL_USE_STUB="1",  # or reading the package's metadata would look for a toolkit
    )
    with tarfile.open(folder / f"{name}.tar.gz") as archive:
        wanted = [each for each in archive if each.name.startswith(f"{name}/cupy_backends/")]
        archive.extractall(folder, wanted, filter="data")
    return folder / name


def _stubs(user, prefix, status):
    """A weak function that returns `status`, for each that the module `user` is linked to."""
    symbols = subprocess.check_output(["nm", "-D", "--undefined-only", user], text=True).split()
    names = [each.partition("@")[0] for each in symbols if each.startswith(prefix)]
    return "".join(f"__attribute__((weak)) int {name}() {{ return {status}; }}\n" for name in names)


def _named(library):
    """NVIDIA's libraries give their symbols a version that is the library's own name."""
    return "-o", library, f"-Wl,-soname,{library.name},--default-symver"


def _wheel_module(name):
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    return WHEEL.locate_file(f"cupy_backends/cuda/libs/{name}{suffix}")


def _headers():
    return WHEEL.locate_file("nvidia/cu13/include")


def _python(module, *arguments, **environment):
    command = [sys.executable, "-m", module, *arguments]
    result = subprocess.run(command, env=os.environ | environment, text=True, capture_output=True)
    if result.returncode:
        raise RuntimeError(f"{module} failed:\n{result.stdout[-3000:]}{result.stderr[-3000:]}")
