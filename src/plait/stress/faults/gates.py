"""Ways to force a schedule."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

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


@contextmanager
def gate(reads: Sequence[Any] = (), writes: Sequence[Any] = ()) -> Iterator[None]:
    """A closure holds these arrays until the block ends.

    Another thread pushes it, since in sync mode the thread that pushes a closure also runs it.
    """
    entered, opened = threading.Event(), threading.Event()

    def hold(*_: Any) -> None:
        entered.set()
        opened.wait()

    engine.wait(*reads, *writes)
    pusher = threading.Thread(target=engine.push, args=(hold, reads, writes), daemon=True)
    pusher.start()
    entered.wait()
    try:
        yield
    finally:
        opened.set()
        pusher.join()


def gate_unless_sync(
    reads: Sequence[Any] = (), writes: Sequence[Any] = ()
) -> AbstractContextManager[None]:
    """Keeps later calls on these arrays queued. In sync mode they would block, so it is absent."""
    return nullcontext() if settings.sync else gate(reads, writes)
