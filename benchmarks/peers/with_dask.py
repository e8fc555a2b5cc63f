"""Dask's threaded scheduler, on the workloads where it has something to schedule."""

import os

import dask
import dask.array as da
import numpy as np
from workloads import BEST, CLOSURES, LINKS, nothing

THREADS = int(os.environ["OMP_NUM_THREADS"])
dask.config.set(scheduler="threads", num_workers=THREADS)

to_numpy = np.asarray


def from_numpy(values):
    rows = -(-len(values) // THREADS) if values.ndim > 1 else -1
    return da.from_array(values, (rows, *values.shape[1:])).persist()


def chains(*xs):
    ys = xs
    for _ in range(LINKS):
        ys = [da.tanh(y * 0.9 + x) for x, y in zip(xs, ys, strict=True)]
    return dask.persist(*ys)


def topk(x):
    return dask.persist(x.topk(BEST))


def tanh(x):
    return dask.persist(da.tanh(x))


def add(a, b):
    return dask.persist(a + b)


def sum_columns(x):
    return dask.persist(x.sum(0))


def sum_rows(x):
    return dask.persist(x.sum(1))


def closures():
    graph = {("task", i): (nothing, ("task", i - 1) if i else None) for i in range(CLOSURES)}
    dask.threaded.get(graph, ("task", CLOSURES - 1))
    return []
