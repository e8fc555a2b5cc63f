"""From the name of a kernel, such as `ranking::merge<float32>`, to something to launch.

The namespace in a name is also the file in `kernels/` that defines it.
"""

from functools import cache
from pathlib import Path
from typing import Any, Protocol

from plait.ops.backends.gpu.arguments import Packed
from plait.ops.core.dtypes import DType, bool_

FOLDER = Path(__file__).parent / "kernels"
HEADERS = ("numbers.cuh", "launch.cuh", "../../formulas.cuh")

# A fused multiply-add rounds once where the CPU rounds twice.
OPTIONS = ("--std=c++17", "--fmad=false")


class Kernel(Protocol):
    @property
    def max_threads_per_block(self) -> int: ...

    def __call__(self, grid: tuple[int], block: tuple[int], args: tuple[Packed, ...]) -> None:
        """Launches on the current stream."""


class Compiler(Protocol):
    def kernel(self, name: str) -> Kernel:
        """That kernel, for the current device."""


class CupyCompiler:
    """Compiles each kernel alone when it is first needed, since a program needs few of them."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._kernels: dict[tuple[int, str], Kernel] = {}

    def kernel(self, name: str) -> Kernel:
        # No lock: two threads may compile the same kernel, and either result will do.
        key = (self._cupy.cuda.runtime.getDevice(), name)
        if key not in self._kernels:
            module = self._cupy.RawModule(
                code=source(namespace_of(name)), options=OPTIONS, name_expressions=(name,)
            )
            self._kernels[key] = module.get_function(name)
        return self._kernels[key]


def namespace_of(name: str) -> str:
    return name.partition("::")[0]


@cache
def source(*namespaces: str) -> str:
    """One text, since CuPy's disk cache would not notice a change to an included file."""
    files = (*HEADERS, *(f"{namespace}.cu" for namespace in namespaces))
    return "".join(f'#line 1 "{file}"\n{(FOLDER / file).read_text("ascii")}' for file in files)


def type_name(dtype: DType) -> str:
    return "boolean" if dtype == bool_ else dtype.name


def word_name(dtype: DType) -> str:
    """The type for a kernel that only moves elements."""
    return f"uint{8 * dtype.itemsize}"
