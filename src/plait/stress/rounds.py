"""What a scenario is given for one round, and the noise with which it varies the schedule."""

import mmap
import random
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plait import _core, engine, ndarray
from plait.engine._context import Context
from plait.engine._lifecycle import INLINE_LIMIT_NS, configure
from plait.engine._settings import settings

nd: Any = ndarray  # its operators are made at import, so a type checker does not see them

MB = 2**20
BRIEF_SWITCH_SECONDS = 1e-4


class ExpectedExit(NamedTuple):
    """How the scenario's process must end."""

    status: int = 0
    """Negative for a signal."""
    message: str = ""
    """What it must have printed."""


@dataclass
class Round:
    rng: np.random.Generator
    """Chooses the data."""
    contexts: Sequence[Context]
    noise: random.Random
    """Chooses the schedule. It is separate, so that a round can be replayed under other ones."""
    deadline: float = float("inf")
    counts: Counter[str] = field(default_factory=Counter)
    overtime: int = 0
    """Above 0 in the extra rounds that follow the deadline if too little has run concurrently."""
    exit_checks: list[Callable[[], None]] = field(default_factory=list)
    """Called by an `atexit` hook that runs after Plait's own."""
    expected_exit: ExpectedExit = field(default_factory=ExpectedExit)

    def passes(self, count: int, at_least: int = 1) -> Iterator[int]:
        """Counts to `count`, but stops early at the deadline once it has reached `at_least`.

        `at_least` doubles with each round of overtime, so that a slow machine gets enough passes.
        """
        for number in range(count):
            self.counts["passes"] += 1
            yield number
            if number + 1 >= at_least << self.overtime and time.monotonic() >= self.deadline:
                return

    def context(self, number: int) -> Context:
        return self.contexts[number % len(self.contexts)]

    @contextmanager
    def noisy(self, stalls: bool = True) -> Iterator[None]:
        """Stalls and reorders kernels. It may also queue tiny ones, or slow the submitter.

        In overtime it queues every kernel. It slows no submitter then, because a slowed submitter
        runs kernels itself.
        """
        inlines = self.noise.random() < 1 / 3 and not self.overtime
        slows = self.noise.random() < 1 / 4 and not self.overtime
        interval = sys.getswitchinterval()
        sys.setswitchinterval(self.noise.choice([interval, BRIEF_SWITCH_SECONDS]))
        try:
            with (
                inlining(inlines),
                self.stalling(stalls),
                backlog_limit(MB // 16 if slows else settings.backlog_bytes),
            ):
                yield
        finally:
            sys.setswitchinterval(interval)

    @contextmanager
    def stalling(self, stalls: bool) -> Iterator[None]:
        """Makes workers sleep briefly inside tasks, if `stalls` is true or this is overtime.

        A sleeping worker gives its core to another, so tasks overlap even if only one core is free.
        """
        _core.set_noise(self.noise.getrandbits(64) if stalls or self.overtime else 0)
        try:
            yield
        finally:
            _core.set_noise(0)


def rng_for(seed: int, scenario: str, round_number: int) -> np.random.Generator:
    """A round's data depend on nothing else, so that it can be replayed alone."""
    return np.random.default_rng([seed % 2**64, zlib.crc32(scenario.encode()), round_number])


def set_inlining(inlines: bool) -> None:
    """Sets, for all threads, whether callers run cheap kernels inline, as they normally do."""
    _core.swap_inline_limit(INLINE_LIMIT_NS if inlines else -1)


@contextmanager
def inlining(inlines: bool) -> Iterator[None]:
    set_inlining(inlines)
    try:
        yield
    finally:
        set_inlining(True)


@contextmanager
def backlog_limit(limit_bytes: int) -> Iterator[None]:
    configure(limit_bytes)
    try:
        yield
    finally:
        configure()


def wait_without_helping(*variables: Any) -> None:
    """A wait with a timeout runs no kernels, so the workers must run them all."""
    engine.wait(*variables, timeout=1e8)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
