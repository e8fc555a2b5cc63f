"""Python imports this as it starts. It changes a few modules of Plait, once they are imported."""

import operator
import os
import sys
import threading
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))


def compile_for_the_host(compiling):
    from stand_in import host_compiler

    compiling.compile_kernel = host_compiler.compile_kernel


def check_argument_sizes(loading):
    from stand_in import host_compiler

    load = loading.load_command

    def load_checked(command, device, make=operator.call):
        # A trace repeats a call whose launches have just been checked.
        if isinstance(command, loading.KernelLaunch) and make is operator.call:
            host_compiler.check_arguments(command)
        return load(command, device, make)

    loading.load_command = load_checked


def load_cupy_for_the_stand_in(libraries):
    import_cupy = libraries.cupy

    def cupy():
        from with_cupy.loading import load_cupy

        with loading_cupy:
            load_cupy()
        return import_cupy()

    loading_cupy = threading.Lock()
    libraries.cupy = cupy


CHANGES = {
    "plait.ops.backends.gpu.compiling": compile_for_the_host,
    "plait.ops.backends.gpu.loading": check_argument_sizes,
}
if os.environ.get("PLAIT_STAND_IN_CUPY"):
    CHANGES["plait.engine.gpu.libraries"] = load_cupy_for_the_stand_in


class ChangingFinder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in CHANGES:
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = ChangingLoader(name, spec.origin)
        return spec


class ChangingLoader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        CHANGES[self.name](module)


sys.meta_path.insert(0, ChangingFinder)
