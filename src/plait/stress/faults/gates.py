"""Ways to force a schedule."""

import threading
import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any, Self

from plait import engine
from plait.engine._settings import settings

QUEUED_SIZE = 1 << 16
"""An operator on this many elements is queued, and not run inline."""


def wait_until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.002)


def call_when(condition: Callable[[], object], action: Callable[[], object]) -> None:
    """Returns at once. Another thread calls `action` as soon as `condition` holds."""

    def act() -> None:
        wait_until(condition)
        action()

    threading.Thread(target=act, daemon=True).start()


def a_thread_is_waiting() -> bool:
    return engine.stats()["waiting_threads"] > 0


class Gate:
    """A closure that holds these arrays until `open` is called, or the `with` block ends.

    Another thread pushes it, since in sync mode the thread that pushes a closure also runs it.
    Later calls on the arrays would block in sync mode, and `unless_sync` leaves the gate out there.
    """

    def __init__(
        self, reads: Sequence[Any] = (), writes: Sequence[Any] = (), unless_sync: bool = False
    ) -> None:
        self._entered = threading.Event()
        self._opened = SimpleQueue[None]()  # an Event has a lock, which a fork can leave held
        self._pusher = threading.Thread(
            target=engine.push, args=(self._hold, reads, writes), daemon=True
        )
        if not (unless_sync and settings.sync):
            engine.wait(*reads, *writes)
            self._pusher.start()
            self._entered.wait()

    def open(self) -> None:
        self._opened.put(None)
        if self._pusher.is_alive():
            self._pusher.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.open()

    def _hold(self, *views: Any) -> None:
        self._entered.set()
        self._opened.get()
