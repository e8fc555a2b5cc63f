"""This rank's collectives, as tasks of the engine that reach MPI in the order of their calls.

A call queues a `Request` and pushes a task, which only hands its array to that request. The MPI
thread serves the requests in order, so a request waits only for older tasks (P1). The order could
come from a `Var` instead, but that would pass each failure on to the next collective.

With MPI_THREAD_SERIALIZED no two threads may be inside MPI at once, and Plait cannot see the user's
own MPI calls. So there the MPI thread works only while the user's thread waits for it in a
collective. The last exchange, which may happen inside MPI_Finalize, is made by the calling thread.
"""

import math
import os
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

from plait import _core
from plait.dist._agreement import Disagreement, Intent, Kind, agree
from plait.dist._collectives import Collective
from plait.engine._context import cpu
from plait.engine._errors import RankError
from plait.engine._failures import exception_for, summarize
from plait.ndarray import NDArray

PRIORITY = 2**31 - 1
"""The highest, because other ranks are waiting and the task needs its thread only for a moment."""


class Request:
    """A place in the order of collectives. Either its task starts, or its call is cancelled."""

    def __init__(self) -> None:
        self._outcome: SimpleQueue[_core.Job | Intent] = SimpleQueue()
        self._decided = threading.Lock()

    def start(self, job: _core.Job) -> None:
        """The body of the task. It also runs if the task's array has failed."""
        if self._decided.acquire(blocking=False):
            self._outcome.put(job)
        else:
            _fail_without_writing(job, "RankError", "the call was interrupted")

    def cancel(self, error: BaseException) -> None:
        """The call has raised, before or after it pushed its task."""
        if self._decided.acquire(blocking=False):
            self._outcome.put(_declining("could not make its call", error))

    def wait(self) -> _core.Job | Intent:
        return self._outcome.get()


class World:
    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        self._comm = mpi.COMM_WORLD.Dup()  # so that the user's own messages never meet ours
        self._is_serialized = mpi.Query_thread() < mpi.THREAD_MULTIPLE
        self.rank: int = self._comm.rank
        self.size: int = self._comm.size
        self.pid = os.getpid()
        self._work: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        """What the MPI thread is to call, in order. None ends the thread."""
        self._submitting = threading.RLock()
        self._is_leaving = self._all_have_left = False
        self._thread = threading.Thread(
            target=_core.call_as_task, args=(self._serve,), name="plait-dist", daemon=True
        )
        self._thread.start()

    def submit(self, collective: Collective, array: _core.Array) -> None:
        name = collective.name
        if os.getpid() != self.pid:
            raise RankError(f"{name}: this process is a child of rank {self.rank}, and not a rank")
        if self._is_leaving:
            raise RankError(f"{name}: this rank has left the others, as it does at exit")
        request, target = Request(), _core.alias(array, NDArray)
        with self._submitting:  # requests and tasks must be in the same order
            try:
                self._work.put(partial(self._serve_request, collective, request))
                host = target.copyto(cpu()) if target.context.device_type == "gpu" else target
                _core.push(request.start, (), (host,), PRIORITY, name)
            except BaseException as error:
                request.cancel(error)
                raise
            if host is not target:
                host.copyto(target)

    def decline(self, error: BaseException) -> None:
        """Tells the other ranks that this one's call was refused, since they have made theirs."""
        self._work.put(partial(self._agree, _declining("refused its call", error)))

    def wait_if_serialized(self) -> None:
        """With MPI_THREAD_SERIALIZED, blocks until the MPI thread has nothing left to do."""
        if self._is_serialized and os.getpid() == self.pid and not self._is_leaving:
            idle: SimpleQueue[None] = SimpleQueue()
            self._work.put(partial(idle.put, None))
            idle.get()

    def leave(self, reason: str, timeout: float | None = None) -> bool:
        """Finishes the queued collectives, and fails the other ranks' later ones with `reason`.

        Returns whether all ranks have left within `timeout`. A second call only repeats the answer.
        """
        if self._is_leaving:
            return self._all_have_left
        self._is_leaving = True
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._work.put(None)
        self._thread.join(timeout)
        if self._thread.is_alive():
            return False
        try:
            while self._agree(Intent(Kind.LEAVES, reason), deadline):
                pass
        except TimeoutError:
            return False
        self._all_have_left = True
        return True

    def _agree(self, intent: Intent, deadline: float = math.inf) -> Disagreement | None:
        return agree(self._mpi, self._comm, intent, deadline)

    def _serve(self) -> None:
        try:
            for work in iter(self._work.get, None):
                work()
        except BaseException:  # the ranks are out of step, and there is no way to tell them
            traceback.print_exc()
            self._comm.Abort(1)

    def _serve_request(self, collective: Collective, request: Request) -> None:
        if isinstance(outcome := request.wait(), Intent):
            self._agree(outcome)
        else:
            self._run(collective, outcome)

    def _run(self, collective: Collective, job: _core.Job) -> None:
        if job.failure is not None:
            self._agree(_declining("has an array that failed", exception_for(job.failure)))
            job.finish()
            return
        try:
            [view] = job.write_views()
            values = view.ravel()
        except MemoryError as error:
            self._agree(_declining("is out of memory", error))
            _fail_without_writing(job, "AllocationError", str(error))
            return
        intent = Intent(Kind.CALLS, f"called {collective} on {view.dtype} of shape {view.shape}")
        if disagreement := self._agree(intent):
            _fail_without_writing(job, *disagreement)
            return
        collective.run(self._comm, values)
        if not view.flags.c_contiguous:
            view[...] = values.reshape(view.shape)
        del view, values  # so that an array that the user has dropped is freed when its task ends
        job.finish()


def _declining(what: str, error: BaseException) -> Intent:
    return Intent(Kind.DECLINES, f"{what}: {summarize(error)}")


def _fail_without_writing(job: _core.Job, error_class: str, message: str) -> None:
    """Ends a task with an error. Its array keeps its data."""
    if job.failure is None:
        job.fault(error_class, message, False)
    job.finish()
