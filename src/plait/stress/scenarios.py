"""Every scenario, in the order that they run."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from plait.stress import faults
from plait.stress.chains import row_chains
from plait.stress.pipeline import fixed_shape, random_shape
from plait.stress.programs.runner import random_program
from plait.stress.training import training
from plait.stress.trial import Trial


class Scenario(NamedTuple):
    summary: str
    run: Callable[[Trial], None]
    """One round. It raises if the engine does wrong."""
    share: int = 0
    """Of the time. A scenario with none is a fault, and has a single round."""
    least_queued: float = 1 / 3
    """The share of its operators that must run on workers or GPUs. A fault is not held to it."""
    forks: bool = False
    """Then it stays on the CPU, since a forked child cannot use a GPU."""


RANDOM_PROGRAMS = "random-programs"

SCENARIOS = {
    "pipeline-small": Scenario(
        "topk and gather_nd on 2x2x5x5 heat maps, with no waits, both inline and queued",
        partial(fixed_shape, (2, 2, 5, 5), 3, 500, (False, True, False)),
        share=1,
    ),
    "pipeline-real": Scenario(
        "topk and gather_nd on 2x80x128x128, with k=100",
        partial(fixed_shape, (2, 80, 128, 128), 100, 40, (True,)),
        share=1,
    ),
    "pipeline-shapes": Scenario(
        "the same on random shapes, with buffers moved, overwritten and dropped in flight",
        random_shape,
        share=2,
    ),
    "pipeline-training": Scenario(
        "steps of SGD through activations, softmax and reductions", training, share=2
    ),
    "row-chains": Scenario(
        "long runs of in-place operators on overlapping rows",
        partial(row_chains, 100),
        share=1,
    ),
    "row-sprints": Scenario(
        "the same with no stalls, so that threads meet in the scheduler as often as they can",
        partial(row_chains, 500, stalls=False),
        share=1,
    ),
    RANDOM_PROGRAMS: Scenario(
        "views, writes, closures, copies, draws and bad indices, from 1 to 8 threads",
        random_program,
        share=7,
        least_queued=1 / 5,  # it reads often, and a thread that waits to read runs kernels itself
    ),
    "exit-with-work": Scenario("exit finishes what is queued", faults.exit_with_work),
    "exit-with-failure": Scenario(
        "a failure that nobody read is printed, and fails the process", faults.exit_with_failure
    ),
    "late-exit-hook": Scenario(
        "operators work in an atexit hook that runs after Plait's", faults.late_exit_hook
    ),
    "fork-with-work": Scenario(
        "a child finishes queued kernels, and sees a running closure as failed",
        faults.fork_with_work,
        forks=True,
    ),
    "fork-with-failure": Scenario(
        "a child does not answer for its parent's unread failure",
        faults.fork_with_failure,
        forks=True,
    ),
    "interrupted-wait": Scenario("Ctrl-C ends each kind of wait", faults.interrupted_wait),
    "interrupted-submit": Scenario(
        "Ctrl-C ends a slowed call, which has queued nothing", faults.interrupted_submit
    ),
    "failed-allocation": Scenario(
        "an array too large for any machine fails alone", faults.failed_allocation
    ),
    "raising-closure": Scenario(
        "a closure's exception reaches every read of what it wrote", faults.raising_closure
    ),
    "wait-in-task": Scenario("waits and calls inside a closure are refused", faults.wait_in_task),
    "crossed-updates": Scenario("a += b against b += a, from two threads", faults.crossed_updates),
    "endless-producer": Scenario(
        "a loop that never waits stays within the backlog limit", faults.endless_producer
    ),
}
