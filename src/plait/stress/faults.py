"""What goes wrong around an engine: exit, fork, Ctrl-C, errors and greed.

No scenario depends on timing. Gates force each schedule, and a hang is left to the watchdog.
"""

import atexit
import os
import resource
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from plait import engine
from plait.engine._errors import PlaitError
from plait.engine._settings import settings
from plait.engine._trace import tracing
from plait.stress.trial import MB, Mismatch, Trial, backlog_limit, nd, require, require_equal

E = TypeVar("E", bound=BaseException)

SIZE = 1 << 16
"""Enough elements that an operator is queued."""


def exit_with_work(trial: Trial) -> None:
    x, seen = nd.zeros(SIZE), list[float]()
    held = ExitStack()
    held.enter_context(_queueing_behind(x))
    atexit.register(held.close)  # runs just before Plait's own hook
    for _ in range(50):
        x = x + 1
    engine.push(lambda view: seen.append(float(view.min())), [x])
    trial.exit_checks.append(lambda: require(seen == [50], f"the last closure saw {seen}"))


def exit_with_failure(trial: Trial) -> None:
    if settings.sync:
        _raises(IndexError, "index 9", _failing)
    else:
        _failing()
        trial.last_words = "index 9 is out of range"


def late_exit_hook(trial: Trial) -> None:
    x = nd.ones(SIZE) * 2

    def hook() -> None:
        require_equal("an operator", (x * x).sum().item(), 4 * SIZE)
        require_equal("a closure", engine.push(_total, [x]).result(), 2 * SIZE)
        _raises(IndexError, "index 9", _failing)

    trial.exit_checks.append(hook)


def fork_with_work(trial: Trial) -> None:
    x, held = nd.zeros(4 * SIZE), nd.zeros(1)

    def check(x: Any, added: int) -> None:
        require_equal("inherited work", engine.push(_total, [x * 2]).result(), 2 * added * x.size)
        if not settings.sync:
            _raises(PlaitError, "forked before this closure finished", held.asnumpy)

    with _queueing_behind(held):
        for added in range(1, 101):
            x += 1
            if added % 25 == 0:
                _in_child(partial(check, x, added))
    require_equal("the parent's work", x.sum().item() + held.item(), 100 * x.size)


def fork_with_failure(trial: Trial) -> None:
    if settings.sync:
        _raises(IndexError, "index 9", _failing)
        _in_child(engine.waitall)
        return
    bad = _failing()
    _until(lambda: engine.stats()["failed"])
    _in_child(lambda: None)  # which exits with status 0, as the failure is not its own
    _in_child(lambda: _raises(IndexError, "index 9", bad.asnumpy))
    _raises(IndexError, "index 9", engine.waitall)


def interrupted_wait(trial: Trial) -> None:
    x = nd.zeros(SIZE)
    for wait in (x.wait_to_read, x.asnumpy, partial(engine.wait, x, timeout=1e6), nd.waitall):
        with _gate(x):
            _interrupt(wait)
        x += 1
        engine.waitall()
    require_equal("work after Ctrl-C", x.sum().item(), 4 * SIZE)


def interrupted_submit(trial: Trial) -> None:
    x, accepted = nd.zeros(1), 0

    def produce() -> None:
        nonlocal x, accepted
        for _ in range(100_000):
            x += 1
            accepted += 1

    with backlog_limit(MB // 4), _gate(x):
        _interrupt(produce)
    # A slowed call has queued nothing. In sync mode a call waits only after it is queued.
    require_equal("the calls that took effect", x.item(), accepted + settings.sync)


def failed_allocation(trial: Trial) -> None:
    x = nd.ones(SIZE)
    _raises(MemoryError, "allocate", lambda: (nd.ones(2**56) + 1)[:1].asnumpy())
    _raises(MemoryError, "allocate", lambda: x.__iadd__(nd.ones(2**56)[:SIZE]).asnumpy())
    require_equal("an array whose write was refused", (x + 1).sum().item(), 2 * SIZE)


def raising_closure(trial: Trial) -> None:
    spoilt, other = nd.zeros(SIZE), nd.zeros(SIZE)

    def give_up(view: Any) -> None:
        view[: SIZE // 2] = 1
        raise LookupError("planted")

    with suppress(LookupError) if settings.sync else nullcontext():
        engine.push(give_up, writes=[spoilt])
    other += 1
    for read in (lambda: (spoilt + other).asnumpy(), spoilt.asnumpy, spoilt.wait_to_read):
        error = _raises(LookupError, "planted", read)
        require(__file__ in "".join(error.__notes__), "the error does not say who pushed the task")
    spoilt[:] = 2
    require_equal("work after the error", (spoilt + other).sum().item(), 3 * SIZE)


def wait_in_task(trial: Trial) -> None:
    x = nd.ones(SIZE)
    calls = [x.asnumpy, x.wait_to_read, engine.waitall, lambda: x + 1, lambda: engine.push(int)]

    def call_in_task(call: Callable[[], object]) -> None:
        engine.push(lambda _: call(), writes=[x]).result()

    for call in calls:
        _raises(PlaitError, "not allowed inside a task", partial(call_in_task, call))
        x[:] = 1
    require_equal("work after the refusals", x.sum().item(), SIZE)


def crossed_updates(trial: Trial) -> None:
    """Nothing orders the two threads, so the trace says in which order NumPy must follow them."""
    host = trial.rng.integers(2**31, size=(2, 1000), dtype=np.int32)
    arrays = [nd.array(values, dtype="int32") for values in host]
    both_ready = threading.Barrier(2)

    def update(which: int) -> str:
        both_ready.wait()
        for _ in range(1000):
            arrays[which] += arrays[1 - which]
            time.sleep(0)  # hands over the GIL
        return threading.current_thread().name

    with trial.noisy(), tracing() as trace, ThreadPoolExecutor(2) as pool:
        threads = list(pool.map(update, range(2)))
    order = [threads.index(task.submitter.name or "") for task in trace.tasks()]
    require_equal("the number of tasks", len(order), 2000)
    for which in order:
        host[which] += host[1 - which]
    require_equal("the arrays", [array.asnumpy() for array in arrays], host)


def endless_producer(trial: Trial) -> None:
    """The consumer is held up until the producer is slowed, and is the slower one after that."""
    limit, batches = 8 * MB, 400
    batch = np.ones(MB // 4, np.float32)
    total, held = nd.zeros(batch.shape), ExitStack()
    total += nd.tanh(nd.array(batch) * 100)  # loads whatever a device needs
    total.wait_to_read()
    before = peak_memory()
    with backlog_limit(limit), held:
        held.enter_context(_queueing_behind(total))
        _when(lambda: engine.stats()["slowed"], held.close)
        for _ in range(batches):
            total += nd.tanh(nd.array(batch) * 100)
            backlog = engine.stats()["backlog_bytes"]
            require(backlog <= 2 * limit, f"the backlog is {backlog // MB} MB, twice its limit")
    require_equal("the total", total.asnumpy(), batch * (1 + batches))
    growth = (peak_memory() - before) // MB
    require(growth < batches * 3 // 4, f"memory grew by {growth} MB, for {batches} MB of input")


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _failing() -> Any:
    return nd.gather_nd(nd.arange(3), nd.array([[9]]))


def _total(view: Any) -> float:
    return float(view.sum(dtype="float64"))


def _raises(kind: type[E], words: str, action: Callable[[], object]) -> E:
    try:
        action()
    except kind as error:
        require(words in str(error), f"expected {words!r} in the error {error!r}")
        return error
    raise Mismatch(f"no {kind.__name__} was raised" + f" for {words!r}" * bool(words))


def _until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.002)


def _when(condition: Callable[[], object], action: Callable[[], object]) -> None:
    def act() -> None:
        _until(condition)
        action()

    threading.Thread(target=act, daemon=True).start()


@contextmanager
def _gate(array: Any) -> Iterator[None]:
    """A closure holds the array. Another thread pushes it, and in sync mode also runs it."""
    entered, opened = threading.Event(), threading.Event()

    def gate(_: Any) -> None:
        entered.set()
        opened.wait()

    array.wait_to_read()
    pusher = threading.Thread(target=engine.push, args=(gate, [], [array]), daemon=True)
    pusher.start()
    entered.wait()
    try:
        yield
    finally:
        opened.set()
        pusher.join()


def _queueing_behind(array: Any) -> Any:
    """Keeps calls on the array queued. In sync mode, where none can be, it does nothing."""
    return nullcontext() if settings.sync else _gate(array)


def _interrupt(action: Callable[[], object]) -> None:
    """Sends Ctrl-C once `action` blocks. What it waits for never comes, so only that can end it."""

    def begin() -> None:
        _when(
            lambda: engine.stats()["waiting_threads"], lambda: os.kill(os.getpid(), signal.SIGINT)
        )
        action()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has it ignored
    _raises(KeyboardInterrupt, "", begin)


def _in_child(check: Callable[[], object]) -> None:
    """Runs `check` in a fork, which then exits the ordinary way."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's, for a fork with threads
        pid = os.fork()
    if pid == 0:
        try:
            check()
        except Exception:
            sys.exit(traceback.format_exc())
        sys.exit()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    require(status == 0, f"the forked child ended with status {status}")
