"""Plait beside NumPy on small arrays, where the cost of a call is everything.

Each timing ends when the result has been read back as a NumPy array.
"""

import statistics

import numpy as np
from timing import alternate

from plait import nd
from plait.stress.pipeline import peaks

ROUNDS = 15
ADDS = 100_000
PASSES = 3_000
HEAT, K = (2, 2, 5, 5), 3


def chain(a, b):
    for _ in range(ADDS):
        a = a + b
    return np.asarray(a)


def numpy_peaks(heat, k):
    """The same steps. On rows this short, `argsort` is quicker than `argpartition` and a sort."""
    batch, classes, _, width = heat.shape
    rows = heat.reshape(batch, classes, -1)
    at = rows.argsort(axis=-1)[..., : -k - 1 : -1]
    scores = np.take_along_axis(rows, at, axis=-1)
    b = np.arange(batch).repeat(classes * k)
    c = np.tile(np.arange(classes).repeat(k), batch)
    index = np.concatenate([part.reshape(1, -1) for part in (b, c, at // width, at % width)])
    return scores, heat[tuple(index)].reshape(batch, classes, k)


def pipeline(draw, decode):
    for _ in range(PASSES):
        results = decode(draw(0, 10, HEAT), K)
    return [np.asarray(result) for result in results]


def compare(name, count, ours, theirs):
    our_times, their_times = alternate([ours, theirs], ROUNDS)
    ratios = [t / o for o, t in zip(our_times, their_times, strict=True)]
    medians = [1e6 * statistics.median(times) / count for times in (our_times, their_times)]
    print(
        f"{name:32}{medians[0]:10.2f}{medians[1]:10.2f}{statistics.median(ratios):10.2f}"
        f"  ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def main():
    generator = np.random.default_rng(0)
    a, b = generator.random((2, 16), dtype=np.float32)
    x, y = nd.array(a), nd.array(b)
    heat = generator.random(HEAT, dtype=np.float32)
    np.testing.assert_array_equal(chain(x, y), chain(a, b))
    for ours, theirs in zip(peaks(nd.array(heat), K), numpy_peaks(heat, K), strict=True):
        np.testing.assert_array_equal(ours.asnumpy(), theirs)

    print(f"Medians of {ROUNDS} alternating rounds, NumPy {np.__version__}")
    print(f"{'':32}{'Plait, µs':>10}{'NumPy, µs':>10}{'speed-up':>10}")
    compare("16-element add, per operator", ADDS, lambda: chain(x, y), lambda: chain(a, b))
    compare(
        "small pipeline, per pass",
        PASSES,
        lambda: pipeline(nd.random.uniform, peaks),
        lambda: pipeline(generator.uniform, numpy_peaks),
    )


if __name__ == "__main__":
    main()
