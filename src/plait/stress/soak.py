"""Judges the memory of a long run."""

from collections.abc import Sequence
from typing import Any

from plait.stress.messages import MemorySample
from plait.stress.rounds import MB

ALLOWED_GROWTH = 32 * MB
MIN_SAMPLES = 40
SHOWN_SAMPLES = 10


def growth(samples: Sequence[MemorySample]) -> int | None:
    """How many bytes the last quarter of the run stays above the second. None if it is too short.

    The first quarter is ignored, since caches fill during it. The pool's cache is not counted.
    """
    if len(samples) < MIN_SAMPLES:
        return None
    used = [sample.resident_bytes - sample.cached_bytes for sample in samples]
    quarter = len(used) // 4
    return max(0, min(used[-quarter:]) - max(used[quarter : 2 * quarter]))


def summary(samples: Sequence[MemorySample]) -> dict[str, Any]:
    """Divides the run into up to ten parts, and gives the lowest and highest memory of each."""
    count = min(SHOWN_SAMPLES, len(samples))
    parts = [
        samples[len(samples) * i // count : len(samples) * (i + 1) // count] for i in range(count)
    ]
    return {
        "operators": samples[-1].operators if samples else 0,
        "growth_bytes": growth(samples),
        "memory": [
            {
                "operators": part[-1].operators,
                "seconds": round(part[-1].seconds, 1),
                "least_resident_bytes": min(sample.resident_bytes for sample in part),
                "most_resident_bytes": max(sample.resident_bytes for sample in part),
                "cached_bytes": part[-1].cached_bytes,
            }
            for part in parts
        ],
    }
