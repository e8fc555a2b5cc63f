"""What a warm call on a GPU costs the host. The exit status is 1 if a target is missed.

It needs no card. The driver is a stand-in that does nothing but count its calls, so the times leave
out the real driver's share of a launch, and say nothing about any kernel.
"""

import ctypes
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing import alternate

import plait as mx
from plait import nd
from plait.engine._settings import settings
from plait.stress.pipeline import peaks

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from stand_in.building import idle_driver_folder

ROUNDS, ADDS, PASSES = 21, 20_000, 500
ELEMENTS = 16
HEAT, K = (2, 2, 5, 5), 3
MOST_RATIO = 4

COUNTED = {
    "launches": ("cuLaunchKernel",),
    "events created": ("cuEventCreate",),
    "driver allocations": ("cuMemAlloc_v2", "cuMemHostAlloc"),
}


class IdleDriver:
    """Once it is loaded, `dlopen` gives it to whoever asks for libcuda.so.1."""

    def __init__(self):
        self._calls = ctypes.CDLL(str(idle_driver_folder() / "libcuda.so.1")).stand_in_calls
        self._calls.restype = ctypes.c_long

    def _totals(self):
        return {
            what: sum(self._calls(name.encode()) for name in names)
            for what, names in COUNTED.items()
        }

    def calls_during(self, function):
        before = self._totals()
        function()
        return {what: total - before[what] for what, total in self._totals().items()}


def fresh(a, b, count):
    for _ in range(count):
        a + b


def chain(a, b, count):
    for _ in range(count):
        a = a + b


def in_place(a, b, count):
    for _ in range(count):
        a += b


FORMS = {"fresh results": fresh, "a chain": chain, "in place": in_place}


def pipeline(count):
    for _ in range(count):
        peaks(nd.random.uniform(0, 10, HEAT), K)


def finished(function, *arguments):
    function(*arguments)
    nd.waitall()


def microseconds(functions, count):
    return [1e6 * statistics.median(times) / count for times in alternate(functions, ROUNDS)]


def measure(driver):
    """Whether every target was met."""
    theirs = np.ones((2, ELEMENTS), np.float32)
    ours = [nd.array(row) for row in theirs]
    print(f"{f'Medians of {ROUNDS} rounds':28}{'Plait, µs':>11}{'NumPy, µs':>11}{'ratio':>7}")
    ratios, warm = [], []
    for name, form in FORMS.items():
        warm.append(partial(finished, form, *ours, ADDS))
        plait, numpy = microseconds([warm[-1], partial(form, *theirs, ADDS)], ADDS)
        ratios.append(plait / numpy)
        print(f"{f'add of {ELEMENTS}, {name}':28}{plait:11.2f}{numpy:11.2f}{ratios[-1]:7.2f}")
    adding = driver.calls_during(lambda: [function() for function in warm])

    passes = partial(finished, pipeline, PASSES)
    print(f"{'small pipeline, per pass':28}{microseconds([passes], PASSES)[0]:11.2f}\n")
    decoding = driver.calls_during(passes)
    for title, calls in ((f"{len(FORMS) * ADDS} adds", adding), (f"{PASSES} passes", decoding)):
        print(f"In {title}:", ", ".join(f"{count} {what}" for what, count in calls.items()))

    targets = {
        f"an add costs at most {MOST_RATIO} times NumPy's": max(ratios) <= MOST_RATIO,
        "a warm add creates no event": adding["events created"] == 0,
        "a warm add allocates nothing from the driver": adding["driver allocations"] == 0,
    }
    missed = [name for name, is_met in targets.items() if not is_met]
    for name in missed:
        print(f"Missed the target that {name}", file=sys.stderr)
    return not missed


def main():
    if settings.simulated_gpus:
        sys.exit("The timings of a simulated GPU mean nothing. Unset PLAIT_SIMULATE_GPUS")
    driver = IdleDriver()
    with mx.gpu():
        sys.exit(0 if measure(driver) else 1)


if __name__ == "__main__":
    main()
