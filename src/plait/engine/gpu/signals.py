"""Things that happen once, and can be waited for with or without a thread."""

import threading
from collections import deque
from collections.abc import Callable

from plait import _core


class _Firing(threading.local):
    """The callbacks that this thread has yet to run, so that a chain does not recurse."""

    callbacks: deque[Callable[[], None]] | None = None


_firing = _Firing()


class Signal:
    """It has no lock, so a finaliser can use it at any moment. Popping a callback claims it."""

    __slots__ = ("_callbacks", "done")

    def __init__(self) -> None:
        self.done = False
        self._callbacks: deque[Callable[[], None]] = deque()

    def then(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)
        if self.done:
            self._run_callbacks()

    def fire(self) -> None:
        self.done = True
        self._run_callbacks()

    def wait(self, timeout: float | None = None) -> bool:
        if not self.done and (timeout is None or timeout > 0):
            woken = threading.Event()
            self._callbacks.append(woken.set)
            if not self.done:
                woken.wait(timeout)
        return self.done

    def _run_callbacks(self) -> None:
        outer = _firing.callbacks
        queue = deque() if outer is None else outer
        try:
            while True:
                queue.append(self._callbacks.popleft())
        except IndexError:
            pass
        if outer is not None:
            return
        _firing.callbacks = queue
        try:
            while queue:
                queue.popleft()()
        finally:
            _firing.callbacks = None


class Verdict(Signal):
    """Whether some data is sound, once the index checks that it depends on have been read."""

    __slots__ = ("failure",)

    def __init__(self) -> None:
        super().__init__()
        self.failure: _core.Failure | None = None
