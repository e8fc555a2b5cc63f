"""Builds the stand-in libraries when they are first needed, under build/stand_in."""

import fcntl
import hashlib
import shutil
import subprocess
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "stand_in"
NATIVE = Path(__file__).resolve().parent / "native"
PACKAGE = ROOT / "src" / "plait"
SIMULATOR = PACKAGE / "engine" / "gpu" / "simulator" / "native"
DRIVER_HEADER = PACKAGE / "engine" / "gpu" / "native" / "driver.h"
CUDA_ON_HOST = ROOT / "tests" / "ops" / "backends" / "gpu" / "cuda_on_host.h"

INCLUDES = (f"-I{PACKAGE}", f"-I{NATIVE}", f"-I{CUDA_ON_HOST.parent}")
WARNINGS = ("-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers")
LIBRARY_FLAGS = ("-std=c++20", "-O1", "-shared", "-fPIC", "-pthread", *WARNINGS, *INCLUDES)


def digest(*parts):
    """Of the contents of each path, and of the text of anything else."""
    contents = [part.read_bytes() if isinstance(part, Path) else part for part in parts]
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]


def built(name, key, build):
    """The folder that `build(folder)` has filled, now or earlier, in this process or another."""
    folder = BUILD / f"{name}-{key}"
    done = folder / "done"
    if not done.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with open(BUILD / f"{folder.name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                done.touch()
    return folder


def compile_with(*arguments, text=None):
    result = subprocess.run(["g++", *arguments], input=text, text=True, capture_output=True)
    if result.returncode:
        raise RuntimeError(f"g++ failed:\n{result.stderr[:6000]}")


def _link(output, sources, *options):
    """As one translation unit, which is several times quicker to compile."""
    text = "".join(f'#include "{source}"\n' for source in sources)
    names = ("-o", output, f"-Wl,-soname,{output.name}")
    compile_with(*LIBRARY_FLAGS, "-x", "c++", "-", "-x", "none", *names, *options, text=text)


@cache
def driver_folder():
    """Has the libcuda.so.1 and the libcublas.so.13 that run on the simulator."""
    simulator = [path for path in sorted(SIMULATOR.iterdir()) if path.stem != "bindings"]
    sources = [path for path in simulator if path.suffix == ".cpp"]
    sources += [NATIVE / "driver.cpp", NATIVE / "running.cpp"]

    def build(folder):
        driver = folder / "libcuda.so.1"
        _link(driver, sources, "-Wl,-Bsymbolic-functions", "-ldl")
        _link(folder / "libcublas.so.13", [NATIVE / "cublas.cpp"], driver, "-Wl,-rpath,$ORIGIN")

    inputs = (*simulator, *sorted(NATIVE.iterdir()), DRIVER_HEADER, CUDA_ON_HOST, Path(__file__))
    return built("driver", digest(*inputs), build)


@cache
def idle_driver_folder():
    """Has a libcuda.so.1 that does nothing but count its calls. It takes any image."""
    source = NATIVE / "idle_driver.cpp"

    def build(folder):
        _link(folder / "libcuda.so.1", [source], "-O2")

    return built("idle-driver", digest(source, DRIVER_HEADER, Path(__file__)), build)
