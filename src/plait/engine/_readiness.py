"""Waiting for an array in a coroutine, which holds neither its event loop nor a thread."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from plait import _core
from plait.engine._failures import raise_failure

A = TypeVar("A", bound=_core.Array)


async def ready(array: A) -> A:
    """Wait, without blocking the event loop, until the writes submitted so far have finished.

    Returns the array, or raises the error if its values could not be computed.
    """
    import asyncio  # slow to import, and already loaded by whoever awaits

    if _core.wait_for((array,), False, 0.0):
        return array
    # The failure travels as a result, so that one that nobody stays to hear is not counted raised.
    outcome: Future[_core.Failure | None] = Future()
    outcome.set_running_or_notify_cancel()
    on_gpu = array.context.device_type == "gpu"
    _core.watch(partial(_observe, on_gpu, outcome.set_result), (array,), "ready")
    if (failure := await asyncio.wrap_future(outcome)) is not None:
        raise_failure(failure)
    return array


def _observe(on_gpu: bool, tell: Callable[[_core.Failure | None], None], job: _core.Job) -> None:
    """Runs once the array's writers have finished or, on a GPU, have been launched."""
    failure = job.failure
    if failure is not None and job.is_failure_own:
        failure.claim()  # it only repeats one that has been raised, to say that we were skipped
    if failure is not None or not on_gpu:
        job.finish()
        tell(failure)
        return
    _core.gpu.when_written(job, tell)
    job.finish()
