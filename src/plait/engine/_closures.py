"""Users' own functions as tasks."""

import inspect
import operator
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait.engine._context import Context, driver_of
from plait.engine._errors import ArgumentTypeError, PlaitError, RangeError
from plait.engine._failures import add_note, exception_for, quote, replicate
from plait.engine._future import TaskFuture

Variable = _core.Array | _core.Var
View = NDArray[Any]


def push(
    fn: Callable[..., Any],
    reads: Iterable[Variable] = (),
    writes: Iterable[Variable] = (),
    *,
    ctx: Context | None = None,
    priority: int = 0,
    name: str | None = None,
) -> TaskFuture[Any]:
    """Run `fn` as a task, in order with all other work on the same arrays and `Var`s.

    `fn` gets one NumPy view for each array, reads first. Those of `reads` are read-only, and those
    of `writes` may be read as well. A `Var` passes nothing. Inside `fn`, use the views: operators
    and waits are refused there. If `fn` returns a `concurrent.futures.Future`, the task keeps its
    variables, but no thread, until that finishes.

    Of the closures that are ready, those of higher `priority` start first. `name` labels the task
    in errors. Returns a Future of what `fn` returns, which can also be awaited.
    """
    if not callable(fn):
        raise ArgumentTypeError(f"push: fn must be callable, not {type(fn).__name__}")
    if inspect.iscoroutinefunction(fn):
        raise ArgumentTypeError(
            "push: fn cannot be a coroutine function. Push a plain function that returns "
            "asyncio.run_coroutine_threadsafe(...)"
        )
    if name is None:
        name = str(getattr(fn, "__name__", type(fn).__name__))
    elif not isinstance(name, str):
        raise ArgumentTypeError(f"push: name must be a string, not {name!r}")
    if ctx is not None:
        if not isinstance(ctx, Context):
            raise ArgumentTypeError(f"push: ctx must be a Context, not {ctx!r}")
        driver_of(ctx)
    if not isinstance(priority, int | np.integer):
        raise ArgumentTypeError(f"push: priority must be an integer, not {priority!r}")
    if not -(2**31) <= priority < 2**31:
        raise RangeError(f"push: priority must fit 32 bits, got {priority}")

    future: TaskFuture[Any] = TaskFuture()
    _core.push(
        Closure(fn, name, future),
        variables(reads, "push: reads"),
        variables(writes, "push: writes"),
        operator.index(priority),
        name.encode(errors="backslashreplace").decode(),
    )
    return future


def variables(given: Iterable[Variable], what: str) -> tuple[Variable, ...]:
    """Checks a list of arrays and Vars."""
    if isinstance(given, _core.Array) or not isinstance(given, Iterable):
        raise ArgumentTypeError(
            f"{what} must be a list of arrays and Vars, not a single {type(given).__name__}"
        )
    found = tuple(given)
    for item in found:
        if not isinstance(item, Variable):
            kind = type(item)
            raise ArgumentTypeError(
                f"{what} must be Plait arrays or Vars, not {kind.__module__}.{kind.__name__}"
            )
    return found


class Closure:
    """Runs a user's function for the core, and carries its outcome to the Future."""

    __slots__ = ("fn", "future", "name", "running")

    def __init__(self, fn: Callable[..., Any], name: str, future: TaskFuture[Any]) -> None:
        self.fn, self.name, self.future = fn, name, future

        # The first callback runs after the Future is done and before the user's callbacks. So
        # whoever sees the task finished sees the Future done, and callbacks hold no variables.
        # It refers to nothing that refers to the Future: a cycle would delay freeing results.
        running: list[_core.Job] = []
        self.running = running
        future.add_done_callback(lambda _: running.pop().finish())

    def __call__(self, job: _core.Job) -> None:
        self.running.append(job)
        if (failure := job.failure) is not None:
            self.future._fail(failure, exception_for(failure))
            return
        try:
            writes = job.write_views()
            views = (*(_apart_from(writes, view) for view in job.read_views()), *writes)
            result = self.fn(*views)
        except BaseException as error:
            ours = error.__traceback__
            self._fail(job, error.with_traceback(ours.tb_next if ours else None))
            return
        if isinstance(result, Future):
            result.add_done_callback(lambda inner: job.call(self._follow, job, inner, views))
        else:
            self._succeed(job, result, views)

    def _follow(self, job: _core.Job, inner: Future[Any], views: tuple[View, ...]) -> None:
        try:
            result = inner.result()
        except BaseException as error:
            self._fail(job, error)
        else:
            self._succeed(job, result, views)

    def _succeed(self, job: _core.Job, result: object, views: tuple[View, ...]) -> None:
        try:
            if result is not None and views:
                result = _unshared(result, views, set())
        except Exception as error:
            self._fail(job, error)
        else:
            if job.is_running:
                _succeeding[job] = self.future, result
                try:
                    self.future.set_result(result)
                finally:
                    _succeeding.pop(job, None)

    def _fail(self, job: _core.Job, error: BaseException) -> None:
        if not job.is_running:
            return
        note = f"In the task {self.name!r}, pushed at:\n{quote(job.site)}"
        try:
            add_note(error, note)
            replica = replicate(error)
        except Exception:  # an exception class can break any rule, but must not be lost for it
            replica = PlaitError(f"the closure raised {type(error).__name__}. {note}")
        self.future._fail(job.fail(error, replica), error)


# The closures that are telling their Futures of a result. Whoever has seen it may fork at once.
_succeeding: dict[_core.Job, tuple[TaskFuture[Any], object]] = {}


def settle_closures_in_child() -> None:
    """After a fork: ends each inherited closure, without the parent's callbacks or locks."""
    while _succeeding:
        job, (future, result) = _succeeding.popitem()
        job.finish()
        TaskFuture.__init__(future)
        future.set_result(result)
    for closure, failure in _core.disown_jobs():
        TaskFuture.__init__(closure.future)
        closure.future._fail(failure, exception_for(failure))


def _apart_from(writes: list[View], read: View) -> View:
    """A read that overlaps a write sees a copy, as if it had been read first (P7)."""
    if not any(np.may_share_memory(read, write) for write in writes):
        return read
    snapshot = read.copy()
    snapshot.flags.writeable = False
    return snapshot


def _unshared(result: Any, views: tuple[View, ...], enclosing: set[int]) -> Any:
    """`result`, with copies of the arrays in it that later tasks could change."""
    if isinstance(result, np.ndarray | memoryview):
        if not any(np.may_share_memory(result, view) for view in views):
            return result
        return result.copy() if isinstance(result, np.ndarray) else np.array(result).data
    if not isinstance(result, tuple | list | dict) or id(result) in enclosing:
        return result

    enclosing = enclosing | {id(result)}
    old = list(result.values() if isinstance(result, dict) else result)
    new = [_unshared(item, views, enclosing) for item in old]
    if all(map(operator.is_, old, new)):
        return result
    if isinstance(result, dict):
        twin = result.copy()
        twin.update(zip(result, new, strict=True))
        return twin
    return getattr(result, "_make", type(result))(new)  # a named tuple has `_make`
