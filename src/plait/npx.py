"""MXNet's `npx`: its switches for NumPy semantics, and the operators of `nd` for `np` arrays.

An array's class decides whether it follows MXNet or NumPy, so only Gluon reads the switches.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

from plait import _core, ndarray
from plait.context import Context, cpu, cpu_pinned, current_context, gpu, num_gpus
from plait.engine import waitall
from plait.engine._errors import ArgumentError
from plait.ndarray import save
from plait.np import asarray as _asarray
from plait.np import ndarray as _ndarray
from plait.ops.core.gradients import as_class
from plait.random import seed
from plait.serialization import _files, _zip

if TYPE_CHECKING:
    from plait._stubs.npx import *

__all__ = [
    "Context",
    "cpu",
    "cpu_pinned",
    "current_context",
    "gpu",
    "is_np_array",
    "is_np_shape",
    "load",
    "num_gpus",
    "reset_np",
    "save",
    "seed",
    "set_np",
    "use_np",
    "waitall",
]

_T = TypeVar("_T")

_SAME_NAME = """
    batch_dot cast erf erfinv gamma gammaln gather_nd log_softmax one_hot pick relu
    reshape_like shape_array sigmoid slice smooth_l1 softmax topk
"""
_RENAMED = {
    "activation": "Activation",
    "batch_flatten": "flatten",
    "batch_norm": "BatchNorm",
    "convolution": "Convolution",
    "deconvolution": "Deconvolution",
    "dropout": "Dropout",
    "embedding": "Embedding",
    "fully_connected": "FullyConnected",
    "layer_norm": "LayerNorm",
    "leaky_relu": "LeakyReLU",
    "pooling": "Pooling",
    "roi_pooling": "ROIPooling",
    "sequence_mask": "SequenceMask",
}

_OPERATORS = {name: name for name in _SAME_NAME.split()} | _RENAMED


class _Switch:
    """One flag for the process. Inside a block, a thread or a task has a flag of its own."""

    def __init__(self) -> None:
        self._shared = [False]
        self._own: ContextVar[list[bool]] = ContextVar("np switch")

    def get(self) -> bool:
        return self._own.get(self._shared)[0]

    def set(self, active: object) -> None:
        self._own.get(self._shared)[0] = bool(active)

    @contextmanager
    def block(self, active: object) -> Iterator[None]:
        token = self._own.set([bool(active)])
        try:
            yield
        finally:
            self._own.reset(token)


_SHAPE, _ARRAY = _Switch(), _Switch()


def set_np(shape: bool = True, array: bool = True) -> None:
    """Accepted for compatibility with MXNet. `plait.np` works with or without it."""
    if array and not shape:
        raise ArgumentError("set_np: array=True needs shape=True")
    _SHAPE.set(shape)
    _ARRAY.set(array)


def reset_np() -> None:
    """The same as `set_np(False, False)`."""
    set_np(False, False)


def is_np_shape() -> bool:
    """What `set_np` was last given as `shape`."""
    return _SHAPE.get()


def is_np_array() -> bool:
    """What `set_np` was last given as `array`."""
    return _ARRAY.get()


def use_np(func: _T) -> _T:
    """A decorator that returns the function or class as it is."""
    return func


def load(fname: _files.Path, *, sparse_limit: int = _files.SPARSE_LIMIT) -> Any:
    """As `nd.load`, giving `plait.np` arrays. It also reads MXNet 2's zip files, as a dict."""
    if (arrays := _zip.read_if_zip(fname)) is None:
        return _as_np(ndarray.load(fname, sparse_limit=sparse_limit))
    # Each of NumPy's arrays is dropped once it is copied.
    return {name: _asarray(arrays.pop(name), device=cpu()) for name in [*arrays]}


def _as_np(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_np(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_as_np(item) for item in value]
    return as_class(value, _ndarray) if isinstance(value, _core.Array) else value


def _returning_np_arrays(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return _as_np(function(*args, **kwargs))

    wrapper.__module__, wrapper.__name__, wrapper.__qualname__ = __name__, name, name
    return wrapper


for _name, _nd_name in _OPERATORS.items():
    globals()[_name] = _returning_np_arrays(_name, getattr(ndarray, _nd_name))
    __all__ += [_name]
