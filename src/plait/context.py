"""Devices."""

from plait.engine._context import Context, cpu, current_context, gpu

__all__ = ["Context", "cpu", "current_context", "gpu"]
