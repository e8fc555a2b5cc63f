"""Compiles CuPy's own kernels with g++, in place of NVRTC."""

import ctypes
import math
import re
from functools import cache

import numpy as np
from cupy.cuda.function import Function, Module
from stand_in import host_compiler
from stand_in.building import built, compile_with, digest, driver_folder

from .building import NATIVE, WHEEL

KERNEL = re.compile(r'extern\s+"C"\s+__global__\s+void\s+(\w+)')
DYNAMIC_SHARED = re.compile(r"extern\s+(__shared__[^\[;]+)\[\]")
NEEDS_ANY_SHAPE = re.compile(r"Idx\.[yz]|extern\s+__shared__")

HEADERS = WHEEL.locate_file("cupy/_core/include")
INCLUDES = (NATIVE, HEADERS, HEADERS / "cupy/_cccl/thrust", HEADERS / "cupy/_cccl/libcudacxx")
OPTIONS = ("-fpermissive", "-fno-threadsafe-statics", *(f"-I{path}" for path in INCLUDES))


class FlattenedFunction(Function):
    """The other half of native/any_shape.h."""

    def __call__(self, grid, block, args, shared_mem=0, **options):
        shape = np.array([(*grid, 1, 1)[:3], (*block, 1, 1)[:3]], np.uint32)
        packed = shape.reshape(-1).view(f"V{shape.nbytes}")
        super().__call__((math.prod(grid),), (math.prod(block),), (packed, *args), **options)


class FlattenedModule(Module):
    def get_function(self, name):
        return FlattenedFunction(self, name)


def compile_module(source, options=(), name_expressions=None, **_):
    """Takes the place of CuPy's `_compile_module_with_cache`."""
    # The driver looks up a kernel's name, so that name must go to its entry.
    kernels = {name: f"kernel_{name}" for name in KERNEL.findall(source)}
    text = KERNEL.sub(r"__global__ void kernel_\1", source)
    symbols = {name: f"instance_{i}" for i, name in enumerate(name_expressions or ())}
    kernels |= {symbol: name for name, symbol in symbols.items()}

    module = Module()
    if NEEDS_ANY_SHAPE.search(source):
        module = FlattenedModule()
        text = '#include "any_shape.h"\n' + DYNAMIC_SHARED.sub(r"\1[1024]", text)
        kernels = {symbol: f"Flattened<{name}>::run" for symbol, name in kernels.items()}
    text += "".join(f"\nSTAND_IN_ENTRY({symbol}, {name})" for symbol, name in kernels.items())
    library = host_compiler.compile_library(text, *OPTIONS, "-include", str(_prelude()))
    module.load(host_compiler.image_of(library))
    module._set_mapping(symbols)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(module))  # the stand-in cannot unload a module
    return module


@cache
def _prelude():
    def build(folder):
        header = folder / "prelude.h"
        header.write_text(f'#include "{NATIVE / "prelude.h"}"\n')
        flags = (*host_compiler.FLAGS, *OPTIONS, "-x", "c++-header")
        compile_with(*flags, header, "-o", f"{header}.gch")

    headers = (NATIVE / name for name in ("prelude.h", "cuda_fp16.h", "any_shape.h"))
    key = digest(*headers, WHEEL.version, driver_folder().name, host_compiler.FLAGS, OPTIONS)
    return built("cupy-prelude", key, build) / "prelude.h"
