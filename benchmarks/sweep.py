"""Looks for cliffs: Plait beside NumPy, over many operators, shapes and sizes.

Each call is timed until its result exists. A ratio is NumPy's best round over ours, so above 1 we
are faster. PLAIT_ENGINE=sync with PLAIT_NUM_THREADS=1 judges the kernels alone.
"""

import argparse
import re
import time
from typing import NamedTuple

import numpy as np
from sweep_cases import CASES
from timing import alternate

from plait import nd

SIZES = (1, 7, 61, 509, 4_099, 32_771, 262_147, 2_097_169, 2**24)
DTYPES = ("float32", "float64")
CLIFF = 0.8

ROUND_SECONDS = 3e-4  # short, so that some round is not disturbed
POINT_SECONDS = 0.03
MOST_ROUNDS = 15
MOST_CHECKED = 2**16  # elements of a result, evenly spread

# After a large product the threads of NumPy's BLAS go on spinning, on the cores that we would use.
BLAS_THREADS_FROM = 10_000
BLAS_SPIN_SECONDS = 0.12


class Point(NamedTuple):
    size: int
    ours: float
    theirs: float

    @property
    def ratio(self):
        return self.theirs / self.ours

    def __str__(self):
        times = f"{1e6 * self.ours:12.2f}{1e6 * self.theirs:12.2f}"
        return f"{self.ratio:6.2f}{self.size:12,}{times}"


def check(case, ours, theirs):
    ours, theirs = np.asarray(ours).reshape(-1), np.reshape(theirs, -1)
    assert ours.size == theirs.size
    if case.is_random:
        # Both means are within a few standard errors of the true one, and no deviation is above 1.
        ours, theirs = ours[:MOST_CHECKED], theirs[:MOST_CHECKED]
        assert abs(ours.mean() - theirs.mean()) < 8 / ours.size**0.5
    else:
        step = ours.size // MOST_CHECKED | 1
        np.testing.assert_allclose(ours[::step], theirs[::step], rtol=case.tolerance, atol=1e-6)


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def measure(case, size, dtype):
    hosts = case.inputs(size, dtype)
    arrays = [nd.array(h, dtype=h.dtype) if isinstance(h, np.ndarray) else h for h in hosts]
    our_call, their_call = case.ours, case.theirs
    expected, seconds = timed(their_call, *hosts)
    check(case, our_call(*arrays), expected)
    del expected
    calls = range(int(ROUND_SECONDS / max(seconds, 3e-6)) + 1)

    def ours():
        for _ in calls:
            our_call(*arrays).wait_to_read()

    def theirs():
        for _ in calls:
            their_call(*hosts)

    rounds = min(int(POINT_SECONDS / seconds) + 1, MOST_ROUNDS)
    if case.uses_blas and size >= BLAS_THREADS_FROM:
        time.sleep(BLAS_SPIN_SECONDS)
        times = alternate([ours], rounds) + alternate([theirs], rounds)
    elif seconds > POINT_SECONDS:  # one round is enough, and ours has been warmed up
        times = [[timed(ours)[1]], [seconds]]
    else:
        times = alternate([ours, theirs], rounds)
    return Point(size, *(min(own) / len(calls) for own in times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a pattern in the names to run")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="in elements")
    parser.add_argument("--every", action="store_true", help="print all points, not the worst")
    options = parser.parse_args()
    np.seterr(divide="ignore")  # the logarithm of a zero among the inputs

    heading = f"{'ratio':>6}{'elements':>12}{'Plait, µs':>12}{'NumPy, µs':>12}"
    print(f"{f'Against NumPy {np.__version__}':48}{heading}")
    cliffs, count = [], 0
    for dtype in DTYPES:
        for title, case in CASES.items():
            name = f"{title}, {dtype}"
            if not re.search(options.filter, name):
                continue
            points = [measure(case, size, dtype) for size in options.sizes]
            for point in points if options.every else [min(points, key=lambda p: p.ratio)]:
                print(f"{name:48}{point}", flush=True)
            cliffs += [f"{name:48}{point}" for point in points if point.ratio < CLIFF]
            count += len(points)
    print(f"\n{len(cliffs)} of {count} points are below {CLIFF}", *cliffs, sep="\n")


if __name__ == "__main__":
    main()
