"""The Future that `push` returns."""

from collections.abc import Generator
from concurrent.futures import Future
from typing import Any, TypeVar

from plait import _core

T = TypeVar("T")


class TaskFuture(Future[T]):
    """The outcome of a closure. It can be awaited, but not cancelled.

    A failure that it gives out, by `result` or `exception`, counts as raised.
    """

    def __init__(self) -> None:
        super().__init__()
        self._failure: _core.Failure | None = None
        self.set_running_or_notify_cancel()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if not self.done():
            _core.check_may_wait("waiting for a Future")
            _core.call_blocking("future", super().exception, timeout)
        error = super().exception()
        if self._failure is not None:
            self._failure.claim()
        return error

    def result(self, timeout: float | None = None) -> T:
        self.exception(timeout)
        return super().result()

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # slow to import, and already loaded by whoever awaits

        return asyncio.wrap_future(self).__await__()

    def _fail(self, failure: _core.Failure, error: BaseException) -> None:
        self._failure = failure
        self.set_exception(error)
