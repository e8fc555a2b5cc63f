"""What must not get slower or larger: imports, new shapes, long queues, memory, busy callers.

Each figure comes from a fresh process, and stands beside the one that it should match. A second
table has every way of submitting, waiting and differentiating, at n and at 10 n.
"""

import argparse
import importlib
import os
import resource
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

SYNC = {"PLAIT_ENGINE": "sync"}
ROOMY = {"PLAIT_BACKLOG_MB": "4096"}


def seconds_of(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def import_ms(name):
    if name != "numpy":
        importlib.import_module("numpy")
    return 1e3 * seconds_of(lambda: importlib.import_module(name))


def new_shape_us(library, operator):
    nd = importlib.import_module(library).nd
    function = {"add": lambda x: x + x, "sum": lambda x: x.sum(axis=1), "topk": nd.topk}[operator]
    arrays = [nd.ones((rows, columns)) for rows in range(2, 32) for columns in range(2, 32)]
    function(nd.ones((1, 1)))
    nd.waitall()
    return 1e6 * seconds_of(lambda: (list(map(function, arrays)), nd.waitall())) / len(arrays)


@contextmanager
def held(array):
    from plait import engine

    release = threading.Event()
    engine.push(lambda _: release.wait(), writes=[array])
    yield
    release.set()
    engine.waitall()


def queued_us(kind, count):
    """All are queued before any may start."""
    from plait import nd

    x, one = nd.zeros((int(count), 1) if kind == "rows" else 1), nd.ones(1)
    submit = {
        "chain": lambda _: x.__iadd__(one),
        "readers": lambda _: x + one,
        "rows": lambda i: x.__setitem__(i, one),
    }[kind]

    def run():
        with held(x):
            for i in range(int(count)):
                submit(i)

    return 1e6 * min(seconds_of(run) for _ in range(3)) / int(count)


def growth_us(name, count):
    """The CPU time of one of the workloads in growth.py, for each of its `count` items."""
    from growth import WORKLOADS, cpu_seconds

    cpu_seconds(WORKLOADS[name], 10)  # which makes the plans and starts the threads
    return 1e6 * cpu_seconds(WORKLOADS[name], int(count)) / int(count)


def peak_mb():
    from plait import nd

    x = nd.ones(2**20)
    for _ in range(3000):
        x = nd.tanh(x) + 1
    nd.waitall()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def kernels_ms(caller):
    """One chain of small kernels, while the caller holds the GIL, or sleeps.

    Then another process is busy in its place, since virtual cores slow each other down.
    """
    from plait import engine, nd

    def run():
        x = nd.ones(2**15)
        start = time.perf_counter()
        for _ in range(5000):
            nd.tanh(x, out=x)
        while engine.stats()["pending"]:
            sum(range(20_000)) if caller == "busy" else time.sleep(0.0005)
        return time.perf_counter() - start

    stand_in = "" if caller == "busy" else "while True: sum(range(20_000))"
    with subprocess.Popen([sys.executable, "-c", stand_in]) as other:
        try:
            return 1e3 * min(run() for _ in range(5))
        finally:
            other.kill()


def idle_cpu_us():
    """The CPU time that workers use to wake, run a tiny task, spin and sleep."""
    from plait import _core, nd

    def used_by_others():
        time.sleep(0.02)  # a thread's time is brought up to date when it stops
        return time.process_time() - time.thread_time()

    _core.swap_inline_limit(-1)
    x, used = nd.ones(1), []
    for _ in range(30):
        start = used_by_others()
        x += 1
        used.append(used_by_others() - start)
    return 1e6 * statistics.median(used)


def rows_ms(library):
    nd = importlib.import_module(library).nd
    x, out = nd.random.uniform(shape=2**14), nd.zeros((200, 2**14))

    def run():
        for i in range(len(out)):
            nd.sin(x, out=out[i])
        nd.waitall()

    return 1e3 * min(seconds_of(run) for _ in range(5))


def measure(function, *arguments, python=sys.executable, **settings):
    command = [python, __file__, "--one", function.__name__, *map(str, arguments)]
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **settings}  # as when installed
    runs = (subprocess.check_output(command, env=environment) for _ in range(3))
    return statistics.median(map(float, runs))


def comparisons():
    yield (
        "Import after NumPy's, ms",
        measure(import_ms, "plait"),
        "NumPy's own",
        (import_ms, "numpy"),
    )
    for operator in ("add", "sum", "topk"):
        ours = measure(new_shape_us, "plait", operator)
        yield f"`{operator}` on a new shape, µs", ours, "MXNet", (new_shape_us, "mxnet", operator)
    for kind, title, count in (
        ("chain", "A million queued in a chain", 10**6),
        ("readers", "100,000 readers of one array", 10**5),
        ("rows", "100,000 writers of different rows", 10**5),
    ):
        ours = measure(queued_us, kind, count, **ROOMY)
        yield f"{title}, µs a task", ours, "a thousand", (queued_us, kind, 1000)
    yield "Peak memory of a loop that never waits, MB", measure(peak_mb), "sync mode", (peak_mb,)
    busy = measure(kernels_ms, "busy")
    yield "Kernels beside a busy caller, ms", busy, "a busy process", (kernels_ms, "asleep")
    ours = measure(rows_ms, "plait")
    yield "`sin` into each of 200 rows, ms", ours, "sync mode", (rows_ms, "plait")
    yield "The same", ours, "MXNet", (rows_ms, "mxnet")


def print_growth(count, only):
    from growth import WORKLOADS

    print(
        f"| CPU time of each, µs | n = {count:,} | n = {10 * count:,} | Ratio |\n|---|---|---|---|"
    )
    for name in WORKLOADS:
        if only in name:
            small, large = (measure(growth_us, name, n, **ROOMY) for n in (count, 10 * count))
            print(f"| {name} | {small:.3g} | {large:.3g} | {large / small:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mxnet", metavar="PYTHON", help="an interpreter that has MXNet")
    parser.add_argument("-n", type=int, default=2000, help="the smaller size in the second table")
    parser.add_argument("--growth", metavar="TEXT", help="only those of its rows that have TEXT")
    parser.add_argument("--one", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(globals()[options.one[0]](*options.one[1:]))
        return
    if options.growth is not None:
        print_growth(options.n, options.growth)
        return
    print("| Measure | Plait | Beside | Its figure | Ours / its |\n|---|---|---|---|---|")
    for title, ours, rival, call in comparisons():
        if rival == "MXNet" and not options.mxnet:
            continue
        where = {"MXNet": {"python": options.mxnet}, "sync mode": SYNC}.get(rival, {})
        theirs = measure(*call, **where)
        print(
            f"| {title} | {ours:.3g} | {rival} | {theirs:.3g} | {ours / theirs:.2f} |", flush=True
        )
    idle_us = measure(idle_cpu_us)
    print(f"\nFor one tiny task, workers use {idle_us:.0f} µs of CPU before they sleep.\n")
    print_growth(options.n, "")


if __name__ == "__main__":
    main()
