"""What a task waits for when its device is full. Tasks are known by their submission numbers.

A task waits only for the device and for earlier tasks, so the oldest is never held up by another.
"""

import threading
from bisect import bisect_left, insort

from plait import _core
from plait.engine.gpu.signals import Signal


class Line:
    """The tasks that wait for memory. They take turns, so that none is starved by later ones."""

    def __init__(self) -> None:
        self._waiting: list[int] = []
        self._served: dict[int, Signal] = {}
        self._lock = threading.RLock()

    def ahead_of(self, task: int) -> Signal | None:
        """Fires when the task just ahead leaves the line, if there is one."""
        with self._lock:
            place = bisect_left(self._waiting, task)
            return self._served[self._waiting[place - 1]] if place else None

    def join(self, task: int) -> None:
        with self._lock:
            if task not in self._served:
                self._served[task] = Signal()
                insort(self._waiting, task)

    def leave(self, task: int) -> None:
        if task in self._served:
            with self._lock:
                self._waiting.remove(task)
                served = self._served.pop(task)
            served.fire()


def end_of_earlier_work(task: int) -> Signal:
    """Fires when no task from before this one uses a GPU any more."""
    ended = Signal()

    def watch() -> None:
        _core.await_gpu_uses(task)
        ended.fire()

    watcher = threading.Thread(target=_core.call_as_task, args=(watch,))
    watcher.name, watcher.daemon = "plait-shortage", True
    try:
        watcher.start()
    except RuntimeError:  # to wait on this thread instead could hold up that very work
        ended.fire()
    return ended
