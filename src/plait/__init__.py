"""Plait: an asynchronous, dependency-tracking array runtime."""

import sys as _sys

from plait import _mxnet, autograd, base, compat, context, engine, ndarray, random
from plait import ndarray as nd
from plait.base import MXNetError, PlaitError
from plait.context import Context, cpu, cpu_pinned, current_context, gpu

__version__ = "0.1.0"

__all__ = [
    "Context",
    "MXNetError",
    "PlaitError",
    "autograd",
    "base",
    "compat",
    "context",
    "cpu",
    "cpu_pinned",
    "current_context",
    "engine",
    "gpu",
    "nd",
    "ndarray",
    "random",
]

# So that `from plait.nd import zeros` works, and finds the same modules.
_sys.modules["plait.nd"] = nd
for _name in ("contrib", "image", "linalg", "random"):
    _sys.modules[f"plait.nd.{_name}"] = getattr(nd, _name)

_sys.meta_path.append(_mxnet.Finder(__name__))
_mxnet.explain_missing_attributes(nd.NDArray)
__getattr__ = _mxnet.module_getattr(__name__)
