"""The Future that `push` returns."""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, _base
from typing import Any, TypeVar, cast

from plait import _core

T = TypeVar("T")


class _MadeOnFirstUse:
    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, future: "TaskFuture[Any] | None", owner: type) -> Any:
        if future is None:
            return self
        future._is_watched = True
        return vars(future).setdefault(self._name, self._make())


class TaskFuture(Future[T]):
    """The outcome of a closure. It can be awaited, but not cancelled.

    A failure that it gives out, by `result` or `exception`, counts as raised.
    """

    # Most Futures are not looked at before they are done, and their lock would cost more than all
    # the rest of a task. Every look starts by taking it, so until then the core may simply set
    # `_result` and `_state`, while it holds the GIL.
    __slots__ = ("_is_watched", "_result", "_state")
    _condition: Any = _MadeOnFirstUse(threading.Condition)
    _waiters: Any = _MadeOnFirstUse(list)
    _done_callbacks: Any = _MadeOnFirstUse(list)
    _exception = None
    _failure: _core.Failure | None = None

    def __init__(self) -> None:
        self._is_watched, self._result, self._state = False, None, _base.RUNNING

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._state == _base.RUNNING:
            _core.check_may_wait("waiting for a Future")
            _core.call_blocking("future", super().exception, timeout)
        if self._failure is not None:
            self._failure.claim()
        return self._exception

    def result(self, timeout: float | None = None) -> T:
        error = self.exception(timeout)
        if error is None:  # the base class would take an exception that is false for none
            return cast(T, self._result)
        try:
            raise error
        finally:
            del self, error  # its traceback holds this frame

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # slow to import, and already loaded by whoever awaits

        # Asyncio's own Future cannot carry a StopIteration, and would never finish.
        ended: Future[None] = Future()
        ended.set_running_or_notify_cancel()
        self.add_done_callback(lambda _: ended.set_result(None))
        yield from asyncio.wrap_future(ended)
        return self.result()

    def _fail(self, failure: _core.Failure, error: BaseException) -> None:
        self._failure = failure
        self.set_exception(error)

    def _start_afresh(self) -> None:
        """In a forked child, drops the parent's lock, waiters and callbacks."""
        vars(self).clear()
        TaskFuture.__init__(self)


_core.lend(FINISHED=_base.FINISHED)
