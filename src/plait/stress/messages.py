"""What the command and its child processes tell each other."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from plait.engine._context import Context
from plait.stress.programs.language import Program
from plait.stress.rounds import ExpectedExit

OPERATOR_COUNTERS = ("inline", "on_workers", "on_waiters", "references", "on_gpus")
TASK_COUNTERS = (*OPERATOR_COUNTERS, "closures")
"""The keys of `engine.stats()` that count finished tasks, by where they ran."""


class Job(NamedTuple):
    """What one child process is to do."""

    seconds: dict[str, float]
    """The scenarios to run, and the length of each one's turn."""
    seed: int
    contexts: tuple[Context, ...]
    patience: float
    operations: int = 0
    """The scenarios take turns until they have run this many operators."""
    only_round: int | None = None
    to_shrink: Program | None = None
    """If given, the child shrinks this program and runs no scenario."""

    @property
    def on_gpus(self) -> bool:
        return self.contexts[0].device_type == "gpu"


@dataclass
class Outcome:
    """One scenario so far. It is sent before each round, so that a crash loses nothing."""

    name: str
    round: int = -1
    """The round that is running, or -1 if an error belongs to no single round."""
    counts: Counter[str] = field(default_factory=Counter)
    seconds: float = 0
    errors: list[str] = field(default_factory=list)

    @property
    def operators(self) -> int:
        return sum(self.counts[counter] for counter in OPERATOR_COUNTERS)


class MemorySample(NamedTuple):
    """The process's memory after a turn of a soak."""

    operators: int
    seconds: float
    resident_bytes: int
    cached_bytes: int
    """What the pool keeps for reuse, up to its limit."""


class Candidate(NamedTuple):
    """A smaller program that is about to be tried or, if it has an error, was found to fail."""

    program: Program
    error: str | None = None


class Hang(NamedTuple):
    report: str


class Exiting(NamedTuple):
    """The last message, sent after Plait's exit hook."""

    expected: ExpectedExit


Message = Outcome | MemorySample | Candidate | Hang | Exiting | None
"""None only says that the child is alive."""
