"""Attributes for all the symbols made in a block."""

from collections.abc import Mapping
from typing import Self

from plait import _mxnet
from plait._upper._scopes import Current, Scope
from plait.engine._errors import ArgumentError

__all__ = ["AttrScope"]


class AttrScope(Scope):
    """In its block, new symbols get these attributes, and those of the blocks around it."""

    current = Current()

    def __init__(self, **kwargs: str) -> None:
        for key, value in kwargs.items():
            if not isinstance(value, str):
                raise ArgumentError(f"AttrScope: {key} must be a string, not {value!r}")
        self._own = self._all = kwargs

    def __enter__(self) -> Self:
        self._all = AttrScope.current.get(self._own)
        return super().__enter__()

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """This scope's attributes, updated with `attr`."""
        return {**self._all, **(attr or {})}


__getattr__ = _mxnet.module_getattr(__name__)
