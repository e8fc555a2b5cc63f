"""Our own CUDA kernels, for the steps that CuPy does not serve. Nothing here imports CuPy."""

from plait.ops.backends.gpu.compiling import CupyCompiler
from plait.ops.backends.gpu.steps import CudaSteps

__all__ = ["CudaSteps", "CupyCompiler"]
