"""Runs a job in a child process, and turns a crash or a hang into a report."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from plait.stress.messages import Candidate, Exiting, Hang, Job, MemorySample, Outcome
from plait.stress.rounds import ExpectedExit
from plait.stress.scenarios import SCENARIOS
from plait.stress.watchdog import TICK

# The exit hook is registered before Plait is imported, and so runs after Plait's own.
BOOTSTRAP = """\
import atexit, sys
late_hooks = []
atexit.register(lambda: [hook() for hook in late_hooks])
sys.path[:] = sys.argv[2:]
from plait.stress.child import serve
serve(int(sys.argv[1]), late_hooks)
"""

START_SECONDS = 60
"""How much longer than the job's patience a child may be silent while it starts or exits."""

SHOWN_OUTPUT = 6000
SHRINKING_PATIENCE = 0.5
"""The patience while a hang is shrunk. It is short because every smaller hang costs this long."""


@dataclass
class ChildState:
    """What the supervisor knows of a child."""

    outcomes: dict[str, Outcome]
    current: str
    samples: list[MemorySample] = field(default_factory=list)
    trying: Candidate | None = None
    smallest: Candidate | None = None
    exiting: Exiting | None = None
    hang: str | None = None
    process_error: str | None = None
    """A hang, a crash or a wrong exit status."""

    @classmethod
    def before(cls, job: Job) -> "ChildState":
        return cls({name: Outcome(name) for name in job.seconds}, next(iter(job.seconds)))

    def update(self, message: object) -> None:
        if isinstance(message, Outcome):
            self.outcomes[message.name], self.current = message, message.name
        elif isinstance(message, MemorySample):
            self.samples.append(message)
        elif isinstance(message, Candidate):
            self.trying = message
            self.smallest = message if message.error else self.smallest
        elif isinstance(message, Exiting):
            self.exiting = message
        elif isinstance(message, Hang):
            self.hang = message.report


def supervise(job: Job, on_progress: Callable[[ChildState], None]) -> ChildState:
    """Runs the job. A crash or a hang is added to the errors of the scenario that was running."""
    state = ChildState.before(job)
    ours, theirs = Pipe()
    with ours, tempfile.TemporaryFile() as output:
        with theirs:
            arguments = ["-P", "-X", "faulthandler", "-c", BOOTSTRAP, str(theirs.fileno())]
            child = subprocess.Popen(
                [sys.executable, *arguments, *sys.path],
                env={**os.environ, **SCENARIOS[state.current].environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        try:
            with suppress(OSError):  # it has died already, which is found out below
                ours.send(job)
            _listen(child, ours, job.patience, state, on_progress)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        output.seek(0)
        printed = output.read().decode(errors="replace").strip()

    outcome = state.outcomes[state.current]
    state.process_error = state.hang or _check_exit(child.returncode, state.exiting, printed)
    # A scenario that has failed may leave unread failures, and so a status of 1. That is not news.
    if state.process_error and not (outcome.errors and child.returncode == 1):
        outcome.errors.append(state.process_error)
    if outcome.errors and printed:
        outcome.errors[-1] += f"\nIt printed:\n{printed[:SHOWN_OUTPUT]}"
    return state


@contextmanager
def supervising(jobs: Iterable[Job], at_once: int) -> Iterator[Iterator[ChildState]]:
    """Runs several jobs at a time, and gives their states in order. Leaving the block ends them."""
    has_left = False

    def stop_if_left(_: ChildState) -> None:
        if has_left:
            raise CancelledError

    pool = ThreadPoolExecutor(at_once)
    try:
        yield pool.map(partial(supervise, on_progress=stop_if_left), jobs)
    finally:
        has_left = True
        pool.shutdown(cancel_futures=True)


def shrink(job: Job, failing: Candidate, on_progress: Callable[[ChildState], None]) -> Candidate:
    """Returns the smallest failing program found in the job's time. A crash counts as failing."""
    ((name, seconds),) = job.seconds.items()
    deadline = time.monotonic() + seconds
    if (failing.error or "").startswith("hang"):
        job = job._replace(patience=min(job.patience, SHRINKING_PATIENCE))
    while (left := deadline - time.monotonic()) > 0:
        job = job._replace(seconds={name: left}, to_shrink=failing.program)
        state = supervise(job, on_progress)
        failing = state.smallest or failing
        if state.exiting or not (state.process_error and state.trying):
            break
        failing = Candidate(state.trying.program, state.process_error)
    return failing


def _listen(
    child: "subprocess.Popen[bytes]",
    connection: "Connection[Any, Any]",
    patience: float,
    state: ChildState,
    on_progress: Callable[[ChildState], None],
) -> None:
    """Receives until the child ends or hangs. Silence means that even its watchdog cannot run."""
    silent_ticks, is_watched, is_open = 0, False, True
    while state.hang is None:
        has_ended = child.poll() is not None  # asked first, so that no message is left behind
        if is_open and connection.poll(0 if has_ended else TICK):
            try:
                state.update(connection.recv())
            except (EOFError, OSError):
                is_open = False
            silent_ticks, is_watched = 0, is_open and state.exiting is None
        elif has_ended:
            return
        else:
            with suppress(subprocess.TimeoutExpired):
                child.wait(0 if is_open else TICK)
            silent_ticks += 1
        on_progress(state)

        if silent_ticks * TICK > (2 * patience if is_watched else patience + START_SECONDS):
            state.hang = f"hang: the process was silent for {silent_ticks * TICK:.0f} seconds"
            child.send_signal(signal.SIGABRT)  # on which it prints every thread's stack
            with suppress(subprocess.TimeoutExpired):
                child.wait(patience)


def _check_exit(status: int, exiting: Exiting | None, printed: str) -> str | None:
    """Says what was wrong with the way that the child ended, if anything."""
    expected = exiting.expected if exiting else ExpectedExit()
    if status < 0 and status != expected.status:
        return f"crash: the process was ended by signal {-status} ({signal.strsignal(-status)})"
    if exiting is None:
        return f"crash: the process ended early, with status {status}"
    if status != expected.status:
        return f"the process ended with status {status}, and not {expected.status}"
    if expected.message not in printed:
        return f"the process did not print {expected.message!r}"
    return None
