"""From a kernel's source to an image that the driver can load."""

from functools import cache
from pathlib import Path
from typing import Any, Protocol

from plait.engine._errors import DeviceError
from plait.engine._settings import settings
from plait.engine.gpu import libraries
from plait.ops.backends.gpu import disk_cache, nvrtc, records
from plait.ops.core.dtypes import DType, bool_

OPTIONS = (
    "--std=c++17",
    "--fmad=false",  # a fused multiply-add rounds once where the CPU rounds twice
    "--ftz=false",
    "--device-as-default-execution-space",
)


def compile_kernel(kernel: records.Kernel, capability: tuple[int, int]) -> tuple[bytes, str]:
    """An image for a card of that compute capability, and the kernel's symbol in it."""
    options = options_for(capability, debug=settings.cuda_debug)
    entry = None
    if settings.cache_dir is not None:
        key = repr((kernel.source, kernel.name, options, libraries.nvrtc_version()))
        entry = disk_cache.entry_for(settings.cache_dir, key)
        if stored := disk_cache.read(entry):
            symbol, _, image = stored.partition(b"\0")
            return image, symbol.decode()
    program = nvrtc.compile_program(kernel.source, [kernel.name], options)
    image = program.cubin or program.ptx
    if entry is not None:
        disk_cache.write(entry, program.symbols[0].encode() + b"\0" + image)
    return image, program.symbols[0]


def options_for(capability: tuple[int, int], *, debug: bool) -> tuple[str, ...]:
    return (*OPTIONS, f"--gpu-architecture={_architecture(capability)}", *(["-G"] if debug else []))


def _architecture(capability: tuple[int, int]) -> str:
    """A card that NVRTC does not know gets PTX for an older one, which the driver translates."""
    major, minor = capability
    card, known = 10 * major + minor, nvrtc.architectures()
    if card in known:
        return f"sm_{card}"
    if older := [each for each in known if each < card]:
        return f"compute_{max(older)}"
    version = libraries.nvrtc_version()[0]
    remedy = "Use a newer GPU"
    if version > 12:
        remedy = (
            f"Uninstall CUDA {version}'s NVRTC and CuPy, and in Plait's source folder, run "
            '`pip install ".[cuda12]"`'
        )
    raise DeviceError(
        f"this GPU has compute capability {major}.{minor}, and NVRTC {version} compiles only for "
        f"{min(known) / 10} and later. {remedy}"
    )


FOLDER = Path(__file__).parent / "kernels"
HEADERS = ("numbers.cuh", "launch.cuh", "../../formulas.cuh")


class Kernel(Protocol):
    @property
    def max_threads_per_block(self) -> int: ...

    def __call__(self, grid: tuple[int], block: tuple[int], args: tuple[Any, ...]) -> None:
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
