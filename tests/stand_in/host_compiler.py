"""Compiles kernel sources with g++, into images that the stand-in driver loads."""

import ctypes
import os
from contextlib import suppress
from functools import cache

from . import building

FLAGS = (
    *("-std=c++20", "-O0", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"),
    *("-fno-exceptions", "-fno-asynchronous-unwind-tables", "-w", *building.INCLUDES),
    # native/running.cpp says what this is for.
    *("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"),
)
HOOKED = (
    *(f"__tsan_{how}{size}" for how in ("read", "write") for size in (1, 2, 4, 8, 16, "_range")),
    *("__tsan_init", "memcpy", "memset"),
)


class Entry(ctypes.Structure):
    _fields_ = (
        ("parameter_count", ctypes.c_size_t),
        ("parameter_bytes", ctypes.POINTER(ctypes.c_size_t)),
        ("kernel", ctypes.c_void_p),
        ("run_thread", ctypes.c_void_p),
    )


@cache
def _folder():
    """Has the precompiled headers, and for each kernel a link to the library that it is in."""

    def build(folder):
        header = folder / "prelude.h"
        header.write_text('#include "cuda_on_host.h"\n#include "entry.h"\n')
        building.compile_with(*FLAGS, "-x", "c++-header", header, "-o", f"{header}.gch")

    key = building.digest(building.driver_folder().name, FLAGS, HOOKED)
    return building.built("kernels", key, build)


def compile_library(text, *options):
    """The path of a library made of `text`, which names its kernels with STAND_IN_ENTRY."""
    prelude = _folder() / "prelude.h"

    def build(folder):
        code = folder / "kernels.o"
        source = ("-include", prelude, "-x", "c++", "-")
        building.compile_with(*FLAGS, *options, "-pipe", "-c", *source, "-o", code, text=text)
        driver = building.driver_folder()
        building.compile_with(
            *("-shared", code, driver / "libcuda.so.1"),
            f"-Wl,-rpath,{driver},-z,defs,-Bsymbolic-functions",
            *(f"-Wl,--wrap={name}" for name in HOOKED),
            *("-o", folder / "kernels.so"),
        )
        code.unlink()

    key = building.digest(_folder().name, text, options)
    return building.built("library", key, build) / "kernels.so"


def image_of(library):
    return b"host:" + bytes(library) + b"\0"


def compile_batch(kernels, optimise=False):
    """Compiles those that are new in one run of g++, which is far quicker than one run each.

    Optimised kernels take twice as long to compile, and run several times as fast.
    """
    from plait.ops.backends.gpu import sources

    new = sorted(kernel for kernel in set(kernels) if not link_of(kernel).exists())
    if not new:
        return
    entries = "".join(f"STAND_IN_ENTRY({_symbol_of(each)}, {each.name})\n" for each in new)
    library = compile_library(sources.joined(new) + entries, *["-O1"] * optimise)
    for kernel in new:
        with suppress(FileExistsError):  # another process has compiled it too
            os.symlink(library, link_of(kernel))


def compile_kernel(kernel, capability=None):
    """Takes the place of the product's function of this name."""
    compile_batch([kernel])
    return image_of(link_of(kernel).resolve()), _symbol_of(kernel)


@cache
def parameter_bytes(kernel):
    """The size of each parameter, as the compiler has it."""
    compile_batch([kernel])
    describe = ctypes.CDLL(link_of(kernel).resolve())[_symbol_of(kernel)]
    describe.restype = Entry
    entry = describe()
    return entry.parameter_bytes[: entry.parameter_count]


def argument_bytes(launch):
    """The size of each argument, as the product packs it."""
    return [
        sum(len(field) if isinstance(field, bytes) else 8 for field in argument)
        for argument in launch.arguments
    ]


def check_arguments(launch):
    """A driver cannot check this, since it is given only a pointer to each argument."""
    given, wanted = argument_bytes(launch), parameter_bytes(launch.kernel)
    if given != wanted:
        name = launch.kernel.name
        raise AssertionError(f"{name} has parameters of {wanted} bytes, but is given {given}")


@cache
def _symbol_of(kernel):
    """It starts with the kernel's name, because a fault is reported under the symbol."""
    stem = "".join(c if c.isalnum() else "_" for c in kernel.name.partition("<")[0])
    return f"{stem}_{building.digest(kernel.source, kernel.name)}"


def link_of(kernel):
    return _folder() / _symbol_of(kernel)
