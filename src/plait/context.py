"""Devices."""

from plait import _mxnet
from plait.engine._context import Context, cpu, cpu_pinned, current_context, gpu
from plait.engine.gpu.device import gpu_memory_info, num_gpus

__all__ = ["Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "num_gpus"]

__getattr__ = _mxnet.module_getattr(__name__)
