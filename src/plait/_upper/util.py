"""MXNet's switches for NumPy semantics, and a few questions about the machine.

The switches decide which class of array Gluon gives, and how it marks an unknown size. Operators
follow the class of their arrays, and take empty and 0-d ones either way.
"""

import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, TypeVar

from plait import context, npx
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.npx import is_np_array, is_np_shape, reset_np, set_np

__all__ = [
    "get_gpu_count",
    "get_gpu_memory",
    "getenv",
    "is_np_array",
    "is_np_shape",
    "np_array",
    "np_shape",
    "reset_np",
    "set_module",
    "set_np",
    "set_np_shape",
    "setenv",
    "use_np",
    "use_np_array",
    "use_np_shape",
]

_T = TypeVar("_T")


def set_np_shape(active: bool) -> bool:
    """Sets `is_np_shape`, and returns what it was."""
    if is_np_array() and not active:
        raise ArgumentError("set_np_shape: np arrays need np shapes. Call reset_np() to end both")
    previous = is_np_shape()
    npx._SHAPE.set(active)
    return previous


def np_shape(active: bool = True) -> AbstractContextManager[None]:
    """A block in which `is_np_shape` is `active`, for this thread or task."""
    return npx._SHAPE.block(active)


def np_array(active: bool = True) -> AbstractContextManager[None]:
    """A block in which `is_np_array` is `active`, for this thread or task."""
    return npx._ARRAY.block(active)


def use_np_shape(func: _T) -> _T:
    """Makes a function, or each method and property of a class, run inside `np_shape()`."""
    return _inside(np_shape, func)


def use_np_array(func: _T) -> _T:
    """Makes a function, or each method and property of a class, run inside `np_array()`."""
    return _inside(np_array, func)


def use_np(func: _T) -> _T:
    """Both `use_np_shape` and `use_np_array`."""
    return use_np_shape(use_np_array(func))


def _inside(block: Callable[[], AbstractContextManager[None]], target: _T) -> _T:
    def wrapped(member: Any) -> Any:
        if isinstance(member, property):
            return member.getter(wrapped(member.fget))
        if isinstance(member, staticmethod | classmethod):
            return type(member)(wrapped(member.__func__))

        @wraps(member)
        def call(*args: Any, **kwargs: Any) -> Any:
            with block():
                return member(*args, **kwargs)

        return call

    if not callable(target):
        raise ArgumentTypeError(f"only a function or a class can use np semantics, not {target!r}")
    if not isinstance(target, type):
        function: _T = wrapped(target)
        return function
    for name in dir(target):
        member = inspect.getattr_static(target, name)
        is_code = inspect.isfunction(member) or type(member) in (
            property,
            staticmethod,
            classmethod,
        )
        if is_code and (name in ("__init__", "__call__") or not name.startswith("__")):
            setattr(target, name, wrapped(member))
    return target


def set_module(module: str | None) -> Callable[[_T], _T]:
    """A decorator that sets `__module__`."""

    def decorate(func: _T) -> _T:
        func.__module__ = module or func.__module__
        return func

    return decorate


def get_gpu_count() -> int:
    """The number of GPUs that can be used."""
    return context.num_gpus()


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """A GPU's free and total bytes."""
    return context.gpu_memory_info(gpu_dev_id)


def getenv(name: str) -> str | None:
    """An environment variable, or None."""
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Sets an environment variable, or with None removes it."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
