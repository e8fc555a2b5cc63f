"""Before any data moves, each rank says what it is about to do. If they differ, none does it."""

import enum
import hashlib
import time
from typing import Any, NamedTuple

import numpy as np

MAX_TEXT_BYTES = 1024
MAX_QUOTED_RANKS = 4

SPIN_SECONDS = 200e-6
MAX_SLEEP_SECONDS = 5e-3


class Kind(enum.IntEnum):
    CALLS = 0
    DECLINES = 1
    LEAVES = 2


class Intent(NamedTuple):
    """What a rank is about to do."""

    kind: Kind
    text: str
    """The rest of a sentence that starts with "rank 1", such as "has exited"."""

    def packed(self) -> bytes:
        message = bytes([self.kind]) + self.text.encode(errors="backslashreplace")
        return message[:MAX_TEXT_BYTES].ljust(MAX_TEXT_BYTES)


class Disagreement(NamedTuple):
    error_class: str
    message: str


def agree(mpi: Any, comm: Any, intent: Intent, deadline: float) -> Disagreement | None:
    """Waits for every rank to state its intent, and returns how they differ. All get one answer.

    Ranks that decline agree among themselves, whatever their reasons, and so do those that leave.
    Raises TimeoutError once `time.monotonic()` has passed `deadline`.
    """
    packed = intent.packed()
    compared = packed if intent.kind == Kind.CALLS else packed[:1]
    digest = int.from_bytes(hashlib.blake2b(compared, digest_size=7).digest())
    extremes = np.array([digest, -digest], np.int64)
    _wait(comm.Iallreduce(mpi.IN_PLACE, extremes, mpi.MAX), deadline)
    if extremes[0] == -extremes[1]:
        return None
    rows = np.empty((comm.size, MAX_TEXT_BYTES), np.uint8)
    comm.Allgather(np.frombuffer(packed, np.uint8), rows)
    return _explain(
        [Intent(Kind(row[0]), row[1:].tobytes().decode(errors="ignore").rstrip()) for row in rows]
    )


def _wait(request: Any, deadline: float) -> None:
    """Polls with sleeps, since MPI's own waits spin and would take a core from the kernels."""
    start = time.monotonic()
    while not request.Test():
        if (now := time.monotonic()) > deadline:
            raise TimeoutError
        if (waited := now - start) > SPIN_SECONDS:
            time.sleep(min(waited / 8, MAX_SLEEP_SECONDS))


def _explain(intents: list[Intent]) -> Disagreement:
    first_ranks = {intent: rank for rank, intent in reversed(list(enumerate(intents)))}
    to_blame = [intent for intent in first_ranks if intent.kind != Kind.CALLS]
    quoted = sorted(to_blame or first_ranks, key=first_ranks.__getitem__)[:MAX_QUOTED_RANKS]
    sentences = "; ".join(f"rank {first_ranks[intent]} {intent.text}" for intent in quoted)
    if to_blame:
        return Disagreement("RankError", sentences)
    return Disagreement("ArgumentError", f"the ranks disagree: {sentences}")
