"""Python imports this as it starts. It changes two modules of Plait, once they are imported."""

import sys
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))


def compile_for_the_host(compiling):
    from stand_in import host_compiler

    compiling.compile_kernel = host_compiler.compile_kernel


def check_argument_sizes(loading):
    from stand_in import host_compiler

    load = loading.loaded

    def loaded(record, device):
        if isinstance(record, loading.Launch):
            host_compiler.check_arguments(record)
        return load(record, device)

    loading.loaded = loaded


CHANGES = {
    "plait.ops.backends.gpu.compiling": compile_for_the_host,
    "plait.ops.backends.gpu.loading": check_argument_sizes,
}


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
