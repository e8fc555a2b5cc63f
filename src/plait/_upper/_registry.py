"""Classes by name, for the `register` and `create` of initializers, optimizers and metrics."""

import json
import warnings
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from plait.engine._errors import ArgumentError, ArgumentTypeError

T = TypeVar("T")
C = TypeVar("C", bound=type)

_SUBCLASSES: dict[type, dict[str, Any]] = {}


class Registry(Generic[T]):
    """The registered subclasses of `base`, which all its registries share."""

    def __init__(self, base: type[T], kind: str) -> None:
        self.base, self.kind = base, kind
        self.classes = _SUBCLASSES.setdefault(base, {})

    def register(self, klass: C, name: str | None = None) -> C:
        """Makes a class known to `create`, under its own name unless another is given."""
        if self.base not in getattr(klass, "__mro__", ()):
            raise ArgumentTypeError(f"{klass!r} is not a subclass of {self.base.__name__}")
        name = (name or klass.__name__).lower()
        if self.classes.get(name, klass) is not klass:
            warnings.warn(f"this replaces the {self.kind} named {name!r}", stacklevel=2)
        self.classes[name] = klass
        return klass

    def alias(self, *names: str) -> Callable[[C], C]:
        """A class decorator that registers further names."""

        def decorate(klass: C) -> C:
            for name in names:
                self.register(klass, name)
            return klass

        return decorate

    def create(self, /, *args: Any, **kwargs: Any) -> T:
        """An instance, from a name and arguments, from a configuration, or from that as JSON."""
        what, *rest = args or [kwargs.pop(self.kind, None)]
        if isinstance(what, self.base):
            if rest or kwargs:
                raise ArgumentError(f"this {self.kind} exists already, so it takes no arguments")
            return what
        if isinstance(what, str) and what.startswith(("[", "{")):
            what = json.loads(what)
            if isinstance(what, list):
                what = {self.kind: what[0], **what[1]}
        if isinstance(what, dict):
            return self.create(*rest, **what, **kwargs)
        if not isinstance(what, str):
            raise ArgumentTypeError(f"expected a name or an {self.base.__name__}, not {what!r}")
        if what.lower() not in self.classes:
            known = ", ".join(sorted(self.classes))
            raise ArgumentError(f"no {self.kind} is named {what!r}. There are: {known}")
        instance: T = self.classes[what.lower()](*rest, **kwargs)
        return instance
