"""`mx.registry`: lets a package find the subclasses of a class of its own by name."""

from collections.abc import Callable
from typing import Any

from plait import _mxnet
from plait._upper._registry import Registry

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]


def get_registry(base_class: type) -> dict[str, Any]:
    """A copy of the registered subclasses, by their names in lower case."""
    return dict(Registry(base_class, "").classes)


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A class decorator that registers a subclass. Messages call one a `nickname`."""
    return Registry(base_class, nickname).register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A function from further names to a class decorator that registers them."""
    return Registry(base_class, nickname).alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A function that makes an instance, from a registered name and the class's arguments."""
    return Registry(base_class, nickname).create


__getattr__ = _mxnet.module_getattr(__name__)
