"""How long the engine holds its locks, and what that would allow on many cores.

Each workload runs in a process in which `lock_timer.cpp` times the workers' holds of two mutexes.
In the model, a lock's use is the share of one worker's time for which it holds it, times the number
of cores. At 100% more cores would gain nothing. Only one thread submits at a time, since that needs
the GIL, so its share does not grow. Holds will be longer on more cores, whose caches are further
apart.
"""

import argparse
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables import figure, print_cells, print_heading

LOCKS = ("scheduler", "memory pool")
CORES = 64


def one_large_operator(np):
    x = np.random.rand(2**24)
    return lambda: np.tanh(x)


def one_fused_pass(np):
    x = np.random.rand(2**24)
    return lambda: (x * 2 + 1) * x - 3


def independent_tasks(size):
    def workload(np):
        rows = list(np.random.rand(64, size))
        return lambda: [np.cumsum(row) for row in rows for _ in range(4)]

    return workload


WORKLOADS = {
    "`tanh` of 2^24 elements": one_large_operator,
    "A fused pass over 2^24 elements": one_fused_pass,
    "Independent running sums of 2^17 elements": independent_tasks(2**17),
    "Independent running sums of 2^14 elements": independent_tasks(2**14),
}


def measure(name):
    """In the process that has the timer. Returns the workers' seconds, and each lock's figures."""
    from plait import engine, np

    timer = ctypes.PyDLL(None)  # which keeps the GIL, and so takes no mutex of its own
    run = WORKLOADS[name](np)
    run()
    engine.waitall()
    timer.watch_next_locks(len(LOCKS))
    engine.stats()  # which takes those locks, in that order
    started = time.process_time() - time.thread_time()
    for _ in range(20):
        results = run()
        while engine.stats()["pending"]:  # so that only workers run kernels
            time.sleep(0.002)
        del results
    worked = time.process_time() - time.thread_time() - started
    timer.workers_holds.restype = timer.workers_nanoseconds.restype = ctypes.c_int64
    return worked, [(timer.workers_holds(i), timer.workers_nanoseconds(i)) for i in range(2)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    if name := parser.parse_args().one:
        print(json.dumps(measure(name)))
        return

    print_heading("Workload", "Lock", "Mean hold, ns", "Work per hold, µs", f"Use at {CORES} cores")
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "timer.so"), Path(__file__).with_name("lock_timer.cpp")
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        settings = {"LD_PRELOAD": str(library), "OPENBLAS_NUM_THREADS": "1"}
        for name in WORKLOADS:
            command = [sys.executable, __file__, "--one", name]
            worked, locks = json.loads(subprocess.check_output(command, env=os.environ | settings))
            for lock, (holds, nanoseconds) in zip(LOCKS, locks, strict=True):
                use = CORES * nanoseconds / 1e9 / worked
                hold, interval = figure(nanoseconds / holds), figure(1e6 * worked / holds)
                print_cells(name, lock, hold, interval, f"{use:.1%}")


if __name__ == "__main__":
    main()
