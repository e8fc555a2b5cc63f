"""Before any data moves, each rank says what it is about to do. If they differ, none does it."""

import hashlib
import time
from typing import Any, NamedTuple

import numpy as np

CALLS, DECLINES, LEAVES = range(3)

MOST_TEXT_BYTES = 1024
MOST_QUOTED = 4

SPIN_SECONDS = 200e-6
LONGEST_NAP_SECONDS = 5e-3


class Intent(NamedTuple):
    kind: int
    text: str
    """What follows "rank 1" in a sentence."""

    def packed(self) -> bytes:
        message = bytes([self.kind]) + self.text.encode(errors="backslashreplace")
        return message[:MOST_TEXT_BYTES].ljust(MOST_TEXT_BYTES)


class Dispute(NamedTuple):
    error_class: str
    message: str


def agree(mpi: Any, comm: Any, intent: Intent) -> Dispute | None:
    """Waits for every rank to come here. All get the same answer.

    Ranks that decline agree among themselves, whatever their reasons, and so do those that leave.
    """
    packed = intent.packed()
    compared = packed if intent.kind == CALLS else packed[:1]
    digest = int.from_bytes(hashlib.blake2b(compared, digest_size=7).digest())
    extremes = np.array([digest, -digest], np.int64)
    _wait(comm.Iallreduce(mpi.IN_PLACE, extremes, mpi.MAX))
    if extremes[0] == -extremes[1]:
        return None
    rows = np.empty((comm.size, MOST_TEXT_BYTES), np.uint8)
    comm.Allgather(np.frombuffer(packed, np.uint8), rows)
    return _explain(
        [Intent(int(row[0]), row[1:].tobytes().decode(errors="ignore").rstrip()) for row in rows]
    )


def _wait(request: Any) -> None:
    """MPI's own waits spin, and would take a core from the kernels while another rank is late."""
    start = time.monotonic()
    while not request.Test():
        if (waited := time.monotonic() - start) > SPIN_SECONDS:
            time.sleep(min(waited / 8, LONGEST_NAP_SECONDS))


def _explain(intents: list[Intent]) -> Dispute:
    first_ranks = {intent: rank for rank, intent in reversed(list(enumerate(intents)))}
    to_blame = [intent for intent in first_ranks if intent.kind != CALLS]
    quoted = sorted(to_blame or first_ranks, key=first_ranks.__getitem__)[:MOST_QUOTED]
    sentences = "; ".join(f"rank {first_ranks[intent]} {intent.text}" for intent in quoted)
    if to_blame:
        return Dispute("RankError", sentences)
    return Dispute("ArgumentError", f"the ranks disagree: {sentences}")
