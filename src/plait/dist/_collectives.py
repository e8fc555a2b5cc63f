"""How the data of a collective moves, once all ranks have agreed on it and are waiting."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

Vector = np.ndarray[Any, Any]

PIECE_BYTES = 4 * 2**20
"""Data goes in pieces, which bounds the scratch memory and keeps counts within MPI's 32 bits."""

REDUCTIONS: dict[str, np.ufunc] = {
    "sum": np.add,
    "mean": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


class Allreduce(NamedTuple):
    """Each rank combines one slice of the elements, in rank order, and all gather the slices.

    MPI's own reduction may choose its order by size and network, and has no float16.
    """

    op: str
    name: str = "allreduce"

    def __str__(self) -> str:
        return f"allreduce(op={self.op!r})"

    def run(self, comm: Any, values: Vector) -> None:
        for piece in _pieces(values):
            cuts = np.arange(comm.size + 1) * piece.size // comm.size
            mine = slice(cuts[comm.rank], cuts[comm.rank + 1])
            slices = piece.view(np.uint8), np.diff(cuts) * piece.itemsize
            rows = np.empty((comm.size, mine.stop - mine.start), piece.dtype)
            comm.Alltoallv(slices, (rows.view(np.uint8), [rows[0].nbytes] * comm.size))
            comm.Allgatherv(self._combine(rows).view(np.uint8), slices)

    def _combine(self, rows: Vector) -> Vector:
        total: Vector = rows[0].astype(np.float32) if rows.dtype == np.float16 else rows[0]
        with np.errstate(all="ignore"):
            for row in rows[1:]:
                REDUCTIONS[self.op](total, row, out=total)
            if self.op == "mean":
                total /= len(rows)
            return total.astype(rows.dtype, copy=False)


class Broadcast(NamedTuple):
    root: int
    name: str = "broadcast"

    def __str__(self) -> str:
        return f"broadcast(root={self.root})"

    def run(self, comm: Any, values: Vector) -> None:
        for piece in _pieces(values):
            comm.Bcast(piece.view(np.uint8), self.root)


Collective = Allreduce | Broadcast


def _pieces(values: Vector) -> Iterator[Vector]:
    length = PIECE_BYTES // values.itemsize
    return (values[start : start + length] for start in range(0, values.size, length))
