"""Workloads whose cost must be in proportion to their size. `scaling.py` measures them.

Each takes an array `x` of n rows. Nothing on `x` can start until the workload calls `release`, so
all its tasks are pending at once.
"""

import asyncio
import contextlib
import threading
import time

from plait import autograd, engine, nd, np

WORKLOADS = {}


def cpu_seconds(workload, count):
    x, gate = nd.zeros((count, 4)), threading.Event()
    engine.push(lambda _: gate.wait(), writes=[x])
    start = time.process_time()
    workload(x, gate.set)
    gate.set()
    engine.waitall()
    return time.process_time() - start


def workload(name):
    return lambda function: WORKLOADS.setdefault(name, function)


def ignore(*views):
    pass


def write_rows(x):
    rows = list(x)
    for row in rows:
        row += 1
    return rows


def for_each_index(name, submit):
    WORKLOADS[name] = lambda x, release: [submit(x, i) for i in range(len(x))]


for_each_index("submit: a chain on one row", lambda x, i: x[0].__iadd__(1))
for_each_index("submit: readers of one row", lambda x, i: x[0] + 1)
for_each_index("submit: writers of each row", lambda x, i: x.__setitem__(i, 1))
for_each_index("submit: overlapping rows", lambda x, i: x[i : i + 3].__iadd__(1))
for_each_index("submit: a row from the one before", lambda x, i: nd.exp(-x[i - 1], out=x[i]))
for_each_index("submit: rows through plait.np", lambda x, i: np.add(x[i].as_np_ndarray(), 1))
for_each_index("submit: operators in Python", lambda x, i: x[i].astype("int32") ** 2)
for_each_index("submit: closures on one row", lambda x, i: engine.push(ignore, writes=[x[0]]))
for_each_index("submit: closures on each row", lambda x, i: engine.push(ignore, writes=[x[i]]))
for_each_index("submit: closures by priority", lambda x, i: engine.push(ignore, [x], priority=i))


@workload("submit: one operator that reads n rows")
def stack_rows(x, release):
    nd.stack(*write_rows(x))


@workload("submit: one operator that writes n rows")
def split_into_rows(x, release):
    nd.split(nd.ones(x.shape), len(x), axis=0, squeeze_axis=True, out=list(x))


@workload("submit: one closure that reads and writes n rows")
def closure_on_rows(x, release):
    engine.push(ignore, list(x[::2]), list(x[1::2]))


@workload("submit: one closure that returns n arrays")
def closure_with_results(x, release):
    engine.push(lambda *views: [view + 1 for view in views], list(x))


@workload("submit: tasks that are skipped for a failure")
def skipped_tasks(x, release):
    bad = nd.gather_nd(x[0], nd.array([[9]]))
    results = [bad + row for row in x]
    release()
    with contextlib.suppress(IndexError):
        results[-1].wait_to_read()


@workload("wait: poll each row while all are pending")
def poll_rows(x, release):
    for row in write_rows(x):
        with contextlib.suppress(TimeoutError):
            engine.wait(row, timeout=0)


def waiting(name, wait):
    def run(x, release):
        rows = write_rows(x)
        release()
        wait(rows)

    WORKLOADS[f"wait: {name}"] = run


async def gather(rows):
    await asyncio.gather(*(row.ready() for row in rows))


waiting("wait_to_read on each row", lambda rows: [row.wait_to_read() for row in rows])
waiting("asnumpy of each row", lambda rows: [row.asnumpy() for row in rows])
waiting("one wait for all rows", lambda rows: engine.wait(*rows))
waiting("await each row", lambda rows: asyncio.run(gather(rows)))
waiting(
    "the Future of a closure on each row",
    lambda rows: [future.result() for future in [engine.push(ignore, [row]) for row in rows]],
)


def differentiating(name, loss_of):
    def run(x, release):
        x.attach_grad()
        with autograd.record():
            loss = loss_of(x)
        autograd.backward(loss)

    WORKLOADS[f"backward: {name}"] = run


def chain(x):
    y = x[0]
    for _ in range(len(x)):
        y = nd.tanh(y)
    return y


def assign_rows(x):
    y = nd.zeros(x.shape)
    for i, row in enumerate(x):
        y[i] = row * 2
    return y


differentiating("a chain", chain)
differentiating("a loop over rows", lambda x: sum(row * 2 for row in x))
differentiating("split", lambda x: sum(nd.split(x, len(x), axis=0)))
differentiating("stack", lambda x: nd.stack(*x))
differentiating("take of each row", lambda x: sum(x.take(nd.array([i])) for i in range(len(x))))
differentiating("assignment to each row", assign_rows)
differentiating("n heads", lambda x: [row * 2 for row in x])
