"""This rank's collectives, as tasks of the engine that reach MPI in the order of their calls.

A call takes a turn and pushes a task, which does no more than hand its job to that turn. One thread
takes the turns in order, and makes all the MPI calls. So a turn waits only for older tasks (P1).
The order could come from a `Var` instead, but that would pass each failure on to the next task.
"""

import os
import threading
import traceback
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from plait import _core
from plait.dist._agreement import CALLS, DECLINES, LEAVES, Intent, agree
from plait.dist._collectives import Collective
from plait.engine._context import cpu
from plait.engine._errors import RankError
from plait.engine._failures import exception_for
from plait.ndarray import NDArray

PRIORITY = 2**31 - 1
"""Other ranks are waiting, and the task needs its thread only for a moment."""


class Turn:
    def __init__(self, collective: Collective) -> None:
        self.collective = collective
        self._arrivals: SimpleQueue[_core.Job | Intent] = SimpleQueue()
        self._first = threading.Lock()

    def arrive(self, job: _core.Job) -> None:
        """The body of the task, which also runs if its array has failed."""
        if self._first.acquire(blocking=False):
            self._arrivals.put(job)
        else:
            _end(job, "RankError", "the call was interrupted")

    def withdraw(self, error: BaseException) -> None:
        """The call has raised, and may or may not have pushed its task."""
        if self._first.acquire(blocking=False):
            self._arrivals.put(_declining("could not make its call", error))

    def wait(self) -> _core.Job | Intent:
        return self._arrivals.get()


class World:
    def __init__(self, mpi: Any) -> None:
        self._comm = mpi.COMM_WORLD.Dup()  # so that the user's own messages never meet ours
        self._agree = partial(agree, mpi, self._comm)
        self.rank: int = self._comm.rank
        self.size: int = self._comm.size
        self.pid = os.getpid()
        self._turns: SimpleQueue[Turn | Intent] = SimpleQueue()
        self._calling = threading.RLock()
        self._has_left = False
        self._thread = threading.Thread(target=_core.call_as_task, args=(self._serve,))
        self._thread.name, self._thread.daemon = "plait-dist", True
        self._thread.start()

    def submit(self, collective: Collective, array: _core.Array) -> None:
        name = collective.name
        if os.getpid() != self.pid:
            raise RankError(f"{name}: this process is a child of rank {self.rank}, and not a rank")
        if self._has_left:
            raise RankError(f"{name}: this rank has left the others, as it does at exit")
        turn, target = Turn(collective), _core.alias(array, NDArray)
        with self._calling:  # turns and tasks must be in one order
            try:
                self._turns.put(turn)
                host = target.copyto(cpu()) if target.context.device_type == "gpu" else target
                _core.push(turn.arrive, (), (host,), PRIORITY, name)
            except BaseException as error:
                turn.withdraw(error)
                raise
            if host is not target:
                host.copyto(target)

    def refuse(self, error: BaseException) -> None:
        """A refused call still has its turn, since the other ranks may have made theirs."""
        self._turns.put(_declining("refused its call", error))

    def leave(self, reason: str, timeout: float | None) -> bool:
        """Answers the other ranks with `reason` until all have left. Returns whether they have."""
        if not self._has_left:
            self._has_left = True
            self._turns.put(Intent(LEAVES, reason))
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _serve(self) -> None:
        try:
            while isinstance(turn := self._turns.get(), Turn) or turn.kind != LEAVES:
                self._take(turn)
            while self._agree(turn):
                pass
        except BaseException:  # the ranks are out of step, and there is no way to tell them
            traceback.print_exc()
            self._comm.Abort(1)

    def _take(self, turn: Turn | Intent) -> None:
        if isinstance(turn, Intent):
            self._agree(turn)
        elif isinstance(arrival := turn.wait(), Intent):
            self._agree(arrival)
        else:
            self._run(turn.collective, arrival)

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
            _end(job, "AllocationError", str(error))
            return
        intent = Intent(CALLS, f"called {collective} on {view.dtype} of shape {view.shape}")
        if dispute := self._agree(intent):
            _end(job, *dispute)
            return
        collective.run(self._comm, values)
        if not view.flags.c_contiguous:
            view[...] = values.reshape(view.shape)
        del view, values  # so that an array that was dropped dies with its task
        job.finish()


def _declining(what: str, error: BaseException) -> Intent:
    return Intent(DECLINES, f"{what}: {describe(error)}")


def describe(error: BaseException) -> str:
    """The exception's class and message, even if it cannot be printed."""
    lines = traceback.format_exception_only(error)
    return next(line for line in lines if not line.startswith(" ")).strip()


def _end(job: _core.Job, error_class: str, message: str) -> None:
    """Fails a task that has changed nothing."""
    if job.failure is None:
        job.fault(error_class, message, False)
    job.finish()
