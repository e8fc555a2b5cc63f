"""Devices."""

from plait.engine._context import Context, cpu, current_context, gpu
from plait.engine._devices.device import num_gpus

__all__ = ["Context", "cpu", "current_context", "gpu", "num_gpus"]
