"""Plait on a real GPU, beside CuPy and PyTorch. The exit status is 1 if a target is missed.

Each timing ends when the results have been read back, so no work can hide in a queue.
"""

import importlib.util
import statistics
import sys
from functools import partial

import numpy as np
from timing import alternate

import plait as mx
from plait import nd
from plait.engine._settings import settings
from plait.engine.gpu.probe import open_cupy
from plait.stress.pipeline import peaks

ROUNDS = 9
ADDS = 5_000
PASSES = 300
HEAT, K = (2, 2, 5, 5), 3
PRODUCTS, SIDE = 30, 4096
ROUND_TRIPS, COPY_BYTES = 8, 32 * 2**20

MOST_EXTRA_MICROSECONDS = 3
LEAST_OVERLAP = 0.5


class Plait:
    name = "Plait"
    upload, download = staticmethod(nd.array), staticmethod(nd.NDArray.asnumpy)
    peaks = staticmethod(peaks)

    def draw(self):
        return nd.random.uniform(0, 10, HEAT)


class CuPy:
    name = "CuPy"

    def __init__(self, cupy):
        self.xp, self.upload, self.download = cupy, cupy.asarray, cupy.asnumpy

    def draw(self):
        return self.xp.random.uniform(0, 10, HEAT, dtype=np.float32)

    def peaks(self, heat, k):
        """CuPy has no top-k, and its `argpartition` waits for the device, so this sorts."""
        xp, (batch, classes, _, width) = self.xp, heat.shape
        rows = heat.reshape(batch, classes, -1)
        at = rows.argsort(axis=-1)[..., : -k - 1 : -1]
        scores = xp.take_along_axis(rows, at, axis=-1)
        b = xp.arange(batch).repeat(classes * k)
        c = xp.tile(xp.arange(classes).repeat(k), batch)
        index = xp.concatenate([part.reshape(1, -1) for part in (b, c, at // width, at % width)])
        return scores, heat[tuple(index)].reshape(batch, classes, k)


class PyTorch:
    name = "PyTorch"

    def __init__(self, torch, device="cuda"):
        self.torch, self.device = torch, torch.device(device)

    def upload(self, values):
        return self.torch.from_numpy(values).to(self.device)

    def download(self, tensor):
        return tensor.cpu().numpy()

    def draw(self):
        return self.torch.empty(HEAT, device=self.device).uniform_(0, 10)

    def peaks(self, heat, k):
        torch, (batch, classes, _, width) = self.torch, heat.shape
        scores, at = torch.topk(heat.reshape(batch, classes, -1), k)
        b = torch.arange(batch, device=self.device).repeat_interleave(classes * k)
        c = torch.arange(classes, device=self.device).repeat_interleave(k).repeat(batch)
        index = torch.cat([part.reshape(1, -1) for part in (b, c, at // width, at % width)])
        return scores, heat[index.unbind()].reshape(batch, classes, k)


def chain(library, values):
    a, b = map(library.upload, values)
    for _ in range(ADDS):
        a = a + b
    return library.download(a)


def pipeline(library):
    for _ in range(PASSES):
        results = library.peaks(library.draw(), K)
    return [library.download(result) for result in results]


def check_agreement(libraries, values, heat):
    def results(library):
        found = library.peaks(library.upload(heat), K)
        return [chain(library, values), *map(library.download, found)]

    ours, *others = map(results, libraries)
    for theirs in others:
        np.testing.assert_equal(ours, theirs)


def medians(functions):
    return [statistics.median(times) for times in alternate(functions, ROUNDS)]


def compare(title, count, function, libraries):
    """Prints a row of the table, and returns its microseconds by library."""
    seconds = medians([partial(function, library) for library in libraries])
    row = {library.name: 1e6 * s / count for library, s in zip(libraries, seconds, strict=True)}
    print(f"{title:32}" + "".join(f"{value:10.2f}" for value in row.values()))
    return row


def overlap():
    """The share of the shorter job, copying or computing, that doing both at once hides.

    Each copy needs the one before it, and all are queued behind the products. On one stream,
    nothing would be hidden.
    """
    a, product = nd.random.uniform(0, 1, (SIDE, SIDE)), nd.zeros((SIDE, SIDE))
    host, device = nd.zeros(COPY_BYTES // 4, ctx=mx.cpu()), nd.zeros(COPY_BYTES // 4)

    def run(products, round_trips):
        for _ in range(products):
            nd.dot(a, a, out=product)
        for _ in range(round_trips):
            host.copyto(device)
            device.copyto(host)
        nd.waitall()

    jobs = (PRODUCTS, 0), (0, ROUND_TRIPS), (PRODUCTS, ROUND_TRIPS)
    computing, copying, both = (1e3 * s for s in medians([partial(run, *job) for job in jobs]))
    print(f"\nComputing takes {computing:.1f} ms, copying {copying:.1f} ms, both {both:.1f} ms.\n")
    return (computing + copying - both) / min(computing, copying)


def judge(target, measured, met):
    print(f"{'met' if met else 'MISSED':8}{target}: {measured}")
    return met


def measure(libraries):
    """Whether every target that could be measured was met."""
    generator = np.random.default_rng(0)
    values = generator.random((2, 16), dtype=np.float32)
    check_agreement(libraries, values, generator.random(HEAT, dtype=np.float32))

    print(f"{f'µs, medians of {ROUNDS} rounds':32}" + "".join(f"{x.name:>10}" for x in libraries))
    add = compare("16-element add, per operator", ADDS, partial(chain, values=values), libraries)
    small = compare("small pipeline, per pass", PASSES, pipeline, libraries)
    hidden, extra = overlap(), add["Plait"] - add["CuPy"]

    target = f"host cost per operator within {MOST_EXTRA_MICROSECONDS} µs of CuPy's"
    met = judge(target, f"{extra:+.2f} µs", extra <= MOST_EXTRA_MICROSECONDS)
    target = "small pipeline faster than PyTorch's"
    if "PyTorch" in small:
        speed_up = small["PyTorch"] / small["Plait"]
        met &= judge(target, f"{speed_up:.2f} times as fast", speed_up > 1)
    else:
        print(f"{'not run':8}{target}: PyTorch with CUDA is not installed")
    target = f"copies overlap with compute by at least {LEAST_OVERLAP:.0%}"
    return met & judge(target, f"{hidden:.0%}", hidden >= LEAST_OVERLAP)


def main():
    if settings.simulated_gpus:
        sys.exit("The timings of a simulated GPU mean nothing. Unset PLAIT_SIMULATE_GPUS")
    try:
        libraries = [Plait(), CuPy(open_cupy(0))]
    except mx.PlaitError as error:
        sys.exit(str(error))
    if importlib.util.find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            libraries.append(PyTorch(torch))
    with mx.gpu():
        sys.exit(0 if measure(libraries) else 1)


if __name__ == "__main__":
    main()
