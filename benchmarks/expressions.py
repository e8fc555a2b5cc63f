"""Expressions of 2^22 elements on `plait.np`, beside NumPy, numexpr and `jax.jit`.

A speed-up is a peer's time over Plait's, so above 1 Plait is faster. A peer's best thread setting
counts, and compile time is left out. The last column is Plait's peak memory as a ratio to the
inputs plus the results.
"""

import argparse
import sys
from contextlib import ExitStack, closing
from statistics import geometric_mean

from contest import Contestant, jax_settings, measure, peer_settings, prepare
from expression_cases import EXPRESSIONS
from peak_memory import peak_ratio
from tables import median_cell, print_cells, print_heading, ratio_of

PEERS = {"NumPy": "with_numpy", "numexpr": "with_numexpr", "jax.jit": "with_jax_jit"}


def contestants(peers, python):
    for threads, settings in peer_settings():
        settings |= jax_settings(threads)
        for peer in peers:
            if peer != "NumPy" or threads == 1:  # no expression calls BLAS
                yield Contestant(peer, PEERS[peer], python, "expression_cases", **settings)
    yield Contestant("Plait", "with_plait_np", suite="expression_cases")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expressions", nargs="*", metavar="expression", help=", ".join(EXPRESSIONS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--python", default=sys.executable, help="an interpreter that has the peers"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.04, help="for each turn")
    options = parser.parse_args()
    if unknown := set(options.expressions) - set(EXPRESSIONS):
        parser.error(f"no such expression: {', '.join(unknown)}")

    libraries = "Plait", *options.peers
    overs = (f"Speed-up over {peer}" for peer in options.peers)
    print_heading("Expression, ms", *libraries, *overs, "Peak memory")
    rows, peaks = [], []
    with ExitStack() as stack:
        started = contestants(options.peers, options.python)
        everyone = [stack.enter_context(closing(each)) for each in started]
        for name in options.expressions or EXPRESSIONS:
            title, dtype, _ = EXPRESSIONS[name]
            times = measure(prepare(name, everyone), options.rounds, options.seconds, scale=1e3)
            medians = (median_cell(times[library]) for library in libraries)
            speed_ups = (ratio_of(times[peer], times["Plait"]) for peer in options.peers)
            ratios, cells = zip(*speed_ups, strict=True)
            rows.append(ratios)
            peaks.append(peak_ratio(name))
            print_cells(f"{title}, {dtype}", *medians, *cells, f"{peaks[-1]:.2f}")
    blanks, columns = [""] * len(libraries), list(zip(*rows, strict=True))
    means = (f"**{geometric_mean(column):.2f}**" for column in (*columns, peaks))
    print_cells("Geometric mean", *blanks, *means)
    worst = (*map(min, columns), max(peaks))
    print_cells("The worst", *blanks, *(f"{ratio:.2f}" for ratio in worst))


if __name__ == "__main__":
    main()
