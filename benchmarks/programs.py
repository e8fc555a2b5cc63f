"""Whole NumPy programs on `plait.np` beside NumPy, with only their import changed.

A speed-up is NumPy's time over Plait's, so above 1 Plait is faster. NumPy runs with one BLAS thread
and with all, and the better setting counts.
"""

import argparse
from contextlib import ExitStack, closing
from statistics import geometric_mean

from contest import Contestant, measure, peer_settings, prepare
from program_cases import PROGRAMS, kind_of, tolerance_of
from tables import median_cell, print_cells, print_heading, ratio_of


def contestants():
    for _, settings in peer_settings():
        yield Contestant("NumPy", "with_numpy", suite="program_cases", **settings)
    yield Contestant("Plait", "with_plait_np", suite="program_cases")


def print_summary(ratios):
    for kind in sorted(set(map(kind_of, ratios))):
        own = [ratio for name, ratio in ratios.items() if kind_of(name) == kind]
        print_cells(f"Geometric mean of {len(own)}", kind, "", "", f"{geometric_mean(own):.2f}")
    mean, worst = geometric_mean(ratios.values()), min(ratios, key=ratios.get)
    print_cells(f"Geometric mean of {len(ratios)}", "all", "", "", f"**{mean:.2f}**")
    print_cells(f"The worst: {worst}", kind_of(worst), "", "", f"**{ratios[worst]:.2f}**")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="program", help=", ".join(PROGRAMS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.02, help="for each turn")
    options = parser.parse_args()
    if unknown := set(options.programs) - set(PROGRAMS):
        parser.error(f"no such program: {', '.join(unknown)}")

    print_heading("Program", "Kind", "Plait, ms", "NumPy, ms", "Speed-up")
    ratios = {}
    with ExitStack() as stack:
        everyone = [stack.enter_context(closing(each)) for each in contestants()]
        for name in options.programs or PROGRAMS:
            entrants = prepare(name, everyone, tolerance_of(name))
            times = measure(entrants, options.rounds, options.seconds, scale=1e3)
            ours, theirs = times["Plait"], times["NumPy"]
            ratios[name], cell = ratio_of(theirs, ours)
            print_cells(name, kind_of(name), median_cell(ours), median_cell(theirs), cell)
    print_summary(ratios)


if __name__ == "__main__":
    main()
