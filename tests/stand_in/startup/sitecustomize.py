"""Python imports this as it starts. It swaps NVRTC for g++, once the program imports Plait."""

import sys
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))


class Swapper:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "plait.ops.backends.gpu.compiling":
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = SwappingLoader(name, spec.origin)
        return spec


class SwappingLoader(SourceFileLoader):
    def exec_module(self, module):
        from stand_in import host_compiler

        super().exec_module(module)
        module.compile_kernel = host_compiler.compile_kernel


sys.meta_path.insert(0, Swapper)
