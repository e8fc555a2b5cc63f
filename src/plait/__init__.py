"""Plait: an asynchronous, dependency-tracking array runtime."""

import importlib as _importlib
import os as _os
import sys as _sys
import typing as _typing

from plait import _mxnet, autograd, base, compat, context, engine, ndarray, random
from plait import ndarray as nd
from plait.base import MXNetError, PlaitError
from plait.context import Context, cpu, cpu_pinned, current_context, gpu
from plait.ops.core.gradients import as_class as _as_class

if _typing.TYPE_CHECKING:
    from plait import dist as dist
    from plait import np as np
    from plait import npx as npx
    from plait import profiler
    from plait.profiler import profile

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
    "profile",
    "profiler",
    "random",
]

_NP_SWITCHES = """
    is_np_array is_np_shape np_array np_shape set_np_shape use_np use_np_array use_np_shape
"""

# So that `from plait.nd import zeros` works, and finds the same modules.
_sys.modules["plait.nd"] = nd
for _name in ("contrib", "image", "linalg", "random"):
    _sys.modules[f"plait.nd.{_name}"] = getattr(nd, _name)


def _as_np_ndarray(self: nd.NDArray) -> _typing.Any:
    """A `plait.np` array on the same memory. Gradients flow through it."""
    return _as_class(self, _importlib.import_module(_mxnet.np_module).ndarray)


# This method is added here because `np` builds on `nd`, and is imported only on first use.
setattr(nd.NDArray, "as_np_ndarray", _as_np_ndarray)  # noqa: B010 (the stubs declare it)

_sys.meta_path.append(_mxnet.Finder(__name__))
_mxnet.explain_missing_attributes(nd.NDArray)

if "_PLAIT_PROFILE" in _os.environ:
    _importlib.import_module("plait.profiler._whole_run").begin(_os.environ["_PLAIT_PROFILE"])


def __getattr__(name: str) -> _typing.Any:
    if name == "profile":  # on first use, so that other programs do not pay for the import
        return _importlib.import_module("plait.profiler").profile
    if name == "dist":  # importing it joins the other ranks
        return _importlib.import_module("plait.dist")
    if name == "AttrScope":
        return _importlib.import_module("plait.attribute").AttrScope
    if name in _NP_SWITCHES.split():
        return getattr(_importlib.import_module("plait.util"), name)
    return _mxnet.module_getattr(__name__)(name)
