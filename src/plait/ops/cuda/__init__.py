"""Our own CUDA kernels, for the steps that CuPy does not serve. Nothing here imports CuPy."""

from plait.ops.cuda.compiling import CupyCompiler
from plait.ops.cuda.steps import CudaSteps

__all__ = ["CudaSteps", "CupyCompiler"]
