"""Plait beside NumPy, PyTorch, JAX, Dask and MXNet.

Each runs in a process of its own, once for each thread setting, and is stopped while the others are
timed. They take turns in every round. A peer's best setting is the one that counts.
"""

import argparse
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from contest import CORES, Contestant, jax_settings, measure, peer_settings, prepare
from tables import figure, median_cell, print_cells, print_heading, ratio_of
from workloads import OVER_SYNC_MODE, WORKLOADS

OURS, SYNC_MODE = "Plait", "Plait in sync mode"
PEERS = ("NumPy", "PyTorch", "JAX", "Dask", "MXNet", "Thread pool")


def contestants(peers, mxnet_python):
    yield Contestant(OURS, "mxnet_style", LIBRARY="plait")
    one_thread = {"PLAIT_ENGINE": "sync", "PLAIT_NUM_THREADS": "1"}
    yield Contestant(SYNC_MODE, "mxnet_style", LIBRARY="plait", **one_thread)
    if "Thread pool" in peers:
        yield Contestant("Thread pool", "with_thread_pool")
    for threads, settings in peer_settings():
        for library, module in ("NumPy", "numpy"), ("PyTorch", "torch"), ("Dask", "dask"):
            if library in peers:
                yield Contestant(library, f"with_{module}", **settings)
        if "JAX" in peers:
            yield Contestant("JAX", "with_jax", **jax_settings(threads), **settings)
        if "MXNet" in peers:  # its cores go either to operators side by side, or inside each
            settings |= {"MXNET_CPU_WORKER_NTHREADS": str(CORES // threads), "LIBRARY": "mxnet"}
            yield Contestant("MXNet", "mxnet_style", mxnet_python, **settings)


def microseconds(name, everyone, rounds, duration):
    """For each unit in each round, by library."""
    wanted = [each for each in everyone if each.library != SYNC_MODE or name in OVER_SYNC_MODE]
    entrants = prepare(name, wanted, tolerance=1e-4)
    return measure(entrants, rounds, duration, scale=1e6 / WORKLOADS[name].units)


def print_row(title, times, rival):
    """Prints a row of the table, and returns its speed-up."""
    ratio, cell = ratio_of(times[rival], times[OURS])
    medians = (median_cell(times[each]) if each in times else "" for each in (OURS, *PEERS))
    print_cells(title, *medians, cell)
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="workload", help=", ".join(WORKLOADS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--mxnet", metavar="PYTHON", help="an interpreter that has MXNet")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.06, help="for each turn")
    parser.add_argument("--chart", metavar="FILE", help="also draw the ratios, as SVG")
    options = parser.parse_args()
    if "MXNet" in options.peers and not options.mxnet:
        parser.error("give --mxnet, or leave MXNet out of --peers")
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")

    print_heading("Workload, µs", OURS, *PEERS, "Speed-up over the fastest")
    bars, missed = [], []
    with ExitStack() as stack:
        everyone = list(contestants(options.peers, options.mxnet))
        for each in everyone:
            stack.callback(each.close)
        for name in options.workloads or WORKLOADS:
            title, target, *_ = WORKLOADS[name]
            times = microseconds(name, everyone, options.rounds, options.seconds)
            if rivals := [library for library in times if library in PEERS]:
                fastest = min(rivals, key=lambda library: statistics.median(times[library]))
                if print_row(title, times, fastest) < target:
                    missed.append(f"{name} ({target:g})")
                bars.append((title, fastest, times[OURS], times[fastest]))
            if SYNC_MODE in times:
                own = {library: times[library] for library in (OURS, SYNC_MODE)}
                title = (
                    f"The same, over sync mode on one thread ({figure(np.median(own[SYNC_MODE]))})"
                )
                if print_row(title, own, SYNC_MODE) < OVER_SYNC_MODE[name]:
                    missed.append(f"{name} over sync mode ({OVER_SYNC_MODE[name]:g})")
    if missed:
        print(f"Below the target in workloads.py: {', '.join(missed)}", file=sys.stderr)
    if options.chart:
        from chart import draw

        Path(options.chart).write_text(draw(bars))


if __name__ == "__main__":
    main()
