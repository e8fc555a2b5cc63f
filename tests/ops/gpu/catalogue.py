"""Every kernel that the product can ask for, found by running each step with each dtype."""

from functools import cache

import numpy as np

import plait
from plait import _core
from plait.ops.backends.gpu import CudaSteps
from plait.ops.backends.gpu.compiling import namespace_of
from plait.ops.backends.gpu.device_steps import DIVISIONS, FORMULAS
from plait.ops.core.dtypes import DTYPES, FLOATS, INTEGERS, NUMERIC, float64, int64, total_dtype
from plait.ops.core.steps import ACTIVATIONS, OPTIMISERS, SOFTMAXES, Cells


def new_cells():
    return Cells(_core.Plan(), plait.cpu())


def row_length(rows):
    """That of a packed `Rows`."""
    return np.frombuffer(rows, "i8")[3]


class Recorder:
    """A compiler, and a frame, that only note the launches."""

    def __init__(self, max_threads_per_block=1024):
        self.launches = []
        self._limit = max_threads_per_block

    def kernel(self, name):
        def launch(grid, block, args):
            self.launches.append((name, grid, block, args))

        launch.max_threads_per_block = self._limit
        return launch

    def address(self, spec):
        return 2**40 + spec.offset

    def scalars(self, spec):
        return np.zeros(spec.shape, spec.dtype)

    def run(self, steps):
        for step in steps.laid:
            step(self)
        return self.launches


def lay_every_step(steps, length):
    def array(dtype):
        return steps.scratch((length,), dtype)

    seed = steps.scratch((2,), int64)
    for dtype in NUMERIC:
        steps.locate(array(dtype), 0, 5, 4, array(int64), add=False)
        for function in DIVISIONS:
            if function != "truncated_divide" or dtype in INTEGERS:
                steps.elementwise(function, (array(dtype), array(dtype)), array(dtype))
    for function, dtypes in FORMULAS.items():
        for dtype in dtypes:
            steps.elementwise(function, (array(dtype),), array(dtype))
    for dtype in DTYPES:
        steps.gather(array(dtype), array(int64), array(dtype))
        steps.scatter(array(dtype), array(int64), array(dtype))
        best = (steps.scratch((1, min(length, 1), 1), each) for each in (dtype, int64))
        steps.topk(array(dtype).reshape(1, length, 1), False, *best)
    for dtype in FLOATS:
        steps.random("uniform", seed, array(dtype), array(dtype), array(dtype))
        for distribution in ("normal", "exponential", "gamma", "poisson"):
            steps.random(distribution, seed, array(float64), array(float64), array(dtype))
        for count, rule in enumerate(OPTIMISERS):
            weight, settings = array(dtype), [steps.constant(0, float64)] * 7
            steps.update(rule, settings, weight, weight, [weight] * count, weight)
        data = array(dtype).reshape(1, length, 1)
        for suffix, inputs in (("", (data,)), ("_backward", (data, data))):
            for function in ACTIVATIONS:
                steps.activation(function + suffix, inputs, data)
            for function in SOFTMAXES:
                steps.softmax(function + suffix, inputs, None, 1, data)
        for integer in INTEGERS:
            steps.copy(array(dtype), array(integer))
    for dtype in dict.fromkeys(map(total_dtype, DTYPES)):
        steps.scatter_add(array(dtype), array(int64), array(dtype))
    for dtype in INTEGERS:
        steps.random("randint", seed, array(int64), array(int64), array(dtype))


def launches_of_every_step(length, **limit):
    recorder = Recorder(**limit)
    steps = CudaSteps(new_cells(), recorder)
    lay_every_step(steps, length)
    return recorder.run(steps)


@cache
def kernels():
    """The name of each kernel, with the arguments of one launch of it."""
    return {name: args for name, _, _, args in launches_of_every_step(1000)}


def namespaces():
    return sorted(set(map(namespace_of, kernels())))
