"""Plait beside NumPy, PyTorch, JAX, Dask and MXNet.

Each runs in a process of its own, once for each thread setting, and is stopped while the others are
timed. They take turns in every round. A peer's best setting is the one that counts.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from workloads import OVER_SYNC_MODE, WORKLOADS

CORES = len(os.sched_getaffinity(0))
OURS, SYNC_MODE = "Plait", "Plait in sync mode"
PEERS = ("NumPy", "PyTorch", "JAX", "Dask", "MXNet", "Thread pool")

# glibc gives large blocks back to the system and faults them in again, unless told not to. Plait
# has a pool, so the peers get the same advantage.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


class Contestant:
    def __init__(self, library, module, python=sys.executable, **settings):
        self.library = library
        self._process = subprocess.Popen(
            [python, Path(__file__).with_name("contestant.py"), module],
            env={**os.environ, **settings},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *request):
        self._process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            sys.exit(f"{self.library} has failed")
        self._process.send_signal(signal.SIGSTOP)  # or its idle threads may spin
        return json.loads(answer)

    def close(self):
        self._process.kill()
        self._process.wait()


def contestants(peers, mxnet_python):
    yield Contestant(OURS, "mxnet_style", LIBRARY="plait")
    one_thread = {"PLAIT_ENGINE": "sync", "PLAIT_NUM_THREADS": "1"}
    yield Contestant(SYNC_MODE, "mxnet_style", LIBRARY="plait", **one_thread)
    if "Thread pool" in peers:
        yield Contestant("Thread pool", "with_thread_pool")
    for threads in sorted({1, CORES}):
        settings = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
        settings |= KEEP_MEMORY
        for library, module in ("NumPy", "numpy"), ("PyTorch", "torch"), ("Dask", "dask"):
            if library in peers:
                yield Contestant(library, f"with_{module}", **settings)
        if "JAX" in peers:
            flags = f"--xla_cpu_multi_thread_eigen={str(threads > 1).lower()}"
            yield Contestant("JAX", "with_jax", XLA_FLAGS=flags, JAX_PLATFORMS="cpu", **settings)
        if "MXNet" in peers:  # its cores go either to operators side by side, or inside each
            settings |= {"MXNET_CPU_WORKER_NTHREADS": str(CORES // threads), "LIBRARY": "mxnet"}
            yield Contestant("MXNet", "mxnet_style", mxnet_python, **settings)


def prepare(name, everyone):
    """Those that have the workload, once their results are seen to agree with ours."""
    entrants = []
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/results.npz"
        for each in everyone:
            is_wanted = each.library != SYNC_MODE or name in OVER_SYNC_MODE
            if is_wanted and each.ask("prepare", name, file):
                results = list(np.load(file).values())
                if not entrants:
                    ours = results
                for a, b in zip(results, ours, strict=True):
                    np.testing.assert_allclose(
                        a,
                        b,
                        0,
                        1e-4 * np.abs(b).max(),
                        err_msg=f"{name}: {each.library}",
                        strict=True,
                    )
                entrants.append(each)
    return entrants


def measure(name, entrants, rounds, duration):
    """Microseconds for each unit in each round, by library."""
    times = {each: [] for each in entrants}
    for _ in range(rounds):
        for each in entrants:
            times[each].append(1e6 * each.ask("time", duration) / WORKLOADS[name].units)
    slowest_first = sorted(entrants, key=lambda each: -statistics.median(times[each]))
    return {each.library: times[each] for each in slowest_first}


def print_row(title, times, rival):
    """Prints a row of the table, and returns its speed-up."""
    ratios = [theirs / ours for ours, theirs in zip(times[OURS], times[rival], strict=True)]
    ratio = statistics.median(ratios)
    medians = {library: statistics.median(own) for library, own in times.items()}
    cells = [
        title,
        *(figure(medians[library]) if library in medians else "" for library in (OURS, *PEERS)),
        f"**{ratio:.2f}** ({min(ratios):.2f} to {max(ratios):.2f})",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return ratio


def figure(value):
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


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

    print(f"| Workload, µs | {' | '.join((OURS, *PEERS))} | Speed-up over the fastest |")
    print("|---" * (len(PEERS) + 3) + "|")
    bars, missed = [], []
    with ExitStack() as stack:
        everyone = list(contestants(options.peers, options.mxnet))
        for each in everyone:
            stack.callback(each.close)
        for name in options.workloads or WORKLOADS:
            title, target, *_ = WORKLOADS[name]
            times = measure(name, prepare(name, everyone), options.rounds, options.seconds)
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
