"""Every scenario, in the order that they run."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from plait.stress.chains import row_chains
from plait.stress.faults import closures, exit_and_fork, interrupts, memory, threads
from plait.stress.pipeline import fixed_shape, random_shape
from plait.stress.programs.runner import random_program
from plait.stress.rounds import Round
from plait.stress.training import training


class Scenario(NamedTuple):
    summary: str
    run: Callable[[Round], None]
    """Runs one round, and raises if the engine does something wrong."""
    time_weight: int = 0
    """Its part of `--seconds`. A scenario with none is a fault, which runs a single round."""
    min_queued_share: float = 1 / 3
    """The share of its operators that must run on workers or GPUs. Faults are exempt."""
    forks: bool = False
    """A forked child cannot use a GPU, and ThreadSanitizer cannot follow it."""
    measures_memory: bool = False
    """It measures or limits the process's memory, which GPU drivers and sanitizers distort."""
    environment: Mapping[str, str] = {}
    """Variables that its process gets, so that its limits suit every machine."""

    @property
    def is_cpu_only(self) -> bool:
        return self.forks or self.measures_memory


PROGRAM_DTYPES = {
    "random-programs": ("int32",),
    "random-floats": ("float32", "float32", "float64", "float16"),
}
"""The scenarios that run random programs, and the dtypes from which each program takes one."""

SCENARIOS = {
    "pipeline-small": Scenario(
        "topk and gather_nd on 2x2x5x5 heat maps, with no waits, both inline and queued",
        partial(fixed_shape, (2, 2, 5, 5), 3, 500, (False, True, False)),
        time_weight=1,
    ),
    "pipeline-real": Scenario(
        "topk and gather_nd on 2x80x128x128, with k=100",
        partial(fixed_shape, (2, 80, 128, 128), 100, 40, (True,)),
        time_weight=1,
    ),
    "pipeline-shapes": Scenario(
        "the same on random shapes, with buffers moved, overwritten and dropped in flight",
        random_shape,
        time_weight=2,
    ),
    "pipeline-training": Scenario(
        "steps of SGD through activations, softmax and reductions", training, time_weight=2
    ),
    "row-chains": Scenario(
        "long runs of in-place operators on overlapping rows",
        partial(row_chains, 100),
        time_weight=1,
    ),
    "row-sprints": Scenario(
        "the same with no stalls, for the most contention in the scheduler",
        partial(row_chains, 500, stalls=False),
        time_weight=1,
    ),
    # These two read often, and a thread that waits to read runs kernels itself.
    "random-programs": Scenario(
        "views, writes, closures, copies, draws and bad indices, in nd or np, from 1 to 8 threads",
        partial(random_program, PROGRAM_DTYPES["random-programs"]),
        time_weight=6,
        min_queued_share=1 / 5,
    ),
    "random-floats": Scenario(
        "the same on floats, with formulas and their gradients, bit for bit against sync mode",
        partial(random_program, PROGRAM_DTYPES["random-floats"]),
        time_weight=3,
        min_queued_share=1 / 5,
    ),
    "exit-with-work": Scenario("exit finishes what is queued", exit_and_fork.exit_with_work),
    "exit-with-failure": Scenario(
        "a failure that nobody read is printed, and fails the process",
        exit_and_fork.exit_with_failure,
    ),
    "exit-with-executor": Scenario(
        "a closure that is queued at exit can still use an executor",
        exit_and_fork.exit_with_executor,
    ),
    "exit-by-interrupt": Scenario(
        "a script that ends by Ctrl-C stops at once, and says that it dropped work",
        exit_and_fork.exit_by_interrupt,
    ),
    "late-exit-hook": Scenario(
        "operators work in an atexit hook that runs after Plait's", exit_and_fork.late_exit_hook
    ),
    "fork-with-work": Scenario(
        "a child finishes queued kernels, and sees a running closure as failed",
        exit_and_fork.fork_with_work,
        forks=True,
    ),
    "fork-with-failure": Scenario(
        "a child does not report its parent's unread failure",
        exit_and_fork.fork_with_failure,
        forks=True,
    ),
    "fork-without-reads": Scenario(
        "a child computes only the results that it reads",
        exit_and_fork.fork_without_reads,
        forks=True,
    ),
    "interrupted-wait": Scenario("Ctrl-C ends each kind of wait", interrupts.interrupted_wait),
    "interrupted-submit": Scenario(
        "Ctrl-C ends a slowed call, which has queued nothing", interrupts.interrupted_submit
    ),
    "interrupted-calls": Scenario(
        "Ctrl-C at random moments of blocking calls leaves nothing stuck or half done",
        interrupts.interrupted_calls,
    ),
    "failed-allocation": Scenario(
        "an array too large for any machine fails, and nothing else does", memory.failed_allocation
    ),
    "raising-closure": Scenario(
        "a closure's exception reaches every read of what it wrote", closures.raising_closure
    ),
    "wait-in-task": Scenario("waits and calls inside a closure are refused", closures.wait_in_task),
    "future-chains": Scenario(
        "long chains of Futures end, and callbacks that wait take no thread each",
        closures.future_chains,
    ),
    "asyncio-backlog": Scenario(
        "a full backlog does not deadlock an event loop", closures.asyncio_backlog
    ),
    "interleaved-modes": Scenario(
        "each mode covers only its own block, across threads, coroutines and generators",
        threads.interleaved_modes,
    ),
    "crossed-updates": Scenario("a += b against b += a, from two threads", threads.crossed_updates),
    "endless-producer": Scenario(
        "a loop that never waits stays within the backlog limit", memory.endless_producer
    ),
    "varying-shapes": Scenario(
        "arrays of ever new sizes, and failed closures, do not grow the process",
        memory.varying_shapes,
        measures_memory=True,
        environment={"PLAIT_BACKLOG_MB": "64"},
    ),
    "out-of-memory": Scenario(
        "under a memory limit a call waits or raises MemoryError, and the engine goes on",
        memory.out_of_memory,
        measures_memory=True,
        # Each thread takes address space, for its stack and for an arena of malloc's.
        environment={"PLAIT_NUM_THREADS": "2", "PLAIT_BACKLOG_MB": "512", "MALLOC_ARENA_MAX": "1"},
    ),
}
