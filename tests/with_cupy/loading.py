"""Imports CuPy so that it runs on the stand-in driver."""

import ctypes
import importlib
import importlib.util
import os
import sys
from functools import cache

from stand_in.building import driver_folder

from . import building


class RuntimeFinder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != building.RUNTIME_MODULE:
            return None
        return importlib.util.spec_from_file_location(name, building.runtime_module())


@cache
def load_cupy():
    assert "cupy" not in sys.modules, "CuPy is already imported. Run these tests on their own"
    ctypes.CDLL(driver_folder() / "libcuda.so.1")
    for library in building.libraries():
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    # CUB links a CUDA runtime of its own, with which a sum would silently compute nothing.
    os.environ["CUPY_ACCELERATORS"] = ""
    sys.meta_path.insert(0, RuntimeFinder)
    cupy = importlib.import_module("cupy")

    from .kernels import compile_module

    cupy.cuda.compiler._compile_module_with_cache = compile_module
    return cupy
