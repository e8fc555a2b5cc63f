"""Judges the memory of a long run."""

from collections.abc import Sequence
from typing import Any

from plait.stress.messages import Sample
from plait.stress.trial import MB

ALLOWED_GROWTH = 32 * MB
FEWEST_SAMPLES = 40
SHOWN_SAMPLES = 10


def growth(samples: Sequence[Sample]) -> int | None:
    """How far the last quarter stays above the second, or None if the run is too short to tell.

    The first quarter is left for caches to fill, and the pool's own is not counted at all.
    """
    if len(samples) < FEWEST_SAMPLES:
        return None
    used = [sample.resident_bytes - sample.cached_bytes for sample in samples]
    quarter = len(used) // 4
    return max(0, min(used[-quarter:]) - max(used[quarter : 2 * quarter]))


def summary(samples: Sequence[Sample]) -> dict[str, Any]:
    """The run in up to ten stretches, each with its least and greatest memory."""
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
