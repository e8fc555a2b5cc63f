"""Plait on a real GPU, beside CuPy and PyTorch. The exit status is 1 if a target is missed.

Each timing ends when the device has finished, so no work can hide in a queue. Before a row is
timed, the libraries' results are compared.
"""

import importlib.util
import statistics
import sys
import traceback
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from bare_launch import ELEMENTS, BareLaunch
from gpu_libraries import CuPy, Plait, PyTorch
from timing import alternate

import plait as mx
from plait import nd
from plait.engine._settings import settings
from plait.engine.gpu import libraries as nvidia
from plait.engine.gpu import probe

HEAT, K = (2, 2, 5, 5), 3
COMPARED = 2**16  # elements of a result, evenly spread

MOST_EXTRA_MICROSECONDS = 1.5
LEAST_PIPELINE_SPEED = 3
LEAST_KERNEL_SPEED = 0.9
LEAST_OVERLAP = 0.5


class Effort(NamedTuple):
    rounds: int = 9
    adds: int = 5_000
    passes: int = 300
    calls: int = 10
    side: int = 4096
    """The shapes of the large arrays are multiples and fractions of this."""


class Case(NamedTuple):
    title: str
    function: Callable
    """Takes a library and the inputs."""
    inputs: list[np.ndarray]
    has_target: bool = False


def large_cases(generator, side):
    flat = generator.random(4 * side**2, np.float32)
    rows, tall = flat.reshape(-1, side // 4), flat.reshape(-1, 64)
    wide = flat.reshape(64, -1)
    heat = flat[: side // 8 * 4 * side].reshape(-1, 4 * side)
    square = flat[: side**2].reshape(side, side)
    half = square.astype(np.float16)
    picks = generator.integers(0, len(tall), len(tall))
    points = generator.integers(0, len(flat), len(flat) // 16)
    return [
        Case("add", lambda _, a, b: a + b, [flat, flat[::-1].copy()], True),
        Case("5 fused calls", lambda _, a, b: (a * 2 + b) * (a - b) / 3, [flat, flat[::-1].copy()]),
        Case("sum", lambda x, a: x.sum(a), [flat], True),
        Case("row sums", lambda x, a: x.sum(a, axis=1), [rows], True),
        Case("column sums", lambda x, a: x.sum(a, axis=0), [tall], True),
        Case("max", lambda x, a: x.max(a), [flat]),
        Case("softmax", lambda x, a: x.softmax(a), [rows], True),
        Case("softmax", lambda x, a: x.softmax(a), [wide], True),
        Case("top 100", lambda x, a: x.topk(a, 100), [heat], True),
        Case("top 100", lambda x, a: x.topk(a, 100), [square.reshape(1, -1)], True),
        Case("gather rows", lambda x, a, at: x.take(a, at), [tall, picks]),
        Case("gather a 16th", lambda x, a, at: x.take(a, at), [flat, points]),
        Case("transpose", lambda x, a: x.transpose(a), [square]),
        Case("float32 product", lambda x, a: x.dot(a, a), [square]),
        Case("float16 product", lambda x, a: x.dot(a, a), [half]),
    ]


class Benchmark:
    def __init__(self, libraries, effort):
        self.libraries, self.effort = libraries, effort
        self.generator = np.random.default_rng(0)
        self.verdicts = []

    def run(self, bare_launch):
        """Whether everything ran, and every target that could be measured was met."""
        names = "".join(f"{library.name:>11}" for library in self.libraries)
        print(f"{f'µs, medians of {self.effort.rounds} rounds':34}{names}")
        parts = {"small add": partial(self.small_add, bare_launch), "pipeline": self.pipeline}
        for case in large_cases(self.generator, self.effort.side):
            title = f"{case.title} of {'x'.join(map(str, case.inputs[0].shape))}"
            parts[title] = partial(self.large, title, case)
        for title, part in {**parts, "overlap": self.overlap}.items():
            try:
                part()
            except Exception as error:  # the other rows are still worth having
                traceback.print_exc()
                self.verdicts.append(("FAILED", f"{title}: {type(error).__name__}"))
        print("", *(f"{verdict:8}{text}" for verdict, text in self.verdicts), sep="\n")
        return all(verdict in ("met", "not run") for verdict, _ in self.verdicts)

    def small_add(self, bare_launch):
        def chain(library, a, b):
            for _ in range(self.effort.adds):
                a = a + b
            library.wait()
            return a

        inputs = self.upload(self.generator.random((2, ELEMENTS), np.float32))
        self.check_agreement(chain, inputs)
        functions = [partial(chain, library, *inputs[library]) for library in self.libraries]
        *times, bare = self.medians([*functions, partial(bare_launch, self.effort.adds)])
        ours = self.row(f"add of {ELEMENTS}", times, self.effort.adds)["Plait"]
        bare *= 1e6 / self.effort.adds
        print(f"{'bare cuLaunchKernel':34}{bare:11.2f}")
        target = f"a small add within {MOST_EXTRA_MICROSECONDS} µs of a bare launch"
        self.judge(f"{target}: {ours - bare:+.2f} µs", ours - bare <= MOST_EXTRA_MICROSECONDS)

    def pipeline(self):
        def passes(library):
            for _ in range(self.effort.passes):
                results = library.peaks(library.draw(HEAT), K)
            return [library.download(result) for result in results]

        inputs = self.upload([self.generator.random(HEAT, np.float32)])
        self.check_agreement(lambda library, heat: library.peaks(heat, K)[1], inputs)
        times = self.medians([partial(passes, library) for library in self.libraries])
        row = self.row("small pipeline, per pass", times, self.effort.passes)
        self.judge_speed("small pipeline", row, LEAST_PIPELINE_SPEED)

    def large(self, title, case):
        def calls(library):
            for _ in range(self.effort.calls):
                case.function(library, *inputs[library])
            library.wait()

        inputs = self.upload(case.inputs)
        self.check_agreement(case.function, inputs)
        times = self.medians([partial(calls, library) for library in self.libraries])
        row = self.row(title, times, self.effort.calls)
        if case.has_target:
            self.judge_speed(title, row, LEAST_KERNEL_SPEED)

    def overlap(self):
        """The share of the shorter job, copying or computing, that doing both at once hides.

        Each copy needs the one before it, and all are queued behind the products. On one stream,
        nothing would be hidden.
        """
        side, calls = self.effort.side, self.effort.calls
        a, product = nd.random.uniform(0, 1, (side, side)), nd.zeros((side, side))
        host, device = nd.zeros(side**2 // 2, ctx=mx.cpu()), nd.zeros(side**2 // 2)

        def run(products, round_trips):
            for _ in range(products):
                nd.dot(a, a, out=product)
            for _ in range(round_trips):
                host.copyto(device)
                device.copyto(host)
            nd.waitall()

        jobs = (3 * calls, 0), (0, calls), (3 * calls, calls)
        computing, copying, both = self.medians([partial(run, *job) for job in jobs])
        hidden = (computing + copying - both) / min(computing, copying)
        times = f"{1e3 * computing:.1f} and {1e3 * copying:.1f} ms apart, {1e3 * both:.1f} together"
        target = f"products hide {LEAST_OVERLAP:.0%} of copies"
        self.judge(f"{target}: {hidden:.0%} ({times})", hidden >= LEAST_OVERLAP)

    def upload(self, arrays):
        return {library: list(map(library.upload, arrays)) for library in self.libraries}

    def check_agreement(self, function, inputs):
        def sample(library):
            result = library.download(function(library, *inputs[library])).reshape(-1)
            return result[:: len(result) // COMPARED | 1]

        ours = sample(self.libraries[0])
        tolerance = 5e-3 if ours.dtype == np.float16 else 1e-3  # each adds in its own order
        for library in self.libraries[1:]:
            np.testing.assert_allclose(ours, sample(library), tolerance, err_msg=library.name)

    def medians(self, functions):
        return [statistics.median(times) for times in alternate(functions, self.effort.rounds)]

    def row(self, title, seconds, count):
        """Prints a row of the table, and returns its microseconds by library."""
        row = {x.name: 1e6 * s / count for x, s in zip(self.libraries, seconds, strict=True)}
        print(f"{title:34}" + "".join(f"{value:11.2f}" for value in row.values()))
        return row

    def judge(self, text, met):
        self.verdicts.append(("met" if met else "MISSED", text))

    def judge_speed(self, title, row, least):
        target = f"{title} at {least} times PyTorch's speed"
        if "PyTorch" in row:
            speed = row["PyTorch"] / row["Plait"]
            self.judge(f"{target}: {speed:.2f}", speed >= least)
        else:
            self.verdicts.append(("not run", f"{target}: no PyTorch with CUDA"))


def installed_libraries():
    libraries = [Plait()]
    try:
        libraries.append(CuPy(nvidia.cupy()))
    except mx.PlaitError as error:
        print(error)
    if importlib.util.find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            libraries.append(PyTorch(torch))
    return libraries


def main():
    if settings.simulated_gpus:
        sys.exit("The timings of a simulated GPU mean nothing. Unset PLAIT_SIMULATE_GPUS")
    try:
        probe.check_device(0)
    except mx.PlaitError as error:
        sys.exit(str(error))
    print(probe.cards()[0].name)
    with mx.gpu():
        sys.exit(0 if Benchmark(installed_libraries(), Effort()).run(BareLaunch().run) else 1)


if __name__ == "__main__":
    main()
