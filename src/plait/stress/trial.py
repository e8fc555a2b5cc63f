"""What a scenario is given for one round, and the means to disturb and to judge it."""

import random
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plait import _core, engine, ndarray
from plait.engine._context import Context
from plait.engine._lifecycle import INLINE_LIMIT_NS, configure
from plait.engine._settings import settings

nd: Any = ndarray  # its operators are made at import, so a type checker does not see them

HostArray = np.ndarray[Any, Any]

MB = 2**20
BRIEF_SWITCH_SECONDS = 1e-4


class Mismatch(Exception):
    """The engine did something other than it promises."""


@dataclass
class Trial:
    rng: np.random.Generator
    contexts: Sequence[Context]
    noise: random.Random
    """Apart from `rng`, so that one round can be repeated under other schedules."""
    deadline: float = float("inf")
    counts: Counter[str] = field(default_factory=Counter)
    overtime: int = 0
    """Counts the rounds that are run after the deadline because too little was concurrent."""
    exit_checks: list[Callable[[], None]] = field(default_factory=list)
    """They are run by an `atexit` hook that comes after Plait's own."""
    last_words: str | None = None
    """If set, the process must print this as it exits, with status 1."""

    def passes(self, most: int, fewest: int = 1) -> Iterator[int]:
        """Counts to `most`, or until time is up, but at least to `fewest`.

        That doubles with each round of overtime, so that a slow machine gets as many passes there.
        """
        for number in range(most):
            self.counts["passes"] += 1
            yield number
            if number + 1 >= fewest << self.overtime and time.monotonic() >= self.deadline:
                return

    def context(self, turn: int) -> Context:
        return self.contexts[turn % len(self.contexts)]

    @contextmanager
    def noisy(self, stalls: bool = True) -> Iterator[None]:
        """Stalls and reorders kernels. It may also queue tiny ones, or slow the submitter.

        In overtime it queues every kernel, and slows no submitter, which would then run them.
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
        """Overtime always has stalls. A worker that sleeps in a task gives its core to another
        worker, so tasks then overlap even if only one core is free."""
        _core.set_noise(self.noise.getrandbits(64) if stalls or self.overtime else 0)
        try:
            yield
        finally:
            _core.set_noise(0)


def rng_for(seed: int, scenario: str, round_number: int) -> np.random.Generator:
    """A round's data depend on nothing else, so that it can be replayed alone."""
    return np.random.default_rng([seed % 2**64, zlib.crc32(scenario.encode()), round_number])


def set_inlining(inlines: bool) -> None:
    """Whether callers run cheap kernels themselves, as they normally do. It is for all threads."""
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
    """A wait with a timeout runs no kernels, so what is left falls to the workers."""
    engine.wait(*variables, timeout=1e8)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Mismatch(otherwise)


def difference(found: object, expected: object) -> str | None:
    """Where a result first differs from NumPy's, if it does."""
    ours, theirs = np.asarray(found), np.asarray(expected)
    if ours.shape != theirs.shape:
        return f"the shape is {ours.shape}, where NumPy has {theirs.shape}"
    if np.array_equal(ours, theirs):
        return None
    at = tuple(np.argwhere(ours != theirs)[0].tolist()) if ours.ndim else ()
    place = f"element {list(at)}" if at else "the result"
    return f"{place} is {ours[at]}, where NumPy has {theirs[at]}"


def require_equal(what: str, found: object, expected: object) -> None:
    if fault := difference(found, expected):
        raise Mismatch(f"{what}: {fault}")


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, Mismatch) else f"{type(error).__name__}: {error}"
