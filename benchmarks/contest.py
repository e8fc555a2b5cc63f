"""Times libraries in turns. Each has a process of its own, which is stopped between its turns."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from agreement import check_agreement

CORES = len(os.sched_getaffinity(0))

# glibc gives large blocks back to the system and faults them in again, unless told not to. Plait
# has a pool, so the peers get the same advantage.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


class Contestant:
    """`module` names a peer in peers/. `suite` names the module that has the workloads."""

    def __init__(self, library, module, python=sys.executable, suite="workloads", **settings):
        self.library = library
        self._process = subprocess.Popen(
            [python, Path(__file__).with_name("contestant.py"), suite, module],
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


def peer_settings():
    """The thread counts that a peer is tried with, each with its environment."""
    for threads in sorted({1, CORES}):
        names = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS"
        yield threads, dict.fromkeys(names, str(threads)) | KEEP_MEMORY


def jax_settings(threads):
    flags = f"--xla_cpu_multi_thread_eigen={str(threads > 1).lower()}"
    return {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}


def prepare(name, everyone, tolerance=None):
    """Those that have the workload, once their results are seen to agree with the first one's."""
    entrants = []
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/results.npz"
        for each in everyone:
            if each.ask("prepare", name, file):
                results = list(np.load(file).values())
                if not entrants:
                    first = results
                check_agreement(results, first, f"{name}: {each.library}", tolerance)
                entrants.append(each)
    return entrants


def measure(entrants, rounds, duration, scale):
    """The seconds of each round times `scale`, by library, with the library's best setting."""
    times = {each: [] for each in entrants}
    for _ in range(rounds):
        for each in entrants:
            times[each].append(scale * each.ask("time", duration))
    slowest_first = sorted(entrants, key=lambda each: -statistics.median(times[each]))
    return {each.library: times[each] for each in slowest_first}
