"""`np.linalg`, `einsum` and `np.fft` on `plait.np` beside NumPy, in float64.

A speed-up is NumPy's time over Plait's, so above 1 Plait is faster. The aims are 0.9 for one matrix
or signal, and 1.5 for a batch. NumPy runs with one BLAS thread and with all, and the better counts.
"""

import argparse
from contextlib import ExitStack, closing

from contest import Contestant, measure, peer_settings, prepare
from linalg_cases import CALLS, CASES, TOLERANCE, size_of
from tables import median_cell, print_cells, print_heading, ratio_of


def contestants():
    for _, settings in peer_settings():
        yield Contestant("NumPy", "with_numpy", suite="linalg_cases", **settings)
    yield Contestant("Plait", "with_plait_np", suite="linalg_cases")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", metavar="call", help=", ".join(CALLS))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=0.02, help="for each turn")
    options = parser.parse_args()
    if unknown := set(options.calls) - set(CALLS):
        parser.error(f"no such call: {', '.join(unknown)}")

    print_heading("Call", "Count, side", "Plait, ms", "NumPy, ms", "Speed-up")
    with ExitStack() as stack:
        everyone = [stack.enter_context(closing(each)) for each in contestants()]
        for name in CASES:
            if name.split(", ")[0] not in (options.calls or CALLS):
                continue
            entrants = prepare(name, everyone, TOLERANCE)
            times = measure(entrants, options.rounds, options.seconds, scale=1e3)
            (batch, side), ours, theirs = size_of(name), times["Plait"], times["NumPy"]
            size, (_, ratio) = f"{batch[0] if batch else 1}, {side}", ratio_of(theirs, ours)
            print_cells(name, size, median_cell(ours), median_cell(theirs), ratio)


if __name__ == "__main__":
    main()
