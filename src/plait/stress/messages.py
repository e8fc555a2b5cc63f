"""What the command and its child processes tell each other."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from plait.engine._context import Context
from plait.stress.programs.language import Program

OPERATOR_PLACES = ("inline", "on_workers", "on_waiters", "references", "on_gpus")
PLACES = (*OPERATOR_PLACES, "closures")


class Job(NamedTuple):
    seconds: dict[str, float]
    """The scenarios to run, and the length of each one's turn."""
    seed: int
    contexts: tuple[Context, ...]
    patience: float
    operations: int = 0
    """The scenarios take turns until they have run this many operators."""
    only_round: int | None = None
    to_shrink: Program | None = None
    """If given, this is done in place of the scenario."""

    @property
    def on_gpus(self) -> bool:
        return self.contexts[0].device_type == "gpu"


@dataclass
class Outcome:
    """One scenario so far. It is sent before each round, so that a crash loses nothing."""

    name: str
    round: int = -1
    """The one that is running, or -1 if no single round is to blame for an error."""
    counts: Counter[str] = field(default_factory=Counter)
    seconds: float = 0
    errors: list[str] = field(default_factory=list)

    @property
    def operators(self) -> int:
        return sum(self.counts[place] for place in OPERATOR_PLACES)


class Sample(NamedTuple):
    """The process after a turn."""

    operators: int
    seconds: float
    resident_bytes: int
    cached_bytes: int
    """What the pool keeps for reuse, up to its limit."""


class Candidate(NamedTuple):
    """A smaller program: about to be tried or, with a fault, found to fail."""

    program: Program
    fault: str | None = None


class Hang(NamedTuple):
    report: str


class Farewell(NamedTuple):
    """The last message, sent after Plait's exit hook."""

    last_words: str | None


Message = Outcome | Sample | Candidate | Hang | Farewell | None
"""None only says that the child is alive."""
