"""From a kernel's source to an image that the driver can load."""

from plait.engine._errors import DeviceError
from plait.engine._settings import settings
from plait.engine.gpu import libraries
from plait.ops.backends.gpu import disk_cache, nvrtc
from plait.ops.backends.gpu.commands import CudaKernel

OPTIONS = (
    "--std=c++17",
    "--fmad=false",  # a fused multiply-add rounds once where the CPU rounds twice
    "--ftz=false",
    "--device-as-default-execution-space",  # or NVRTC takes a generic lambda for host code
)


def compile_kernel(kernel: CudaKernel, capability: tuple[int, int]) -> tuple[bytes, str]:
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
    options = [*OPTIONS, f"--gpu-architecture={_architecture(capability)}"]
    if libraries.nvrtc_version() >= (12, 9):
        # NVRTC's own cache would duplicate ours. It also starts the driver and calls its private
        # functions, which crashes on a stand-in that has only the public ones.
        options.append("--no-cache")
    return (*options, "-G") if debug else tuple(options)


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
