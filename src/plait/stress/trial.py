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
    exit_checks: list[Callable[[], None]] = field(default_factory=list)
    """They are run by an `atexit` hook that comes after Plait's own."""
    last_words: str | None = None
    """If set, the process must print this as it exits, with status 1."""

    def passes(self, most: int) -> Iterator[int]:
        """Counts to `most`, or until time is up, but at least to one."""
        for number in range(most):
            self.counts["passes"] += 1
            yield number
            if time.monotonic() >= self.deadline:
                return

    def context(self, turn: int) -> Context:
        return self.contexts[turn % len(self.contexts)]

    @contextmanager
    def noisy(self, stalls: bool = True) -> Iterator[None]:
        """Stalls and reorders kernels. It may also queue tiny ones, or slow the submitter."""
        interval = sys.getswitchinterval()
        sys.setswitchinterval(self.noise.choice([interval, BRIEF_SWITCH_SECONDS]))
        inline_limit = _core.swap_inline_limit(self.noise.choice([INLINE_LIMIT_NS, -1, -1]))
        _core.set_noise(self.noise.getrandbits(64) if stalls else 0)
        try:
            with backlog_limit(self.noise.choice([settings.backlog_bytes] * 3 + [MB // 16])):
                yield
        finally:
            _core.set_noise(0)
            _core.swap_inline_limit(inline_limit)
            sys.setswitchinterval(interval)


def rng_for(seed: int, scenario: str, round_number: int) -> np.random.Generator:
    """A round's data depend on nothing else, so that it can be replayed alone."""
    return np.random.default_rng([seed % 2**64, zlib.crc32(scenario.encode()), round_number])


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
