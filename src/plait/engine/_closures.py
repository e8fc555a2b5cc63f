"""Users' own functions as tasks."""

import inspect
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType, TracebackType
from typing import Any

import numpy as np

from plait import _core
from plait.engine._context import Context
from plait.engine._errors import ArgumentTypeError, PlaitError, RangeError
from plait.engine._failures import add_note, copy_exception, format_site, release_arrays
from plait.engine._future import TaskFuture, when_done
from plait.engine._guards import GuardedViews
from plait.engine._placement import HOST, Placement, choose_placement
from plait.engine._views import View, copy_overlapping_reads, copy_shared_arrays

ArrayOrVar = _core.Array | _core.Var

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def push(
    fn: Callable[..., Any],
    reads: Iterable[ArrayOrVar] = (),
    writes: Iterable[ArrayOrVar] = (),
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

    If the arrays are on a GPU, or `ctx` is one, the views are CuPy's and its stream is current.

    Of the closures that are ready, those of higher `priority` start first. `name` labels the task
    in errors. Returns a Future of what `fn` returns, which can also be awaited.
    """
    if not callable(fn):
        raise ArgumentTypeError(f"push: fn must be callable, not {type(fn).__name__}")
    is_plain_function = type(fn) is FunctionType and not fn.__code__.co_flags & _SUSPENDS
    if not is_plain_function:
        _check_runs_when_called(fn)
    if name is None:
        name = fn.__name__ if is_plain_function else str(getattr(fn, "__name__", type(fn).__name__))
    elif not isinstance(name, str):
        raise ArgumentTypeError(f"push: name must be a string, not {name!r}")
    if ctx is not None and not isinstance(ctx, Context):
        raise ArgumentTypeError(f"push: ctx must be a Context, not {ctx!r}")
    if type(priority) is not int:
        if not isinstance(priority, int | np.integer):
            raise ArgumentTypeError(f"push: priority must be an integer, not {priority!r}")
        priority = int(priority)
    if not -(2**31) <= priority < 2**31:
        raise RangeError(f"push: priority must fit 32 bits, got {priority}")

    label = name if name.isascii() else name.encode(errors="backslashreplace").decode()
    future: TaskFuture[Any] = TaskFuture()
    try:
        if ctx is None and _core.push_plain(fn, future, reads, writes, priority, label):
            return future
        reads = _with_fixed_shapes(as_variables(reads, "push: reads"))
        writes = _with_fixed_shapes(as_variables(writes, "push: writes"))
        kind = Closure if _core.checks() == _core.Checks.none else DebugClosure
        closure = kind(fn, choose_placement(reads + writes, ctx))
        _core.push(closure, reads, writes, priority, label, future)
    except BaseException:  # in sync mode the Future has the error, whose traceback has this frame
        del future
        raise
    return future


def _check_runs_when_called(fn: Callable[..., Any]) -> None:
    while isinstance(fn, partial):
        fn = fn.func
    for body in (fn, type(fn).__call__):
        if inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body):
            raise ArgumentTypeError(
                "push: fn cannot be a coroutine function or an async generator function. Push a "
                "plain function that returns asyncio.run_coroutine_threadsafe(...)"
            )
        if inspect.isgeneratorfunction(body):
            raise ArgumentTypeError(
                "push: fn cannot be a generator function, since a call does not run its body"
            )


def _with_fixed_shapes(variables: tuple[ArrayOrVar, ...]) -> tuple[ArrayOrVar, ...]:
    """A placement reads the layouts before the task is queued. No thread can change an alias's."""
    return tuple([_core.alias(v) if isinstance(v, _core.Array) else v for v in variables])


def as_variables(given: Iterable[ArrayOrVar], what: str) -> tuple[ArrayOrVar, ...]:
    """Checks a list of arrays and Vars."""
    if isinstance(given, _core.Array) or not isinstance(given, Iterable):
        raise ArgumentTypeError(
            f"{what} must be a list of arrays and Vars, not a single {type(given).__name__}"
        )
    found = tuple(given)
    for item in found:
        if not isinstance(item, ArrayOrVar):
            kind = type(item)
            raise ArgumentTypeError(
                f"{what} must be Plait arrays or Vars, not {kind.__module__}.{kind.__name__}"
            )
    return found


class Closure:
    """Runs a user's function as the body of a job, and stores the outcome in the job's Future."""

    __slots__ = ("fn", "placement")

    def __init__(self, fn: Callable[..., Any], placement: Placement) -> None:
        self.fn, self.placement = fn, placement

    def __call__(self, job: _core.Job) -> None:
        if job.failure is not None and not self.placement.awaits_checks:
            job.finish()
            return
        try:
            reads, writes = self.placement.enter(job)
            views = [*reads, *writes]
            result = self.placement.run(self._call, reads, writes)
        except BaseException as error:
            self.finish(job, None, error.with_traceback(_from_users_code(error.__traceback__)))
            return
        del reads, writes
        self.handle_result(job, result, views)

    def handle_result(self, job: _core.Job, result: object, views: list[View]) -> None:
        if isinstance(result, Future):
            job.suspend(partial(self._collect, result, views))
            when_done(result, job.resume)
        else:
            self._collect(result, views, job)

    def finish(self, job: _core.Job, result: object, error: BaseException | None) -> None:
        if not job.is_running:  # the closure forked, and this is the child
            return
        if self.placement.leave(succeeded=error is None):
            if error is None:
                job.future._result = result
            else:
                _record_failure(job, error)
        job.finish()

    def _call(self, reads: list[View], writes: list[View]) -> Any:
        return self.fn(*copy_overlapping_reads(self.placement.xp, writes, reads), *writes)

    def _collect(self, result: object, views: list[View], job: _core.Job) -> None:
        """Finishes with what the function returned, or with the outcome of its finished Future."""
        error = None
        try:
            if isinstance(result, Future) and (error := result.exception()) is None:
                result = result.result()
                self._after_future()
            if error is None and result is not None and views:
                _check_is_not_lazy(result)
                result = self.placement.run(copy_shared_arrays, self.placement.xp, result, views)
        except BaseException as raised:
            error = raised
        views.clear()  # a task that is short of memory counts on theirs being free when we finish
        self.finish(job, result, error)
        del error  # its traceback may hold this frame

    def _after_future(self) -> None:
        """Called when the Future that the function returned has succeeded."""


class DebugClosure(Closure):
    """A closure in debug mode."""

    __slots__ = ("awaiting_future", "checks_nan")

    def __init__(self, fn: Callable[..., Any], placement: Placement) -> None:
        super().__init__(fn, placement)
        self.checks_nan = _core.checks() == _core.Checks.nan
        self.awaiting_future: GuardedViews | None = None

    def _call(self, reads: list[View], writes: list[View]) -> Any:
        reads = copy_overlapping_reads(self.placement.xp, writes, reads)
        guarded = GuardedViews(self.placement.xp, reads, writes, self.checks_nan)
        copies = guarded.substitute(reads), guarded.substitute(writes)
        result = super()._call(*copies)
        if isinstance(result, Future):  # whose work needs the views for a while yet
            self.awaiting_future = guarded
            return result
        result = copy_shared_arrays(self.placement.xp, result, (*copies[0], *copies[1]))
        del copies
        guarded.check_and_store()
        guarded.check_not_kept()
        return result

    def _after_future(self) -> None:
        if self.awaiting_future:
            self.placement.run(self.awaiting_future.check_and_store)


def take_over_closure(
    job: _core.Job,
    fn: Callable[..., Any],
    views: list[View] | None,
    result: object,
    error: BaseException | None,
) -> None:
    """Finishes a plain closure that the core has called, if its outcome is not a simple value."""
    if error is None:
        Closure(fn, HOST).handle_result(job, result, list(views or ()))
    else:
        Closure(fn, HOST).finish(job, None, error)


def _check_is_not_lazy(result: object) -> None:
    if isinstance(result, GeneratorType | CoroutineType | AsyncGeneratorType):
        raise ArgumentTypeError(
            f"push: the closure returned a {type(result).__name__}, whose body would run after the "
            "task has released its arrays. Do the work in the closure, or return a Future"
        )


def _record_failure(job: _core.Job, error: BaseException) -> None:
    note = f"In the task {job.name!r}, pushed at:\n{format_site(job.site)}"
    try:
        if note not in getattr(error, "__notes__", ()):  # a chain of Futures passes it on
            add_note(error, note)
        if not _core.is_sync():  # there it is raised at once, and a debugger needs its variables
            release_arrays(error)
        replica = copy_exception(error)
    except Exception:  # an exception class can break any rule, but must not be lost for it
        replica = PlaitError(f"the closure raised {type(error).__name__}. {note}")
    job.future._exception = error
    job.fail(error, replica)


def _from_users_code(frames: TracebackType | None) -> TracebackType | None:
    """The traceback below the call of the user's function, if it got that far."""
    entry = frames
    while entry is not None and entry.tb_frame.f_code is not Closure._call.__code__:
        entry = entry.tb_next
    return entry.tb_next if entry else frames
