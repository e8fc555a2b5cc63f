"""Inference of the model zoo's networks, beside PyTorch and MXNet, all with the same weights.

Each library runs in a process of its own, and they take turns. MXNet runs both hybridized and as a
Module, and the faster counts.
"""

import argparse
import statistics
import sys
from contextlib import ExitStack

from contest import Contestant, measure, peer_settings, prepare
from network_cases import CASES
from tables import median_cell, print_cells, print_heading, ratio_of

OURS, PEERS = "Plait", ("PyTorch", "MXNet")
TARGET = 1.0


def contestants(mxnet_python):
    *_, (_, all_cores) = peer_settings()
    suite = {"suite": "network_cases"}
    yield Contestant(OURS, "gluon_networks", **suite, LIBRARY="plait")
    yield Contestant("PyTorch", "torch_networks", **suite, **all_cores)
    for runner in ("hybridized", "module") if mxnet_python else ():
        settings = all_cores | {"LIBRARY": "mxnet", "RUNNER": runner}
        yield Contestant("MXNet", "gluon_networks", mxnet_python, **suite, **settings)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="case", help=", ".join(CASES))
    parser.add_argument("--mxnet", metavar="PYTHON", help="an interpreter that has MXNet")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.15, help="for each turn")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")

    print_heading("Inference, ms", OURS, *PEERS, "Speed-up over the fastest")
    missed = []
    with ExitStack() as stack:
        everyone = list(contestants(options.mxnet))
        for each in everyone:
            stack.callback(each.close)
        for name in options.cases or CASES:
            times = measure(prepare(name, everyone), options.rounds, options.seconds, scale=1e3)
            fastest = min(times.keys() - {OURS}, key=lambda each: statistics.median(times[each]))
            ratio, cell = ratio_of(times[fastest], times[OURS])
            medians = (median_cell(times[each]) if each in times else "" for each in (OURS, *PEERS))
            print_cells(CASES[name].title, *medians, cell)
            if ratio < TARGET:
                missed.append(name)
    if missed:
        print(f"Below the target of {TARGET:g}: {', '.join(missed)}", file=sys.stderr)


if __name__ == "__main__":
    main()
