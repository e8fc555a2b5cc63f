"""Users' own functions as tasks."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from inspect import CO_COROUTINE, iscoroutinefunction
from types import FunctionType, TracebackType
from typing import Any

import numpy as np

from plait import _core
from plait.engine._context import Context
from plait.engine._errors import ArgumentTypeError, PlaitError, RangeError
from plait.engine._failures import add_note, exception_for, quote, replicate
from plait.engine._future import TaskFuture
from plait.engine._guards import Watch
from plait.engine._stages import HOST, Stage, stage_for
from plait.engine._views import View, apart_from, unshared

Variable = _core.Array | _core.Var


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

    If the arrays are on a GPU, or `ctx` is one, the views are CuPy's and its stream is current.

    Of the closures that are ready, those of higher `priority` start first. `name` labels the task
    in errors. Returns a Future of what `fn` returns, which can also be awaited.
    """
    if not callable(fn):
        raise ArgumentTypeError(f"push: fn must be callable, not {type(fn).__name__}")
    is_plain_function = type(fn) is FunctionType and not fn.__code__.co_flags & CO_COROUTINE
    if not is_plain_function and iscoroutinefunction(fn):
        raise ArgumentTypeError(
            "push: fn cannot be a coroutine function. Push a plain function that returns "
            "asyncio.run_coroutine_threadsafe(...)"
        )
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
        reads, writes = variables(reads, "push: reads"), variables(writes, "push: writes")
        kind = Closure if _core.checks() == _core.Checks.none else WatchedClosure
        stage = stage_for(reads + writes, ctx)
        _core.push(kind(fn, name, stage, future), reads, writes, priority, label)
    except BaseException:  # in sync mode the Future has the error, whose traceback has this frame
        del future
        raise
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

    __slots__ = ("fn", "future", "name", "running", "stage")

    def __init__(
        self, fn: Callable[..., Any], name: str, stage: Stage, future: TaskFuture[Any]
    ) -> None:
        self.fn, self.name, self.stage, self.future = fn, name, stage, future

        # The first callback runs after the Future is done and before the user's callbacks. So
        # whoever sees the task finished sees the Future done, and callbacks hold no variables.
        # It refers to nothing that refers to the Future: a cycle would delay freeing results.
        running: list[_core.Job] = []
        self.running = running
        future._done_callbacks.insert(0, lambda _: running.pop().finish())

    def __call__(self, job: _core.Job) -> None:
        self.running.append(job)
        if (failure := job.failure) is not None and not self.stage.awaits_checks:
            self.future._fail(failure, exception_for(failure))
            return
        try:
            reads, writes = self.stage.enter(job)
            views = [*reads, *writes]
            result = self.stage.run(self._call, reads, writes)
        except BaseException as error:
            self._end(job, None, error.with_traceback(_from_users_code(error.__traceback__)), True)
            return
        del reads, writes
        self._returned(job, result, views)

    def _returned(self, job: _core.Job, result: object, views: list[View]) -> None:
        if isinstance(result, Future):
            result.add_done_callback(lambda inner: job.call(self._keep, job, inner.result, views))
        else:
            self._keep(job, lambda: result, views, may_block=True)

    def _call(self, reads: list[View], writes: list[View]) -> Any:
        return self.fn(*apart_from(self.stage.xp, writes, reads), *writes)

    def _keep(
        self,
        job: _core.Job,
        get: Callable[[], Any],
        views: list[View],
        may_block: bool = False,
    ) -> None:
        """Takes the result. A thread that merely finished a returned Future must not be blocked."""
        try:
            result = get()
            if result is not None and views:
                result = self.stage.run(unshared, self.stage.xp, result, views)
            views.clear()  # a task that is short of memory counts on it being free at our end
        except BaseException as error:
            self._end(job, None, error, may_block)
        else:
            self._end(job, result, None, may_block)

    def _end(
        self, job: _core.Job, result: object, error: BaseException | None, may_block: bool
    ) -> None:
        if job.is_running:
            self.stage.leave(partial(self._tell, job, result, error), error is None, may_block)

    def _tell(self, job: _core.Job, result: object, error: BaseException | None) -> None:
        if (failure := self.stage.own_failure(job)) is not None:
            self.future._fail(failure, exception_for(failure))
        elif error is not None:
            self._fail(job, error)
        else:
            _succeeding[job] = self.future, result
            try:
                self.future.set_result(result)
            finally:
                _succeeding.pop(job, None)

    def _fail(self, job: _core.Job, error: BaseException) -> None:
        note = f"In the task {self.name!r}, pushed at:\n{quote(job.site)}"
        try:
            add_note(error, note)
            replica = replicate(error)
        except Exception:  # an exception class can break any rule, but must not be lost for it
            replica = PlaitError(f"the closure raised {type(error).__name__}. {note}")
        self.future._fail(job.fail(error, replica), error)
        del self.future  # the error's frames lead here, and that cycle would keep its arrays


def _take_over(
    job: _core.Job,
    fn: Callable[..., Any],
    name: str,
    future: TaskFuture[Any],
    views: list[View] | None,
    result: object,
    error: BaseException | None,
) -> None:
    """Ends a plain closure for the core, which has called it unless it is skipped."""
    closure = Closure(fn, name, HOST, future)
    if job.failure is not None:
        closure(job)
        return
    closure.running.append(job)
    if error is None:
        closure._returned(job, result, list(views or ()))
    else:
        closure._end(job, None, error, True)


_core.lend(take_over_closure=_take_over)


class WatchedClosure(Closure):
    """A closure in debug mode."""

    __slots__ = ("finds_nan", "unsettled")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.finds_nan = _core.checks() == _core.Checks.nan
        self.unsettled: Watch | None = None

    def _call(self, reads: list[View], writes: list[View]) -> Any:
        reads = apart_from(self.stage.xp, writes, reads)
        watch = Watch(self.stage.xp, reads, writes, self.finds_nan)
        stand_ins = watch.stand_ins(reads), watch.stand_ins(writes)
        result = super()._call(*stand_ins)
        if isinstance(result, Future):  # whose work needs the views for a while yet
            self.unsettled = watch
            return result
        result = unshared(self.stage.xp, result, (*stand_ins[0], *stand_ins[1]))
        del stand_ins
        watch.settle()
        watch.check_let_go()
        return result

    def _keep(self, job: _core.Job, get: Callable[[], Any], *rest: Any, **options: Any) -> None:
        def settled() -> Any:
            result = get()
            if self.unsettled:
                self.stage.run(self.unsettled.settle)
            return result

        super()._keep(job, settled, *rest, **options)


# The closures that are telling their Futures of a result. Whoever has seen it may fork at once.
_succeeding: dict[_core.Job, tuple[TaskFuture[Any], object]] = {}


def settle_closures_in_child() -> None:
    """After a fork: ends each inherited closure, without the parent's callbacks or locks."""
    while _succeeding:
        job, (future, result) = _succeeding.popitem()
        job.finish()
        future._start_afresh()
        future.set_result(result)
    for lost, failure in _core.disown_jobs():
        future = lost.future if isinstance(lost, Closure) else lost
        if isinstance(future, TaskFuture):  # Plait's own closures have none
            future._start_afresh()
            future._fail(failure, exception_for(failure))


def _from_users_code(frames: TracebackType | None) -> TracebackType | None:
    """The traceback below the call of the user's function, if it got that far."""
    entry = frames
    while entry is not None and entry.tb_frame.f_code is not Closure._call.__code__:
        entry = entry.tb_next
    return entry.tb_next if entry else frames
