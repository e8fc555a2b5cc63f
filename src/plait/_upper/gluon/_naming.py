"""Name scopes, which give a block and its parameters their prefix."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from plait._upper import name
from plait._upper.gluon.parameter import ParameterDict


class Scope:
    """What a block passes on to the blocks that are created inside its `name_scope()`."""

    def __init__(self, prefix: str | None, params: ParameterDict | None, hint: str) -> None:
        outer = _thread.scope
        self._counts: Counter[str] = Counter()
        self._is_transparent = prefix == ""
        if prefix is None:
            prefix = (
                f"{outer._numbered(hint) if outer else name.NameManager.current.get(None, hint)}_"
            )
        self.prefix: str = outer.prefix + prefix if outer else prefix
        if params is not None:
            self.params = ParameterDict(params.prefix, params)
        elif outer:
            self.params = ParameterDict(outer.params.prefix + prefix, outer.params._shared)
        else:
            self.params = ParameterDict(prefix)

    def _numbered(self, hint: str) -> str:
        self._counts[hint] += 1
        return f"{hint}{self._counts[hint] - 1}"

    @contextmanager
    def entered(self) -> Iterator[None]:
        if self._is_transparent:
            yield
            return
        outer, _thread.scope = _thread.scope, self
        try:
            with name.Prefix(self.prefix):
                yield
        finally:
            _thread.scope = outer


class _Thread(threading.local):
    scope: Scope | None = None


_thread = _Thread()
