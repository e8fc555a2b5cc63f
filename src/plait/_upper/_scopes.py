"""The base of `NameManager` and `AttrScope`: objects that a `with` block makes current."""

from contextvars import ContextVar
from typing import Any, Self


class Current:
    """A class attribute: the innermost open scope of this thread or task, or else a default one."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.open: ContextVar[tuple[Any, ...]] = ContextVar(owner.__name__, default=())
        self._owner, self._default = owner, None

    def __get__(self, instance: object, owner: type) -> Any:
        if scopes := self.open.get():
            return scopes[-1]
        if self._default is None:
            self._default = self._owner()
        return self._default


class Scope:
    """A subclass has `current = Current()`."""

    def __enter__(self) -> Self:
        scopes = self._open_scopes()
        scopes.set((*scopes.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        scopes = self._open_scopes()
        scopes.set(scopes.get()[:-1])

    def _open_scopes(self) -> ContextVar[tuple[Any, ...]]:
        members = (vars(kind).get("current") for kind in type(self).__mro__)
        return next(each.open for each in members if isinstance(each, Current))
