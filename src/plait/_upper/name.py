"""Names for the symbols that are given none."""

from collections import Counter

from plait import _mxnet
from plait._upper._scopes import Current, Scope

__all__ = ["NameManager", "Prefix"]


class NameManager(Scope):
    """In its block, unnamed symbols are numbered afresh: `convolution0`, `convolution1`..."""

    current = Current()

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def get(self, name: str | None, hint: str) -> str:
        """Returns `name`, or if there is none, `hint` with its next number."""
        if name:
            return name
        self._counts[hint] += 1
        return f"{hint}{self._counts[hint] - 1}"


class Prefix(NameManager):
    """In its block, the name of every new operator starts with `prefix`."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


__getattr__ = _mxnet.module_getattr(__name__)
