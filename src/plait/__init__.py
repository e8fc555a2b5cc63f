"""Plait: an asynchronous, dependency-tracking array runtime."""

import sys as _sys

from plait import base, context, engine, ndarray, random
from plait import ndarray as nd
from plait.base import MXNetError, PlaitError
from plait.context import Context, cpu, current_context, gpu

__version__ = "0.1.0"

__all__ = [
    "Context",
    "MXNetError",
    "PlaitError",
    "base",
    "context",
    "cpu",
    "current_context",
    "engine",
    "gpu",
    "nd",
    "ndarray",
    "random",
]

# So that `from plait.nd import zeros` works, and finds the same modules.
_sys.modules["plait.nd"] = nd
_sys.modules["plait.nd.random"] = nd.random
