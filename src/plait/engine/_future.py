"""The Future that `push` returns.

It has no lock, since Ctrl-C can leave a Python lock held. The core marks it done in the same step
that releases the task's variables. Then the closure's thread calls its listeners.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, InvalidStateError, _base
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from plait import _core
from plait.engine._failures import exception_for

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
Listener = Callable[[], object]

CALLBACK_THREADS = 8
"""How many closure threads may run users' callbacks at once. The others are left for closures."""


class TaskFuture(Future[T]):
    """The outcome of a closure. It can be awaited, but not cancelled.

    A failure that `result` or `exception` returns counts as raised.
    """

    __slots__ = ("_is_done", "_listeners", "_result")
    _exception: BaseException | None = None
    _failure: _core.Failure | None = None

    def __init__(self) -> None:
        self._is_done, self._result = False, None
        self._listeners: dict[Listener, bool] = {}  # True for a user's callback, which may block

    def done(self) -> bool:
        return self._is_done

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if not self._is_done:
            self._wait(timeout)
        if self._failure is None:
            return None
        if self._exception is None:  # the task was skipped, or lost in a fork
            self._exception = exception_for(self._failure)
        self._failure.mark_raised()
        return self._exception

    def result(self, timeout: float | None = None) -> T:
        error = self.exception(timeout)
        if error is None:
            return cast(T, self._result)
        try:
            raise error
        finally:
            del self, error  # the traceback holds this frame

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        self._listen(partial(_call_and_log, fn, self), is_callback=True)

    def set_result(self, result: object) -> NoReturn:
        raise InvalidStateError("only its closure can give this Future a result")

    def set_exception(self, exception: BaseException | None) -> NoReturn:
        raise InvalidStateError("only its closure can give this Future an exception")

    def __await__(self) -> Generator[Any, None, T]:
        if not self._is_done:
            woken, wake = event_loop_signal()
            self._listen(listener := partial(wake, None))
            try:
                yield from woken
            finally:
                self._listeners.pop(listener, None)
        return self.result()

    def __repr__(self) -> str:
        state = "running" if not self._is_done else "failed" if self._failure else "finished"
        return f"<{type(self).__name__} at {id(self):#x} state={state}>"

    def _wait(self, timeout: float | None) -> None:
        _core.check_may_wait("waiting for a Future")
        seconds = -1 if timeout is None else min(max(timeout, 0), threading.TIMEOUT_MAX)
        woken = threading.Lock()  # no other thread ever waits for it
        woken.acquire()
        try:
            self._listen(woken.release)
            _core.call_blocking("future", woken.acquire, True, seconds)
        finally:
            self._listeners.pop(woken.release, None)
        if not self._is_done:
            raise TimeoutError

    def _listen(self, listener: Listener, is_callback: bool = False) -> None:
        """Has `listener` called once the task is done, by whichever thread takes it out."""
        self._listeners[listener] = is_callback
        if self._is_done and self._listeners.pop(listener, None) is not None:
            listener()

    def _notify(self) -> None:
        """The core calls this on the closure's thread, if there are listeners."""
        callbacks = []
        for listener, is_callback in self._listeners.copy().items():
            if self._listeners.pop(listener, None) is None:
                continue
            if is_callback:
                callbacks.append(listener)
            else:
                listener()
        if callbacks:
            callback_queue.run(callbacks)

    # `concurrent.futures.wait` and `as_completed` use these three, as do the inherited methods.

    @property
    def _condition(self) -> Any:  # type: ignore[override]
        return _StandardInternals(self)

    _waiters: Any = _condition

    @property
    def _state(self) -> str:  # type: ignore[override]
        return _base.FINISHED if _StandardInternals(self).was_done() else _base.RUNNING


class _StandardInternals:
    """Stands for the lock and the list of waiters of a standard Future.

    The standard library needs the state to stay the same while it holds the lock. So `acquire`
    takes a snapshot for the calling thread, and excludes no other thread.
    """

    def __init__(self, future: TaskFuture[Any]) -> None:
        self._future = future
        self._snapshots: dict[int, bool] = vars(future).setdefault("_snapshots", {})

    def was_done(self) -> bool:
        return self._snapshots.get(threading.get_ident(), self._future._is_done)

    def acquire(self) -> None:
        self._snapshots[threading.get_ident()] = self._future._is_done

    def release(self, *exception: object) -> None:
        self._snapshots.pop(threading.get_ident(), None)

    __enter__, __exit__ = acquire, release

    def append(self, waiter: Any) -> None:
        if not self.was_done():
            self._future._listen(_TellWaiter(waiter, self._future))

    def remove(self, waiter: Any) -> None:
        self._future._listeners.pop(_TellWaiter(waiter, self._future), None)


@dataclass(frozen=True)
class _TellWaiter:
    waiter: Any
    future: TaskFuture[Any]

    def __call__(self) -> None:
        tell = self.waiter.add_exception if self.future._failure else self.waiter.add_result
        tell(self.future)


class CallbackQueue:
    """Runs users' callbacks on the threads that bring them, but only on a few at once."""

    def __init__(self) -> None:
        self._batches: deque[list[Listener]] = deque()
        self._threads: set[int] = set()

    def run(self, callbacks: list[Listener]) -> None:
        """Runs one Future's callbacks in order, or leaves them to a thread that is running some."""
        self._batches.append(callbacks)
        thread = threading.get_ident()
        while self._batches and len(self._threads) < CALLBACK_THREADS:
            self._threads.add(thread)
            with suppress(IndexError):  # another thread has taken the last batch
                for callback in self._batches.popleft():
                    callback()
            self._threads.discard(thread)

    def count_unfinished(self) -> int:
        return len(self._batches) + len(self._threads)

    def clear(self) -> None:
        self._batches.clear()
        self._threads.clear()


callback_queue = CallbackQueue()


def _call_and_log(callback: Callable[[Future[T]], object], future: Future[T]) -> None:
    try:
        callback(future)
    except BaseException as error:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and not isinstance(error, Exception):
            raise
        _base.LOGGER.exception("exception calling callback for %r", future)


def when_done(future: Future[Any], listener: Listener) -> None:
    """Calls a function that never blocks. It is not queued behind users' callbacks."""
    if isinstance(future, TaskFuture):
        future._listen(listener)
    else:
        future.add_done_callback(lambda _: listener())


def running_event_loop() -> "asyncio.AbstractEventLoop | None":
    events = sys.modules.get("asyncio.events")  # it is slow to import, and most programs do not
    return getattr(events, "_get_running_loop", lambda: None)()


def event_loop_signal() -> "tuple[asyncio.Future[Any], Callable[[Any], None]]":
    """A Future of the running event loop, and a function by which any thread sets its result."""
    loop = running_event_loop()
    if loop is None:
        raise RuntimeError("no running event loop")
    signal = loop.create_future()

    def set_unless_cancelled(value: object) -> None:
        if not signal.done():
            signal.set_result(value)

    def send(value: object) -> None:
        with suppress(RuntimeError):  # the loop has been closed
            loop.call_soon_threadsafe(set_unless_cancelled, value)

    return signal, send
