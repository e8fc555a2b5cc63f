"""Runs a job in a child process, and turns a crash or a hang into a report."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from plait.stress.messages import Candidate, Farewell, Hang, Job, Outcome, Sample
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
"""What a child gets beyond the job's patience while it has no watchdog: to start, and to end."""

SHOWN_OUTPUT = 6000
SHRINKING_PATIENCE = 0.5
"""For a program that is known to hang, since each cut that keeps the hang costs this long."""


@dataclass
class Record:
    """All that a child has told."""

    outcomes: dict[str, Outcome]
    current: str
    samples: list[Sample] = field(default_factory=list)
    trying: Candidate | None = None
    smallest: Candidate | None = None
    farewell: Farewell | None = None
    hang: str | None = None
    accident: str | None = None
    """A hang, a crash or a wrong exit status."""

    def take(self, message: object) -> None:
        if isinstance(message, Outcome):
            self.outcomes[message.name], self.current = message, message.name
        elif isinstance(message, Sample):
            self.samples.append(message)
        elif isinstance(message, Candidate):
            self.trying = message
            self.smallest = message if message.fault else self.smallest
        elif isinstance(message, Farewell):
            self.farewell = message
        elif isinstance(message, Hang):
            self.hang = message.report


def supervise(job: Job, on_progress: Callable[[Record], None]) -> Record:
    """Whatever went wrong is among the errors of the scenario that was running."""
    record = Record({name: Outcome(name) for name in job.seconds}, next(iter(job.seconds)))
    ours, theirs = Pipe()
    with ours, tempfile.TemporaryFile() as output:
        with theirs:
            arguments = ["-P", "-X", "faulthandler", "-c", BOOTSTRAP, str(theirs.fileno())]
            child = subprocess.Popen(
                [sys.executable, *arguments, *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        try:
            with suppress(OSError):  # it has died already, which is found out below
                ours.send(job)
            _listen(child, ours, job.patience, record, on_progress)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        output.seek(0)
        printed = output.read().decode(errors="replace").strip()

    outcome = record.outcomes[record.current]
    record.accident = record.hang or _bad_ending(child.returncode, record.farewell, printed)
    if record.accident and not (outcome.errors and child.returncode == 1):
        outcome.errors.append(record.accident)  # but not the unread failures that an error left
    if outcome.errors and printed:
        outcome.errors[-1] += f"\nIt printed:\n{printed[:SHOWN_OUTPUT]}"
    return record


def shrink(job: Job, failing: Candidate, on_progress: Callable[[Record], None]) -> Candidate:
    """The smallest program found in the job's time. One that ends its child is a failing one."""
    ((name, seconds),) = job.seconds.items()
    deadline = time.monotonic() + seconds
    if (failing.fault or "").startswith("hang"):
        job = job._replace(patience=min(job.patience, SHRINKING_PATIENCE))
    while (left := deadline - time.monotonic()) > 0:
        job = job._replace(seconds={name: left}, to_shrink=failing.program)
        record = supervise(job, on_progress)
        failing = record.smallest or failing
        if record.farewell or not (record.accident and record.trying):
            break
        failing = Candidate(record.trying.program, record.accident)
    return failing


def _listen(
    child: "subprocess.Popen[bytes]",
    connection: "Connection[Any, Any]",
    patience: float,
    record: Record,
    on_progress: Callable[[Record], None],
) -> None:
    """Until the child ends or hangs. Silence means that even its watchdog cannot run."""
    silent_ticks, is_watched, is_open = 0, False, True
    while record.hang is None:
        has_ended = child.poll() is not None  # asked first, so that no message is left behind
        if is_open and connection.poll(0 if has_ended else TICK):
            try:
                record.take(connection.recv())
            except (EOFError, OSError):
                is_open = False
            silent_ticks, is_watched = 0, is_open and record.farewell is None
        elif has_ended:
            return
        else:
            with suppress(subprocess.TimeoutExpired):
                child.wait(0 if is_open else TICK)
            silent_ticks += 1
        on_progress(record)

        if silent_ticks * TICK > (2 * patience if is_watched else patience + START_SECONDS):
            record.hang = f"hang: the process was silent for {silent_ticks * TICK:.0f} seconds"
            child.send_signal(signal.SIGABRT)  # on which it prints every thread's stack
            with suppress(subprocess.TimeoutExpired):
                child.wait(patience)


def _bad_ending(status: int, farewell: Farewell | None, printed: str) -> str | None:
    if status < 0:
        return f"crash: the process was ended by signal {-status} ({signal.strsignal(-status)})"
    if farewell is None:
        return f"crash: the process ended early, with status {status}"
    if status != (expected := int(farewell.last_words is not None)):
        return f"the process ended with status {status}, and not {expected}"
    if farewell.last_words is not None and farewell.last_words not in printed:
        return f"the process did not print {farewell.last_words!r}"
    return None
