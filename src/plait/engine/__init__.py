"""The dependency engine: run your own functions in order with operators, and wait for work."""

from plait import _core
from plait._core import Var
from plait.engine import _lifecycle
from plait.engine._closures import push
from plait.engine._modes import bulk, debug, set_bulk_size, sync
from plait.engine._waiting import wait, waitall

__all__ = ["Var", "bulk", "debug", "push", "set_bulk_size", "stats", "sync", "wait", "waitall"]


def stats() -> dict[str, int]:
    """Counters for this process, without waiting for anything.

    Finished so far: kernels run `inline`, `on_workers` or wholly `on_waiters`, operators run in
    Python (`references`) or `on_gpus`, and `closures`.
    Tasks that `failed`, or were `skipped` because of that.
    Calls that were `slowed` by the backlog limit.

    At this moment: `pending` tasks, `waiting_threads`, `backlog_bytes`, and the memory pool's
    `bytes_in_use` and `bytes_cached`.
    """
    return _core.stats()


_lifecycle.start()
