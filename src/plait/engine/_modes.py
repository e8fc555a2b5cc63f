"""Modes as blocks and as decorators. `native/modes.cpp` keeps the blocks that are open."""

import inspect
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

from plait import _core
from plait.engine._errors import ArgumentTypeError, as_integer

F = TypeVar("F", bound=Callable[..., Any])


class Modes(_core.ModeChange):
    """Sets modes for a `with` block, or for the body of a function that it decorates."""

    def __call__(self, function: F) -> F:
        return decorate(self, function)


def sync() -> Modes:
    """In this block, each call finishes, or raises its failure, before it returns.

    Closures run on the calling thread, so a debugger can step into them.
    """
    return Modes(sync=True)


def debug(*, check_nan: bool = False) -> Modes:
    """As `sync`, and operators and closures are also checked closely, which is slow.

    New memory is poisoned, each kernel is compared with its reference, and a closure is reported
    if it writes outside its arrays, changes one that it only reads, or keeps a view. With
    `check_nan`, whatever first produces a NaN raises a `FloatingPointError`.
    """
    return Modes(sync=True, checks=_core.Checks.nan if check_nan else _core.Checks.debug)


def decorate(block: AbstractContextManager[object], function: F) -> F:
    """A function of the same kind (plain, coroutine or generator) whose body runs in `block`."""
    if not callable(function):
        raise ArgumentTypeError(f"a mode can only decorate a function, not {function!r}")

    def plain(*args: Any, **kwargs: Any) -> Any:
        with block:
            result = function(*args, **kwargs)
        return awaited(result) if inspect.iscoroutine(result) else result

    async def awaited(body: Awaitable[Any]) -> Any:
        with block:
            return await body

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with block:
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with block:  # `yield from` would close the inner one without resuming this frame
            inner = function(*args, **kwargs)
            resume, value = inner.send, None
            while True:
                try:
                    item = resume(value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = inner.send, (yield item)
                except BaseException as error:
                    resume, value = inner.throw, error

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with block:
            inner = function(*args, **kwargs)
            step = inner.asend(None)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    sent = yield item
                except BaseException as error:
                    step = inner.athrow(error)
                else:
                    step = inner.asend(sent)

    wrapper: Callable[..., Any] = plain
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.isasyncgenfunction(function):
        wrapper = async_generator
    return cast(F, wraps(function)(wrapper))


_bulk = threading.local()


def set_bulk_size(size: int) -> int:
    """Returns the size that this thread set last.

    It is MXNet's hint to queue operators in groups. Plait runs cheap ones inline, and ignores it.
    """
    previous: int = getattr(_bulk, "size", 0)
    _bulk.size = as_integer(size, "set_bulk_size: the size")
    return previous


@contextmanager
def bulk(size: int) -> Iterator[None]:
    """`set_bulk_size` for a block."""
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)
